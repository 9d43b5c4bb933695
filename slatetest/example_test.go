package slatetest_test

import (
	"fmt"
	"strings"

	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

func ExampleCheckGradient() {
	inputs := func(s *tensor.Scope) []*tensor.Tensor {
		return []*tensor.Tensor{tensor.FromSlice(s, []float64{0.5, -1, 2}).RequireGrad()}
	}
	swish := func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].Mul(in[0].Sigmoid()) }
	fmt.Println(slatetest.CheckGradient(tensor.CPU(), swish, inputs))
	// Output: <nil>
}

// This backward writes over its saved input behind autograd's back. Its first gradient is
// right, so finite differences alone would pass it.
func ExampleCheckFunction() {
	square := tensor.Function{
		Name: "square",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return []*tensor.Tensor{in[0].Square()}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			x := c.Saved(0).Untracked() // should be c.Take(c.Saved(0))
			return []*tensor.Tensor{x.MulInPlace(grad[0]).MulScalarInPlace(2)}
		},
	}
	err := slatetest.CheckFunction(tensor.CPU(), square, func(s *tensor.Scope) []*tensor.Tensor {
		return []*tensor.Tensor{tensor.FromSlice(s, []float64{3, 4}).RequireGrad()}
	})
	for line := range strings.Lines(err.Error()) {
		if check, _, _ := strings.Cut(line, ":"); strings.HasPrefix(check, "square fails") {
			fmt.Println(check)
		}
	}
	// Output:
	// square fails with the caller's tensors still in use
	// square fails with a retained graph and three backwards
	// square fails with an input that another op saved
}
