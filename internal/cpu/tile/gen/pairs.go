package main

import (
	"encoding/binary"
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	pairBlockFields = "A, B, Sums, C, Bias uintptr; M, N, Steps, SumsNext, CRow, Resume int; Alpha, Beta float64; " +
		"Ahead struct{First uintptr; Runs, Stride, Lines int}"
	pairMoveFields = "Dst, Src uintptr; Lines, Depth, SrcStride, DstNext int"

	pairSide  = 32 // as in package tile
	stepBytes = 2 * pairSide * pairSide
	sumsRow   = 4 * pairSide
)

func pairs() {
	for _, out := range []element{f32, bf16} {
		multiplyPairs("AVX512", out, (*pairMultiplier).byVectors)
		multiplyPairs("AMX", out, (*pairMultiplier).byTiles)
	}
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

// pairMultiplier writes a loop over the squares of a strip of C.
type pairMultiplier struct {
	out         element
	alpha, beta Mem
	// These say how far the fetching of Ahead has come.
	ahead, aheadStride, runsLeft reg.Register
	// These are the rows of the square of C that are yet to be fetched.
	c, rowsLeft reg.Register
}

// multiplyPairs emits a routine in which sum adds a square's products to its Sums.
func multiplyPairs(unit string, out element, sum func(*pairMultiplier)) {
	TEXT("multiplyPairsTo"+out.name+unit, NOSPLIT, "func(x struct{"+pairBlockFields+"})")
	t := target{64, f32}
	m := &pairMultiplier{out: out, alpha: t.factor("Alpha"), beta: t.factor("Beta"), c: GP64(), rowsLeft: GP64()}
	m.ahead, m.aheadStride, m.runsLeft = loaded(field("Ahead", "First")), loaded(field("Ahead", "Stride")), loaded(field("Ahead", "Runs"))
	SHLQ(U8(1), field("Beta")) // drops the sign, so that either zero has no bits set
	if unit == "AMX" {
		configureTiles()
	}
	square := here("square")
	XORQ(m.rowsLeft, m.rowsLeft)
	MOVQ(field("C"), m.c)
	unlessZero(m.c, func() { MOVQ(field("M"), m.rowsLeft) })
	sum(m)
	unlessZero(field("C"), m.finish)
	panel := loaded(field("Steps"))
	IMUL3Q(imm(stepBytes), panel, panel)
	ADDQ(panel, field("B"))
	advance("Sums", "SumsNext")
	SUBQ(imm(pairSide), field("N"))
	JGT(square)
	if unit == "AMX" {
		releaseTiles()
	}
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
		loadTile.emit(ofA, a, short, 0)
		streamTile.emit(ofB, b, long, 0)
		multiplyTiles(0, ofA, ofB)
		streamTile.emit(ofB+1, b, long, 64)
		multiplyTiles(1, ofA, ofB+1)
		loadTile.emit(ofA+1, a, short, stepBytes/2)
		multiplyTiles(2, ofA+1, ofB)
		multiplyTiles(3, ofA+1, ofB+1)
		m.fetch(4, 2)
		ADDQ(imm(stepBytes), a)
		ADDQ(imm(stepBytes), b)
	})
	each(storeTile)
}

// finish stores a square of C from its sums, and moves C and the bias on to the next.
func (m *pairMultiplier) finish() {
	const sum, bias, alpha, beta, spare = 0, 2, 4, 5, 6
	masks := []reg.Register{reg.K1, reg.K2}
	firstBits(field("N"), masks[0])
	KSHIFTRD(U8(16), masks[0], masks[1])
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
	present := []reg.Register{reg.K2, reg.K3}
	for i, mask := range present {
		bits := loaded(I32(i))
		SUBQ(field("Depth"), bits)
		SARQ(U8(63), bits)
		KMOVD(bits.As32(), mask)
	}
	dst, src, left := loaded(field("Dst")), loaded(field("Src")), loaded(field("Lines"))
	panel, whole := here("panel"), newLabel("whole")
	CMPQ(left, imm(pairSide))
	JGE(whole)
	firstBits(left, reg.K1)
	for _, mask := range present {
		KANDD(reg.K1, mask, mask)
	}
	place(whole)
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
