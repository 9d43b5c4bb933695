package main

import . "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly

const (
	dotsFields          = "A B C Bias M N K ARow BColumn CRow Alpha Beta"
	dotRows, dotColumns = 3, 4
	cacheLine           = 64
)

// The general registers of a dotter.
const (
	dotA X = 0       // one for each row
	dotB X = dotRows // one for each column
)

const (
	dotFirstB = dotB + dotColumns + iota
	dotFirstC
	dotBias
	dotC
	dotColumnsLeft
	dotRowsLeft
	dotStepsLeft
	dotAhead
	dotHasBeta
	dotScratch
	dotNextA
)

// dotter writes a loop over groups of dotColumns columns of B, and within it over a few rows of A at a time.
// Each element of C has two vectors of sums.
type dotter struct {
	routine
	source element // of B
}

func dotSums(row, column int) []V { return Vectors(V(2*(row*dotColumns+column)), 2) }

// dotOperands returns the registers for a row of A, or after the last for a column of B.
func dotOperands(row int) []V { return dotSums(dotRows, row) }

func dots(r routine, source element) {
	d := dotter{r, source}
	d.get("B C Bias N BColumn", dotFirstB, dotFirstC, dotBias, dotColumnsLeft, dotAhead)
	d.Do("LSL", Imm(2), dotAhead) // to the next group
	d.betaBits(dotHasBeta)
	d.Repeat(dotColumnsLeft, dotColumns, func() {
		d.get("A M", dotNextA, dotRowsLeft)
		d.Do("MOVD", dotFirstC, dotC)
		d.Repeat(dotRowsLeft, dotRows, func() {
			d.Switch(dotRowsLeft, dotRows, 1, func(rows int) {
				d.accumulate(rows)
				d.store(rows)
			})
		})
		d.Do("ADD", dotAhead, dotFirstB)
		d.Do("ADD", Imm(dotColumns*d.size), dotFirstC)
		d.UnlessZero(dotBias, func() { d.Do("ADD", Imm(dotColumns*d.size), dotBias) })
	})
}

// accumulate sums a cache line of B at a time, then two vectors, and then single elements. Past the last column of B, the group repeats it.
func (d dotter) accumulate(rows int) {
	d.get("ARow", dotScratch)
	for row := range rows {
		d.Do("MOVD", dotNextA, dotA+X(row))
		d.Do("ADD", dotScratch, dotNextA)
	}
	d.get("BColumn K", dotScratch, dotStepsLeft)
	d.Do("MOVD", dotFirstB, dotB)
	for b := dotB + 1; b < dotB+dotColumns; b++ {
		d.Do("ADD", dotScratch, b-1, b)
		d.Do("CMP", Imm(b-dotB), dotColumnsLeft)
		d.Do("CSEL", Text("LE"), b-1, b, b)
	}
	for _, sum := range Vectors(0, 2*rows*dotColumns) {
		d.Zero(sum)
	}
	pair := 2 * d.lanes()
	d.sweep(rows, pair, cacheLine/d.source.size/pair)
	d.sweep(rows, pair, 1)
	d.sweep(rows, 1, 1)
}

// sweep loops over several steps at a time, each of that many elements.
func (d dotter) sweep(rows, elements, steps int) {
	length := steps * elements
	d.While(dotStepsLeft, length, func() {
		for i := range steps {
			d.step(rows, i*elements, elements)
		}
		for row := range X(rows) {
			d.Do("ADD", Imm(length*d.size), dotA+row)
		}
		for b := dotB; b < dotB+dotColumns; b++ {
			if length*d.source.size == cacheLine {
				d.Prefetch(b, dotAhead)
			}
			d.Do("ADD", Imm(length*d.source.size), b)
		}
	})
}

// load fills one register from an element, or two from more.
func (d dotter) load(e element, vs []V, at X, first, elements int) {
	switch from := at.At(first * e.size); {
	case e.size*elements != 32:
		d.Access(Load, e.size*elements, vs[0], from)
	case d.source != d.element:
		d.AccessAll(Load, vs, from)
	default: // a pair takes three slots of the dispatch, which bounds a loop with nothing to widen
		d.LoadVector(vs[0], from)
		d.LoadVector(vs[1], at.At(from.Offset+16))
	}
	for i := len(vs) - 1; i >= 0 && e != d.element; i-- {
		d.Op(e.widening(i == 1), vs[i], vs[0])
	}
}

func (d dotter) step(rows, first, elements int) {
	vectors := min(elements, 2)
	for row := range rows {
		d.load(d.element, dotOperands(row)[:vectors], dotA+X(row), first, elements)
	}
	for column := range dotColumns {
		b := dotOperands(dotRows)[:vectors]
		d.load(d.source, b, dotB+X(column), first, elements)
		for row := range rows {
			for i := range b {
				d.Op(FMLA(d.size), dotSums(row, column)[i], dotOperands(row)[i], b[i])
			}
		}
	}
}

func (d dotter) store(rows int) {
	alpha, beta, other := dotOperands(0)[0], dotOperands(0)[1], dotOperands(1)[0]
	d.factor("Alpha", alpha)
	d.factor("Beta", beta)
	d.get("CRow", dotScratch)
	for row := range rows {
		stored := d.NewLabel("stored")
		for column := range dotColumns {
			sum, offset := dotSums(row, column)[0], column*d.size
			d.Op(FADD(d.size), sum, sum, sum+1)
			for lanes := d.lanes(); lanes > 1; lanes /= 2 {
				d.Op(FADDP(d.size), sum, sum, sum)
			}
			d.Op(FMULLane(d.size, 0), sum, sum, alpha)
			d.UnlessZero(dotHasBeta, func() {
				d.Access(Load, d.size, other, dotC.At(offset))
				d.Op(FMLALane(d.size, 0), sum, other, beta)
			})
			d.UnlessZero(dotBias, func() {
				d.Access(Load, d.size, other, dotBias.At(offset))
				d.Op(FADD(d.size), sum, sum, other)
			})
			d.Access(Store, d.size, sum, dotC.At(offset))
			d.Do("CMP", Imm(column+1), dotColumnsLeft)
			d.Do("BEQ", stored)
		}
		d.Place(stored)
		d.Do("ADD", dotScratch, dotC)
	}
}
