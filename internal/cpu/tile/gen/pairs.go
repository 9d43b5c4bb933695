package main

import (
	"encoding/binary"
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	pairBlockFields = "A, B, Sums, C, Bias uintptr; M, N, Steps, BNext, SumsNext, CRow, Resume int; Alpha, Beta float64; " +
		"Ahead struct{First uintptr; Runs, Stride, Lines int}"
	pairMoveFields = "Dst, Src uintptr; Lines, Depth, SrcStride, DstNext int"

	pairSide  = 32 // as in package tile
	stepBytes = 2 * pairSide * pairSide
	sumsRow   = 4 * pairSide
)

func pairs() {
	for _, out := range []element{f32, bf16} {
		multiplyPairs("multiplyPairsTo"+out.name+"AVX512", pairMultiplier{out: out})
		multiplyPairs("multiplyPairsTo"+out.name+"AMX", pairMultiplier{out: out, terms: []term{{}}})
	}
	multiplyPairs("multiplySplitAMX", pairMultiplier{out: f32, terms: splitTerms})
	splitAlong()
	splitAcross()
	packAlong()
	packAcross()
}

func zmm(number int) reg.Register { return register(number, 64) }

// firstBits sets a mask of the first count of 32 lanes.
func firstBits(count Op, mask reg.Register) {
	n, bits := loaded(I32(pairSide)), GP32()
	CMPQ(n, count)
	CMOVQGT(count, n)
	MOVL(I32(-1), bits)
	BZHIL(n.As32(), bits, bits)
	KMOVD(bits, mask)
}

// term is a product of one part of A and one of B.
type term struct{ a, b int }

// splitTerms are the six largest of the nine. In this order each part of B is loaded once, and a product with 1 is never rounded.
var splitTerms = []term{{0, 2}, {0, 1}, {1, 1}, {1, 0}, {0, 0}, {2, 0}}

// pairMultiplier writes a loop over the squares of a strip of C.
type pairMultiplier struct {
	out         element
	terms       []term // of a step on tiles; with none it is taken on vectors
	alpha, beta Mem
	// These say how far the fetching of Ahead has come.
	ahead, aheadStride, runsLeft reg.Register
	// These are the rows of the square of C that are yet to be fetched.
	c, rowsLeft reg.Register
}

func (m *pairMultiplier) split() bool { return len(m.terms) > 1 }

// multiplyPairs emits a routine that computes a PairBlock.
func multiplyPairs(name string, m pairMultiplier) {
	TEXT(name, NOSPLIT, "func(x struct{"+pairBlockFields+"}) int")
	t, tiles, sum, done := target{64, f32}, m.terms != nil, m.byVectors, newLabel("done")
	m.alpha, m.beta, m.c, m.rowsLeft = t.factor("Alpha"), t.factor("Beta"), GP64(), GP64()
	m.ahead, m.aheadStride, m.runsLeft = loaded(field("Ahead", "First")), loaded(field("Ahead", "Stride")), loaded(field("Ahead", "Runs"))
	SHLQ(U8(1), field("Beta")) // drops the sign, so that either zero has no bits set
	if tiles {
		sum = m.byTiles
		configureTiles()
	}
	square := here("square")
	XORQ(m.rowsLeft, m.rowsLeft)
	MOVQ(field("C"), m.c)
	unlessZero(m.c, func() { MOVQ(field("M"), m.rowsLeft) })
	sum()
	unlessZero(field("C"), func() { m.finish(done) })
	advance("B", "BNext")
	advance("Sums", "SumsNext")
	SUBQ(imm(pairSide), field("N"))
	JGT(square)
	MOVQ(I32(0), field("N"))
	place(done)
	if tiles {
		releaseTiles()
	}
	Store(loaded(field("N")), ReturnIndex(0))
	end()
}

// fetch asks for some lines of Ahead, one from each run, and for as many rows of C.
func (m *pairMultiplier) fetch(runs, rows int) {
	unlessZero(field("Ahead", "Lines"), func() {
		for range runs {
			PREFETCHT1(Mem{Base: m.ahead})
			ADDQ(m.aheadStride, m.ahead)
		}
		more := newLabel("more")
		SUBQ(imm(runs), m.runsLeft)
		JGT(more)
		ADDQ(imm(cacheLine), field("Ahead", "First"))
		MOVQ(field("Ahead", "First"), m.ahead)
		MOVQ(field("Ahead", "Runs"), m.runsLeft)
		DECQ(field("Ahead", "Lines"))
		place(more)
	})
	fetched := newLabel("fetched")
	CMPQ(m.rowsLeft, imm(0))
	JLE(fetched)
	for range rows {
		for offset := 0; offset < pairSide*m.out.size; offset += cacheLine {
			PREFETCHT1(Mem{Base: m.c, Disp: offset})
		}
		ADDQ(field("CRow"), m.c)
	}
	SUBQ(imm(rows), m.rowsLeft)
	place(fetched)
}

// byVectors sums eight rows at a time, in sixteen registers.
func (m *pairMultiplier) byVectors() {
	const rows, ofB, ofA = 8, 16, 18
	sliver, sums, left := loaded(field("A")), loaded(field("Sums")), loaded(field("M"))
	each := func(do func(sum Op, at Mem)) {
		for i := range 2 * rows {
			do(zmm(i), Mem{Base: sums, Disp: 64 * i})
		}
	}
	top := here("rows")
	each(func(sum Op, _ Mem) { zero(sum) })
	unlessZero(field("Resume"), func() { each(func(sum Op, at Mem) { VMOVUPS(at, sum) }) })
	a, b := loaded(sliver), loaded(field("B"))
	repeat(loaded(field("Steps")), func() {
		m.fetch(2, 1)
		const unrolled = 4
		repeat(loaded(I32(pairSide/2/unrolled)), func() {
			for pair := range unrolled {
				for v := range 2 {
					VMOVUPS(Mem{Base: b, Disp: pair*sumsRow + 64*v}, zmm(ofB+v))
				}
				for row := range rows {
					VPBROADCASTD(Mem{Base: a, Disp: 64*row + 4*pair}, zmm(ofA+row%2))
					dotPairs(2*row, ofA+row%2, ofB)
					dotPairs(2*row+1, ofA+row%2, ofB+1)
				}
			}
			ADDQ(imm(4*unrolled), a)
			ADDQ(imm(sumsRow*unrolled), b)
		})
		ADDQ(imm(stepBytes-64), a)
	})
	each(func(sum Op, at Mem) { VMOVUPS(sum, at) })
	ADDQ(imm(rows*64), sliver)
	ADDQ(imm(rows*sumsRow), sums)
	SUBQ(imm(rows), left)
	JGT(top)
}

// byTiles sums in four tiles, from two of A and two of B. B is loaded with the hint that keeps it from driving A out of the first cache.
func (m *pairMultiplier) byTiles() {
	const ofA, ofB = 4, 6
	a, b, sums, short, long := reg.RSI, reg.RDI, reg.RDX, reg.RAX, reg.RCX
	MOVQ(field("A"), a)
	MOVQ(field("B"), b)
	MOVQ(field("Sums"), sums)
	MOVQ(I32(64), short)
	MOVQ(I32(sumsRow), long)
	each := func(move tileMove) {
		for i := range 4 {
			move.emit(i, sums, long, i/2*16*sumsRow+i%2*64)
		}
	}
	for i := range 4 {
		zeroTile(i)
	}
	unlessZero(field("Resume"), func() { each(streamTile) })
	repeat(loaded(field("Steps")), func() {
		held, parts := term{-1, -1}, 1
		for n, t := range m.terms {
			order := []int{0, 1, 2, 3}
			if t.a == held.a { // so that the second tile of B is needed last
				order = []int{0, 2, 1, 3}
			}
			for _, sum := range order {
				i, j := sum/2, sum%2
				if t.a != held.a && j == 0 {
					loadTile.emit(ofA+i, a, short, t.a*stepBytes+i*stepBytes/2)
				}
				if t.b != held.b && i == 0 {
					streamTile.emit(ofB+j, b, long, t.b*stepBytes+j*64)
				}
				multiplyTiles(sum, ofA+i, ofB+j)
			}
			if held, parts = t, max(parts, t.b+1); n%2 == 0 {
				m.fetch(4, 2)
			}
		}
		ADDQ(imm(parts*stepBytes), a)
		ADDQ(imm(parts*stepBytes), b)
	})
	each(storeTile)
}

// finish stores a square of C from its sums, and moves C and the bias on to the next. It leaves by overflowed if a sum of split operands is not finite.
func (m *pairMultiplier) finish(overflowed LabelRef) {
	const sum, bias, alpha, beta, spare, unscale = 0, 2, 4, 5, 6, 7
	masks := []reg.Register{reg.K1, reg.K2}
	firstBits(field("N"), masks[0])
	KSHIFTRD(U8(16), masks[0], masks[1])
	if m.split() {
		unlessFinite(masks, overflowed)
		VMOVAPS(target{64, f32}.float(1.0/splitScale/splitScale), zmm(unscale))
	}
	load := func(row reg.Register, half, to int) {
		from := Mem{Base: row, Disp: 16 * half * m.out.size}
		if m.out == f32 {
			VMOVUPS_Z(from, masks[half], zmm(to))
			return
		}
		VPMOVZXWD_Z(from, masks[half], zmm(to))
		VPSLLD(U8(16), zmm(to), zmm(to))
	}
	VBROADCASTSS(m.alpha, zmm(alpha))
	VBROADCASTSS(m.beta, zmm(beta))
	nothing := GP32() // -0 is what adds nothing
	MOVL(I32(math.MinInt32), nothing)
	VPBROADCASTD(nothing, zmm(bias))
	VPBROADCASTD(nothing, zmm(bias+1))
	unlessZero(field("Bias"), func() {
		row := loaded(field("Bias"))
		load(row, 0, bias)
		load(row, 1, bias+1)
		ADDQ(imm(pairSide*m.out.size), field("Bias"))
	})
	rows := func(readC bool) {
		c, sums := loaded(field("C")), loaded(field("Sums"))
		repeat(loaded(field("M")), func() {
			for half := range 2 {
				VMOVUPS(Mem{Base: sums, Disp: 64 * half}, zmm(sum+half))
				if m.split() {
					VMULPS(zmm(unscale), zmm(sum+half), zmm(sum+half))
				}
				VFMADD213PS(zmm(bias+half), zmm(alpha), zmm(sum+half))
				if readC {
					load(c, half, spare)
					VFMADD231PS(zmm(spare), zmm(beta), zmm(sum+half))
				}
				if m.out == f32 {
					VMOVUPS(zmm(sum+half), masks[half], Mem{Base: c, Disp: 64 * half})
				}
			}
			if m.out == bf16 {
				narrowBoth(sum, sum, sum+1)
				VMOVDQU16(zmm(sum), masks[0], Mem{Base: c})
			}
			ADDQ(imm(sumsRow), sums)
			ADDQ(field("CRow"), c)
		})
	}
	done := newLabel("finished")
	unlessZero(field("Beta"), func() {
		rows(true)
		JMP(done)
	})
	rows(false)
	place(done)
	ADDQ(imm(pairSide*m.out.size), field("C"))
}

// packAlong copies up to pairSide lines whose steps of k are contiguous.
func packAlong() {
	TEXT("packAlong", NOSPLIT, "func(x struct{"+pairMoveFields+"})")
	stride, tail := loaded(field("SrcStride")), loaded(field("Depth"))
	ANDQ(imm(pairSide-1), tail)
	firstBits(tail, reg.K1)
	SHRQ(U8(5), field("Depth"))
	repeat(field("Lines"), func() {
		dst, src, v := loaded(field("Dst")), loaded(field("Src")), ZMM()
		unlessZero(field("Depth"), func() {
			repeat(loaded(field("Depth")), func() {
				VMOVUPS(Mem{Base: src}, v)
				PREFETCHT1(Mem{Base: src, Index: stride, Scale: 4})
				VMOVUPS(v, Mem{Base: dst})
				ADDQ(imm(64), src)
				ADDQ(imm(stepBytes), dst)
			})
		})
		unlessZero(tail, func() {
			VMOVDQU16_Z(Mem{Base: src}, reg.K1, v)
			VMOVUPS(v, Mem{Base: dst})
		})
		ADDQ(imm(64), field("Dst"))
		ADDQ(stride, field("Src"))
	})
	end()
}

// interleaving returns the indices that draw one half of two vectors of bfloat16 into pairs.
func interleaving(name string, first int) reg.Register {
	var indices []byte
	for i := range 16 {
		indices = append(indices, byte(first+i), 0, byte(first+i+32), 0)
	}
	words := make([]uint64, 8)
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(indices[8*i:])
	}
	v := ZMM()
	VMOVUPS(table(name, words...), v)
	return v
}

// packAcross copies any number of lines that lie side by side. It takes two steps of k at a time, and goes on with zeros to a whole step.
func packAcross() {
	TEXT("packAcross", NOSPLIT, "func(x struct{"+pairMoveFields+"})")
	low, high := interleaving("lowPairs", 0), interleaving("highPairs", 16)
	stride, next, padded := loaded(field("SrcStride")), loaded(field("DstNext")), loaded(field("Depth"))
	ADDQ(imm(pairSide-1), padded)
	ANDQ(I32(-pairSide), padded)
	ahead := GP64()
	IMUL3Q(imm(9), stride, ahead)
	top := here("pair")
	present, dst, src, left, panel := startPanels(1)
	even, odd, other := ZMM(), ZMM(), ZMM()
	VMOVDQU16_Z(Mem{Base: src}, present[0], even)
	VMOVDQU16_Z(Mem{Base: src, Index: stride, Scale: 1}, present[1], odd)
	PREFETCHT1(Mem{Base: src, Index: stride, Scale: 8})
	PREFETCHT1(Mem{Base: src, Index: ahead, Scale: 1})
	VMOVAPS(even, other)
	VPERMT2W(odd, low, even)
	VPERMT2W(odd, high, other)
	VMOVUPS(even, Mem{Base: dst})
	VMOVUPS(other, Mem{Base: dst, Disp: 64})
	ADDQ(imm(64), src)
	ADDQ(next, dst)
	SUBQ(imm(pairSide), left)
	JGT(panel)
	ADDQ(imm(sumsRow), field("Dst"))
	ADDQ(stride, field("Src"))
	ADDQ(stride, field("Src"))
	SUBQ(imm(2), field("Depth"))
	SUBQ(imm(2), padded)
	JGT(top)
	end()
}

// startPanels begins a loop over the panels of two rows of B, so many steps of k apart. Present masks the columns that each row has in a panel.
func startPanels(apart int) (present []reg.Register, dst, src, left reg.GPVirtual, panel LabelRef) {
	present = []reg.Register{reg.K2, reg.K3}
	for i, mask := range present {
		bits := loaded(I32(i * apart))
		SUBQ(field("Depth"), bits)
		SARQ(U8(63), bits)
		KMOVD(bits.As32(), mask)
	}
	dst, src, left = loaded(field("Dst")), loaded(field("Src")), loaded(field("Lines"))
	panel, whole := here("panel"), newLabel("whole")
	CMPQ(left, imm(pairSide))
	JGE(whole)
	firstBits(left, reg.K1)
	for _, mask := range present {
		KANDD(reg.K1, mask, mask)
	}
	place(whole)
	return present, dst, src, left, panel
}
