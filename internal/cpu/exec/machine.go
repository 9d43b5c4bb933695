package exec

import (
	"unsafe"

	"github.com/slate/slate/internal/cpu/jit"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

const cacheLine = 64

// machine is the state of one worker. It is kept between launches.
type machine struct {
	*plan
	launch *device.Launch
	views  []device.View // the launch's, with private sums in place of those that are shared
	shape

	memory    []byte
	base      device.Ptr // of the aligned part of memory
	registers []vec.Operand
	totals    []totals
	offsets   []int // of each element of a block that is addressed lane by lane

	position []int // of the block's first element, along the tile's dimension, the grid and each Loop
	rows     int   // in the block
	lanes    int   // in the block, inside Tiles
	from, to int   // the part of the Tiles loop to run, if it is split
	call     vec.Block
	frame    *jit.Frame // for chains
	large    bool       // the launch is too large to be in the nearest caches, and worth compiling for

	fault   device.Fault
	faulted bool
}

// These count from 0.
var laneNumbers, laneIndices = counting[float32](), counting[int64]()

func counting[T number]() *[maxBlock]T {
	numbers := new([maxBlock]T)
	for i := range numbers {
		numbers[i] = T(i)
	}
	return numbers
}

// operandOf returns the operand for one row of packed elements on the heap, which the caller keeps alive.
func operandOf[T any](first *T) vec.Operand {
	return vec.Operand{Ptr: device.Ptr(unsafe.Pointer(first)), Lane: int(unsafe.Sizeof(*first))}
}

// start returns a machine that is ready to run blocks of l.
func (c *plan) start(l *device.Launch) *machine {
	m, _ := c.machines.Get().(*machine)
	if m == nil {
		m = &machine{
			plan: c, memory: make([]byte, c.memory+cacheLine), registers: make([]vec.Operand, len(c.steps)),
			totals: make([]totals, c.totals+1), position: make([]int, c.cursors),
		}
		m.base = (operandOf(&m.memory[0]).Ptr + cacheLine - 1) &^ (cacheLine - 1)
	}
	m.launch, m.views, m.faulted, m.rows = l, l.Args, false, 1
	m.large, m.call.Ahead = false, vec.Operand{Ptr: m.base}
	m.run(c.prologue)
	return m
}

func (m *machine) stop() {
	m.launch, m.views = nil, nil
	m.machines.Put(m)
}

func (m *machine) run(body []*step) {
	for i := 0; i < len(body); i++ {
		if s := body[i]; s.chain != nil && m.large && m.runChain(s.chain) {
			i += s.chain.length - 1
		} else {
			m.step(s)
		}
	}
}

func (m *machine) step(s *step) {
	if m.large {
		m.fetch(s)
	}
	switch s.kind {
	case kindPointwise:
		m.pointwise(s)
	case kindGet:
		if s.borrows {
			m.registers[s.register] = m.registers[s.sources[0]]
		} else {
			m.pointwise(s)
		}
	case kindConst:
		m.setNumber(s, s.in.Number)
	case kindScalar:
		m.setNumber(s, m.launch.Scalars[s.ref])
	case kindSize:
		m.setNumber(s, ir.Number{Int: int64(m.launch.Sizes[s.ref])})
	case kindPosition:
		m.count(s)
	case kindLanes:
		m.registers[s.register] = operandOf(&laneNumbers[0])
	case kindPlace:
		m.place(s)
	case kindLoad:
		m.load(s)
	case kindStore, kindAdd:
		m.write(s)
	case kindReduce:
		m.reduce(s, m.result(s, m.rows))
	case kindFold:
		m.fold(s)
	case kindCumSum:
		m.cumSum(s)
	case kindVar:
		m.assign(s, s, s.sources[0])
	case kindSet:
		m.assign(s, s.args[0], s.sources[1])
	case kindLoop:
		for i := range m.launch.Sizes[s.ref] {
			m.position[s.cursor] = i
			m.run(s.body)
		}
	case kindTiles:
		m.tiles(s)
	}
}

func (m *machine) tiles(s *step) {
	from, to := 0, m.launch.Sizes[s.ref]
	if m.spans > 1 {
		from, to = m.from, min(m.to, to)
	}
	if to == 0 {
		m.foldNothing(s)
	}
	for at, width := from, min(m.width, s.width); at < to; at += width {
		m.position[laneCursor], m.lanes = at, min(width, to-at)
		m.run(s.body)
	}
	m.position[laneCursor] = 0
}

// result points the register of s at its own room, for that many rows. One row stands for all.
func (m *machine) result(s *step, rows int) vec.Operand {
	o := vec.Operand{Ptr: m.base + device.Ptr(s.slot), Row: s.size}
	if s.lanes {
		o.Row, o.Lane = s.size*m.lanes, s.size
	}
	if rows == 1 {
		o.Row = 0
	}
	m.registers[s.register] = o
	return o
}

// extent returns the number of lanes that s has.
func (m *machine) extent(s *step) int {
	if s.lanes {
		return m.lanes
	}
	return 1
}

func (m *machine) pointwise(s *step) {
	b := &m.call
	varies := 0
	for i, source := range s.sources {
		b.Src[i] = m.registers[source]
		varies |= b.Src[i].Row
	}
	b.Rows, b.N = m.rows, m.extent(s)
	switch b.Dst.Lane = 0; {
	case s.into != nil:
		b.Dst = m.locate(s.into)
	case s.updates != nil:
		b.Dst = m.registers[s.updates.register]
	}
	if b.Dst.Lane == s.size {
		m.registers[s.register] = b.Dst
		m.apply(s.run, len(s.sources), s.size)
		return
	}
	if varies == 0 {
		b.Rows = 1
	}
	b.Dst = m.result(s, b.Rows)
	if s.lanes {
		m.apply(s.run, len(s.sources), s.size)
		return
	}
	// A uniform value lies along the rows, which the primitive takes as its lanes.
	for i := range s.sources {
		b.Src[i].Lane = b.Src[i].Row
	}
	b.Rows, b.N, b.Dst.Lane = 1, b.Rows, s.size
	s.run(b)
}

// apply calls a pointwise primitive on m.call, as one long row if the rows follow each other in memory.
func (m *machine) apply(f vec.Func, sources, size int) {
	b := &m.call
	if b.Rows > 1 {
		joined := b.Dst.Row == b.N*size && b.Ahead.Row == b.N*b.Ahead.Lane
		for _, source := range b.Src[:sources] {
			joined = joined && source.Row == b.N*source.Lane
		}
		if joined {
			b.Rows, b.N = 1, b.Rows*b.N
		}
	}
	f(b)
}

// assign copies a register into a variable.
func (m *machine) assign(s, variable *step, source int) {
	b := &m.call
	b.Rows, b.N, b.Dst, b.Src[0] = m.rows, m.extent(variable), m.result(variable, m.rows), m.registers[source]
	if b.Dst == b.Src[0] {
		return
	}
	if !variable.lanes {
		b.Rows, b.N, b.Dst.Lane, b.Src[0].Lane = 1, m.rows, s.size, b.Src[0].Row
	}
	m.apply(s.run, 1, s.size)
}

func (m *machine) setNumber(s *step, n ir.Number) { vec.Put(m.result(s, 1), s.typ, n) }

// count spells out the indices of the grid or of a loop.
func (m *machine) count(s *step) {
	n, rows := m.extent(s), 1
	if s.cursor == m.rowCursor {
		n, rows = m.rows, m.rows
	}
	b, first := &m.call, m.spare(s.size)
	*vec.At[int64](first, 0) = int64(m.position[s.cursor])
	b.Rows, b.N, b.Dst, b.Src[0], b.Src[1] = 1, n, m.result(s, rows), operandOf(&laneIndices[0]), first
	b.Dst.Lane = s.size
	s.add(b)
}

func (m *machine) place(s *step) {
	index, dst, start := m.registers[s.sources[0]], m.result(s, m.rows), int64(m.position[laneCursor])
	for r := range m.rows {
		clamped := min(max(*vec.At[int64](index.From(r), 0), start-1), start+maxBlock)
		*vec.At[float32](dst.From(r), 0) = float32(clamped - start)
	}
}
