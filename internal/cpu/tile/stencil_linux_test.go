package tile

import (
	"bytes"
	"testing"

	"github.com/slate/slate/dtype"
)

func TestStencilMatchesItsTwin(t *testing.T) {
	eachTwin(t, floats[:2], func(t *testing.T, r, twin *Routines, element dtype.DType) {
		a, b, c := newFenced(t, element), newFenced(t, element), newFenced(t, element)
		for n := 1; n <= 2*r.Panel; n++ {
			row := n * r.Size
			x := Stencil{M: 1 + n%9, N: n, Outer: 1 + n%2, Inner: 1 + n%3, ARow: row, AInner: 2 * row, AOuter: 3 * row, BInner: row, CRow: row + 8, Add: n / 3 % 2}
			x.BOuter = x.Inner * row
			span := (x.M-1)*x.CRow + row
			x.A, x.B, x.C = a.last((x.M-1)*x.ARow+(x.Outer-1)*x.AOuter+(x.Inner-1)*x.AInner+row), b.last(x.Outer*x.BOuter), c.last(span)
			if !bytes.Equal(c.after(span, func() { r.Stencil(&x) }), c.after(span, func() { twin.Stencil(&x) })) {
				t.Fatalf("they differ on %+v", x)
			}
		}
	})
}
