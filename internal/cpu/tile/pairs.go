package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// The instructions for bfloat16 take two elements along k as one lane of 32 bits: a pair. Both operands are packed,
// in steps of PairSide along k, with zeros after the last. A step of a strip of A is PairSide rows of PairSide/2 pairs, and a
// step of a panel of B is its transpose. The instructions treat subnormal operands and sums as 0.
//
// SplitAMX multiplies float32 too. Packing splits each element, exactly, into three parts of bfloat16, and a step has a plane for each.
// Six of the nine products of parts are summed: the rest are below float32's rounding. Both operands are scaled by 2²³ meanwhile, so
// that nothing is subnormal. In return operands from 2¹⁰⁵ on and sums from 2⁸² on overflow, and those are left to the caller.
const (
	// PairSide is the rows in a strip of A, the columns in a panel of B, and the length of a step.
	PairSide = 32
	// SquareBytes is the size of the sums of a strip and a panel.
	SquareBytes = 4 * PairSide * PairSide

	stepBytes = 2 * PairSide * PairSide
)

// PairBlock multiplies a packed strip of M rows by the packed panels of N columns. No size is 0.
//
// Each panel has a square of sums, which go on from what the square holds unless Resume is 0. So an element's sum is the same
// however k is cut into blocks. Unless C is 0, it then becomes Alpha·Sums + Beta·C + Bias, as in a Block.
type PairBlock struct {
	A, B, Sums, C, Bias           device.Ptr
	M, N, Steps                   int
	BNext, SumsNext, CRow, Resume int
	Alpha, Beta                   float64
	Ahead                         Runs // is fetched meanwhile, as far as there is time
}

// Skip leaves out the first panels of a block whose C is float32.
func (x *PairBlock) Skip(panels int) {
	columns := device.Ptr(4 * PairSide * panels)
	x.B, x.Sums, x.C, x.N = x.B+device.Ptr(panels*x.BNext), x.Sums+device.Ptr(panels*x.SumsNext), x.C+columns, x.N-panels*PairSide
	if x.Bias != 0 {
		x.Bias += columns
	}
}

// Runs is a number of runs of cache lines, at any address.
type Runs struct {
	First               device.Ptr
	Runs, Stride, Lines int
}

// pairMove packs Lines rows of A or columns of B.
type pairMove struct {
	Dst, Src                         device.Ptr
	Lines, Depth, SrcStride, DstNext int
}

// Pairs are the inner loops of products on a processor's instructions for bfloat16.
type Pairs struct {
	parts    int                         // of bfloat16, in an element of an operand
	multiply byType[func(PairBlock) int] // by the type of C
	// along packs one strip from contiguous rows, and across any number of panels from contiguous rows.
	along, across func(pairMove)
	transpose     func(move) // of pairs
}

var pairs [isa.Multipliers]byType[*Pairs]

// PairsFor returns the routines of the current set for operands of a float type, or nil if it has none.
func PairsFor(t dtype.DType) *Pairs { return pairs[isa.CurrentSet().Multiplier][t] }

// Bytes returns the size of a packed strip or panel of that depth.
func (p *Pairs) Bytes(depth int) int { return layout.CeilDiv(depth, PairSide) * p.parts * stepBytes }

// Multiply computes x, whose C and Bias have the given type: bfloat16 or float32. With operands of float32, it stops short
// of storing a square whose sums are not all finite, and returns how many columns are left.
func (p *Pairs) Multiply(x *PairBlock, c dtype.DType) (left int) { return p.multiply[c](*x) }

// PackStrip packs at most PairSide rows of a, which are contiguous.
func (p *Pairs) PackStrip(dst device.Ptr, a Matrix, rows, depth int) {
	p.along(pairMove{Dst: dst, Src: a.First, Lines: rows, Depth: depth, SrcStride: a.Row})
}

// Transpose makes a strip of A from a packed panel of its transpose.
func (p *Pairs) Transpose(strip, panel device.Ptr, depth int) {
	p.transposeSteps(strip, panel, PairSide/2, PairSide, depth)
}

// PackPanels packs columns of b into panels that follow each other. Unless the rows of b are contiguous, spare has the room of one.
func (p *Pairs) PackPanels(dst, spare device.Ptr, b Matrix, depth, columns int) {
	if b.RowMajor() {
		p.across(pairMove{Dst: dst, Src: b.First, Lines: columns, Depth: depth, SrcStride: b.Row, DstNext: p.Bytes(depth)})
		return
	}
	for j := 0; j < columns; j += PairSide {
		p.along(pairMove{Dst: spare, Src: b.From(0, j).First, Lines: min(PairSide, columns-j), Depth: depth, SrcStride: b.Column})
		p.transposeSteps(dst, spare, PairSide, PairSide/2, depth)
		dst += device.Ptr(p.Bytes(depth))
	}
}

func (p *Pairs) transposeSteps(dst, src device.Ptr, rows, columns, depth int) {
	p.transpose(move{dst, src, rows, columns, 4 * rows, 4 * columns, p.Bytes(depth) / stepBytes, stepBytes, stepBytes})
}
