package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const moveFields = "Dst, Src uintptr; Rows, Columns, DstRow, SrcRow, Count, DstNext, SrcNext int"

// Predicates of VCMPPS.
const (
	unordered   = U8(3)
	notLessThan = U8(5) // true of NaN too
)

// overlapping runs body at each multiple of a vector's length below a size of at least one vector. The
// last position is moved back to end with the size: moving an element twice does no harm, and needs no mask.
func (t target) overlapping(size string) func(body func(at reg.Register)) {
	last := loaded(field(size))
	SUBQ(imm(t.lanes()), last)
	return func(body func(at reg.Register)) {
		at, done := GP64(), newLabel("done")
		XORQ(at, at)
		top := here("vector")
		body(at)
		CMPQ(at, last)
		JEQ(done)
		ADDQ(imm(t.lanes()), at)
		CMPQ(at, last)
		JLE(top)
		MOVQ(last, at)
		JMP(top)
		place(done)
	}
}

// eachMatrix runs body for each of Count matrices.
func eachMatrix(body func()) {
	repeat(field("Count"), func() {
		body()
		advance("Dst", "DstNext")
		advance("Src", "SrcNext")
	})
	end()
}

func copyRows(t target, from, to element) {
	const lead = 16 // rows ahead that are fetched
	t.begin("copy"+from.name+"To"+to.name, moveFields)
	store := t.storer(to)
	dstRow, srcRow, ahead := loaded(field("DstRow")), loaded(field("SrcRow")), GP64()
	columns := t.overlapping("Columns")
	dstAhead := GP64()
	IMUL3Q(imm(lead), srcRow, ahead)
	IMUL3Q(imm(lead), dstRow, dstAhead)
	move := func(dst, src reg.Register) {
		v := t.vector()
		t.load(from, Mem{Base: src}, v)
		PREFETCHT1(Mem{Base: src, Index: ahead, Scale: 1})
		PREFETCHT1(Mem{Base: dst, Index: dstAhead, Scale: 1})
		store(v, Mem{Base: dst})
	}
	eachRow := func(row func(dst, src reg.Register)) {
		eachMatrix(func() {
			dst, src := loaded(field("Dst")), loaded(field("Src"))
			repeat(loaded(field("Rows")), func() {
				row(dst, src)
				ADDQ(dstRow, dst)
				ADDQ(srcRow, src)
			})
		})
	}

	longer := newLabel("longer")
	CMPQ(field("Columns"), imm(t.lanes()))
	JGT(longer)
	eachRow(move)
	place(longer)
	eachRow(func(dst, src reg.Register) {
		columns(func(at reg.Register) { move(pointTo(dst, at, to), pointTo(src, at, from)) })
	})
}

// pointTo returns a new register that points at an element of a row.
func pointTo(row, index reg.Register, e element) reg.Register {
	p := GP64()
	LEAQ(Mem{Base: row, Index: index, Scale: uint8(e.size)}, p)
	return p
}

// storer returns a function that stores a vector as elements of type e, rounded to nearest, ties to even.
func (t target) storer(e element) func(v reg.VecVirtual, to Mem) {
	switch e {
	case f16:
		return func(v reg.VecVirtual, to Mem) { VCVTPS2PH(U8(0), v, to) }
	case bf16:
		return t.bfloat16Storer()
	}
	return func(v reg.VecVirtual, to Mem) { VMOVUPS(v, to) }
}

func (t target) bfloat16Storer() func(v reg.VecVirtual, to Mem) {
	one, belowHalf, quiet := t.constant(1), t.constant(0x7fff), t.constant(0x400000)
	return func(v reg.VecVirtual, to Mem) {
		rounded := t.vector()
		VPSRLD(U8(16), v, rounded)
		VANDPS(one, rounded, rounded)
		VPADDD(belowHalf, rounded, rounded)
		VPADDD(v, rounded, rounded)
		if t.avx512() {
			VCMPPS(unordered, v, v, reg.K1)
			VORPS(quiet, v, reg.K1, rounded)
			VPSRLD(U8(16), rounded, rounded)
			VPMOVDW(rounded, to)
			return
		}
		isNaN, high := YMM(), XMM()
		VCMPPS(unordered, v, v, isNaN)
		VORPS(quiet, v, v)
		VBLENDVPS(isNaN, v, rounded, rounded)
		VPSRLD(U8(16), rounded, rounded)
		VEXTRACTI128(U8(1), rounded, high)
		VPACKUSDW(high, rounded.AsX(), high)
		VMOVDQU(high, to)
	}
}

func transpose(t target, from element) {
	t.begin("transpose"+from.name, moveFields)
	dstRow, srcRow, ahead := loaded(field("DstRow")), loaded(field("SrcRow")), GP64()
	IMUL3Q(imm(t.lanes()), srcRow, ahead)
	address := func(base string, row, stride, column reg.Register, e element) reg.Register {
		p := loaded(row)
		IMULQ(stride, p)
		ADDQ(field(base), p)
		return pointTo(p, column, e)
	}
	rows, columns := t.overlapping("Rows"), t.overlapping("Columns")
	square := func(row, column reg.Register) {
		src, vectors := address("Src", row, srcRow, column, from), make([]Op, t.lanes())
		for i := range vectors {
			vectors[i] = t.vector()
			t.load(from, Mem{Base: src}, vectors[i])
			PREFETCHT1(Mem{Base: src, Index: ahead, Scale: 1})
			ADDQ(srcRow, src)
		}
		dst := address("Dst", column, dstRow, row, t.element)
		for _, v := range t.transposed(vectors) {
			VMOVUPS(v, Mem{Base: dst})
			ADDQ(dstRow, dst)
		}
	}
	eachMatrix(func() {
		rows(func(row reg.Register) { columns(func(column reg.Register) { square(row, column) }) })
	})
}

// transposed transposes a square: first within each 128-bit part of the vectors, then the parts themselves.
func (t target) transposed(rows []Op) []Op {
	perPart, parts := 16/t.size, t.bytes/16
	var inner [][]Op
	for part := range parts {
		inner = append(inner, t.withinParts(rows[part*perPart:][:perPart]))
	}
	out := make([]Op, len(rows))
	for i := range perPart {
		var group []Op
		for _, vectors := range inner {
			group = append(group, vectors[i])
		}
		for part, v := range t.acrossParts(group) {
			out[part*perPart+i] = v
		}
	}
	return out
}

// shuffle is an instruction that draws a vector from two.
type shuffle = func(ops ...Op)

// both applies two shuffles to the same pair of vectors.
func (t target) both(low, high shuffle, a, b Op) (Op, Op) {
	first, second := t.vector(), t.vector()
	low(b, a, first)
	high(b, a, second)
	return first, second
}

func (t target) withinParts(v []Op) []Op {
	if t.element == f64 {
		a, b := t.both(VUNPCKLPD, VUNPCKHPD, v[0], v[1])
		return []Op{a, b}
	}
	low01, high01 := t.both(VUNPCKLPS, VUNPCKHPS, v[0], v[1])
	low23, high23 := t.both(VUNPCKLPS, VUNPCKHPS, v[2], v[3])
	a, b := t.both(VUNPCKLPD, VUNPCKHPD, low01, low23)
	c, d := t.both(VUNPCKLPD, VUNPCKHPD, high01, high23)
	return []Op{a, b, c, d}
}

func (t target) acrossParts(v []Op) []Op {
	if !t.avx512() {
		halves := func(which U8) shuffle { return func(ops ...Op) { VPERM2F128(which, ops[0], ops[1], ops[2]) } }
		a, b := t.both(halves(0x20), halves(0x31), v[0], v[1])
		return []Op{a, b}
	}
	quarters := func(which U8) shuffle { return func(ops ...Op) { VSHUFF32X4(which, ops[0], ops[1], ops[2]) } }
	even, odd := quarters(0x88), quarters(0xdd)
	even01, odd01 := t.both(even, odd, v[0], v[1])
	even23, odd23 := t.both(even, odd, v[2], v[3])
	a, c := t.both(even, odd, even01, even23)
	b, d := t.both(even, odd, odd01, odd23)
	return []Op{a, b, c, d}
}
