package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// Empty returns a tensor whose values are whatever its memory held.
func Empty(s *Scope, d dtype.DType, shape ...int) *Tensor {
	c := s.begin("Empty")
	defer c.end()
	return c.yieldAsIs(c.empty(d, shape...).reserve())
}

// Zeros returns a tensor of zeros.
func Zeros(s *Scope, d dtype.DType, shape ...int) *Tensor { return full(s, "Zeros", d, 0, shape) }

// Ones returns a tensor of ones.
func Ones(s *Scope, d dtype.DType, shape ...int) *Tensor { return full(s, "Ones", d, 1, shape) }

// Full returns a tensor in which every element is value.
func Full(s *Scope, d dtype.DType, value float64, shape ...int) *Tensor {
	return full(s, "Full", d, value, shape)
}

// EmptyLike is [Empty] with the scope, dtype and shape of t.
func EmptyLike(t *Tensor) *Tensor { return Empty(t.Scope(), t.dtype, t.l.Shape()...) }

// ZerosLike is [Zeros] with the scope, dtype and shape of t.
func ZerosLike(t *Tensor) *Tensor { return full(t.Scope(), "ZerosLike", t.dtype, 0, t.l.Shape()) }

// OnesLike is [Ones] with the scope, dtype and shape of t.
func OnesLike(t *Tensor) *Tensor { return full(t.Scope(), "OnesLike", t.dtype, 1, t.l.Shape()) }

// FullLike is [Full] with the scope, dtype and shape of t.
func FullLike(t *Tensor, value float64) *Tensor {
	return full(t.Scope(), "FullLike", t.dtype, value, t.l.Shape())
}

func full(s *Scope, op string, d dtype.DType, value float64, shape []int) *Tensor {
	c := s.begin(op)
	defer c.end()
	return c.yieldAsIs(c.empty(d, shape...).fill(value).fresh())
}

func isWhole(x float64) bool { return x == math.Trunc(x) && math.Abs(x) < 0x1p63 }

func number(x float64) ir.Number {
	if isWhole(x) {
		return ir.Number{Float: x, Int: int64(x)}
	}
	return ir.Number{Float: x}
}

// wide returns the type in which values of type d are summed.
func wide(d dtype.DType) dtype.DType {
	if d == dtype.Bool {
		return dtype.Int64
	}
	return ir.TypeOf(d).DType()
}
