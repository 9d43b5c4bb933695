package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const columnsFields = "X, Y, U, V uintptr; Rows, Columns, Stride int"

func softmax(t target) {
	t.begin("maximum", columnsFields)
	t.eachColumn(func(u, _ Mem, rows func(func(x, y Mem))) {
		top := t.loadedVector(u)
		rows(func(x, _ Mem) { VMAXPS(top, t.loadedVector(x), top) })
		VMOVUPS(top, u)
	})

	t.begin("scale", columnsFields)
	t.eachColumn(func(u, _ Mem, rows func(func(x, y Mem))) {
		factor := t.loadedVector(u)
		rows(func(x, _ Mem) {
			product := t.vector()
			VMULPS(x, factor, product)
			VMOVUPS(product, x)
		})
	})

	t.begin("exponentiate", columnsFields)
	exp := t.exponential()
	t.eachColumn(func(u, v Mem, rows func(func(x, y Mem))) {
		shift, sum := t.loadedVector(u), t.vector()
		zero(sum)
		rows(func(x, _ Mem) { VADDPS(exp(x, shift), sum, sum) })
		VADDPS(v, sum, sum)
		VMOVUPS(sum, v)
	})

	t.begin("differentiate", columnsFields)
	exp = t.exponential()
	t.eachColumn(func(u, v Mem, rows func(func(x, y Mem))) {
		shift, mean := t.loadedVector(u), t.loadedVector(v)
		rows(func(x, y Mem) {
			weight, gradient := exp(x, shift), t.loadedVector(y)
			VSUBPS(mean, gradient, gradient)
			VMULPS(weight, gradient, gradient)
			VMOVUPS(gradient, y)
		})
	})
}

func (t target) loadedVector(from Op) Op {
	v := t.vector()
	VMOVUPS(from, v)
	return v
}

// eachColumn is the body of a routine that works down one vector's width of columns at a time.
func (t target) eachColumn(body func(u, v Mem, rows func(func(x, y Mem)))) {
	x, y, stride := loaded(field("X")), loaded(field("Y")), loaded(field("Stride"))
	u, v, column := loaded(field("U")), loaded(field("V")), GP64()
	at := func(base, offset reg.Register) Mem { return Mem{Base: base, Index: offset, Scale: 1} }
	XORQ(column, column)
	top := here("column")
	body(at(u, column), at(v, column), func(row func(x, y Mem)) {
		offset := loaded(column)
		repeat(loaded(field("Rows")), func() {
			row(at(x, offset), at(y, offset))
			ADDQ(stride, offset)
		})
	})
	ADDQ(imm(t.bytes), column)
	SUBQ(imm(t.lanes()), field("Columns"))
	JGT(top)
	end()
}

// exponential returns a function that replaces a vector in memory by exp(min(x - shift, 0)), and returns it.
// It splits the argument as n·ln 2 + r, and sums the series of exp(r), whose first missing term is below 2⁻²².
func (t target) exponential() func(at Mem, shift Op) Op {
	const (
		floor   = -64                // as in package tile
		rounder = 0x1.8p23 + 127     // leaves n, biased as an exponent, in the low bits of a sum
		ln2High = float64(355) / 512 // so short that its product with n is exact
		ln2Low  = math.Ln2 - ln2High
	)
	lowest, log2e, round := t.float(floor), t.float(math.Log2E), t.float(rounder)
	high, low := t.float(float32(ln2High)), t.float(float32(ln2Low))
	var series []Op
	for _, factorial := range []float32{720, 120, 24, 6, 2, 1, 1} {
		series = append(series, t.float(1/factorial))
	}
	origin := t.vector()
	zero(origin)
	return func(at Mem, shift Op) Op {
		x, power, n := t.loadedVector(at), t.loadedVector(round), t.vector()
		VSUBPS(shift, x, x)
		VMINPS(x, origin, x) // this order keeps a NaN
		var keep Op = reg.K1
		if !t.avx512() {
			keep = YMM()
		}
		VCMPPS(notLessThan, lowest, x, keep)
		VFMADD231PS(log2e, x, power)
		VSUBPS(round, power, n)
		VFNMADD231PS(high, n, x)
		VFNMADD231PS(low, n, x)
		sum := t.loadedVector(series[0])
		for _, coefficient := range series[1:] {
			VFMADD213PS(coefficient, x, sum)
		}
		VPSLLD(U8(23), power, power)
		if t.avx512() {
			VMULPS_Z(power, sum, keep, sum)
		} else {
			VANDPS(keep, sum, sum)
			VANDPS(keep, power, power)
			VMULPS(power, sum, sum)
		}
		VMOVUPS(sum, at)
		return sum
	}
}
