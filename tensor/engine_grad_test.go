package tensor_test

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestGradCopiesAnAnswerOnlyIfSomethingElseSeesIt(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const n = 1024
		x, y := tensor.Ones(s, dtype.Float32, n).RequireGrad(), tensor.Ones(s, dtype.Float32, n).RequireGrad()
		product, sum, seed := x.Mul(y), x.Add(y), tensor.Ones(s, dtype.Float32, n)
		s.ResetPeak()
		before := s.Stats().InUseBytes
		_, err := tensor.Grad(product, []*tensor.Tensor{x, y}, tensor.Seed(seed))
		tensortest.Must(t, err)
		if grown := s.Stats().PeakBytes - before; grown != 2*4*n {
			t.Errorf("two gradients of %d bytes took %d", 4*n, grown)
		}

		// Add passes one gradient to both of its inputs.
		grads, err := tensor.Grad(sum.MulScalar(2), []*tensor.Tensor{x, x, y, sum}, tensor.Seed(seed))
		tensortest.Must(t, err)
		for i, g := range grads {
			if total := tensor.Item[float32](g.Sum()); total != 2*n || g.Version() != 0 {
				t.Errorf("gradient %d sums to %v, at version %d", i, total, g.Version())
			}
			g.ZeroInPlace() // which no later one may see
		}
	})
}
