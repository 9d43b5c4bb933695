package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
)

const stencilFields = "A, B, C uintptr; M, N, Outer, Inner, ARow, AOuter, AInner, BOuter, BInner, CRow, Add int"

// stencil covers C with tiles whose sums stay in registers. N is a whole number of vectors.
func stencil(t target) {
	t.begin("stencil"+t.name, stencilFields)
	column := AllocLocal(8) // in bytes
	width := GP64()
	IMUL3Q(imm(t.size), loaded(field("N")), width)
	MOVQ(width, field("N"))
	widths := []int{2, 1}
	if t.avx512() {
		widths = []int{4, 2, 1}
	}
	for rows := 4; rows > 0; rows-- {
		fewer, again := newLabel("fewer"), here("rows")
		CMPQ(field("M"), imm(rows))
		JLT(fewer)
		MOVQ(I32(0), column)
		for _, vectors := range widths {
			narrower, next := newLabel("narrower"), here("columns")
			end := loaded(column)
			ADDQ(imm(vectors*t.bytes), end)
			CMPQ(end, field("N"))
			JGT(narrower)
			stencilTile(t, rows, vectors, column)
			ADDQ(I32(int32(vectors*t.bytes)), column)
			JMP(next)
			place(narrower)
		}
		for range rows {
			advance("A", "ARow")
			advance("C", "CRow")
		}
		SUBQ(imm(rows), field("M"))
		JMP(again)
		place(fewer)
	}
	end()
}

func stencilTile(t target, rows, vectors int, column Mem) {
	sum := func(row, v int) Op { return t.register(row*vectors + v) }
	each := func(rowAt func(int) Mem, do func(at Mem, row, v int)) {
		for i := range rows * vectors {
			do(rowAt(i/vectors).Offset(i%vectors*t.bytes), i/vectors, i%vectors)
		}
	}
	c, outerA, outerB := loaded(field("C")), loaded(field("A")), loaded(field("B"))
	for _, pointer := range []Op{c, outerA, outerB} {
		ADDQ(column, pointer)
	}
	cRow := strided(c, loaded(field("CRow")), rows)
	each(cRow, func(_ Mem, row, v int) { zero(sum(row, v)) })
	unlessZero(field("Add"), func() { each(cRow, func(at Mem, row, v int) { VMOVUPS(at, sum(row, v)) }) })

	a, b := GP64(), GP64()
	aRow := strided(a, loaded(field("ARow")), rows)
	repeat(loaded(field("Outer")), func() {
		MOVQ(outerA, a)
		MOVQ(outerB, b)
		repeat(loaded(field("Inner")), func() {
			for v := range vectors {
				VMOVUPS(Mem{Base: b, Disp: v * t.bytes}, sum(rows, v))
			}
			each(aRow, func(at Mem, row, v int) { t.fma(at, sum(rows, v), sum(row, v)) })
			ADDQ(field("AInner"), a)
			ADDQ(field("BInner"), b)
		})
		ADDQ(field("AOuter"), outerA)
		ADDQ(field("BOuter"), outerB)
	})
	each(cRow, func(at Mem, row, v int) { VMOVUPS(sum(row, v), at) })
}
