// Package gonum exchanges tensors with the matrices and vectors of gonum.org/v1/gonum/mat.
//
//	x := gonum.FromMatrix(s, data).To(dtype.Float32)
//	var svd mat.SVD
//	svd.Factorize(gonum.ToDense(features), mat.SVDThin)
//
// Every function copies. A matrix that shared a tensor's memory could overwrite what a backward
// needs without Slate knowing, and could outlive the tensor's scope. So no gradient passes either.
//
// It is a package of its own, so that programs that do not import it do not compile gonum in.
package gonum

import (
	"gonum.org/v1/gonum/mat"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// FromMatrix returns a float64 tensor of shape [rows, columns]. Any kind of matrix will do: a slice
// of a larger one, a transpose, or a symmetric, triangular or banded one, which is filled in.
func FromMatrix(s *tensor.Scope, m mat.Matrix) *tensor.Tensor {
	if m == nil {
		panic(tensor.NewError(tensor.ErrArgument, "FromMatrix", "the matrix is nil"))
	}
	rows, columns := m.Dims()
	return filled(s, []int{rows, columns}, func(values []float64) { mat.NewDense(rows, columns, values).Copy(m) })
}

// FromVector returns a float64 tensor with one dimension, whether v is a row or a column.
func FromVector(s *tensor.Scope, v mat.Vector) *tensor.Tensor {
	if v == nil {
		panic(tensor.NewError(tensor.ErrArgument, "FromVector", "the vector is nil"))
	}
	return filled(s, []int{v.Len()}, func(values []float64) { mat.NewVecDense(len(values), values).CopyVec(v) })
}

// filled makes a tensor whose values fill writes, unless there are none: gonum refuses a size of 0.
func filled(s *tensor.Scope, shape []int, fill func(values []float64)) *tensor.Tensor {
	t := tensor.Zeros(s, dtype.Float64, shape...)
	if t.Numel() > 0 {
		tensor.Borrow(t, fill)
	}
	return t
}

// ToDense returns the values of t, which has two dimensions and any dtype and strides. It waits for the device.
// If t has no elements the result is gonum's empty matrix, which is always 0×0.
func ToDense(t *tensor.Tensor) *mat.Dense {
	values := valuesOf("ToDense", t, 2)
	if len(values) == 0 {
		return &mat.Dense{}
	}
	return mat.NewDense(t.Size(0), t.Size(1), values)
}

// ToVecDense is [ToDense] for a tensor with one dimension.
func ToVecDense(t *tensor.Tensor) *mat.VecDense {
	values := valuesOf("ToVecDense", t, 1)
	if len(values) == 0 {
		return &mat.VecDense{}
	}
	return mat.NewVecDense(len(values), values)
}

func valuesOf(op string, t *tensor.Tensor, dims int) []float64 {
	if t.Dim() != dims {
		panic(tensor.NewError(tensor.ErrShape, op, "it needs a tensor of %d dimensions, not one of shape %v: Reshape it", dims, t.Shape()))
	}
	return tensor.ToSlice[float64](t)
}
