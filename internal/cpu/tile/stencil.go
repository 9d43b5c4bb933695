package tile

import "github.com/slate/slate/internal/device"

// Stencil sums the elementwise products of contiguous rows of N elements. Row m of C is the sum, over i below Outer
// and then j below Inner, of the row at A + m·ARow + i·AOuter + j·AInner times that at B + i·BOuter + j·BInner.
// It is added to what C holds unless Add is 0. No size is 0.
type Stencil struct {
	A, B, C                                    device.Ptr
	M, N, Outer, Inner                         int
	ARow, AOuter, AInner, BOuter, BInner, CRow int
	Add                                        int
}

// Stencil computes x: the whole vectors of each row, and then the rest with narrower ones.
func (r *Routines) Stencil(x *Stencil) {
	for part, left := *x, x.N; left > 0; r = r.narrower {
		if part.N = left &^ (r.lanes - 1); part.N > 0 {
			r.stencil(part)
			done := device.Ptr(part.N * r.Size)
			part.A, part.B, part.C, left = part.A+done, part.B+done, part.C+done, left-part.N
		}
	}
}

func stencil[T Float](x Stencil) {
	for m := range x.M {
		c := Slice[T](x.C+device.Ptr(m*x.CRow), x.N)
		if x.Add == 0 {
			clear(c)
		}
		for i := range x.Outer {
			for j := range x.Inner {
				a := Slice[T](x.A+device.Ptr(m*x.ARow+i*x.AOuter+j*x.AInner), len(c))
				b := Slice[T](x.B+device.Ptr(i*x.BOuter+j*x.BInner), len(c))
				for n := range c {
					c[n] += a[n] * b[n]
				}
			}
		}
	}
}
