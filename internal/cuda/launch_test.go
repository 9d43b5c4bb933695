package cuda

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/internal/ir/irtest"
	"github.com/slate/slate/internal/layout"
	lang "github.com/slate/slate/kernel"
)

// rig is a queue on the first GPU, for a test that ends at the first error.
type rig struct {
	*testing.T
	*Queue
}

func newRig(t *testing.T) rig {
	t.Helper()
	d, err := Open(0)
	if err != nil {
		t.Skip("needs a GPU:", err)
	}
	q, err := d.Open(d)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(q.Close)
	return rig{t, q.(*Queue)}
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// launch returns a launch of the sample on packed tensors, which have no memory yet.
func (s sample) launch(t *testing.T, sizes map[string]int) *device.Launch {
	t.Helper()
	p, err := (*ir.Handle)(s.kernel).Program()
	if err != nil {
		t.Fatal(err)
	}
	l := &device.Launch{ID: 1, Scalars: make([]ir.Number, len(p.Scalars))}
	if l.Program, err = p.Specialize(s.types, l.Scalars); err != nil {
		t.Fatal(err)
	}
	for _, dim := range p.Dims {
		l.Sizes = append(l.Sizes, sizes[dim])
	}
	for i, tensor := range p.Tensors {
		var shape []int
		for _, dim := range tensor.Dims {
			shape = append(shape, l.Sizes[dim])
		}
		l.Args = append(l.Args, device.View{DType: s.types[i], Layout: layout.RowMajor(shape...)})
	}
	return l
}

func hostAddress(data []byte) device.Ptr { return device.Ptr(unsafe.Pointer(&data[0])) }

// fill gives an argument memory on the GPU that holds element(i) at each i, and returns a copy on the host.
func (r rig) fill(arg *device.View, element func(i int) ir.Number) []byte {
	r.Helper()
	data := make([]byte, arg.SpanBytes())
	for i := range arg.Span() {
		interp.Encode(hostAddress(data[i*arg.DType.Size():]), arg.DType, element(i))
	}
	base, err := r.dev.Alloc(len(data))
	r.must(err)
	r.Cleanup(func() { r.dev.Free(base, len(data)) })
	r.must(r.Upload(base, data))
	arg.Base = base
	return data
}

func constant(x float64) func(int) ir.Number {
	return func(int) ir.Number { return ir.Number{Float: x, Int: int64(x)} }
}

// mirror fills the arguments of a launch, and returns what the interpreter leaves in each.
func (r rig) mirror(l *device.Launch, element func(arg, i int) ir.Number) [][]byte {
	r.Helper()
	host := *l
	host.Args = slices.Clone(l.Args)
	buffers := make([][]byte, len(l.Args))
	for arg := range l.Args {
		buffers[arg] = r.fill(&l.Args[arg], func(i int) ir.Number { return element(arg, i) })
		host.Args[arg].Base = hostAddress(buffers[arg])
	}
	r.must(interp.Run(&host))
	return buffers
}

func floats(data []byte, d dtype.DType) []float64 {
	defer runtime.KeepAlive(data)
	values := make([]float64, len(data)/d.Size())
	for i := range values {
		values[i] = interp.Decode(hostAddress(data[i*d.Size():]), d).Float
	}
	return values
}

func (r rig) read(arg *device.View) []float64 {
	r.Helper()
	data := make([]byte, arg.SpanBytes())
	r.must(r.Download(data, arg.Base))
	return floats(data, arg.DType)
}

// expect checks that the floats of an argument are within a share of what want gives, or of 1.
func (r rig) expect(arg *device.View, share float64, want func(i int) float64) {
	r.Helper()
	for i, got := range r.read(arg) {
		if near := math.Abs(got-want(i)) <= share*max(math.Abs(want(i)), 1); !near {
			r.Fatalf("element %d of %s%v is %g, want %g", i, arg.DType, arg.Shape(), got, want(i))
		}
	}
}

func TestRandomKernelsAgreeWithTheInterpreter(t *testing.T) {
	irtest.Run(t, newRig(t).dev, 40)
}

// asIfLarge is a device that runs launches with code for far larger ones: with 64-bit
// indices, for a grid that fills the card, and in the last variant that tuning could choose.
type asIfLarge struct{ *Device }

type asIfLargeQueue struct{ *Queue }

func (d asIfLarge) Open(scratch device.Allocator) (device.Queue, error) {
	return asIfLargeQueue{&Queue{dev: d.Device, scratch: scratch}}, nil
}

func (q asIfLargeQueue) Launch(l *device.Launch) error {
	if codegen.Programs(l) == 0 {
		return nil
	}
	large := *l
	large.Sizes = append(slices.Clone(l.Sizes), 1<<40)
	if grid := l.Program.Grid; len(grid) > 0 {
		large.Sizes[grid[0]] <<= 12
	}
	class := codegen.Classify(&large)
	variants := class.Variants(l.Program)
	return q.launchVariant(l, variants[len(variants)-1])
}

func (q *Queue) launchVariant(l *device.Launch, v codegen.Variant) error {
	k, err := q.dev.compileKernel(codegen.Generate(l.Program, v))
	if err = errors.Join(err, q.armFaults()); err != nil {
		return err
	}
	return q.dev.run(k.bind(l), l, q.fault)
}

func TestCodeForLargeLaunchesAgreesWithTheInterpreter(t *testing.T) {
	irtest.Run(t, asIfLarge{newRig(t).dev}, 40)
}

func TestOffsetsPastTwoBillion(t *testing.T) { irtest.FarOffsets(t, newRig(t).dev) }

func TestEveryVariantOfTrainingKernelsAgreesWithTheInterpreter(t *testing.T) {
	for _, s := range trainingSamples {
		for _, shape := range [][2]int{{1100, 72}, {5, 1001}, {3, 70000}} {
			sizes := map[string]int{"rows": shape[0], "cols": shape[1], "words": 50}
			l := s.launch(t, sizes)
			t.Run(fmt.Sprint(l.Program.Name, shape), func(t *testing.T) {
				t.Parallel()
				class := codegen.Classify(l)
				for _, variant := range class.Variants(l.Program) {
					newRig(t).compare(l, variant)
				}
			})
		}
	}
}

func (r rig) compare(l *device.Launch, variant codegen.Variant) {
	host := r.mirror(l, func(arg, i int) ir.Number {
		return ir.Number{Float: float64((i*i+arg)%61-30) / 16, Int: int64(i * 7 % 50)}
	})
	r.must(r.launchVariant(l, variant))
	for i := range l.Args {
		arg, share := &l.Args[i], 1e-3
		if arg.DType == bf16 {
			share = 1e-2
		}
		want := floats(host[i], arg.DType)
		r.expect(arg, share, func(i int) float64 { return want[i] })
	}
}

func TestFastMathOfHalfKernelsIsAccurate(t *testing.T) {
	r := newRig(t)
	values := []float64{0, 1, -1, 3, 1e-30, -0.3, 7.5, -11, 20, 88, -87, -95, 89, -120, 1e30, -3e38, 3e38, math.Inf(1), math.Inf(-1), math.NaN()}
	n := len(values)
	l := newSample("fast", []dtype.DType{bf16, f32, f32, f32, f32}, func(k *lang.Builder) {
		a, b := k.Tensor("a", "n"), k.Tensor("b", "n")
		exp, sigmoid, quotient := k.Tensor("exp", "n"), k.Tensor("sigmoid", "n"), k.Tensor("quotient", "n")
		k.Tiles("n", func(i lang.Range) {
			exp.Store(b.Load(i).Exp(), i)
			sigmoid.Store(b.Load(i).Sigmoid(), i)
			quotient.Store(a.Load(i).Div(b.Load(i)), i)
		})
	}).launch(t, map[string]int{"n": n * n})
	host := r.mirror(l, func(arg, i int) ir.Number { return ir.Number{Float: values[[]int{i / n, i % n}[min(arg, 1)]]} })
	r.must(r.Launch(l))
	for arg := 2; arg < len(l.Args); arg++ {
		got := r.read(&l.Args[arg])
		for i, want := range floats(host[arg], f32) {
			share := 1e-6 * max(1, min(math.Abs(values[i%n]), 90)/10)
			if near := math.Abs(got[i]-want) <= share*math.Abs(want)+0x1p-126 && !math.IsInf(want, 0); !near && fmt.Sprint(got[i]) != fmt.Sprint(want) {
				t.Errorf("%s of %g and %g is %g, want %g", l.Program.Tensors[arg].Name, values[i/n], values[i%n], got[i], want)
			}
		}
	}
}

func TestTrainingKernelsStayInRegisters(t *testing.T) {
	cudatest.RequireNVRTC(t)
	localMemory := regexp.MustCompile(`[1-9]\d* bytes (stack frame|spill)`)
	for _, s := range trainingSamples {
		l := s.launch(t, map[string]int{"rows": 8192, "cols": 2048, "words": 49152})
		class := codegen.Classify(l)
		source := codegen.Generate(l.Program, class.Variants(l.Program)[0]).Source
		_, log, err := nvrtc.Build(nvrtc.Program{Name: "k.cu", Source: source, Arch: "sm_90", Options: []string{"--ptxas-options=-v", "--no-cache"}})
		if err != nil || localMemory.MatchString(log) {
			t.Errorf("%s: %v\n%s", l.Program.Name, err, log)
		}
	}
}

func TestFaultIsReportedOnceAndHoldsBackGuardedLaunches(t *testing.T) {
	r, other := newRig(t), newRig(t)
	lookUp := embed.launch(t, map[string]int{"words": 5, "rows": 3000, "cols": 8})
	r.fill(&lookUp.Args[0], constant(2))
	r.fill(&lookUp.Args[1], func(row int) ir.Number { return ir.Number{Int: map[int]int64{1: -9}[row]} })
	r.fill(&lookUp.Args[2], constant(7))
	step := accumulate.launch(t, map[string]int{"cols": 100})
	r.fill(&step.Args[0], constant(1))
	r.fill(&step.Args[1], constant(0))
	launch := func(q rig, l *device.Launch, id int64, guarded bool) {
		l.ID, l.Guarded = id, guarded
		r.must(q.Launch(l))
	}

	launch(r, lookUp, 1, true) // its own fault does not stop it
	launch(r, step, 2, true)
	launch(r, step, 3, false)
	launch(other, step, 1, true)
	r.must(other.Sync())
	other.expect(&lookUp.Args[2], 0, func(i int) float64 { return map[bool]float64{true: 2}[i/8 != 1] })
	launch(r, lookUp, 4, false)

	var fault *device.Fault
	if err := r.Download(nil, 0); !errors.As(err, &fault) || fault.Launch != 1 || fault.Program != 1 || fault.Index != -9 {
		t.Fatalf("got %+v, want the fault of launch 1 at index -9 in program 1", err)
	}
	r.must(r.Sync())
	launch(r, step, 5, true)
	r.expect(&step.Args[1], 0, func(int) float64 { return 3 })
}

// A repeated atomic add is the next test's concern. This kernel stores over its own input.
func TestTuningAKernelDoesNotRepeatItsWrite(t *testing.T) {
	const cols, rows = 2048, tuneFromBytes / 2048 / 4
	l := newSample("add_row_max", []dtype.DType{f32}, func(k *lang.Builder) {
		x := k.Tensor("x", "rows", "cols")
		r := k.Grid("rows")
		top := k.Max("cols", func(c lang.Range) lang.Value { return x.Load(r, c) })
		k.Tiles("cols", func(c lang.Range) { x.Store(x.Load(r, c).Add(top), r, c) })
	}).launch(t, map[string]int{"rows": rows, "cols": cols})
	// This much needs no GPU, so CI sees it if the launch ceases to be one that is tuned.
	const multiprocessors = 132
	class := codegen.Classify(l)
	variants := class.Variants(l.Program)
	if !worthTuning(l, &class) || len(variants) < 2 || trialOf(l, multiprocessors, trialBytes) == nil {
		t.Fatalf("this launch, with %d variants, would not be tuned", len(variants))
	}

	r, dir := newRig(t), t.TempDir()
	t.Setenv(files.CacheVariable, dir)
	r.ballast()
	r.fill(&l.Args[0], constant(1))
	r.must(r.Launch(l))
	// A tuning is put on disk only after every variant has run.
	if entries, _ := filepath.Glob(filepath.Join(dir, string(tunings), "*")); len(entries) != 1 {
		t.Fatalf("the tunings on disk are %v, want one", entries)
	}
	r.expect(&l.Args[0], 0, func(int) float64 { return 2 })
	r.must(r.Launch(l))
	r.expect(&l.Args[0], 0, func(int) float64 { return 4 })
}

func TestTuningWritesOnceAndMendsItsCache(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	t.Setenv(files.CacheVariable, dir)
	const cols, rows = 2048, tuneFromBytes / 2048 / 2
	l := biasGrad.launch(t, map[string]int{"rows": rows, "cols": cols})
	r.fill(&l.Args[0], constant(1))
	r.fill(&l.Args[1], constant(0))
	before := r.dev.Usage()
	launchAfresh := func() (entry string) {
		kernelsOf(l.Program).chosen.Clear()
		clear(r.dev.bindings[:])
		r.must(r.Launch(l))
		entries, _ := filepath.Glob(filepath.Join(dir, string(tunings), "*"))
		if len(entries) != 1 {
			t.Fatalf("the tunings on disk are %v, want one", entries)
		}
		return entries[0]
	}
	stat := func(entry string) os.FileInfo {
		info, err := os.Stat(entry)
		r.must(err)
		return info
	}

	entry := launchAfresh()
	first := stat(entry)
	if !os.SameFile(first, stat(launchAfresh())) {
		t.Error("a tuning that was on disk was made again")
	}
	r.must(os.Truncate(entry, 5))
	if size := stat(launchAfresh()).Size(); size != first.Size() {
		t.Errorf("a damaged tuning has %d bytes after a launch, want %d", size, first.Size())
	}
	r.expect(&l.Args[1], 0, func(int) float64 { return 3 * rows })
	if after := r.dev.Usage(); after.InUse != before.InUse {
		t.Errorf("tuning changed the usage from %+v to %+v", before, after)
	}
}

func TestTrialsAreBounded(t *testing.T) {
	for _, c := range []struct {
		sample            sample
		words, rows, cols int
		tried             bool
	}{
		{accumulate, 0, 0, 260_000_001, true},
		{rmsNormGrad, 0, 1 << 20, 2048, true},
		{sumOfSquares, 0, 0, 1 << 33, true},
		{crossEntropy, 0, 8192, 128256, false}, // too few of its rows fit to fill the card
		{embedGrad, 128256, 8192, 2048, false}, // any row may write anywhere in the table
	} {
		l := c.sample.launch(t, map[string]int{"words": c.words, "rows": c.rows, "cols": c.cols})
		trial := trialOf(l, 132, trialBytes)
		if (trial != nil) != c.tried {
			t.Errorf("%s has a trial: %t, want %t", l.Program.Name, trial != nil, c.tried)
		} else if c.tried {
			if all, written := spans(trial); written > trialBytes || all > trialLoad || all < tuneFromBytes {
				t.Errorf("%s: the trial spans %d bytes and writes %d", l.Program.Name, all, written)
			}
		}
	}
}
