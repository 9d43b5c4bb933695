package tensor_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestTheGradientOfABiasOverManyRows(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, d := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16} {
			r := rand.New(rand.NewPCG(1, 2))
			x, seed := tensortest.Normal(s, r, d, 1501, 2), tensortest.Normal(s, r, d, 1501, 5).Abs()
			weight, bias := tensortest.Normal(s, r, d, 5, 2), tensor.Zeros(s, d, 5).RequireGrad()
			tensortest.Must(t, x.Linear(weight, bias).Add(x.Linear(weight, bias)).Backward(tensor.Seed(seed)))
			tensortest.Same(t, fmt.Sprint("the gradient in ", d), bias.Grad(), seed.To(dtype.Float64).Sum(0).MulScalar(2), tensortest.Tolerance(d))
		}
	})
}
