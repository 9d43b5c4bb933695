package nn_test

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// In bfloat16 this weight would be 1. One of float64 is still cast, since no op mixes that with a narrower type.
func TestNormsSeeASmallUpdateOfTheirWeightsUnderMixedPrecision(t *testing.T) {
	const weight = 1.003
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for d, want := range map[dtype.DType]float64{dtype.Float32: weight, dtype.Float64: 1} {
			for _, norm := range []nn.Layer{nn.NewRMSNorm(s, 2, 0, nn.DType(d)), nn.NewLayerNorm(s, 2, 0, nn.DType(d))} {
				params := nn.Params(norm)
				s.Update(params[0], func(w *tensor.Tensor) { w.MulScalarInPlace(weight) })
				x := tensor.FromSlice(s, []float32{3, -3}, 1, 2)
				tensortest.Values(t, "the result", norm.Forward(x), []float64{want, -want}, 1e-6)

				y := norm.Forward(x.To(dtype.BFloat16))
				tensortest.Equal(t, "its dtype", y.DType(), dtype.BFloat16)
				tensortest.Must(t, y.Sum().Backward())
				tensortest.Values(t, "the weight's gradient", params[0].Grad(s), []float64{1, -1}, 1e-6)
				for _, p := range params {
					p.Release()
				}
			}
		}
	}, tensor.ComputeDType(dtype.BFloat16))
}
