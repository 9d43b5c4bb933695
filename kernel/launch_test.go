package kernel_test

import (
	"errors"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// engines runs test on each device, and on the interpreter.
func engines(t *testing.T, test func(t *testing.T, s *tensor.Scope)) {
	tensortest.Scopes(t, test)
	t.Run("interpreter", func(t *testing.T) {
		tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) { test(t, s) }, tensor.Interpret())
	})
}

var declaredAt, storedAt = line(3), line(4)

var twice = kernel.New("twice", func(k *kernel.Builder) {
	y, x := k.Tensor("y", "n"), k.Tensor("x", "n")
	k.Tiles("n", func(i kernel.Range) { y.Store(x.Load(i).MulScalar(2), i) })
})

var both = kernel.New("both", func(k *kernel.Builder) {
	a, b := k.Tensor("a", "n"), k.Tensor("b", "n")
	k.Tiles("n", func(i kernel.Range) {
		a.Store(k.Number(1), i)
		b.AtomicAdd(k.IntScalar("step").Float(), i)
	})
})

func TestABadLaunchNamesTheKernelAndChangesNothing(t *testing.T) {
	engines(t, func(t *testing.T, s *tensor.Scope) {
		ones := func(d dtype.DType, shape ...int) *tensor.Tensor { return tensor.Ones(s, d, shape...) }
		y, x, leaf := ones(dtype.Float32, 4), ones(dtype.Float32, 4), ones(dtype.Float32, 4).RequireGrad()
		param, gone := tensortest.Param(t, x), x.Clone()
		gone.Release()
		stepped := both.WithInt("step", 1)
		for _, bad := range []struct {
			kind error
			k    *kernel.Kernel
			args []*tensor.Tensor
			want string
		}{
			{tensor.ErrKernel, twice, []*tensor.Tensor{y}, "takes 2 tensors"},
			{tensor.ErrKernel, twice, nil, "takes 2 tensors"},
			{tensor.ErrArgument, twice, []*tensor.Tensor{y, nil}, "nil"},
			{tensor.ErrReleased, twice, []*tensor.Tensor{y, gone}, "released"},
			{tensor.ErrShape, twice, []*tensor.Tensor{y, ones(dtype.Float32, 5)}, "(" + declaredAt + `) is 4 in "y", but 5 in "x"`},
			{tensor.ErrShape, twice, []*tensor.Tensor{y, ones(dtype.Float32, 4, 1)}, "(" + declaredAt + ") has 1 dimensions"},
			{tensor.ErrKernel, twice, []*tensor.Tensor{y, ones(dtype.Float64, 4)}, "(" + storedAt + `): a value for "y"`},
			{tensor.ErrKernel, twice, []*tensor.Tensor{y, ones(dtype.Int32, 4)}, "(" + storedAt + `): a value for "y"`},
			{tensor.ErrKernel, twice, []*tensor.Tensor{y, ones(dtype.Bool, 4)}, "not defined on bool"},
			{tensor.ErrNoGradient, twice, []*tensor.Tensor{y, leaf}, "inside a Function"},
			{tensor.ErrNoGradient, twice, []*tensor.Tensor{leaf.Exp(), x}, "inside a Function"},
			{tensor.ErrReadOnly, twice, []*tensor.Tensor{y.Detach(), x}, "read-only"},
			{tensor.ErrReadOnly, twice, []*tensor.Tensor{param.Value(s), x}, "Param"},
			{tensor.ErrOverlap, twice, []*tensor.Tensor{y.Narrow(0, 0, 1).Expand(4), x}, "share one place"},
			{tensor.ErrOverlap, stepped, []*tensor.Tensor{y.Narrow(0, 0, 3), y.Narrow(0, 1, 3)}, "two destinations"},
			{tensor.ErrKernel, stepped, []*tensor.Tensor{y, ones(dtype.BFloat16, 4)}, "32 or 64 bits"},
			{tensor.ErrKernel, both, []*tensor.Tensor{y, x}, `scalar "step" has no value`},
			{tensor.ErrKernel, both.With("step", 0.5), []*tensor.Tensor{y, x}, "WithInt"},
		} {
			at := line(1)
			err := tensortest.Refused(t, s, bad.kind, func() { tensor.Launch(bad.k, bad.args...) })
			mentions(t, err, map[bool]string{true: "twice", false: "both"}[bad.k == twice], at, bad.want)
			if tensortest.Values(t, "y", y, []float64{1, 1, 1, 1}, 0); y.Version()+x.Version() != 0 {
				t.Fatalf("a version moved after %v", err)
			}
		}
	})
}

func TestAKernelCannotSpoilAGradient(t *testing.T) {
	overSaved := tensor.Function{
		Name: "over_saved",
		Forward: func(_ *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			tensor.Launch(twice, in[0], in[0])
			return in
		},
	}
	spoil := func(s *tensor.Scope) (x *tensor.Tensor, err error) {
		x = tensor.Zeros(s, dtype.Float64, 2).RequireGrad()
		y := x.Exp()
		tensor.Launch(twice, y.Untracked(), y.Detach())
		return x, y.Sum().Backward()
	}
	engines(t, func(t *testing.T, s *tensor.Scope) {
		x, err := spoil(s)
		tensortest.Must(t, err)
		tensortest.Values(t, "gradient", x.Grad(), []float64{1, 1}, 0)
		mentions(t, tensortest.Refused(t, s, tensor.ErrReadOnly, func() { overSaved.Apply(x.Detach()) }), "twice", "Take")
		y := x.Exp()
		s.NoGrad(func() {
			mentions(t, s.Do(func() error { tensor.Launch(twice, y, x); return nil }), "twice", "history")
		})
	})
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		_, err := spoil(s)
		if e, ok := errors.AsType[*tensor.ModifiedError](err); !ok || e.WrittenBy != "twice" {
			t.Errorf("under Strict, got %v", err)
		}
	}, tensor.Strict())
}

var movedAt = line(6)

// move scatters to one computed index what it gathers from another.
var move = kernel.New("move", func(k *kernel.Builder) {
	y, x, to, from := k.Tensor("y", "m"), k.Tensor("x", "m"), k.Tensor("to", "n"), k.Tensor("from", "n")
	k.Tiles("n", func(i kernel.Range) {
		y.Store(x.Load(from.Load(i).AddScalar(1)), to.Load(i).AddScalar(1))
	})
})

var gather = kernel.New("gather", func(k *kernel.Builder) {
	y, x, ids := k.Tensor("y", "n"), k.Tensor("x", "m"), k.Tensor("ids", "n")
	k.Tiles("n", func(i kernel.Range) { y.Store(x.Load(ids.Load(i)), i) })
})

func TestAnIndexOutOfRangeIsAnErrorAndSoIsReadingTheResult(t *testing.T) {
	engines(t, func(t *testing.T, s *tensor.Scope) {
		good := tensor.FromSlice(s, []int64{-1, 0})
		for _, stray := range []int64{-2, 3, 1 << 32, -1 << 62} {
			bad := tensor.FromSlice(s, []int64{0, stray})
			for name, indices := range map[string][2]*tensor.Tensor{`"y"`: {bad, good}, `"x"`: {good, bad}} {
				y, x := tensor.Zeros(s, dtype.Float32, 4), tensor.Ones(s, dtype.Float32, 4)
				err := s.Do(func() error {
					tensor.Launch(move, y, x, indices[0], indices[1])
					return s.Sync()
				})
				if mentions(t, err, `kernel "move" (`+movedAt, name, "out of range for size 4"); !errors.Is(err, tensor.ErrIndex) {
					t.Errorf("got %v", err)
				}
				mentions(t, tensortest.Refused(t, s, tensor.ErrInvalid, func() { tensor.ToSlice[float32](y) }), "move")
			}
		}
		// Indices that came from the host, and are used as they are, are refused before anything runs.
		y := tensor.Zeros(s, dtype.Float32, 2)
		err := tensortest.Refused(t, s, tensor.ErrIndex, func() { tensor.Launch(gather, y, tensor.Ones(s, dtype.Float32, 3), good) })
		mentions(t, err, "gather", "index -1")
		tensortest.Values(t, "y", y, []float64{0, 0}, 0)
	})
}

func TestTheInterpreterReportsRacesAndUndoesTheLaunch(t *testing.T) {
	at := line(3)
	programs := kernel.New("programs", func(k *kernel.Builder) {
		x := k.Tensor("x", "n")
		x.Store(k.Number(7), k.Grid("n").Iota().DivScalar(2))
	})
	lanes := kernel.New("lanes", func(k *kernel.Builder) {
		x := k.Tensor("x", "n")
		k.Tiles("n", func(i kernel.Range) { x.Store(x.Load(i.Iota().SubScalar(1).MaximumScalar(0)), i) })
	})
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x := tensor.FromSlice(s, []float32{1, 2, 3, 4})
		err := tensortest.Refused(t, s, tensor.ErrRace, func() { tensor.Launch(programs, x) })
		mentions(t, err, `kernel "programs" (`+at, `program 1 stores to element [0] of "x", which program 0 stores to`, "AtomicAdd")
		mentions(t, tensortest.Refused(t, s, tensor.ErrRace, func() { tensor.Launch(lanes, x) }), `kernel "lanes"`, "lane 1")
		if tensortest.Values(t, "x", x, []float64{1, 2, 3, 4}, 0); x.Version() != 0 {
			t.Error("the version moved")
		}
	}, tensor.Interpret())
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		if err := tensor.Run(d, func(*tensor.Scope) error { return nil }, tensor.Interpret()); errors.Is(err, tensor.ErrDevice) == d.IsCPU() {
			t.Errorf("Interpret gave %v", err)
		}
	})
}

func TestOffsetsPastTwoBillion(t *testing.T) {
	const rows, stride, cols = 3, 1<<30 + 64, 40
	// Each element is reached by strides as x, and by a computed index as all.
	far := kernel.New("far", func(k *kernel.Builder) {
		y, x, all := k.Tensor("y", "a", "b"), k.Tensor("x", "a", "b"), k.Tensor("all", "n")
		i := k.Grid("a")
		k.Tiles("b", func(j kernel.Range) {
			at := i.Iota().Mul(k.IntScalar("a")).Add(j.Iota().Mul(k.IntScalar("b")))
			y.Store(x.Load(i, j).Add(all.Load(at)), i, j)
		})
	})
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		all := tensor.Empty(s, dtype.Uint8, rows*stride) // of which only a few pages are touched
		matrix := all.View(rows, stride)
		x, values := matrix.Narrow(1, 0, cols), make([]uint8, rows*cols)
		for i := range values {
			values[i] = uint8(i)
		}
		want := tensor.FromSlice(s, values, rows, cols)
		x.CopyFrom(want)
		y := tensor.Zeros(s, dtype.Uint8, rows, cols)
		tensor.Launch(far.WithInt("a", stride).WithInt("b", 1), y, x, all)
		tensortest.Same(t, "by rows", y, want.MulScalar(2), 0)
		tensor.Launch(far.WithInt("a", 1).WithInt("b", stride), y.ZeroInPlace().T(), x.T(), all)
		tensortest.Same(t, "by columns", y, want.MulScalar(2), 0)

		beside := matrix.Select(1, cols)
		tensor.Launch(twice, beside, x.Select(1, 1))
		tensortest.Values(t, "a strided store", beside, []float64{2, 2 * (cols + 1), 2 * (2*cols + 1)}, 0)
		index := tensor.FromSlice(s, []int64{2*stride + 4})
		tensor.Launch(scatter, all, tensor.FromSlice(s, []uint8{200}), index)
		tensortest.Values(t, "a computed store", x.Select(0, 2).Narrow(0, 3, 3), []float64{2*cols + 3, 200, 2*cols + 5}, 0)
	})
}

var scatter = kernel.New("scatter", func(k *kernel.Builder) {
	y, x, ids := k.Tensor("y", "m"), k.Tensor("x", "n"), k.Tensor("ids", "n")
	k.Tiles("n", func(i kernel.Range) { y.Store(x.Load(i), ids.Load(i)) })
})
