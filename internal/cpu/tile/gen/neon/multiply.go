package main

import . "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly

const (
	blockFields = "A B C Bias M N K ARow AStep ASliver BStep BPanel CRow Alpha Beta " +
		"Next_Dst Next_Src Next_Count Next_Steps Next_DstSliver Next_SrcStep"
	sliverRows, panelVectors = 6, 4
	// bLead is how many steps ahead B is fetched, as a power of two.
	bLead = 3
)

// multiplier writes a loop over tiles of sliverRows rows by panelVectors vectors, whose sums take 24 of the 32 registers.
// A whole tile loads A by vectors, along whichever of its sides is contiguous. Any other loads it an element at a time.
type multiplier struct{ routine }

// The general registers. The rows of the sliver of A have the first ones.
const (
	rowsLeft X = sliverRows + iota
	columnsLeft
	stepsLeft
	aOffset
	aStep
	bStep
	bAhead
	bPanel
	bRow
	cSliver
	cTile
	cRow
	_ // belongs to the system
	biasTile
	lastLanes // in the last vector of a partial tile
	hasBeta
	scratch
	cAt
)

func sums(row, vectors int) []V { return Vectors(V(row*panelVectors), vectors) }

// ofB returns the registers for a row of B, after which come four spare ones.
func ofB(vectors int) []V { return sums(sliverRows, vectors) }

func spare(i int) V { return V((sliverRows+1)*panelVectors + i%4) }

func multiply(r routine) {
	m, width := multiplier{r}, panelVectors*r.lanes()
	m.get("A C M AStep BStep CRow ARow", 0, cSliver, rowsLeft, aStep, bStep, cRow, scratch)
	for row := X(1); row < sliverRows; row++ {
		m.Do("ADD", scratch, row-1, row)
	}
	m.Do("LSL", Imm(bLead), bStep, bAhead)
	m.betaBits(hasBeta)
	m.Repeat(rowsLeft, sliverRows, func() {
		m.get("N B Bias", columnsLeft, bPanel, biasTile)
		m.Do("MOVD", cSliver, cTile)
		m.While(columnsLeft, width, func() {
			m.tile(panelVectors, false)
			m.get("BPanel", scratch)
			m.Do("ADD", scratch, bPanel)
			m.Do("ADD", Imm(16*panelVectors), cTile)
			m.UnlessZero(biasTile, func() { m.Do("ADD", Imm(16*panelVectors), biasTile) })
		})
		m.UnlessZero(columnsLeft, func() {
			m.Switch(columnsLeft, panelVectors, m.lanes(), func(vectors int) {
				m.Do("SUB", Imm((vectors-1)*m.lanes()), columnsLeft, lastLanes)
				m.tile(vectors, true)
			})
		})
		m.get("ASliver", scratch)
		for row := range X(sliverRows) {
			m.Do("ADD", scratch, row)
			m.Do("ADD", cRow, cSliver)
		}
	})
}

// access moves a row of a tile. Only lastLanes of a partial tile's last vector are there.
func (m multiplier) access(d Direction, vs []V, at X, partial bool) {
	if !partial {
		m.AccessAll(d, vs, at.At(0))
		return
	}
	last := len(vs) - 1
	m.AccessAll(d, vs[:last], at.At(0))
	m.AccessLanes(d, m.size, vs[last], at.At(16*last), lastLanes, scratch)
}

// tile computes and stores one tile, with a loop for each number of rows.
func (m multiplier) tile(vectors int, partial bool) {
	m.get("K", stepsLeft)
	m.Do("MOVD", Imm(0), aOffset)
	m.Do("MOVD", bPanel, bRow)
	m.Switch(rowsLeft, sliverRows, 1, func(rows int) {
		for row := range rows {
			for _, sum := range sums(row, vectors) {
				m.Zero(sum)
			}
		}
		if rows == sliverRows && !partial {
			m.wholeSteps()
		}
		m.While(stepsLeft, 1, func() { m.step(rows, vectors, partial) })
	})
	m.store(vectors, partial)
}

// wholeSteps does as many steps as it can with vectors of A.
func (m multiplier) wholeSteps() {
	ifContiguous := func(stride string, steps int, body func()) {
		apart := m.NewLabel("apart")
		m.get(stride, scratch)
		m.Do("CMP", Imm(m.size), scratch)
		m.Do("BNE", apart)
		m.While(stepsLeft, steps, body)
		m.Place(apart)
	}
	ifContiguous("AStep", m.lanes(), m.stepsAlongRows)
	ifContiguous("ARow", 2, func() {
		m.stepDownColumn()
		m.stepDownColumn()
	})
}

// stepsAlongRows takes a vector of each row of A. That leaves two registers for B.
func (m multiplier) stepsAlongRows() {
	b, a := ofB(2), Vectors(ofB(2)[1]+1, sliverRows)
	for row, v := range a {
		m.AccessIndexed(Load, 16, v, X(row), aOffset)
	}
	for lane := range m.lanes() {
		for first := 0; first < panelVectors; first += len(b) {
			m.AccessAll(Load, b, bRow.At(16*first))
			for v := range b {
				for row := range a {
					m.Op(FMLALane(m.size, lane), sums(row, panelVectors)[first+v], b[v], a[row])
				}
			}
		}
		m.passRowOfB()
	}
	m.Do("ADD", Imm(16), aOffset)
}

func (m multiplier) stepDownColumn() {
	m.AccessAll(Load, ofB(panelVectors), bRow.At(0))
	for row := 0; row < sliverRows; row += m.lanes() {
		m.AccessIndexed(Load, min(16, (sliverRows-row)*m.size), spare(row/m.lanes()), X(row), aOffset)
	}
	for row := range sliverRows {
		for v, sum := range sums(row, panelVectors) {
			m.Op(FMLALane(m.size, row%m.lanes()), sum, ofB(panelVectors)[v], spare(row/m.lanes()))
		}
	}
	m.passRowOfB()
	m.Do("ADD", aStep, aOffset)
}

func (m multiplier) passRowOfB() {
	m.Prefetch(bRow, bAhead)
	m.Do("ADD", bStep, bRow)
}

// step adds the products of one column of A and one row of B. Each element of A is loaded well before its turn.
func (m multiplier) step(rows, vectors int, partial bool) {
	const lead = 3
	loadA := func(row int) {
		if row < rows {
			m.AccessIndexed(Load, m.size, spare(row), X(row), aOffset)
		}
	}
	m.access(Load, ofB(vectors), bRow, partial)
	for row := range lead {
		loadA(row)
	}
	for row := range rows {
		loadA(row + lead)
		for v, sum := range sums(row, vectors) {
			m.Op(FMLALane(m.size, 0), sum, ofB(vectors)[v], spare(row))
		}
	}
	m.passRowOfB()
	m.Do("ADD", aStep, aOffset)
}

func (m multiplier) store(vectors int, partial bool) {
	factor, other := spare(0), ofB(vectors)
	eachRow := func(do func(sums []V)) {
		done := m.NewLabel("rows")
		m.Do("MOVD", cTile, cAt)
		for row := range sliverRows {
			if do(sums(row, vectors)); row < sliverRows-1 {
				m.Do("CMP", Imm(row+1), rowsLeft)
				m.Do("BEQ", done)
				m.Do("ADD", cRow, cAt)
			}
		}
		m.Place(done)
	}
	// Rows that the tile lacks hold leftovers, which do no harm in arithmetic.
	eachSum := func(do func(sum V, vector int)) {
		for row := range sliverRows {
			for v, sum := range sums(row, vectors) {
				do(sum, v)
			}
		}
	}
	m.factor("Alpha", factor)
	eachSum(func(sum V, _ int) { m.Op(FMULLane(m.size, 0), sum, sum, factor) })
	m.UnlessZero(hasBeta, func() {
		m.factor("Beta", factor)
		eachRow(func(sums []V) {
			m.access(Load, other, cAt, partial)
			for v, sum := range sums {
				m.Op(FMLALane(m.size, 0), sum, other[v], factor)
			}
		})
	})
	m.UnlessZero(biasTile, func() {
		m.access(Load, other, biasTile, partial)
		eachSum(func(sum V, v int) { m.Op(FADD(m.size), sum, sum, other[v]) })
	})
	eachRow(func(sums []V) { m.access(Store, sums, cAt, partial) })
}
