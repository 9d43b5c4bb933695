// Package gemm multiplies matrices on the CPU.
package gemm

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
)

func address(v *device.View, index []int) device.Ptr {
	p := v.First()
	for d, i := range index {
		p += device.Ptr(i * v.Strides[d] * v.DType.Size())
	}
	return p
}

// Get reads one element.
func Get(v *device.View, index ...int) float64 {
	switch p := address(v, index).Host(); v.DType {
	case dtype.Float64:
		return *(*float64)(p)
	case dtype.Float32:
		return float64(*(*float32)(p))
	case dtype.BFloat16:
		return float64(half.FromBFloat16(*(*uint16)(p)))
	default:
		return float64(half.FromFloat16(*(*uint16)(p)))
	}
}

// Set writes one element.
func Set(v *device.View, x float64, index ...int) {
	switch p := address(v, index).Host(); v.DType {
	case dtype.Float64:
		*(*float64)(p) = x
	case dtype.Float32:
		*(*float32)(p) = float32(x)
	case dtype.BFloat16:
		*(*uint16)(p) = half.ToBFloat16(float32(x))
	default:
		*(*uint16)(p) = half.ToFloat16(float32(x))
	}
}

// Run computes a product.
func Run(m *device.MatMul, _ device.Allocator) error {
	for b := range m.C.Sizes[0] {
		for i := range m.C.Sizes[1] {
			for j := range m.C.Sizes[2] {
				sum := 0.0
				for p := range m.A.Sizes[2] {
					sum += Get(&m.A, b, i, p) * Get(&m.B, b, p, j)
				}
				sum *= m.Alpha
				if m.Beta != 0 {
					sum += m.Beta * Get(&m.C, b, i, j)
				}
				if m.Bias.Base != 0 {
					sum += Get(&m.Bias, j)
				}
				Set(&m.C, sum, b, i, j)
			}
		}
	}
	return nil
}
