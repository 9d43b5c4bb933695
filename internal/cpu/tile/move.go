package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
)

// Matrix locates the elements of a matrix. One of its two strides is the size of an element.
type Matrix struct {
	First       device.Ptr
	Row, Column int
	DType       dtype.DType
}

// From returns the part of m that starts at the given element.
func (m Matrix) From(row, column int) Matrix {
	m.First += device.Ptr(row*m.Row + column*m.Column)
	return m
}

// T returns the transpose.
func (m Matrix) T() Matrix {
	m.Row, m.Column = m.Column, m.Row
	return m
}

// RowMajor reports whether the rows are contiguous.
func (m Matrix) RowMajor() bool { return m.Column == m.DType.Size() }

// Packed returns the row-major matrix of sums at p, with that many columns.
func (r *Routines) Packed(p device.Ptr, columns int) Matrix {
	return Matrix{p, columns * r.Size, r.Size, r.DType}
}

// Run is Count matrices, with the bytes from each to the next in a destination and a source.
type Run struct{ Count, DstNext, SrcNext int }

// Copy copies that many rows and columns to a row-major matrix, converting them. One of the
// two has the sums' type, and if the source is column-major it is the destination.
func (r *Routines) Copy(dst, src Matrix, rows, columns int) {
	r.CopyRun(dst, src, rows, columns, Run{Count: 1})
}

// CopyRun is Copy for several matrices.
func (r *Routines) CopyRun(dst, src Matrix, rows, columns int, run Run) {
	if rows == 0 || columns == 0 || run.Count == 0 {
		return
	}
	x := move{dst.First, src.First, rows, columns, dst.Row, src.Row, run.Count, run.DstNext, run.SrcNext}
	switch {
	case !src.RowMajor():
		x.Rows, x.Columns, x.SrcRow = columns, rows, src.Column
		r.fitting(min(rows, columns)).transpose[src.DType](x)
	case dst.DType == r.DType:
		r.fitting(columns).widen[src.DType](x)
	default:
		r.fitting(columns).narrow[dst.DType](x)
	}
}

// fitting returns the routines with the widest vectors that are no longer than length.
func (r *Routines) fitting(length int) *Routines {
	for r.lanes > length {
		r = r.narrower
	}
	return r
}

// move is a copy or transposition of Count row-major matrices of Rows×Columns.
type move struct {
	Dst, Src                      device.Ptr
	Rows, Columns, DstRow, SrcRow int
	Count, DstNext, SrcNext       int
}

func eachRow[D, S any](x *move, do func(dst []D, src []S)) {
	for n := range x.Count {
		dst, src := x.Dst+device.Ptr(n*x.DstNext), x.Src+device.Ptr(n*x.SrcNext)
		for i := range x.Rows {
			do(Slice[D](dst+device.Ptr(i*x.DstRow), x.Columns), Slice[S](src+device.Ptr(i*x.SrcRow), x.Columns))
		}
	}
}

func convert[D, S any](x *move, to func(S) D) {
	eachRow(x, func(dst []D, src []S) {
		for j, s := range src {
			dst[j] = to(s)
		}
	})
}

func transpose[D, S any](x *move, to func(S) D) {
	for n := range x.Count {
		for i := range x.Rows {
			dst := x.Dst + device.Ptr(n*x.DstNext+i*sizeOf[D]())
			for j, s := range Slice[S](x.Src+device.Ptr(n*x.SrcNext+i*x.SrcRow), x.Columns) {
				*at[D](dst, j*x.DstRow) = to(s)
			}
		}
	}
}

// transposeAsIs converts nothing. It serves every level for thin matrices, so its inner loop takes the longer side.
func transposeAsIs[T Float](x move) {
	outer, inner := x.Rows, x.Columns
	srcOuter, srcInner, dstOuter, dstInner := x.SrcRow, sizeOf[T](), sizeOf[T](), x.DstRow
	if inner < outer {
		outer, inner, srcOuter, srcInner, dstOuter, dstInner = inner, outer, srcInner, srcOuter, dstInner, dstOuter
	}
	for n := range x.Count {
		for i := range outer {
			dst, src := x.Dst+device.Ptr(n*x.DstNext+i*dstOuter), x.Src+device.Ptr(n*x.SrcNext+i*srcOuter)
			for range inner {
				*(*T)(dst.Host()) = *(*T)(src.Host())
				dst, src = dst+device.Ptr(dstInner), src+device.Ptr(srcInner)
			}
		}
	}
}
