// Package slatetest checks the derivatives that you write yourself.
//
// [CheckGradient] compares the gradient of any computation with finite differences. [CheckFunction]
// does that for a tensor.Function, and then calls it in the ways that in-place tricks fail:
//
//	func TestSquare(t *testing.T) {
//		inputs := func(s *tensor.Scope) []*tensor.Tensor {
//			return []*tensor.Tensor{tensor.Randn(s, tensor.NewGenerator(1), dtype.Float64, 3, 5).RequireGrad()}
//		}
//		if err := slatetest.CheckFunction(tensor.CPU(), square, inputs); err != nil {
//			t.Fatal(err)
//		}
//	}
//
// An error says which check failed, what went wrong, and how to mend it.
//
// # Choosing inputs
//
// Mark with RequireGrad those whose gradient is to be checked. Keep them small, give their dimensions
// different sizes, and stay away from points with no derivative, such as a tie in a maximum. Prefer
// float64, in which a relative error of 1e-6 is found; in float32 it must be about 2e-3, and in a half
// type a few percent. A computation that draws random numbers must draw the same ones at every call.
//
// The package uses only Slate's public API.
package slatetest
