package cuda

import (
	"errors"
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cublas"
	"github.com/slate/slate/internal/device"
)

// MatMul multiplies on cuBLASLt.
func (q *Queue) MatMul(m *device.MatMul) error {
	switch {
	case m.C.Len() == 0:
		return nil
	case m.A.Sizes[2] == 0:
		return q.dev.builtin.ScaleAndBias(m)
	case m.C.Sizes[0] > cublas.MaxBatch:
		return q.matMulInParts(m)
	}
	blas, err := q.dev.blas()
	if err != nil {
		return err
	}
	err = blas.MatMul(m, q.scratch)
	if errors.Is(err, cublas.ErrUnsupported) && m.Bias.Base != 0 {
		if err := q.dev.builtin.ScaleAndBias(m); err != nil {
			return err
		}
		rest := device.MatMul{A: m.A, B: m.B, C: m.C, Alpha: m.Alpha, Beta: 1}
		err = blas.MatMul(&rest, q.scratch)
	}
	if errors.Is(err, cublas.ErrUnsupported) && m.A.DType == dtype.BFloat16 && !q.dev.HasBFloat16() {
		return fmt.Errorf("products of bfloat16 need compute capability 8.0, and this is %s: compute in float32", q.dev.ctx.Title())
	}
	if errors.Is(err, cublas.ErrUnsupported) {
		return fmt.Errorf("%w of %v%v and %v%v on the %s", err, m.A.DType, [3]int(m.A.Sizes[:]), m.B.DType, [3]int(m.B.Sizes[:]), q.dev.ctx.Name)
	}
	return err
}

func (q *Queue) matMulInParts(m *device.MatMul) error {
	for start, batch := 0, m.C.Sizes[0]; start < batch; start += cublas.MaxBatch {
		part := *m
		for _, v := range []*device.View{&part.A, &part.B, &part.C} {
			v.Layout = v.Slice(0, start, min(start+cublas.MaxBatch, batch), 1)
		}
		if err := q.MatMul(&part); err != nil {
			return err
		}
	}
	return nil
}
