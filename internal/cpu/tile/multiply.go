package tile

import (
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
)

// Sliver is the number of rows in a sliver of a Block's A.
const Sliver = 6

// Block is C = Alpha·A·B + Beta·C + Bias, where A is M×K and B is K×N. No size is 0.
//
// A is cut into slivers of rows and B into panels of columns, each at its own stride, so that
// one routine reads an operand packed or where it lies. Rows of C and of a panel are contiguous.
// If Beta is 0, C is not read. Bias is a row, or 0. Each element is summed in the order of K.
type Block struct {
	A, B, C, Bias        device.Ptr
	M, N, K              int
	ARow, AStep, ASliver int
	BStep, BPanel        int
	CRow                 int
	Alpha, Beta          float64
	// Next is packed too, a little at a time, so that the arithmetic hides the wait for its memory.
	Next Slivers
}

// Slivers is a copy of Count whole slivers of a column-major matrix, each to a place of
// its own in which its Steps columns follow each other. If Steps is not 0, neither is Count.
type Slivers struct {
	Dst, Src           device.Ptr
	Count, Steps       int
	DstSliver, SrcStep int
}

func pack[T Float](x Slivers) {
	for step := range x.Steps {
		for i, sliver := range Slice[[Sliver]T](x.Src+device.Ptr(step*x.SrcStep), x.Count) {
			*at[[Sliver]T](x.Dst, i*x.DstSliver+step*sizeOf[[Sliver]T]()) = sliver
		}
	}
}

// SetA makes the block read its A where it lies.
func (x *Block) SetA(a Matrix) {
	x.A, x.ARow, x.AStep, x.ASliver = a.First, a.Row, a.Column, Sliver*a.Row
}

// SetB makes the block read its B where it lies. The rows must be contiguous.
func (x *Block) SetB(b Matrix, panel int) {
	x.B, x.BStep, x.BPanel = b.First, b.Row, panel*b.DType.Size()
}

// Dots is the product of a Block for a few rows of A, with contiguous rows of A and columns of B.
// It reads B once, straight through. K is at least MinDot.
type Dots struct {
	A, B, C, Bias       device.Ptr
	M, N, K             int
	ARow, BColumn, CRow int
	Alpha, Beta         float64
}

// MinDot is the length of the longest vector.
const MinDot = 16

// Dots computes x, whose B has the given type.
func (r *Routines) Dots(x *Dots, b dtype.DType) { r.dots[b](*x) }

// output is where sums go.
type output[T Float] struct {
	c, bias     device.Ptr
	row         int
	alpha, beta T
}

func (o *output[T]) store(row, column int, sums ...T) {
	offset := column * sizeOf[T]()
	c := Slice[T](o.c+device.Ptr(row*o.row+offset), len(sums))
	for j, sum := range sums {
		sum = T(sum * o.alpha) //nolint:unconvert // it forbids fusing, so that sums added later round alike
		if o.beta != 0 {
			sum += o.beta * c[j]
		}
		if o.bias != 0 {
			sum += *at[T](o.bias, offset+j*sizeOf[T]())
		}
		c[j] = sum
	}
}

// multiply works in tiles of 3×4, whose sums and operands fit the registers of any 64-bit processor but x86.
func multiply[T Float](x *Block, panel int) {
	pack[T](x.Next)
	out := output[T]{x.C, x.Bias, x.CRow, T(x.Alpha), T(x.Beta)}
	for i, rows := 0, 3; i < x.M; i += rows {
		if x.M-i < rows {
			rows = 1
		}
		a := x.A + device.Ptr(i/Sliver*x.ASliver+i%Sliver*x.ARow)
		for j, columns := 0, 4; j < x.N; j += columns {
			if x.N-j < columns {
				columns = 1
			}
			b := x.B + device.Ptr(j/panel*x.BPanel+j%panel*sizeOf[T]())
			if rows == 3 && columns == 4 {
				tile3x4(x, a.Host(), b.Host(), &out, i, j)
				continue
			}
			for r := range rows {
				tileRow(x, a+device.Ptr(r*x.ARow), b, &out, i+r, j, columns)
			}
		}
	}
}

func tile3x4[T Float](x *Block, a, b unsafe.Pointer, out *output[T], i, j int) {
	var c00, c01, c02, c03, c10, c11, c12, c13, c20, c21, c22, c23 T
	aRow, aStep, bStep := x.ARow, x.AStep, x.BStep
	for range x.K {
		row := (*[4]T)(b)
		b0, b1, b2, b3 := row[0], row[1], row[2], row[3]
		a0, a1, a2 := *(*T)(a), *(*T)(unsafe.Add(a, aRow)), *(*T)(unsafe.Add(a, 2*aRow))
		c00, c01, c02, c03 = c00+a0*b0, c01+a0*b1, c02+a0*b2, c03+a0*b3
		c10, c11, c12, c13 = c10+a1*b0, c11+a1*b1, c12+a1*b2, c13+a1*b3
		c20, c21, c22, c23 = c20+a2*b0, c21+a2*b1, c22+a2*b2, c23+a2*b3
		a, b = unsafe.Add(a, aStep), unsafe.Add(b, bStep)
	}
	out.store(i, j, c00, c01, c02, c03)
	out.store(i+1, j, c10, c11, c12, c13)
	out.store(i+2, j, c20, c21, c22, c23)
}

// tileRow computes one or four columns of a row.
func tileRow[T Float](x *Block, a, b device.Ptr, out *output[T], i, j, columns int) {
	var c0, c1, c2, c3 T
	if columns == 1 {
		for k := range x.K {
			c0 += *at[T](a, k*x.AStep) * *at[T](b, k*x.BStep)
		}
		out.store(i, j, c0)
		return
	}
	for k := range x.K {
		a0, row := *at[T](a, k*x.AStep), at[[4]T](b, k*x.BStep)
		c0, c1, c2, c3 = c0+a0*row[0], c1+a0*row[1], c2+a0*row[2], c3+a0*row[3]
	}
	out.store(i, j, c0, c1, c2, c3)
}

func dots[T Float, S any](x *Dots, dot func([]T, []S) T) {
	out := output[T]{x.C, x.Bias, x.CRow, T(x.Alpha), T(x.Beta)}
	for j := range x.N {
		column := Slice[S](x.B+device.Ptr(j*x.BColumn), x.K)
		for i := range x.M {
			out.store(i, j, dot(Slice[T](x.A+device.Ptr(i*x.ARow), x.K), column))
		}
	}
}

// Dot returns the dot product. It keeps four sums, so that no addition waits for the one before.
func Dot[T Float](a, b []T) T {
	var s0, s1, s2, s3 T
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
	}
	for i := range a {
		s0 += a[i] * b[i]
	}
	return (s0 + s1) + (s2 + s3)
}
