package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	blockFields = "A, B, C, Bias uintptr; M, N, K, ARow, AStep, ASliver, BStep, BPanel, CRow int; Alpha, Beta float64; Next struct{" + sliversFields + "}"
	sliverRows  = 6
	// bLead is how many steps ahead B is fetched.
	bLead = 8
	// unrolled is how many steps of a whole tile share a branch.
	unrolled = 4
	// sharers is how many tiles share the fetching of the next sliver. A fetch from memory holds one of
	// the core's few fill buffers for long, and all the rows at once leave too few of those for B.
	sharers = 3
)

// multiplier writes a loop over tiles of sliverRows rows by up to vectors vectors, whose sums stay in registers.
type multiplier struct {
	target
	vectors      int
	alpha, beta  Mem
	column       Mem // the first of the current tile
	panel        Mem // of B, for the current tile
	toFetch      Mem // bytes from the current sliver to the rows of the next that the current tile fetches
	a, b, k      reg.Register
	aStep, bStep reg.Register
	aRow         func(i int) Mem
}

func multiply(t target) {
	t.begin("multiply"+t.name, blockFields)
	m := &multiplier{target: t, vectors: 2, alpha: t.factor("Alpha"), beta: t.factor("Beta")}
	if t.avx512() {
		m.vectors = 4
	}
	m.column, m.panel, m.toFetch = AllocLocal(8), AllocLocal(8), AllocLocal(8)
	m.a, m.b, m.k = GP64(), GP64(), GP64()
	m.aStep, m.bStep = loaded(field("AStep")), loaded(field("BStep"))
	m.aRow = strided(m.a, loaded(field("ARow")), sliverRows)
	SHLQ(U8(1), field("Beta")) // drops the sign, so that either zero has no bits set

	nextSliver := here("sliver")
	MOVQ(I32(0), m.column)
	MOVQ(loaded(field("B")), m.panel)
	MOVQ(loaded(field("ASliver")), m.toFetch)
	m.tiles()
	advance("A", "ASliver")
	rows := GP64()
	IMUL3Q(imm(sliverRows), loaded(field("CRow")), rows)
	ADDQ(rows, field("C"))
	SUBQ(imm(sliverRows), field("M"))
	JGT(nextSliver)
	m.packer().rest()
	end()
}

// width is the number of columns in a whole tile.
func (m *multiplier) width() int { return m.vectors * m.lanes() }

// tiles covers one sliver: whole panels first, then one whose last vector is masked.
func (m *multiplier) tiles() {
	partial, done := newLabel("partial"), newLabel("done")
	nextPanel := here("panel")
	left := loaded(field("N"))
	SUBQ(m.column, left)
	JEQ(done)
	MOVQ(field("A"), m.a)
	MOVQ(m.panel, m.b)
	MOVQ(field("K"), m.k)
	CMPQ(left, imm(m.width()))
	JLT(partial)
	m.tile(m.vectors, false)
	m.passFetching()
	ADDQ(imm(m.width()), m.column)
	ADDQ(loaded(field("BPanel")), m.panel)
	JMP(nextPanel)

	place(partial)
	for vectors := 1; vectors <= m.vectors; vectors++ {
		wider := newLabel("wider")
		if vectors < m.vectors {
			CMPQ(left, imm(m.lanes()))
			JGT(wider)
		}
		m.setMask(left)
		m.tile(vectors, true)
		if vectors < m.vectors {
			JMP(done)
			place(wider)
			SUBQ(imm(m.lanes()), left)
		}
	}
	place(done)
}

// The registers are the sums, then a row of B, then two spares. AVX2 keeps its mask in the second spare.
func (m *multiplier) sum(row, vector int) Op { return m.register(row*m.vectors + vector) }
func (m *multiplier) ofB(vector int) Op      { return m.sum(sliverRows, vector) }
func (m *multiplier) spare(i int) Op         { return m.sum(sliverRows+1, i) }

// packer packs the block's Next through a register that no step leaves a value in.
func (m *multiplier) packer() packer {
	return packer{m.target, (sliverRows + 1) * m.vectors, func(name string) Mem { return field("Next", name) }}
}

func (m *multiplier) setMask(lanes Op) {
	VMOVUPS(m.firstLanes(lanes), m.spare(1))
	if m.avx512() {
		VPMOVD2M(m.spare(1), reg.K1)
	}
}

// read and write move float64 as pairs of 32-bit lanes, so one mask serves both types.
func (m *multiplier) read(from Mem, to Op, masked bool) {
	switch {
	case !masked:
		VMOVUPS(from, to)
	case m.avx512():
		VMOVUPS_Z(from, reg.K1, to)
	default:
		m.maskMove(from, m.spare(1), to)
	}
}

func (m *multiplier) write(from Op, to Mem, masked bool) {
	switch {
	case !masked:
		VMOVUPS(from, to)
	case m.avx512():
		VMOVUPS(from, reg.K1, to)
	default:
		m.maskMove(from, m.spare(1), to)
	}
}

// tile computes and stores one tile, with a loop for each number of rows.
func (m *multiplier) tile(vectors int, masked bool) {
	finish := newLabel("finish")
	for rows := sliverRows; rows > 0; rows-- {
		fewer := newLabel("fewer")
		if rows > 1 {
			CMPQ(field("M"), imm(rows))
			JLT(fewer)
		}
		for i := range rows * vectors {
			zero(m.sum(i/vectors, i%vectors))
		}
		if rows == sliverRows && !masked {
			m.stepsAhead()
		} else {
			repeat(m.k, func() { m.step(rows, vectors, masked) })
		}
		if rows > 1 {
			JMP(finish)
			place(fewer)
		}
	}
	place(finish)
	m.store(vectors, masked)
}

// atColumn returns a register that points at the tile's first column in a row of C or in the bias.
func (m *multiplier) atColumn(name string) reg.Register {
	p := loaded(field(name))
	LEAQ(Mem{Base: p, Index: loaded(m.column), Scale: uint8(m.size)}, p)
	return p
}

// fetchNextSliver fetches a line of this tile's share of the rows, or of them all if the block has too few tiles to share.
func (m *multiplier) fetchNextSliver() {
	fetched := newLabel("shared")
	ADDQ(m.toFetch, m.a)
	for row := range sliverRows {
		if row == sliverRows/sharers {
			CMPQ(field("N"), imm(sharers*m.width()))
			JGE(fetched)
		}
		PREFETCHT1(m.aRow(row))
	}
	place(fetched)
	SUBQ(m.toFetch, m.a)
}

// passFetching gives the next tile the next share of the rows, if one is left.
func (m *multiplier) passFetching() {
	last, share := newLabel("last"), GP64()
	CMPQ(m.column, imm((sharers-1)*m.width()))
	JGE(last)
	IMUL3Q(imm(sliverRows/sharers), loaded(field("ARow")), share)
	ADDQ(share, m.toFetch)
	place(last)
}

// stepsAhead is the loop of a whole tile. For each cache line of A that it uses, it fetches a part of the next
// sliver and a row of C, and packs a step of Next: a few lines at a time, so that B's loads never queue behind them.
func (m *multiplier) stepsAhead() {
	c, cEnd, steps := m.atColumn("C"), AllocLocal(8), GP64()
	IMUL3Q(imm(sliverRows), loaded(field("CRow")), steps)
	ADDQ(c, steps)
	MOVQ(steps, cEnd)
	top, fetchedC, rest, done := here("line"), newLabel("fetched"), newLabel("rest"), newLabel("done")
	CMPQ(c, cEnd)
	JEQ(fetchedC)
	for offset := 0; offset < m.vectors*m.bytes; offset += cacheLine {
		PREFETCHT0(Mem{Base: c, Disp: offset})
	}
	ADDQ(field("CRow"), c)
	place(fetchedC)
	m.fetchNextSliver()
	unlessZero(field("Next", "Steps"), func() { m.packer().step() })

	line := cacheLine / m.size
	CMPQ(m.k, imm(line))
	JLT(rest)
	MOVQ(I32(line/unrolled), steps)
	repeat(steps, func() {
		for range unrolled {
			m.step(sliverRows, m.vectors, false)
		}
	})
	SUBQ(imm(line), m.k)
	JNZ(top)
	JMP(done)
	place(rest)
	repeat(m.k, func() { m.step(sliverRows, m.vectors, false) })
	place(done)
}

// step adds the products of one column of A and one row of B.
func (m *multiplier) step(rows, vectors int, masked bool) {
	for v := range vectors {
		m.read(Mem{Base: m.b, Disp: v * m.bytes}, m.ofB(v), masked && v == vectors-1)
	}
	for row := range rows {
		a := m.spare(0)
		m.broadcast(m.aRow(row), a)
		for v := range vectors {
			m.fma(m.ofB(v), a, m.sum(row, v))
		}
		if !masked && row*cacheLine < vectors*m.bytes {
			PREFETCHT0(Mem{Base: m.b, Index: m.bStep, Scale: bLead, Disp: row * cacheLine})
		}
	}
	ADDQ(m.aStep, m.a)
	ADDQ(m.bStep, m.b)
}

func (m *multiplier) store(vectors int, masked bool) {
	c, bias := m.atColumn("C"), m.atColumn("Bias")
	factor, stored := m.spare(0), newLabel("stored")
	for row := range sliverRows {
		each := func(base reg.Register, do func(at Mem, sum Op, masked bool)) {
			for v := range vectors {
				do(Mem{Base: base, Disp: v * m.bytes}, m.sum(row, v), masked && v == vectors-1)
			}
		}
		operand := func(at Mem, masked bool) Op {
			if !masked {
				return at
			}
			m.read(at, m.ofB(0), true)
			return m.ofB(0)
		}
		m.broadcast(m.alpha, factor)
		each(c, func(_ Mem, sum Op, _ bool) { m.mul(factor, sum, sum) })
		unlessZero(field("Beta"), func() {
			m.broadcast(m.beta, factor)
			each(c, func(at Mem, sum Op, masked bool) { m.fma(operand(at, masked), factor, sum) })
		})
		unlessZero(field("Bias"), func() {
			each(bias, func(at Mem, sum Op, masked bool) { m.add(operand(at, masked), sum, sum) })
		})
		each(c, func(at Mem, sum Op, masked bool) { m.write(sum, at, masked) })
		if row < sliverRows-1 {
			CMPQ(field("M"), imm(row+1))
			JEQ(stored)
			ADDQ(field("CRow"), c)
		}
	}
	place(stored)
}
