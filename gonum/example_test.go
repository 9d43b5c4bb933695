package gonum_test

import (
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/slate/slate/gonum"
	"github.com/slate/slate/tensor"
)

// Slate finds the gradient of a quadratic form, and gonum the norm of that.
func Example() {
	a := mat.NewSymDense(2, []float64{2, 1, 1, 3})
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := gonum.FromVector(s, mat.NewVecDense(2, []float64{1, 1})).RequireGrad()
		if err := x.MatMul(gonum.FromMatrix(s, a)).MatMul(x).Backward(); err != nil {
			return err
		}
		grad := gonum.ToVecDense(x.Grad())
		fmt.Println(mat.Formatted(grad.T()), grad.Norm(2))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [6  8] 10
}
