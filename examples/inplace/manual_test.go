package main

import (
	"fmt"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

func TestTheManualQuotesCodeThatRuns(t *testing.T) {
	testenv.Quotes(t, "../../docs/in-place.md", "*.go")
}

func show(body func(s *tensor.Scope) error) {
	if err := tensor.Run(tensor.CPU(), body); err != nil {
		fmt.Println(err)
	}
}

func Example_preserved() {
	show(func(s *tensor.Scope) error {
		x := tensor.FromSlice(s, []float32{0, 1}).RequireGrad()
		y := x.Exp()           // saves y
		y.AddScalarInPlace(10) // copies what Exp saved, then writes
		err := y.Sum().Backward()
		fmt.Println(tensor.ToSlice[float32](x.Grad()), s.Stats().Copies) // [1 2.7182817] 1
		return err
	})
	// Output: [1 2.7182817] 1
}

func Example_recurrence() {
	show(func(s *tensor.Scope) error {
		w := tensor.FromSlice(s, []float32{2}).RequireGrad()
		h := tensor.Ones(s, dtype.Float32, 3, 4)
		for t := 1; t < h.Size(1); t++ {
			h.Select(1, t).CopyFrom(h.Select(1, t-1).Mul(w))
		}
		err := h.Sum().Backward()
		fmt.Println(tensor.ToSlice[float32](w.Grad()), s.Stats().Copies) // [51] 0
		return err
	})
	// Output: [51] 0
}

func Example_take() {
	square := tensor.Function{
		Name: "square",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return []*tensor.Tensor{in[0].Square()}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			x := c.Take(c.Saved(0)) // the saved buffer itself, when nothing else can see it
			return []*tensor.Tensor{x.MulInPlace(grad[0]).MulScalarInPlace(2)}
		},
	}
	show(func(s *tensor.Scope) error {
		x := tensor.FromSlice(s, []float32{1, 2}).RequireGrad()
		loss := s.Nest(func() *tensor.Tensor { return square.Apply(x.AddScalar(1)).Sum() })
		err := loss.Backward()
		fmt.Println(tensor.ToSlice[float32](x.Grad()), s.Stats().TakeCopiedBytes) // [4 6] 0
		return err
	})
	// Output: [4 6] 0
}
