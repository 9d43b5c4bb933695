package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	dotsFields = "A, B, C, Bias uintptr; M, N, K, ARow, BColumn, CRow int; Alpha, Beta float64"
	dotColumns = 4
)

// dotter writes a loop over groups of dotColumns columns of B, and within it over a few rows of A at a time.
// Its sums are in the low registers, since the horizontal additions cannot name the others.
type dotter struct {
	target
	source      element // of B
	rows        int
	alpha, beta Mem
	rowsLeft    Mem
	a, c        Mem // of the current rows
}

func dots(t target, source element) {
	t.begin("dots"+source.name, dotsFields)
	d := &dotter{target: t, source: source, rows: 2, alpha: t.factor("Alpha"), beta: t.factor("Beta")}
	if t.avx512() {
		d.rows = 3
	}
	d.rowsLeft, d.a, d.c = AllocLocal(8), AllocLocal(8), AllocLocal(8)
	SHLQ(U8(1), field("Beta")) // drops the sign, so that either zero has no bits set

	nextGroup := here("group")
	MOVQ(loaded(field("M")), d.rowsLeft)
	MOVQ(loaded(field("A")), d.a)
	MOVQ(loaded(field("C")), d.c)
	for rows := d.rows; rows > 0; rows-- {
		again, fewer := here("rows"), newLabel("fewer")
		CMPQ(d.rowsLeft, imm(rows))
		JLT(fewer)
		d.accumulate(rows)
		d.store(rows)
		SUBQ(imm(rows), d.rowsLeft)
		JMP(again)
		place(fewer)
	}
	step := GP64()
	IMUL3Q(imm(dotColumns), loaded(field("BColumn")), step)
	ADDQ(step, field("B"))
	ADDQ(imm(dotColumns*t.size), field("C"))
	unlessZero(field("Bias"), func() { ADDQ(imm(dotColumns*t.size), field("Bias")) })
	SUBQ(imm(dotColumns), field("N"))
	JGT(nextGroup)
	end()
}

func (d *dotter) sum(row, column int) int { return row*dotColumns + column }

// spare numbers the registers after the sums.
func (d *dotter) spare(i int) int { return d.sum(d.rows, i) }

// columns returns a pointer to each column of the group. Past the last of B they repeat it.
func (d *dotter) columns() []reg.Register {
	b := []reg.Register{loaded(field("B"))}
	for column := 1; column < dotColumns; column++ {
		next := loaded(b[column-1])
		ADDQ(field("BColumn"), next)
		CMPQ(field("N"), imm(column))
		CMOVQLE(b[column-1], next)
		b = append(b, next)
	}
	return b
}

// accumulate sums whole vectors, and then the last vector with the lanes already counted set to 0.
func (d *dotter) accumulate(rows int) {
	for i := range rows * dotColumns {
		zero(d.register(i))
	}
	b, a, stride := d.columns(), loaded(d.a), loaded(field("BColumn"))
	aRow := strided(a, loaded(field("ARow")), rows)
	step := func(mask Op) {
		keep := func(v Op) {
			if mask != nil {
				VANDPS(mask, v, v)
			}
		}
		for row := range rows {
			VMOVUPS(aRow(row), d.register(d.spare(1+row)))
			keep(d.register(d.spare(1 + row)))
		}
		for column, p := range b {
			ofB := d.register(d.spare(0))
			d.load(d.source, Mem{Base: p}, ofB)
			keep(ofB)
			PREFETCHT0(Mem{Base: p, Index: stride, Scale: dotColumns})
			for row := range rows {
				d.fma(ofB, d.register(d.spare(1+row)), d.register(d.sum(row, column)))
			}
		}
	}

	left := loaded(field("K"))
	top := here("step")
	step(nil)
	ADDQ(imm(d.bytes), a)
	for _, p := range b {
		ADDQ(imm(d.lanes()*d.source.size), p)
	}
	SUBQ(imm(d.lanes()), left)
	CMPQ(left, imm(d.lanes()))
	JGE(top)
	unlessZero(left, func() {
		LEAQ(Mem{Base: a, Index: left, Scale: uint8(d.size), Disp: -d.bytes}, a)
		for _, p := range b {
			LEAQ(Mem{Base: p, Index: left, Scale: uint8(d.source.size), Disp: -d.lanes() * d.source.size}, p)
		}
		step(d.lastLanes(left))
	})
}

// gather adds up the lanes of each of a row's four sums, and returns a register with the four results.
func (d *dotter) gather(row int) Op {
	y := func(column int) Op { return register(d.sum(row, column), 32) }
	spare := register(d.spare(0), 32)
	if d.avx512() {
		for column := range dotColumns {
			VEXTRACTF64X4(U8(1), d.register(d.sum(row, column)), spare)
			d.add(spare, y(column), y(column))
		}
	}
	pairs := pick(d.target, VHADDPS, VHADDPD)
	pairs(y(1), y(0), y(0))
	pairs(y(3), y(2), y(2))
	if d.element == f64 {
		VPERM2F128(U8(0x20), y(2), y(0), y(1))
		VPERM2F128(U8(0x31), y(2), y(0), y(0))
		VADDPD(y(1), y(0), y(0))
		return y(0)
	}
	low, high := register(d.sum(row, 0), 16), register(d.spare(0), 16)
	VHADDPS(y(2), y(0), y(0))
	VEXTRACTF128(U8(1), y(0), high)
	VADDPS(high, low, low)
	return low
}

func (d *dotter) store(rows int) {
	short := func(i int) Op { return register(d.spare(i), dotColumns*d.size) }
	factor, other, mask := short(0), short(1), short(2)
	count := loaded(I32(dotColumns))
	CMPQ(count, field("N"))
	CMOVQGT(field("N"), count)
	VMOVUPS(d.firstLanes(count), mask)
	c, a := loaded(d.c), loaded(d.a)
	for row := range rows {
		sum := d.gather(row)
		d.broadcast(d.alpha, factor)
		d.mul(factor, sum, sum)
		unlessZero(field("Beta"), func() {
			d.broadcast(d.beta, factor)
			d.maskMove(Mem{Base: c}, mask, other)
			d.fma(other, factor, sum)
		})
		unlessZero(field("Bias"), func() {
			d.maskMove(Mem{Base: loaded(field("Bias"))}, mask, other)
			d.add(other, sum, sum)
		})
		d.maskMove(sum, mask, Mem{Base: c})
		ADDQ(field("CRow"), c)
		ADDQ(field("ARow"), a)
	}
	MOVQ(c, d.c)
	MOVQ(a, d.a)
}
