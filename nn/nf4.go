package nn

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/tensor"
)

// NF4 is a frozen matrix in 4-bit NormalFloat, as in QLoRA. Each element is one of 16 levels, times the largest magnitude
// in its block of 64. That magnitude keeps the matrix's dtype, and so is exact: a half type comes to 4.25 bits an element.
//
// Its codes and scales are buffers, which are saved and loaded with a model.
type NF4 struct {
	codes, scales *tensor.Param
	rows, columns int
}

// NewNF4 quantizes a float matrix.
func NewNF4(matrix *tensor.Tensor) *NF4 {
	if !matrix.DType().IsFloat() {
		panic(tensor.NewError(tensor.ErrDType, "NewNF4", "it needs a float matrix, not one of %s", matrix.DType()))
	}
	if matrix.Dim() != 2 || matrix.Numel() == 0 {
		panic(tensor.NewError(tensor.ErrShape, "NewNF4", "it needs a matrix with elements, not %v", matrix.Shape()))
	}
	s, blocks := matrix.Scope(), layout.CeilDiv(matrix.Numel(), kernels.NF4Block)
	parts := s.NestAll(func() []*tensor.Tensor {
		flat := matrix.Detach().Reshape(-1)
		if missing := blocks*kernels.NF4Block - flat.Numel(); missing > 0 {
			flat = tensor.Cat(0, flat, tensor.Zeros(s, flat.DType(), missing))
		}
		halves := flat.Reshape(blocks, 2, -1)
		codes, scales := tensor.Empty(s, dtype.Uint8, blocks, kernels.NF4Block/2), tensor.Empty(s, flat.DType(), blocks)
		tensor.Launch(kernels.QuantizeNF4, codes, scales, halves.Select(1, 0), halves.Select(1, 1))
		return []*tensor.Tensor{codes, scales}
	})
	return &NF4{tensor.NewBuffer(parts[0].Donate()), tensor.NewBuffer(parts[1].Donate()), matrix.Size(0), matrix.Size(1)}
}

// Dequantize returns the matrix that q stands for, in the float type d.
func (q *NF4) Dequantize(s *tensor.Scope, d dtype.DType) *tensor.Tensor {
	if !d.IsFloat() {
		panic(tensor.NewError(tensor.ErrDType, "Dequantize", "the result must have a float type, not %s", d))
	}
	return s.Nest(func() *tensor.Tensor { return q.expand(q.operands(s), d) })
}

func (q *NF4) operands(s *tensor.Scope) []*tensor.Tensor {
	return []*tensor.Tensor{q.codes.Value(s), q.scales.Value(s)}
}

func (q *NF4) expand(operands []*tensor.Tensor, d dtype.DType) *tensor.Tensor {
	codes, scales := operands[0], operands[1]
	blocks := tensor.Empty(codes.Scope(), d, codes.Size(0), 2, codes.Size(1))
	tensor.Launch(kernels.DequantizeNF4, blocks.Select(1, 0), blocks.Select(1, 1), codes, scales)
	return blocks.View(-1).Narrow(0, 0, q.rows*q.columns).View(q.rows, q.columns)
}

// QuantizeNF4 replaces the layer's Weight with an [NF4] of it. It does not release that Param, which an embedding may share:
// if none does, release it, or leave it to the collector. It does nothing to a layer that is quantized already.
func (l *Linear) QuantizeNF4(s *tensor.Scope) {
	if l.NF4 == nil {
		weight := l.Weight.Value(s)
		defer weight.Release()
		l.NF4, l.Weight = NewNF4(weight), nil
	}
}
