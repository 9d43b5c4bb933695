package optim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// eachOptimizer runs test on Params of some dtypes, and gives it a function that makes those afresh, with gradients and an optimizer.
func eachOptimizer(t *testing.T, test func(t *testing.T, s *tensor.Scope, fresh func() ([]*tensor.Param, *optim.Optimizer))) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for i, types := range [][]dtype.DType{{dtype.Float32, dtype.BFloat16}, {dtype.Float32, dtype.Float64}, {dtype.Float32, dtype.Float32}} {
			t.Run(fmt.Sprint(types[0], "_", types[1]), func(t *testing.T) {
				test(t, s, func() (params []*tensor.Param, opt *optim.Optimizer) {
					r := rand.New(rand.NewPCG(1, 2))
					for _, d := range types {
						p := tensortest.Param(t, tensortest.Normal(s, r, d, 3, 3001))
						s.UpdateGrad(p, func(g *tensor.Tensor) { g.CopyFrom(tensortest.Normal(s, r, dtype.Float32, 3, 3001)) })
						params = append(params, p)
					}
					// A large eps makes the step depend on the gradient's size.
					if opt = optim.AdamW(params, 0.5, optim.Eps(0.01)); i == 2 {
						opt = optim.SGD(params, 0.5)
					}
					t.Cleanup(opt.Release)
					return params, opt
				})
			})
		}
	})
}

func TestStepClippedEqualsItsThreeCalls(t *testing.T) {
	eachOptimizer(t, func(t *testing.T, s *tensor.Scope, fresh func() ([]*tensor.Param, *optim.Optimizer)) {
		for _, limit := range []float64{1, 1e6} {
			want, opt := fresh()
			wantNorm := optim.ClipGradNorm(s, want, limit)
			tensortest.Must(t, opt.Step(s))
			got, opt := fresh()
			norm, err := opt.StepClipped(s, limit)
			tensortest.Must(t, err)
			tensortest.Same(t, "the norm", norm, wantNorm, 0)
			for i, p := range got {
				tensortest.Same(t, "a Param", p.Value(s), want[i].Value(s), 0)
				tensortest.Equal(t, "its gradient", p.Grad(s), nil)
			}
		}
		_, opt := fresh()
		if _, err := opt.StepClipped(s, -1); err == nil {
			t.Error("a negative limit was accepted")
		}
	})
}

func TestUpdatesSumTheSquaresOfTheGradientsUntilStopped(t *testing.T) {
	eachOptimizer(t, func(t *testing.T, s *tensor.Scope, fresh func() ([]*tensor.Param, *optim.Optimizer)) {
		want, opt := fresh()
		tensortest.Must(t, opt.Step(s))
		norm := tensor.Item[float64](optim.ClipGradNorm(s, want, math.Inf(1)))

		got, opt := fresh()
		total := tensor.Zeros(s, dtype.Float32)
		stop := bridge.AddSquaresTo(opt, total)
		tensortest.Must(t, opt.Step(s))
		for i, p := range got {
			tensortest.Same(t, "a Param", p.Value(s), want[i].Value(s), 0)
		}
		stop()
		tensortest.Must(t, opt.Step(s))
		tensortest.Values(t, "the total", total, []float64{norm * norm}, 1e-5)
	})
}

func TestTheNormCountsEachOfManyParamsOfOneSizeOnce(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		r := rand.New(rand.NewPCG(3, 4))
		for _, scale := range []float64{1, 1e30, 1e-30} {
			var params []*tensor.Param
			var want float64
			for i, length := range []int{0, 7, 2048, 2500} {
				for range []int{6, 13, 8, 10}[i] {
					p := tensortest.Param(t, tensor.Zeros(s, dtype.Float32, 1, length))
					s.UpdateGrad(p, func(g *tensor.Tensor) {
						for _, x := range tensor.ToSlice[float64](g.CopyFrom(tensortest.Normal(s, r, dtype.Float32, 1, length).MulScalar(scale))) {
							want += x * x
						}
					})
					params = append(params, p)
				}
			}
			got := tensor.Item[float64](optim.ClipGradNorm(s, params, 1))
			if want = math.Sqrt(want); !(math.Abs(got-want) < 1e-6*want) {
				t.Errorf("the norm is %v, want %v", got, want)
			}
		}
	})
}
