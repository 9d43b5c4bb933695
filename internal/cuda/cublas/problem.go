package cublas

import (
	"math/bits"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
)

// problem is all of a product that decides its algorithm, in the library's terms:
// c = op(a)·op(b), with every matrix stored by columns.
type problem struct {
	a, b, c       matrix
	batch         int
	biasAlignment int  // 0 if there is no bias
	accumulates   bool // c is read
}

// matrix describes an operand as it is stored.
type matrix struct {
	dtype         dtype.DType
	transposed    bool // the operand is the transpose of what is stored
	rows, columns int
	leading       int // the stride between columns
	batchStride   int
	alignment     int
}

// arguments are what changes between the calls of one problem.
type arguments struct {
	a, b, c, bias device.Ptr
	alpha, beta   float64
}

// translate restates m by columns. A C that is stored by rows is the transpose of one stored
// by columns, so the library computes Cᵀ = Bᵀ·Aᵀ. Only then can it add the bias, which it
// takes to be a column.
func translate(m *device.MatMul) (problem, arguments, error) {
	a, b := &m.A, &m.B
	byRows := m.C.Sizes[2] == 1 || m.C.Strides[2] == 1
	if byRows {
		a, b = b, a
	}
	p := problem{
		a: describe(a, byRows, true), b: describe(b, byRows, true), c: describe(&m.C, byRows, false),
		batch: m.C.Sizes[0], accumulates: m.Beta != 0,
	}
	args := arguments{a: a.First(), b: b.First(), c: m.C.First(), alpha: m.Alpha, beta: m.Beta}
	if m.Bias.Base != 0 {
		if !byRows {
			return problem{}, arguments{}, ErrUnsupported
		}
		args.bias = m.Bias.First()
		p.biasAlignment = alignment(args.bias)
	}
	return p, args, nil
}

// describe returns how v, or its transpose if flip, lies in memory. Only an input can be transposed.
func describe(v *device.View, flip, input bool) matrix {
	down, across := 1, 2
	if flip {
		down, across = across, down
	}
	m := matrix{dtype: v.DType, transposed: v.Sizes[down] > 1 && v.Strides[down] != 1}
	if input && v.Sizes[down] == 1 && v.Strides[across] == 1 {
		m.transposed = true // a packed vector, which the fast kernels take only as a column
	}
	if m.transposed {
		down, across = across, down
	}
	m.rows, m.columns, m.leading = v.Sizes[down], v.Sizes[across], v.Strides[across]
	if m.columns == 1 {
		m.leading = m.rows
	}
	if v.Sizes[0] > 1 {
		m.batchStride = v.Strides[0]
	}
	m.alignment = alignment(v.First() | device.Ptr(m.batchStride*v.DType.Size()))
	return m
}

// alignment returns a power of two that divides p. The steps between 16 and 256 make no
// difference to the kernels, and would only multiply the plans.
func alignment(p device.Ptr) int {
	if p%256 == 0 {
		return 256
	}
	return min(1<<bits.TrailingZeros64(uint64(p)), 16)
}

func (p *problem) operations() float64 {
	depth := p.a.columns
	if p.a.transposed {
		depth = p.a.rows
	}
	return 2 * float64(p.batch) * float64(p.c.rows) * float64(p.c.columns) * float64(depth)
}
