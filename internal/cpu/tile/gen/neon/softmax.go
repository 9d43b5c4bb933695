package main

import (
	"math"

	. "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly
)

const (
	columnsFields = "X Y U V Rows Columns Stride"
	groupVectors  = 4 // of tile.ColumnGroup
)

// The general registers that point into a group of columns.
const atX, atY, atU, atV X = 0, 1, 2, 3

// These hold a group of U and of V, and a formula has the rest.
var ofU, ofV = Vectors(0, groupVectors), Vectors(groupVectors, groupVectors)

func softmax(f *File) {
	step := func(name string, before, after func(routine), row func(p *Formula, x Value)) {
		emit(f, name, f32, columnsFields, func(r routine) {
			p := &Formula{Size: 4}
			row(p, p.Load(16, atX.At(0)))
			r.eachGroup(before, after, p)
		})
	}
	nothing := func(routine) {}
	step("maximum", nothing, func(r routine) { r.AccessAll(Store, ofU, atU.At(0)) }, func(p *Formula, x Value) {
		top := p.Held(ofU)
		p.Keep(p.Choose(p.Do(FCMGT, x, top), x, top), ofU)
	})
	step("scale", nothing, nothing, func(p *Formula, x Value) { p.Store(p.Do(FMUL, x, p.Held(ofU)), 16, atX.At(0)) })
	step("exponentiate", func(r routine) {
		for _, sum := range ofV {
			r.Zero(sum)
		}
	}, func(r routine) {
		p := &Formula{Size: 4}
		p.Store(p.Do(FADD, p.Load(16, atV.At(0)), p.Held(ofV)), 16, atV.At(0))
		r.Compute(p, groupVectors, 2*groupVectors)
	}, func(p *Formula, x Value) { p.Keep(p.Do(FADD, p.Held(ofV), weigh(p, x)), ofV) })
	step("differentiate", func(r routine) { r.AccessAll(Load, ofV, atV.At(0)) }, nothing, func(p *Formula, x Value) {
		weight := weigh(p, x)
		p.Store(p.Do(FMUL, weight, p.Do(FSUB, p.Load(16, atY.At(0)), p.Held(ofV))), 16, atY.At(0))
	})
}

// eachGroup is the body of a routine that works down one group of columns at a time.
func (r routine) eachGroup(before, after func(routine), row *Formula) {
	const firstX, firstY, stride, rows, columns X = 4, 5, 6, 7, 8
	r.get("X Y U V Stride Columns", firstX, firstY, atU, atV, stride, columns)
	r.Repeat(columns, 4*groupVectors, func() {
		r.get("Rows", rows)
		r.Do("MOVD", firstX, atX)
		r.Do("MOVD", firstY, atY)
		r.AccessAll(Load, ofU, atU.At(0))
		before(r)
		r.Repeat(rows, 1, func() {
			r.Compute(row, groupVectors, 2*groupVectors)
			r.Do("ADD", stride, atX)
			r.Do("ADD", stride, atY)
		})
		after(r)
		for _, pointer := range []X{firstX, firstY, atU, atV} {
			r.Do("ADD", Imm(16*groupVectors), pointer)
		}
	})
}

// weigh replaces X by exp(min(x - U, 0)), and returns that. It is the formula of the generator for x86.
func weigh(p *Formula, x Value) Value {
	const (
		floor   = -64                // as in package tile
		rounder = 0x1.8p23 + 127     // leaves n, biased as an exponent, in the low bits of a sum
		ln2High = float64(355) / 512 // so short that its product with n is exact
	)
	x = p.Do(FMIN, p.Do(FSUB, x, p.Held(ofU)), p.Number(0))
	vanishes := p.Do(FCMGT, p.Number(floor), x)
	power := p.Do(FMLA, p.Number(rounder), x, p.Number(math.Log2E))
	n := p.Do(FSUB, power, p.Number(rounder))
	x = p.Do(FMLS, p.Do(FMLS, x, n, p.Number(ln2High)), n, p.Number(math.Ln2-ln2High))
	sum := p.Number(1.0 / 720)
	for _, factorial := range []float64{120, 24, 6, 2, 1, 1} {
		sum = p.Do(FMLA, p.Number(1/factorial), sum, x)
	}
	weight := p.Do(BIC, p.Do(FMUL, sum, p.Emit(SHL(4, 23), power)), vanishes)
	p.Store(weight, 16, atX.At(0))
	return weight
}
