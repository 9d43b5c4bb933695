package codegen_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/irtest"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/kernel"
)

// specialize builds a kernel whose tensors are all float32.
func specialize(t *testing.T, name string, define func(*kernel.Builder)) *ir.Program {
	t.Helper()
	p, err := (*ir.Handle)(kernel.New(name, define)).Program()
	if err != nil {
		t.Fatal(err)
	}
	types := make([]dtype.DType, len(p.Tensors))
	for i := range types {
		types[i] = dtype.Float32
	}
	if p, err = p.Specialize(types, make([]ir.Number, len(p.Scalars))); err != nil {
		t.Fatal(err)
	}
	return p
}

// function returns a program's source without the definitions that precede its kernel.
func function(p *ir.Program) string {
	_, text, _ := strings.Cut(testenv.Must(codegen.Source(p)), "__global__")
	return text
}

func TestNVRTCCompilesRandomKernels(t *testing.T) {
	cudatest.RequireNVRTC(t)
	cases := irtest.Edges()
	for seed := range uint64(40) {
		cases = append(cases, irtest.Random(seed))
	}
	for i, c := range cases {
		l := &c.Launch
		t.Run(l.Program.Name, func(t *testing.T) {
			t.Parallel()
			class := codegen.Classify(l)
			variants := class.Variants(l.Program)
			source := codegen.Generate(l.Program, variants[i%len(variants)]).Source
			// The oldest cards, and each generation for which the prelude has other instructions.
			arch := []string{testenv.Must(nvrtc.Load()).OldestArch(), "sm_80", "sm_90", "sm_90"}[i%4]
			if _, err := nvrtc.Compile(nvrtc.Program{Name: "k.cu", Source: source, Arch: arch}); err != nil {
				t.Errorf("%v\n%s", err, c)
			}
		})
	}
}

func TestNVRTCCompilesTiledKernelsForEachGeneration(t *testing.T) {
	cudatest.RequireNVRTC(t)
	for seed, capability := range map[uint64]int{2: 90, 9: 80, 10: 80, 11: 75, 0: 75} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := irtest.RandomTiled(seed)
			class := codegen.Classify(&c.Launch)
			variants := testenv.Must(class.VariantsOn(c.Launch.Program, codegen.Card{Capability: capability, SharedMemory: 64 << 10}))
			k := codegen.Generate(c.Launch.Program, variants[len(variants)-1])
			if _, err := nvrtc.Compile(nvrtc.Program{Name: "k.cu", Source: k.Source, Arch: fmt.Sprint("sm_", capability, k.ArchSuffix)}); err != nil {
				t.Errorf("%v\n%s", err, c)
			}
		})
	}
}

func TestBlocksThatCopyFactorsCoverEightRowsAtOnce(t *testing.T) {
	copying := 0
	for _, seed := range []uint64{5, 11, 56} {
		l := &irtest.RandomTiled(seed).Launch
		class := codegen.Classify(l)
		for _, v := range testenv.Must(class.VariantsOn(l.Program, codegen.Card{Capability: 80, SharedMemory: 227 << 10})) {
			if k := codegen.Generate(l.Program, v); strings.Contains(k.Source, "start_copy<") {
				if copying++; k.Threads%64 != 0 {
					t.Errorf("seed %d has a block of %d threads", seed, k.Threads)
				}
			}
		}
	}
	if copying == 0 {
		t.Error("no variant copies a factor")
	}
}

func TestATileThatCannotFitTheCardSaysSo(t *testing.T) {
	p := specialize(t, "scores", func(k *kernel.Builder) {
		y, x := k.Tensor("y", "n", "n"), k.Tensor("x", "n", "width")
		i, d := k.GridTiles("n"), k.Whole("width")
		k.Tiles("n", func(j kernel.Range) { y.Store(k.Dot(x.Load(i, d), x.Load(j, d), d), i, j) })
	})
	for width, want := range map[int]string{256: "", 512: "KiB of shared memory, and the card has 64", 1 << 20: "has room for 256"} {
		class := codegen.Classify(&device.Launch{Program: p, Sizes: []int{100, width}, Args: []device.View{
			{DType: dtype.Float32, Layout: layout.RowMajor(100, 100)}, {DType: dtype.Float32, Layout: layout.RowMajor(100, width)},
		}})
		_, err := class.VariantsOn(p, codegen.Card{Capability: 75, SharedMemory: 64 << 10})
		text := fmt.Sprint(err)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(text, want) || !strings.Contains(text, `"scores" (codegen_test.go:`)) {
			t.Errorf("width %d: got %v, want %q", width, err, want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	for _, name := range []string{
		"", "int", "EACH", "9", "%s%!d", "a\\", "??/", "é\x00\xff\u202e", strings.Repeat("long", 9999),
		"*/ #error hostile", "\"\n#include <hostile>\n", `x; asm("hostile;"); int y`,
	} {
		p := specialize(t, name, func(k *kernel.Builder) {
			// The two names differ only in what is dropped from an identifier.
			x, y := k.Tensor(name, name, name+"?"), k.Tensor(name+"?", name, name+"?")
			r := k.Grid(name)
			k.Tiles(name+"?", func(c kernel.Range) { y.Store(x.Load(r, c).Add(k.Scalar(name)), r, c) })
		})
		source := testenv.Must(codegen.Source(p))
		if strings.Count(source, "hostile") != strings.Count(source, "_hostile") || len(source) > 20_000 {
			t.Errorf("the name %.40q is not just part of short identifiers:\n%s", name, source)
		}
		cudatest.Compile(t, p)
	}
}

func TestTheIndexOfALoopHidesNoType(t *testing.T) {
	p := specialize(t, "late", func(k *kernel.Builder) {
		x, sum := k.Tensor("x", "n"), k.Size("n")
		for range 63 {
			sum = sum.Neg()
		}
		k.Loop("n", func(i kernel.Range) { x.Store(sum.Add(i.Iota()).Float(), i) })
	})
	if p.At(64).Op != ir.OpLoop {
		t.Fatalf("the loop must be value 64, as in the name of the type i64:\n%s", p)
	}
	cudatest.Compile(t, p)
}

func TestBarriersStandWhereThreadsShareAnElement(t *testing.T) {
	type (
		tensor = kernel.Tensor
		index  = kernel.Range
	)
	double := func(k *kernel.Builder, x tensor, r index) {
		k.Tiles("cols", func(c index) { x.Store(x.Load(r, c).MulScalar(2), r, c) })
	}
	for name, c := range map[string]struct {
		barriers int
		define   func(k *kernel.Builder, x, y tensor, r index)
	}{
		"two passes over a row": {0, func(k *kernel.Builder, x, _ tensor, r index) {
			double(k, x, r)
			double(k, x, r)
		}},
		"an element read before its row is stored": {1, func(k *kernel.Builder, x, y tensor, r index) {
			y.Store(x.Load(r, k.Int(3)), r)
			double(k, x, r)
		}},
		"an element read before and after in a loop": {2, func(k *kernel.Builder, x, y tensor, r index) {
			k.Loop("cols", func(index) {
				y.Store(x.Load(r, k.Int(3)), r)
				double(k, x, r)
			})
		}},
		"a source that may be the destination": {1, func(k *kernel.Builder, x, y tensor, r index) {
			double(k, x, r)
			y.Store(k.Tensor("source", "rows").Load(r), r)
		}},
	} {
		p := specialize(t, name, func(k *kernel.Builder) {
			c.define(k, k.Tensor("x", "rows", "cols"), k.Tensor("y", "rows"), k.Grid("rows"))
		})
		if text := function(p); strings.Count(text, "barrier();") != c.barriers {
			t.Errorf("%s: want %d barriers in%s", name, c.barriers, text)
		}
	}
}

func TestALoopIsSkippedOnlyIfAMaskCoversAllThatItDoes(t *testing.T) {
	type body func(y, masked kernel.Tensor, r, c kernel.Range)
	for name, c := range map[string]struct {
		body    body
		skipped bool
	}{
		"a masked store": {func(y, masked kernel.Tensor, r, c kernel.Range) { masked.Store(y.Load(r, c).Exp(), r, c) }, true},
		"a second mask": {func(y, masked kernel.Tensor, r, c kernel.Range) {
			masked.Masked(y.Load(r, c).GtScalar(0)).Store(y.Load(r, c).Exp(), r, c)
		}, true},
		"a mask with lanes": {func(y, _ kernel.Tensor, r, c kernel.Range) {
			y.Masked(y.Load(r, c).GtScalar(0)).Store(y.Load(r, c).Exp(), r, c)
		}, false},
		"another store": {func(y, masked kernel.Tensor, r, c kernel.Range) {
			y.Store(y.Load(r, c).Exp(), r, c)
			masked.Store(y.Load(r, c).Exp(), r, c)
		}, false},
		"threads that meet": {func(y, masked kernel.Tensor, r, c kernel.Range) { masked.Store(y.Load(r, c).CumSum(), r, c) }, false},
	} {
		source := function(specialize(t, "skip", func(k *kernel.Builder) {
			y, flags, r := k.Tensor("y", "rows", "cols"), k.Tensor("flags", "rows"), k.Grid("rows")
			masked := y.Masked(flags.Load(r).GtScalar(0))
			k.Tiles("cols", func(lanes kernel.Range) { c.body(y, masked, r, lanes) })
		}))
		if skipped := regexp.MustCompile(`if \(v\d+\) \{`).MatchString(source); skipped != c.skipped {
			t.Errorf("%s: skipped is %t in%s", name, skipped, source)
		}
	}
}

func TestNearbyShapesShareCode(t *testing.T) {
	p := specialize(t, "row_sum", func(k *kernel.Builder) {
		x, y := k.Tensor("x", "rows", "cols"), k.Tensor("y", "rows")
		r := k.Grid("rows")
		y.Store(k.Sum("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c) }), r)
	})
	variants := map[codegen.Variant]bool{}
	for cols := 4; cols < 1<<20; cols += 4 {
		rows := 1024 + cols%999
		class := codegen.Classify(&device.Launch{Program: p, Sizes: []int{rows, cols}, Args: []device.View{
			{DType: dtype.Float32, Layout: layout.RowMajor(rows, cols)}, {DType: dtype.Float32, Layout: layout.RowMajor(rows)},
		}})
		variants[class.Variants(p)[0]] = true
		cols += cols / 400 * 4
	}
	if len(variants) > 32 {
		t.Errorf("rows of up to a million elements need %d variants", len(variants))
	}
}
