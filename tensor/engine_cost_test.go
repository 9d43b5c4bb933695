package tensor_test

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

func TestARecurrenceCopiesNothing(t *testing.T) {
	const steps = 200
	for name, c := range map[string]struct {
		shape []int
		state func(h *tensor.Tensor, step int) *tensor.Tensor
	}{
		"rows":    {[]int{steps, 2}, func(h *tensor.Tensor, i int) *tensor.Tensor { return h.Select(0, i) }},
		"columns": {[]int{2, steps}, func(h *tensor.Tensor, i int) *tensor.Tensor { return h.Select(1, i) }},
		"flat":    {[]int{2 * steps}, func(h *tensor.Tensor, i int) *tensor.Tensor { return h.View(2, steps).Select(1, i) }},
	} {
		t.Run(name, func(t *testing.T) {
			tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				w, h := tt.Leaf(s, 1, 1), tensor.Ones(s, dtype.Float64, c.shape...)
				for i := 1; i < steps; i++ {
					c.state(h, i).CopyFrom(c.state(h, i-1).Mul(w))
				}
				s.ResetPeak()
				before := s.Stats().InUseBytes
				tt.Must(t, h.Sum().Backward())
				stats := s.Stats()
				tt.Near(t, "the gradient", w.Grad(), steps*(steps-1)/2, steps*(steps-1)/2)
				tt.Equal(t, "the bytes copied", stats.CopiedBytes+stats.StagedBytes+stats.TakeCopiedBytes, 0)
				tt.Equal(t, "whether one buffer served the whole backward", stats.PeakBytes-before < 2*8*int64(h.Numel()), true)
			})
		})
	}
}

func TestAChainOfAMillionOpsRunsBackwardAndIsReleased(t *testing.T) {
	ops := 1_000_000
	if !testenv.Thorough() {
		ops /= 50
	}
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20)) // so that any recursion along the chain is fatal
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 0)
		y := x.Clone()
		for range ops {
			y.AddScalarInPlace(1)
		}
		tt.Must(t, y.Backward(tensor.RetainGraph()))
		tt.Near(t, "the result", y, float64(ops))
		y.Release()
		tt.Near(t, "the gradient", x.Grad(), 1)
		tt.Equal(t, "the bytes in use", s.Stats().InUseBytes, 16)
	})
}

func TestAThousandUsesAndAWriteMakeOneCopy(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p, x := tt.Param(t, tt.Vector(s, 1, 2, 3, 4).View(2, 2)), tt.Leaf(s, 1, 1)
		total := tensor.Zeros(s, dtype.Float64, 2, 2)
		for range 500 {
			total.AddInPlace(s.Use(p).Mul(x)).AddInPlace(s.Use(p).T().Mul(x))
		}
		s.Update(p, func(w *tensor.Tensor) { w.ZeroInPlace().AddScalarInPlace(1) })
		tt.Must(t, total.Sum().Backward())
		tt.Near(t, "the gradient", x.Grad(), 3500, 6500)
		tt.Equal(t, "the count of copies", s.Stats().Copies, 1)
		tt.Equal(t, "the bytes copied", s.Stats().CopiedBytes, 32)
	})
}

func TestTheSecondDerivativeOfARecurrenceTakesLinearMemory(t *testing.T) {
	const steps = 200
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		w, h := tt.Leaf(s, 1), tensor.Ones(s, dtype.Float64, 1, steps+1)
		for i := range steps {
			h.Select(1, i+1).CopyFrom(h.Select(1, i).Mul(w))
		}
		first, err := tensor.Grad(h.Select(1, steps), []*tensor.Tensor{w}, tensor.CreateGraph())
		tt.Must(t, err)
		s.ResetPeak()
		before := s.Stats().InUseBytes
		tt.Must(t, first[0].Backward())
		tt.Near(t, "the second derivative", w.Grad(), steps*(steps-1))
		tt.Equal(t, "whether a few buffers served the backward", s.Stats().PeakBytes-before < 5*8*steps, true)
	})
}

func TestALongChainOfRecomputedResultsNeedsLittleStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 1, -1)
		y := x.Clone()
		for range 5000 {
			y = y.Donate().RMSNorm(nil, 0)
		}
		tt.Must(t, y.Sum().Backward())
		tt.Near(t, "the gradient", x.Grad(), 1, 1)
	})
}

func TestDetectAnomalyReadsOnlyTheRegionsOfARecurrence(t *testing.T) {
	const steps = 200
	tt.Must(t, tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		w, h := tt.Leaf(s, 1), tensor.Ones(s, dtype.Float64, 1, 100*steps)
		for i := range steps {
			h.Select(1, i+1).CopyFrom(h.Select(1, i).Mul(w))
		}
		s.ResetPeak()
		before := s.Stats().InUseBytes
		tt.Must(t, h.Select(1, steps).Backward())
		tt.Near(t, "the gradient", w.Grad(), steps)
		// A check of the whole gradient would make a mask of a byte for each element.
		tt.Equal(t, "whether no check covered the buffer", s.Stats().PeakBytes-before < 9*int64(h.Numel()), true)
		return nil
	}, tensor.DetectAnomaly()))
}

func TestABackwardThroughOneRowTouchesOnlyThatRowOfTheGradient(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float64, 100, 2).RequireGrad()
		p := tt.Param(t, x)
		backward := func(row int) {
			tt.Must(t, x.Select(0, row).Add(s.Use(p).Select(0, row)).MulScalar(3).Sum().Backward())
		}
		backward(0)
		s.ResetPeak()
		before := s.Stats().InUseBytes
		backward(0)
		backward(1)
		tt.Equal(t, "whether no whole gradient was made", s.Stats().PeakBytes-before < 8*int64(x.Numel()), true)
		tt.Near(t, "the leaf's gradient", x.Grad().Slice(0, 0, 3), 6, 6, 3, 3, 0, 0)
		tt.Near(t, "the Param's gradient", p.Grad(s).Slice(0, 0, 3), 6, 6, 3, 3, 0, 0)
	})
}

func TestARecurrenceWithRoPEInPlaceSumsInAWideType(t *testing.T) {
	const steps = 20
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		w, h := tensor.Ones(s, dtype.BFloat16, 2).RequireGrad(), tensor.Ones(s, dtype.BFloat16, steps+1, 2)
		cos, sin := tensor.Zeros(s, dtype.Float32, 1), tensor.Ones(s, dtype.Float32, 1) // a quarter turn
		for i := range steps {
			h.Select(0, i+1).CopyFrom(h.Select(0, i).Mul(w)).RoPEInPlace(cos, sin)
		}
		tt.Must(t, h.Select(0, steps).Sum().Backward())
		tt.Near(t, "the gradient", w.Grad(), steps, steps)
	})
}

func TestASmallBackwardLeavesLittleGarbage(t *testing.T) {
	tt.Must(t, tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x, y := tt.Leaf(s, 1, 2), tt.Leaf(s, 3, 4)
		step := func() error { return x.Mul(y).Sum().Backward() }
		if n := testing.AllocsPerRun(99, func() { tt.Must(t, s.Do(step)) }); n > 8 && !testenv.Race() {
			t.Errorf("a step made %v allocations", n)
		}
		tt.Near(t, "the gradient", x.Grad(), 300, 400)
		return nil
	}))
}

func TestAParamKeepsLittleOfTheScopeThatMadeIt(t *testing.T) {
	const scopes = 20
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for range scopes {
		tt.Must(t, tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			p := tensor.NewParam(tt.Vector(s, 1))
			t.Cleanup(p.Release)
			x := s.Use(p)
			for range 2000 {
				x = x.Tanh()
			}
			return x.Backward()
		}))
	}
	if each := (heap() - before) / scopes; each > 100<<10 {
		t.Errorf("each Param keeps %d bytes of the heap", each)
	}
}
