package main

import . "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly

const stencilFields = "A B C M N Outer Inner ARow AOuter AInner BOuter BInner CRow Add"

// stencil sums as many vectors of a row at a time as are left, up to 8.
func stencil(r routine) {
	const (
		aRow, cRow, rows, left, column, outer, inner, add X = 0, 1, 2, 3, 4, 5, 6, 7
		aOuter, bOuter, a, b, c, aStep, bStep, scratch    X = 8, 9, 10, 11, 12, 13, 14, 15
	)
	advance := func(name string, pointer X) {
		r.get(name, scratch)
		r.Do("ADD", scratch, pointer)
	}
	vectors := func(count int) {
		sums, ofA, ofB := Vectors(0, count), Vectors(8, count), Vectors(16, count)
		r.Do("ADD", column, cRow, c)
		for _, sum := range sums {
			r.Zero(sum)
		}
		r.UnlessZero(add, func() { r.AccessAll(Load, sums, c.At(0)) })
		r.get("B Outer", bOuter, outer)
		r.Do("ADD", column, aRow, aOuter)
		r.Do("ADD", column, bOuter)
		r.Repeat(outer, 1, func() {
			r.get("Inner", inner)
			r.Do("MOVD", aOuter, a)
			r.Do("MOVD", bOuter, b)
			r.Repeat(inner, 1, func() {
				r.AccessAll(Load, ofA, a.At(0))
				r.AccessAll(Load, ofB, b.At(0))
				for i, sum := range sums {
					r.Op(FMLA(r.size), sum, ofA[i], ofB[i])
				}
				r.Do("ADD", aStep, a)
				r.Do("ADD", bStep, b)
			})
			advance("AOuter", aOuter)
			advance("BOuter", bOuter)
		})
		r.AccessAll(Store, sums, c.At(0))
		r.Do("ADD", Imm(16*count), column)
	}
	r.get("A C M AInner BInner Add", aRow, cRow, rows, aStep, bStep, add)
	r.Repeat(rows, 1, func() {
		r.get("N", left)
		r.Do("MOVD", Imm(0), column)
		for _, count := range []int{8, 4, 1} {
			r.While(left, count*r.lanes(), func() { vectors(count) })
		}
		advance("ARow", aRow)
		advance("CRow", cRow)
	})
}
