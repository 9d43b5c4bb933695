package tile

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/layout"
)

// widened returns a row-major copy in float32, by plain Go.
func (f *fenced) widened(m Matrix, rows, columns int) Matrix {
	plain := singles[isa.Portable]
	wide := plain.Packed(f.start(), columns)
	plain.Copy(wide, m, rows, columns)
	return wide
}

func TestPairsMatchTheWidenedProduct(t *testing.T) {
	for set := range isa.EachSet {
		for _, out := range []dtype.DType{dtype.Float32, dtype.BFloat16} {
			if r := CurrentPairs(); r != nil {
				t.Run(fmt.Sprint(set, "/", out), func(t *testing.T) { testPairs(t, r, out) })
			}
		}
	}
}

func testPairs(t *testing.T, r *Pairs, out dtype.DType) {
	of := func(d dtype.DType) *fenced { return newFenced(t, d) }
	a, b, c, bias := of(dtype.BFloat16), of(dtype.BFloat16), of(out), of(out)
	strip, panels, spare, sums, wideA, wideB, wideC, wideBias := of(out), of(out), of(out), of(out), of(out), of(out), of(out), of(out)
	operand := func(f *fenced, rows, columns int, byColumns bool) Matrix {
		if byColumns {
			return Matrix{f.last(2 * rows * columns), 2, 2 * rows, dtype.BFloat16}
		}
		return Matrix{f.last(2 * rows * columns), 2 * columns, 2, dtype.BFloat16}
	}
	plain, size := singles[isa.Portable], out.Size()
	for i := range 400 {
		m, n, k := 1+i%PairSide, 2+i%67, 2+i%71
		left, right := operand(a, m, k, i&1 != 0 && m > 1), operand(b, k, n, i&2 != 0)
		x := PairBlock{M: m, N: n, CRow: (n + i%3) * size, SumsNext: SquareBytes, Sums: sums.last(layout.CeilDiv(n, PairSide) * SquareBytes)}
		x.Alpha, x.Beta, x.Bias = ending(i/4, bias.last(n*size))
		span := (m-1)*x.CRow + n*size
		result := Matrix{c.last(span), x.CRow, size, out}
		x.Ahead = Runs{First: result.First, Runs: m, Stride: 1 << 20, Lines: i % 3}
		got := c.after(span, func() {
			for step, depth := 0, 0; step < k; step += depth {
				if depth = k - step; i%5 == 0 {
					depth = min(depth, PairSide)
				}
				x.A, x.B = strip.last(PairBytes(depth)), panels.last(layout.CeilDiv(n, PairSide)*PairBytes(depth))
				r.PackStrip(x.A, spare.last(PairBytes(depth)), left.From(0, step), m, depth)
				r.PackPanels(x.B, spare.last(PairBytes(depth)), right.From(step, 0), depth, n)
				if x.Steps, x.Resume = layout.CeilDiv(depth, PairSide), step; step+depth == k {
					x.C = result.First
				}
				r.Multiply(&x, out)
			}
		})
		want := c.after(span, func() {
			wide := wideC.widened(result, m, n)
			twin := Block{C: wide.First, M: m, N: n, K: k, CRow: wide.Row, Alpha: x.Alpha, Beta: x.Beta}
			twin.SetA(wideA.widened(left, m, k))
			twin.SetB(wideB.widened(right, k, n), plain.Panel)
			if x.Bias != 0 {
				twin.Bias = wideBias.widened(Matrix{x.Bias, 0, size, out}, 1, n).First
			}
			plain.Multiply(twin)
			plain.Copy(result, wide, m, n)
		})
		if !bytes.Equal(got, want) {
			t.Fatalf("they differ on %+v, with %+v and %+v", x, left, right)
		}
	}
}
