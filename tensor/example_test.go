package tensor_test

import (
	"fmt"
	"log"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// A Function whose backward stores its gradient over its saved input, from a kernel.
func ExampleFunction() {
	squareGrad := kernel.New("square_grad", func(k *kernel.Builder) {
		x, g := k.Tensor("x", "rows", "cols"), k.Tensor("g", "rows", "cols")
		r := k.Grid("rows")
		k.Tiles("cols", func(c kernel.Range) {
			x.Store(x.Load(r, c).Mul(g.Load(r, c)).MulScalar(2), r, c)
		})
	})
	square := tensor.Function{
		Name: "square",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return []*tensor.Tensor{in[0].Mul(in[0])}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			x := c.Take(c.Saved(0))
			tensor.Launch(squareGrad, x, grad[0])
			return []*tensor.Tensor{x}
		},
	}
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := tensor.FromSlice(s, []float64{1, 2, 3, 4}, 2, 2).RequireGrad()
		loss := s.Nest(func() *tensor.Tensor {
			return square.Apply(x.Exp().AddScalarInPlace(10)).Sum()
		})
		if err := loss.Backward(); err != nil {
			return err
		}
		fmt.Printf("%.2f\n", tensor.ToSlice[float64](x.Grad()))
		fmt.Println(s.Stats().ReusedBytes > 0)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// [69.14 256.98 1208.57 7053.88]
	// true
}
