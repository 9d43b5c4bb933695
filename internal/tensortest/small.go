package tensortest

import (
	"testing"

	"github.com/slate/slate/tensor"
)

// Vector returns a float64 vector.
func Vector(s *tensor.Scope, values ...float64) *tensor.Tensor { return tensor.FromSlice(s, values) }

// Leaf returns a float64 vector that requires a gradient.
func Leaf(s *tensor.Scope, values ...float64) *tensor.Tensor {
	return Vector(s, values...).RequireGrad()
}

// Near is [Values] for numbers that are known to seven digits.
func Near(t testing.TB, what string, got *tensor.Tensor, want ...float64) {
	t.Helper()
	Values(t, what, got, want, 1e-6)
}

// Equal ends the test if got is not want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
