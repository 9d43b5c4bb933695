package ir_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/kernel"
)

// parts are the start of a kernel from x to y, both [rows, cols], with ids [rows] and a grid over rows.
type parts struct {
	*kernel.Builder
	x, y, ids kernel.Tensor
	r         kernel.Range
}

func (k parts) cols(body func(c kernel.Range)) { k.Tiles("cols", body) }

// each stores f of x in y.
func (k parts) each(f func(x kernel.Value) kernel.Value) {
	k.cols(func(c kernel.Range) { k.y.Store(f(k.x.Load(k.r, c)), k.r, c) })
}

func (k parts) copy() { k.each(func(x kernel.Value) kernel.Value { return x }) }

func build(define func(k parts)) (*ir.Program, error) {
	return (*ir.Handle)(kernel.New("test", func(k *kernel.Builder) {
		define(parts{k, k.Tensor("x", "rows", "cols"), k.Tensor("y", "rows", "cols"), k.Tensor("ids", "rows"), k.Grid("rows")})
	})).Program()
}

func mustBuild(t *testing.T, define func(k parts)) *ir.Program {
	t.Helper()
	p, err := build(define)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wantError(t *testing.T, err error, reason string) {
	t.Helper()
	e, ok := errors.AsType[*ir.Error](err)
	if !ok || !strings.Contains(e.Reason, reason) || !strings.HasPrefix(e.Error(), `kernel "test" (ir_test.go:`) {
		t.Errorf("got %v, want the kernel's name, a line of this file and %q", err, reason)
	}
}

func TestMistakesInDefinitions(t *testing.T) {
	for reason, define := range map[string]func(k parts){
		"stores to no tensor":          func(parts) {},
		"declared twice":               func(k parts) { k.Tensor("x") },
		`a dimension "depth"`:          func(k parts) { k.Size("depth") },
		"must be called once":          func(k parts) { k.Grid("rows") },
		"is given 1 indices":           func(k parts) { k.x.Load(k.r) },
		`its index runs over "rows"`:   func(k parts) { k.x.Load(k.r, k.r) },
		"store to the same element":    func(k parts) { k.cols(func(c kernel.Range) { k.ids.Store(c.Iota(), k.r) }) },
		"known only after its loop":    func(k parts) { k.each(func(x kernel.Value) kernel.Value { return x.Div(x.Sum()) }) },
		"directly inside Tiles":        func(k parts) { k.Number(1).Sum() },
		"used before it is set":        func(k parts) { k.Number(1).Add(kernel.Value{}) },
		"holds one number":             func(k parts) { v := k.Var(k.Int(0)); k.cols(func(c kernel.Range) { v.Set(c.Iota()) }) },
		`outside its loop over "cols"`: func(k parts) { var v kernel.Value; k.cols(func(c kernel.Range) { v = c.Iota() }); v.Neg() },
		"more than 32 tensors": func(k parts) {
			for i := range ir.MaxTensors {
				k.Tensor(fmt.Sprint(i))
			}
		},
		"nested loops": func(k parts) {
			var nest func(kernel.Range)
			nest = func(kernel.Range) { k.Loop("cols", nest) }
			nest(k.r)
		},
	} {
		_, err := build(define)
		wantError(t, err, reason)
	}
}

func TestMistakesInTypes(t *testing.T) {
	f32, i64, bf16 := dtype.Float32, dtype.Int64, dtype.BFloat16
	for reason, c := range map[string]struct {
		x, y   dtype.DType
		define func(k parts)
	}{
		"must be float32, but is float64": {dtype.Float64, f32, parts.copy},
		"exp is not defined on int":       {i64, i64, func(k parts) { k.each(kernel.Value.Exp) }},
		"not is not defined on float32":   {f32, f32, func(k parts) { k.each(kernel.Value.Not) }},
		"is the constant 0.5":             {i64, i64, func(k parts) { k.each(func(x kernel.Value) kernel.Value { return x.MulScalar(0.5) }) }},
		"the condition must be bool":      {f32, f32, func(k parts) { k.each(func(x kernel.Value) kernel.Value { return k.Where(x, x, x) }) }},
		"an index must be int":            {f32, f32, func(k parts) { k.each(func(x kernel.Value) kernel.Value { return k.x.Load(k.r, x) }) }},
		"32 or 64 bits":                   {bf16, bf16, func(k parts) { k.y.AtomicAdd(k.Number(1), k.r, k.Int(0)) }},
	} {
		_, err := mustBuild(t, c.define).Specialize([]dtype.DType{c.x, c.y, i64}, nil)
		wantError(t, err, reason)
	}
}

func TestSpecializeKeepsOneProgramForEachRequest(t *testing.T) {
	p := mustBuild(t, func(k parts) {
		factor, shift := k.Constant("factor"), k.Scalar("shift")
		k.each(func(x kernel.Value) kernel.Value { return x.Mul(factor).Add(shift) })
	})
	get := func(d dtype.DType, factor, shift float64) *ir.Program {
		typed, err := p.Specialize([]dtype.DType{d, d, dtype.Int64}, []ir.Number{{Float: factor}, {Float: shift}})
		if err != nil {
			t.Fatal(err)
		}
		return typed
	}
	if first := get(dtype.Float32, 2, 1); first != get(dtype.Float32, 2, 5) || first == get(dtype.Float32, 3, 1) || first == get(dtype.Float64, 2, 1) {
		t.Error("a program must depend on types and constants, and on nothing else")
	}
}

func TestFacts(t *testing.T) {
	type facts struct {
		independent, checked, mayAlias bool
		bounds                         []ir.Bound
	}
	for name, c := range map[string]struct {
		define func(k parts)
		want   facts
	}{
		"pointwise": {parts.copy, facts{independent: true, mayAlias: true}},
		"a sum and then a store": {func(k parts) {
			sum := k.Sum("cols", func(c kernel.Range) kernel.Value { return k.x.Load(k.r, c) })
			k.each(func(x kernel.Value) kernel.Value { return x.Div(sum) })
		}, facts{mayAlias: true}},
		"a load after a store": {func(k parts) { k.copy(); k.copy() }, facts{}},
		"a repeated pass":      {func(k parts) { k.Loop("rows", func(kernel.Range) { k.copy() }) }, facts{}},
		"a scan":               {func(k parts) { k.each(kernel.Value.CumSum) }, facts{mayAlias: true}},
		"a store outside":      {func(k parts) { k.ids.Store(k.Int(0), k.r); k.copy() }, facts{mayAlias: true}},
		"a gather": {func(k parts) {
			k.cols(func(c kernel.Range) { k.y.Store(k.x.Load(k.ids.Load(k.r), c), k.r, c) })
		}, facts{independent: true, checked: true, bounds: []ir.Bound{{Tensor: 2, Dim: 0}}}},
		"a masked gather": {func(k parts) {
			id := k.ids.Load(k.r)
			k.cols(func(c kernel.Range) { k.y.Store(k.x.Masked(id.Ge(k.Int(0))).Load(id, c), k.r, c) })
		}, facts{independent: true, checked: true}},
	} {
		p := mustBuild(t, c.define)
		got := facts{p.Independent, p.Checked, p.MayAlias(0, 1), p.Bounds}
		if got.independent != c.want.independent || got.checked != c.want.checked || got.mayAlias != c.want.mayAlias || !slices.Equal(got.bounds, c.want.bounds) {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestTransposeInLoopsMayNotAlias(t *testing.T) {
	p := mustBuild(t, func(k parts) {
		src, dst := k.Tensor("src", "rows", "n", "n"), k.Tensor("dst", "rows", "n", "n")
		k.Loop("n", func(i kernel.Range) {
			k.Loop("n", func(j kernel.Range) { dst.Store(src.Load(k.r, i, j), k.r, j, i) })
		})
	})
	if p.MayAlias(3, 4) {
		t.Error("in place, the kernel would read elements that it has overwritten")
	}
}

func TestListing(t *testing.T) {
	p := mustBuild(t, func(k parts) {
		scale := k.Scalar("a\n\"b")
		k.cols(func(c kernel.Range) {
			x := k.x.Load(k.r, c)
			k.y.Masked(x.Lt(k.Number(2))).Store(x.Mul(scale).CastLike(k.y), k.r, c)
		})
	})
	if want := `v7 = cast v6 like "y"`; !strings.Contains(p.String(), want) {
		t.Errorf("no %s in\n%s", want, p)
	}
	typed, err := p.Specialize([]dtype.DType{dtype.Float32, dtype.BFloat16, dtype.Int64}, make([]ir.Number, 1))
	if err != nil {
		t.Fatal(err)
	}
	const want = `kernel "test"
  tensor "x" float32["rows", "cols"] loaded
  tensor "y" bfloat16["rows", "cols"] stored
  tensor "ids" int64["rows"] unused
  grid ["rows"]
  u0 int = grid "rows"
  u1 float32 = scalar "a\n\"b"
  tiles v2 over "cols" {
    v3 float32 = load "x"[u0, v2]
    u4 float32 = const 2
    v5 bool = lt v3, u4
    v6 float32 = mul v3, u1
    v7 float32 = cast v6 to bfloat16
    store "y"[u0, v2], v7 if v5
  }
`
	if typed.String() != want {
		t.Errorf("got\n%swant\n%s", typed, want)
	}
}

func TestRandomBitsAreSplitMix64(t *testing.T) {
	// The generator's published first outputs from the state 0, which seed 0 selects.
	for counter, want := range []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f} {
		if got := ir.RandomBits(0, int64(counter)); got != want {
			t.Errorf("output %d is %#x, want %#x", counter, got, want)
		}
	}
}
