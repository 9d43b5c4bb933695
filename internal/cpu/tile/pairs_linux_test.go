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
		for _, d := range [][2]dtype.DType{{dtype.BFloat16, dtype.Float32}, {dtype.BFloat16, dtype.BFloat16}, {dtype.Float32, dtype.Float32}} {
			if r := PairsFor(d[0]); r != nil {
				t.Run(fmt.Sprint(set, "/", d), func(t *testing.T) { testPairs(t, r, d[0], d[1]) })
			}
		}
	}
}

func testPairs(t *testing.T, r *Pairs, in, out dtype.DType) {
	of := func(d dtype.DType) *fenced { return newFenced(t, d) }
	a, b, c, bias := of(in), of(in), of(out), of(out)
	strip, panels, spare, sums, wideA, wideB, wideC, wideBias := of(out), of(out), of(out), of(out), of(out), of(out), of(out), of(out)
	operand := func(f *fenced, rows, columns int, byColumns bool) Matrix {
		size := in.Size()
		if byColumns {
			return Matrix{f.last(size * rows * columns), size, size * rows, in}
		}
		return Matrix{f.last(size * rows * columns), size * columns, size, in}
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
				x.A, x.B = strip.last(r.Bytes(depth)), panels.last(layout.CeilDiv(n, PairSide)*r.Bytes(depth))
				x.BNext = r.Bytes(depth)
				if panel := spare.last(r.Bytes(depth)); left.RowMajor() {
					r.PackStrip(x.A, left.From(0, step), m, depth)
				} else {
					r.PackPanels(panel, 0, left.From(0, step).T(), depth, m)
					r.Transpose(x.A, panel, depth)
				}
				r.PackPanels(x.B, spare.last(r.Bytes(depth)), right.From(step, 0), depth, n)
				if x.Steps, x.Resume = layout.CeilDiv(depth, PairSide), step; step+depth == k {
					x.C = result.First
				}
				if left := r.Multiply(&x, out); left != 0 {
					t.Fatalf("%d columns of %+v were left", left, x)
				}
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
