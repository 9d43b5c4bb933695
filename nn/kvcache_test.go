package nn_test

import (
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// With Positions, the rotation and the writes to the cache are ops of their own.
func TestAFewPositionsEnterTheCacheAsManyDo(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const batch, width, length = 2, 72, 13
		for i, d := range []dtype.DType{dtype.BFloat16, dtype.Float32, dtype.Float64} {
			rope := nn.NewRoPE(s, length, nn.RoPEFrequencies(12, 100), nn.DType(d))
			layer := nn.NewAttention(s, tensor.NewGenerator(1), width, 6, []int{2, 6, 1}[i], rope, nn.DType(d))
			if i == 1 {
				layer.KNorm = nn.NewRMSNorm(s, 12, 1e-5, nn.DType(d))
			}
			x := tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), d, batch, length, width)
			direct, plain := layer.NewCache(s, batch, length), layer.NewCache(s, batch, length)
			tolerance := tensortest.Tolerance(d)
			if s.Device().IsCPU() {
				tolerance = 0
			}
			s.NoGrad(func() {
				for _, part := range x.Split(1, 9, 1, 3) {
					at := tensor.Arange(s, dtype.Int64, float64(plain.Len()), float64(plain.Len()+part.Size(1)), 1)
					tensortest.Same(t, d.String(), layer.Extend(part, direct), layer.Apply(part, nn.AttentionPass{Cache: plain, Positions: at}), tolerance)
				}
				direct.Truncate(1)
				tensortest.Refused(t, s, tensor.ErrShape, func() { layer.Extend(x.Narrow(0, 0, 1).Narrow(1, 0, 1), direct) })
				tensortest.Equal(t, "the length after a refusal", direct.Len(), 1)
			})
			rope.Release()
			for _, p := range nn.Params(layer) {
				p.Release()
			}
		}
	})
}
