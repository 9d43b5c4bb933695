package optim_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// walk takes the steps from first to last, with the gradient that grad gives for each.
func walk(t *testing.T, s *tensor.Scope, o *optim.Optimizer, p *tensor.Param, first, last int, grad func(step int) *tensor.Tensor) {
	t.Helper()
	for step := first; step < last; step++ {
		tensortest.Must(t, s.Do(func() error {
			s.UpdateGrad(p, func(g *tensor.Tensor) { g.CopyFrom(grad(step)) })
			return o.Step(s)
		}))
	}
}

// noisy returns gradients whose sizes differ a hundredfold between neighbours, each with a drift of its own.
func noisy(s *tensor.Scope, n int, size float64) func(step int) *tensor.Tensor {
	return func(step int) *tensor.Tensor {
		r, values := rand.New(rand.NewPCG(1, uint64(step))), make([]float64, n)
		for i := range values {
			values[i] = size * math.Pow(10, -float64(i%3)) * (r.NormFloat64() + float64(i%5-2)/2)
		}
		return tensor.FromSlice(s, values)
	}
}

func TestAdamW8bitFollowsAdamW(t *testing.T) {
	const n, steps = 2*256 + 77, 40
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, c := range []struct {
			d         dtype.DType
			size, eps float64
		}{
			{dtype.Float32, 1, 1e-8}, {dtype.Float64, 1, 1e-8}, {dtype.BFloat16, 1, 1e-8}, {dtype.Float16, 1, 1e-8},
			{dtype.Float32, 1e30, 1e-8}, {dtype.Float32, 1e-30, 0}, {dtype.Float32, 1e-8, 1e-8},
		} {
			start := tensortest.Normal(s, rand.New(rand.NewPCG(2, 3)), c.d, n).MulScalar(0.1)
			moved := func(newOptimizer func([]*tensor.Param, float64, ...optim.Option) *optim.Optimizer, d dtype.DType) *tensor.Tensor {
				p := tensortest.Param(t, start.To(d))
				o := newOptimizer([]*tensor.Param{p}, 1e-3, optim.Eps(c.eps), optim.WeightDecay(2))
				defer o.Release()
				walk(t, s, o, p, 0, steps, noisy(s, n, c.size))
				return p.Value(s).To(dtype.Float64).Sub(start.To(dtype.Float64))
			}
			got, want := moved(optim.AdamW8bit, c.d), moved(optim.AdamW, dtype.Float64)
			off := math.Sqrt(tensor.Item[float64](got.Sub(want).Square().Sum().Div(want.Square().Sum())))
			if t.Logf("%+v: off by %.4f", c, off); !(off < 0.05) {
				t.Errorf("%+v: the weights' movement is off by %.3f of its length", c, off)
			}
		}
	})
}

func TestAdamW8bitLosesNoSmallUpdate(t *testing.T) {
	const n, steps, lr = 1024, 100, 1e-4 // a fortieth of the gap below 1
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tensortest.Param(t, tensor.Ones(s, dtype.BFloat16, n))
		o := optim.AdamW8bit([]*tensor.Param{p}, lr, optim.WeightDecay(0))
		defer o.Release()
		walk(t, s, o, p, 0, steps, func(int) *tensor.Tensor { return tensor.Ones(s, dtype.Float32, n) })
		off := p.Value(s).To(dtype.Float64).SubScalar(1 - steps*lr)
		// Stochastic rounding with no remainder would scatter them by 0.006.
		if mean, spread := tensor.Item[float64](off.Mean()), math.Sqrt(tensor.Item[float64](off.Square().Mean())); math.Abs(mean) > 3e-4 || spread > 3e-3 {
			t.Errorf("the weights are off by %g on average, with a spread of %g", mean, spread)
		}
	})
}

func TestAdamW8bitLetsAWeightRestOnceItsGradientEnds(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tensortest.Param(t, tensor.Zeros(s, dtype.Float32, 3))
		o := optim.AdamW8bit([]*tensor.Param{p}, 0.01, optim.WeightDecay(0))
		defer o.Release()
		grad := func(step int) *tensor.Tensor { return tensor.FromSlice(s, []float64{1, float64(max(1-step, 0)), 0}) }
		walk(t, s, o, p, 0, 120, grad)
		before := tensor.ToSlice[float64](p.Value(s))
		walk(t, s, o, p, 120, 130, grad)
		tensortest.Values(t, "the weights", p.Value(s), []float64{-1.3, before[1], 0}, 1e-4)
	})
}

func TestAdamW8bitHoldsUnderFiveBytesAWeightAndResumesExactly(t *testing.T) {
	const n = 16*256 + 5
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tensortest.Param(t, tensortest.Normal(s, rand.New(rand.NewPCG(4, 5)), dtype.BFloat16, n))
		o := optim.AdamW8bit([]*tensor.Param{p}, 1e-3)
		defer o.Release()
		walk(t, s, o, p, 0, 3, noisy(s, n, 1))

		q := tensortest.Param(t, p.Value(s))
		resumed := optim.AdamW8bit([]*tensor.Param{q}, 1e-3)
		defer resumed.Release()
		bytes, state := 2*n, resumed.State(s, q)
		state.Steps = 3
		for i, moment := range o.State(s, p).Moments {
			bytes += moment.Numel() * moment.DType().Size()
			s.Restore(state.Moments[i], func(w *tensor.Tensor) { w.CopyFrom(moment.Value(s)) })
		}
		if perWeight := float64(bytes) / n; perWeight > 4.54 {
			t.Errorf("a weight and its state take %.3f bytes", perWeight)
		}
		walk(t, s, o, p, 3, 8, noisy(s, n, 1))
		walk(t, s, resumed, q, 3, 8, noisy(s, n, 1))
		tensortest.Same(t, "the resumed weights", q.Value(s), p.Value(s), 0)
	})
}

func TestAdamW8bitHasNoRace(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		p := tensortest.Param(t, tensor.Ones(s, dtype.BFloat16, 2*256+3))
		o := optim.AdamW8bit([]*tensor.Param{p}, 0.25, optim.WeightDecay(0))
		defer o.Release()
		walk(t, s, o, p, 0, 1, func(int) *tensor.Tensor { return tensor.Ones(s, dtype.Float32) })
		tensortest.Same(t, "the weights", p.Value(s), tensor.Full(s, dtype.Float32, 0.75, p.Numel()), 0)
	}, tensor.Interpret())
}
