package nn

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// Initializer makes the first values of a Param, in a new tensor. tensor.Zeros and tensor.Ones
// are Initializers, and so is tensor.Empty, for a model whose values are about to be loaded.
type Initializer func(s *tensor.Scope, d dtype.DType, shape ...int) *tensor.Tensor

// Normal draws from the normal distribution with mean 0 and standard deviation std.
func Normal(g *tensor.Generator, std float64) Initializer {
	return func(s *tensor.Scope, d dtype.DType, shape ...int) *tensor.Tensor {
		return tensor.Randn(s, g, d, shape...).MulScalarInPlace(std)
	}
}

// Uniform draws evenly from between -bound and bound.
func Uniform(g *tensor.Generator, bound float64) Initializer {
	return func(s *tensor.Scope, d dtype.DType, shape ...int) *tensor.Tensor {
		return tensor.Rand(s, g, d, shape...).SubScalarInPlace(0.5).MulScalarInPlace(2 * bound)
	}
}

// Constant makes every element value.
func Constant(value float64) Initializer {
	return func(s *tensor.Scope, d dtype.DType, shape ...int) *tensor.Tensor {
		return tensor.Full(s, d, value, shape...)
	}
}
