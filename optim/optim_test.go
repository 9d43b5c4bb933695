package optim_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

func param(t *testing.T, s *tensor.Scope, values ...float64) *tensor.Param {
	return tensortest.Param(t, tensor.FromSlice(s, values))
}

func setGrad(s *tensor.Scope, p *tensor.Param, values ...float64) {
	s.UpdateGrad(p, func(g *tensor.Tensor) { g.CopyFrom(tensor.FromSlice(s, values)) })
}

func released(t *testing.T, o *optim.Optimizer) *optim.Optimizer {
	t.Cleanup(o.Release)
	return o
}

// Each case takes p = 1 through the gradients 0.5 and -2, with a step between them that has none.
func TestFormulas(t *testing.T) {
	adam := func(p, m, v, n float64) float64 {
		return p*(1-0.1*0.2) - 0.1*(m/(1-math.Pow(0.5, n)))/(math.Sqrt(v/(1-math.Pow(0.75, n)))+0.01)
	}
	cases := map[string]struct {
		make func([]*tensor.Param, float64, ...optim.Option) *optim.Optimizer
		opts []optim.Option
		want float64
	}{
		"plain":    {optim.SGD, nil, 1 - 0.05 + 0.2},
		"decay":    {optim.SGD, []optim.Option{optim.WeightDecay(0.5)}, 0.9 - 0.1*(-2+0.45)},
		"momentum": {optim.SGD, []optim.Option{optim.Momentum(0.8)}, 0.95 - 0.1*(0.4-2)},
		"nesterov": {optim.SGD, []optim.Option{optim.Momentum(0.8), optim.Nesterov()}, 0.91 - 0.1*(-2+0.8*(0.4-2))},
		"adamw": {optim.AdamW, []optim.Option{optim.Betas(0.5, 0.75), optim.Eps(0.01), optim.WeightDecay(0.2)},
			adam(adam(1, 0.25, 0.0625, 1), 0.125-1, 0.046875+1, 2)},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				for _, d := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16} {
					p := tensortest.Param(t, tensor.Ones(s, d, 3, 50))
					opt := released(t, c.make([]*tensor.Param{p, p}, 0.1, c.opts...))
					for _, g := range [][]float64{{0.5}, nil, {-2}} {
						if opt.ZeroGrad(); g != nil {
							setGrad(s, p, g...)
						}
						tensortest.Must(t, opt.Step(s))
					}
					tensortest.Values(t, d.String(), p.Value(s), slices.Repeat([]float64{c.want}, 150), tensortest.Tolerance(d)/10)
				}
			})
		})
	}
}

func TestWeightDecayOfSomeAndFrozenParams(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		params := []*tensor.Param{param(t, s, 1), param(t, s, 1), param(t, s, 1)}
		opt := optim.SGD(params, 1, optim.WeightDecayOf(params[1:2], 0), optim.WeightDecay(0.5))
		for _, p := range params {
			setGrad(s, p, 0)
		}
		params[2].SetRequiresGrad(false)
		tensortest.Must(t, opt.Step(s))
		for i, want := range []float64{0.5, 1, 1} {
			tensortest.Values(t, "the Param", params[i].Value(s), []float64{want}, 0)
		}
	})
}

func chain(s *tensor.Scope, params []*tensor.Param) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor {
		a, b := s.Use(params[0]), s.Use(params[1])
		return a.Mul(b).Tanh().Mul(a).Sum()
	})
}

// resumed gives next the state of last.
func resumed(s *tensor.Scope, params []*tensor.Param, last, next *optim.Optimizer) *optim.Optimizer {
	for _, p := range params {
		from, to := last.State(s, p), next.State(s, p)
		to.Steps = from.Steps
		for i, moment := range to.Moments {
			s.Restore(moment, func(w *tensor.Tensor) { w.CopyFrom(from.Moments[i].Value(s)) })
		}
	}
	return next
}

func TestHookAndRestoredStateEqualStep(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		plain := []*tensor.Param{param(t, s, 1, -2), param(t, s, 0.5, 0.1)}
		hooked := []*tensor.Param{param(t, s, 1, -2), param(t, s, 0.5, 0.1)}
		opt, during := released(t, optim.AdamW(plain, 0.1)), released(t, optim.AdamW(hooked, 0.1))
		for range 4 {
			tensortest.Must(t, chain(s, plain).Backward())
			tensortest.Must(t, opt.Step(s))
			opt.ZeroGrad()
			tensortest.Must(t, chain(s, hooked).Backward(tensor.OnGrad(during.Hook(s))))
			during = resumed(s, hooked, during, released(t, optim.AdamW(hooked, 0.1)))
		}
		for i, p := range hooked {
			tensortest.Same(t, "the Param", p.Value(s), plain[i].Value(s), 0)
			if p.Grad(s) != nil {
				t.Error("the hook left a gradient")
			}
		}
		if copied := s.Stats().CopiedBytes; copied != 0 {
			t.Errorf("%d bytes were copied", copied)
		}
	})
}

func TestGradientOfFailedBackwardChangesNothing(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		params := []*tensor.Param{param(t, s, 1), param(t, s, 2)}
		setGrad(s, params[0], 3)
		if s.Use(params[1]).Exp().AddScalarInPlace(1).Sum().Backward() == nil {
			t.Fatal("the backward did not fail")
		}
		if err := optim.SGD(params, 1).Step(s); !errors.Is(err, tensor.ErrFailedBackward) {
			t.Errorf("Step returned %v", err)
		}
		_ = tensortest.Refused(t, s, tensor.ErrFailedBackward, func() { optim.ClipGradNorm(s, params, 1) })
		tensortest.Values(t, "the sound Param", params[0].Value(s), []float64{1}, 0)
		tensortest.Values(t, "its gradient", params[0].Grad(s), []float64{3}, 0)
	}, tensor.Strict())
}

func TestClipGradNorm(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const n = 20_000 // two whole runs and a part
		long, short, unreached := tensortest.Param(t, tensor.Zeros(s, dtype.Float32, n)), param(t, s, 0, 0), param(t, s, 0)
		setGrad(s, long, 0.5)
		setGrad(s, short, 30, 40)
		params, norm := []*tensor.Param{long, short, unreached, short}, math.Sqrt(n*0.25+2500)
		tensortest.Values(t, "the norm", optim.ClipGradNorm(s, params, 100), []float64{norm}, 1e-9)
		tensortest.Values(t, "an unclipped gradient", short.Grad(s), []float64{30, 40}, 0)
		tensortest.Values(t, "the norm", optim.ClipGradNorm(s, params, 2), []float64{norm}, 1e-9)
		tensortest.Values(t, "a clipped gradient", short.Grad(s), []float64{60 / norm, 80 / norm}, 1e-7)
		tensortest.Values(t, "the new norm", optim.ClipGradNorm(s, params, math.Inf(1)), []float64{2}, 1e-6)
		tensortest.Values(t, "the norm of nothing", optim.ClipGradNorm(s, params[2:3], 1), []float64{0}, 0)
		if unreached.Grad(s) != nil {
			t.Error("clipping gave a gradient to a Param that had none")
		}
	})
}

func TestBadSettings(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		params, other := []*tensor.Param{param(t, s, 1)}, param(t, s, 1)
		for _, misuse := range []func(){
			func() { optim.SGD(params, -1) },
			func() { optim.SGD(nil, 1) },
			func() { optim.SGD(params, 1).SetLR(math.NaN()) },
			func() { optim.SGD([]*tensor.Param{nil}, 1) },
			func() { optim.SGD(params, 1, optim.Eps(1)) },
			func() { optim.SGD(params, 1, optim.WeightDecayOf([]*tensor.Param{other}, 0)) },
			func() { optim.SGD(params, 1).State(s, other) },
			func() { optim.AdamW(params, 1, optim.Nesterov()) },
			func() { optim.AdamW(params, 1, optim.Betas(0.9, 1)) },
			func() { optim.ClipGradNorm(s, params, -1) },
		} {
			_ = tensortest.Refused(t, s, tensor.ErrArgument, misuse)
		}
	})
}

func TestCosine(t *testing.T) {
	schedule := optim.Cosine{Peak: 1, Final: 0.2, Warmup: 4, Steps: 14}
	for step, want := range map[int]float64{0: 0.25, 3: 1, 4: 1, 9: 0.6, 14: 0.2, 99: 0.2} {
		if got := schedule.At(step); math.Abs(got-want) > 1e-12 {
			t.Errorf("step %d has rate %v, want %v", step, got, want)
		}
	}
}
