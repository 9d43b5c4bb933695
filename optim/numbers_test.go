package optim_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// extremes has the exponents of the least normal and the greatest power of two in each type.
var extremes = map[dtype.DType]struct {
	least, most, stride int
	tolerance           float64
}{dtype.Float32: {-126, 127, 1, 1e-5}, dtype.Float64: {-1022, 1023, 5, 1e-12}}

func near(got, want, tolerance, least float64) bool {
	return got == want || math.Abs(got-want) <= tolerance*math.Abs(want)+least && !math.IsInf(want, 0)
}

func TestAdamWAtEveryMagnitude(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for d, e := range extremes {
			for _, set := range []struct{ beta2, eps float64 }{{0.999, 1e-8}, {0.999, 0}, {0.5, 1e-30}, {1e-30, 1}, {0, 1e-8}} {
				var sizes []float64
				for n := e.least + 6; n <= e.most; n += e.stride {
					sizes = append(sizes, math.Ldexp(1, n))
				}
				p := tensortest.Param(t, tensor.Zeros(s, d, len(sizes)))
				opt := released(t, optim.AdamW([]*tensor.Param{p}, 1, optim.Betas(0.5, set.beta2), optim.Eps(set.eps)))
				mean, root, grad := make([]float64, len(sizes)), make([]float64, len(sizes)), make([]float64, len(sizes))
				// The gradient is a multiple of the size, or else 1, so that v leaves the range and comes back.
				for step, multiple := range []float64{1, 0.25, 1.5, 0, 0, 0.5, 0} {
					for i, size := range sizes {
						if grad[i] = multiple * size; multiple == 0 {
							grad[i] = 1
						}
					}
					s.Update(p, func(w *tensor.Tensor) { w.ZeroInPlace() })
					setGrad(s, p, grad...)
					tensortest.Must(t, opt.Step(s))
					for i, got := range tensor.ToSlice[float64](p.Value(s)) {
						mean[i] = mean[i]/2 + grad[i]/2
						root[i] = math.Hypot(math.Sqrt(set.beta2)*root[i], math.Sqrt(1-set.beta2)*grad[i])
						n := float64(step + 1)
						want := -mean[i] / (1 - math.Pow(0.5, n)) / (root[i]/math.Sqrt(1-math.Pow(set.beta2, n)) + set.eps)
						if largest := math.Ldexp(1, e.most); math.Abs(want) < largest && !near(got, want, e.tolerance, 0) {
							t.Fatalf("%s, %+v, step %d, size %g: moved by %g, want %g", d, set, step, sizes[i], got, want)
						}
					}
				}
			}
		}
	})
}

func TestClipGradNormAtEveryMagnitude(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for d, e := range extremes {
			params := []*tensor.Param{tensortest.Param(t, tensor.Zeros(s, d, 3)), tensortest.Param(t, tensor.Zeros(s, d, 2))}
			least := math.Ldexp(1, e.least-20)
			for n := e.most; n >= e.least-18; n -= e.stride {
				for _, limit := range []float64{0, 1e-30, 1, 1e30, math.Inf(1)} {
					size := math.Ldexp(1, n)
					grads := [][]float64{{1.5 * size, -1.5 * size, 0}, {size / 2, size / 4}}
					setGrad(s, params[0], grads[0]...)
					setGrad(s, params[1], grads[1]...)
					length, what := math.Sqrt(4.8125), fmt.Sprintf("%s, size %g, limit %g", d, size, limit)
					got := tensor.Item[float64](optim.ClipGradNorm(s, params, limit))
					if want := length * size; n < e.most && !near(got, want, e.tolerance, least) {
						t.Fatalf("%s: the norm is %g, want %g", what, got, want)
					}
					clipped := min(size, limit/(length+1e-6/size))
					if size < 1 {
						clipped = size * min(1, limit/(length*size+1e-6))
					}
					for i, p := range params {
						for j, got := range tensor.ToSlice[float64](p.Grad(s)) {
							if want := grads[i][j] / size * clipped; !near(got, want, e.tolerance, least) {
								t.Fatalf("%s: a gradient is %g, want %g", what, got, want)
							}
						}
					}
				}
			}
		}
	})
}

func TestMaskedWeightStaysMasked(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		params := []*tensor.Param{param(t, s, math.Inf(-1)), tensortest.Param(t, tensor.Full(s, dtype.BFloat16, math.Inf(-1), 1))}
		for _, opt := range []*optim.Optimizer{optim.SGD(params, 1), optim.SGD(params, 1, optim.Momentum(0.5)), optim.AdamW(params, 1)} {
			setGrad(s, params[0], 0)
			setGrad(s, params[1], 0)
			tensortest.Must(t, released(t, opt).Step(s))
			for _, p := range params {
				tensortest.Values(t, "the weight", p.Value(s), []float64{math.Inf(-1)}, 0)
			}
		}
	})
}

func TestCosineAtExtremes(t *testing.T) {
	for _, c := range []struct {
		optim.Cosine
		step int
		want float64
	}{
		{optim.Cosine{Peak: 1.5e308, Warmup: 4, Steps: 8}, 2, 1.125e308},
		{optim.Cosine{Peak: 1.5e308, Steps: 8}, 0, 1.5e308},
		{optim.Cosine{Peak: 1, Steps: 1e10}, 1e10 - 1, math.Pi * math.Pi / 4e20},
		{optim.Cosine{Peak: 1e-30, Final: 1, Steps: 8}, 0, 1e-30},
		{optim.Cosine{Peak: 1, Warmup: -math.MaxInt, Steps: math.MaxInt}, 0, 0.5},
	} {
		if got := c.At(c.step); !near(got, c.want, 1e-14, 0) {
			t.Errorf("%+v gives %g, want %g", c, got, c.want)
		}
	}
}

var optimizers = map[string]func([]*tensor.Param, float64) *optim.Optimizer{
	"sgd":      func(p []*tensor.Param, lr float64) *optim.Optimizer { return optim.SGD(p, lr) },
	"momentum": func(p []*tensor.Param, lr float64) *optim.Optimizer { return optim.SGD(p, lr, optim.Momentum(0.5)) },
	"nesterov": func(p []*tensor.Param, lr float64) *optim.Optimizer {
		return optim.SGD(p, lr, optim.Momentum(0.5), optim.Nesterov())
	},
	"adamw": func(p []*tensor.Param, lr float64) *optim.Optimizer { return optim.AdamW(p, lr, optim.WeightDecay(0)) },
}

// Each update is a sixteenth of the gap between values, at the ends of a binade, at zero and among subnormals.
func TestHalfParamsKeepSmallUpdates(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, c := range []struct {
			dtype      dtype.DType
			start, gap float64
		}{
			{dtype.BFloat16, 1, 0x1p-8}, {dtype.BFloat16, -1, 0x1p-7}, {dtype.BFloat16, -255, 1},
			{dtype.Float16, 1, 0x1p-11}, {dtype.Float16, -2047, 1}, {dtype.Float16, 0, 0x1p-24}, {dtype.Float16, 0x1p-14, 0x1p-24},
		} {
			for name, newOptimizer := range optimizers {
				train := func(d dtype.DType, resuming bool) *tensor.Tensor {
					params := []*tensor.Param{tensortest.Param(t, tensor.Full(s, d, c.start, 4096))}
					opt := released(t, newOptimizer(params, c.gap/16))
					setGrad(s, params[0], 1)
					for range 32 {
						if tensortest.Must(t, opt.Step(s)); resuming {
							opt = resumed(s, params, opt, released(t, newOptimizer(params, c.gap/16)))
						}
					}
					return params[0].Value(s).To(dtype.Float64)
				}
				got, want := train(c.dtype, false), tensor.Item[float64](train(dtype.Float64, false).Mean())
				if mean := tensor.Item[float64](got.Mean()); !near(mean-c.start, want-c.start, 0.06, 0) {
					t.Errorf("%s, %+v: moved by %g on average, want %g", name, c, mean-c.start, want-c.start)
				}
				if !slices.Equal(tensor.ToSlice[float64](got), tensor.ToSlice[float64](train(c.dtype, true))) {
					t.Errorf("%s, %+v: a resumed run differs", name, c)
				}
			}
		}
	})
}
