package nn

import (
	"math"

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

// XavierNormal is [Normal] with the standard deviation gain·√(2/(in + out)), for a weight of shape [out, in].
// A gain of 1 suits a layer with no activation or a sigmoid after it, and 5/3 one with a tanh.
//
// Here and in the other initializers that depend on the shape, any further sizes multiply both in and out.
func XavierNormal(g *tensor.Generator, gain float64) Initializer {
	return byFans("XavierNormal", func(in, out float64) Initializer { return Normal(g, gain*math.Sqrt(2/(in+out))) })
}

// XavierUniform is [Uniform] with the variance of [XavierNormal].
func XavierUniform(g *tensor.Generator, gain float64) Initializer {
	return byFans("XavierUniform", func(in, out float64) Initializer { return Uniform(g, gain*math.Sqrt(6/(in+out))) })
}

// KaimingNormal is [Normal] with the standard deviation √(2/((1 + slope²)·in)), for a weight of shape [out, in].
// It suits a layer with a [LeakyReLU] of that slope after it, so the slope is 0 for a [ReLU].
func KaimingNormal(g *tensor.Generator, slope float64) Initializer {
	return byFans("KaimingNormal", func(in, _ float64) Initializer { return Normal(g, math.Sqrt(2/((1+slope*slope)*in))) })
}

// KaimingUniform is [Uniform] with the variance of [KaimingNormal].
func KaimingUniform(g *tensor.Generator, slope float64) Initializer {
	return byFans("KaimingUniform", func(in, _ float64) Initializer { return Uniform(g, math.Sqrt(6/((1+slope*slope)*in))) })
}

// byFans chooses an initializer by how many inputs each output has, and how many outputs each input.
func byFans(op string, choose func(in, out float64) Initializer) Initializer {
	return func(s *tensor.Scope, d dtype.DType, shape ...int) *tensor.Tensor {
		if len(shape) < 2 {
			panic(tensor.NewError(tensor.ErrShape, op, "it needs a weight of shape [out, in], not %v: use Normal, Uniform or Constant", shape))
		}
		field := 1.0
		for _, size := range shape[2:] {
			field *= float64(size)
		}
		return choose(float64(shape[1])*field, float64(shape[0])*field)(s, d, shape...)
	}
}
