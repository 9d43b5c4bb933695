package tiled

import (
	"unsafe"

	"github.com/slate/slate/internal/cpu/jit"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

const (
	cacheLine = 64
	// vectorLanes divides the length of each row of a room. A register that points elsewhere has rows of whole vectors too.
	vectorLanes = 16
)

// span is the current tile of a range. One with no lanes has just a start.
type span struct{ start, lanes int }

// machine is the state of one worker. It is kept between launches.
type machine struct {
	*plan
	launch   *device.Launch
	large    bool  // the launch is worth generating code for
	most     []int // the lanes in a tile of each range
	spans    []span
	position [ir.MaxDims]int // of the program, along each dimension of the grid

	// A register is in its step's own shape: a value of one dimension has a Lane, and no Row.
	registers []vec.Operand
	rooms     [][]byte // each is made when it is first needed
	call      vec.Block
	frame     jit.Frame

	fault *device.Fault
}

// start returns a machine that is ready to run programs of a job.
func (c *plan) start(j *job) *machine {
	m, _ := c.machines.Get().(*machine)
	if m == nil {
		m = &machine{plan: c, spans: make([]span, len(c.program.Instrs)), registers: make([]vec.Operand, len(c.steps)), rooms: make([][]byte, len(c.steps))}
	}
	m.launch, m.large, m.most, m.fault = j.launch, j.large, j.most, nil
	for _, r := range c.ranges {
		if c.program.At(r).Op == ir.OpWhole {
			m.spans[r].lanes = j.most[r]
		}
	}
	m.run(c.prologue)
	return m
}

func (m *machine) stop() {
	m.launch = nil
	m.machines.Put(m)
}

func (m *machine) run(body []*step) {
	for _, s := range body {
		switch s.kind {
		case kindPointwise:
			m.pointwise(s)
		case kindChain:
			m.runChain(s)
		case kindNumber:
			m.number(s)
		case kindIndex:
			indices := tile.Slice[int64](m.result(s).Ptr, m.extent(s).columns)
			for i := range indices {
				indices[i] = int64(m.spans[s.source].start + i)
			}
		case kindWithin:
			m.within(s)
		case kindLoad, kindWrite:
			m.access(s)
		case kindWindow:
			m.registers[s.id] = from(m.registers[s.args[0].id], s.corner.rows, s.corner.columns)
		case kindGet, kindVar:
			if m.registers[s.id] = m.registers[s.args[0].id]; !s.borrows {
				m.assign(s, m.result(s), s.args[0])
			}
		case kindSet:
			m.assign(s, m.registers[s.args[0].id], s.args[1])
		case kindReduce:
			m.reduce(s)
		case kindPack:
			m.pack(s)
		case kindDot:
			m.dot(s)
		case kindLoop:
			m.repeat(s)
		}
	}
}

func (m *machine) integer(s *step) int { return int(*vec.At[int64](m.registers[s.id], 0)) }

func (m *machine) repeat(s *step) {
	from, to := 0, m.launch.Sizes[s.in.Ref]
	if len(s.args) > 0 {
		from, to = max(m.integer(s.args[0]), 0), min(m.integer(s.args[1]), to)
	}
	for most := max(m.most[s.source], 1); from < to; from += m.spans[s.source].lanes {
		tile := span{from, min(most, to-from)}
		if len(s.args) > 2 {
			// A tile ends where a lane's bound begins or ceases to matter, so that few lanes need a mask.
			for _, inner := range [...]int{padded(tile.lanesBefore(m.integer(s.args[2]))), tile.lanesBefore(m.integer(s.args[3])) &^ (vectorLanes - 1)} {
				if inner > 0 && inner < tile.lanes-vectorLanes {
					tile.lanes = inner
				}
			}
		}
		m.spans[s.source] = tile
		m.run(s.body)
	}
}

func (m *machine) extent(s *step) extent {
	size := extent{1, 1}
	for _, r := range s.shape {
		*size.along(s.shape, r) = m.spans[r].lanes
	}
	return extent{size.rows + s.margin.rows, size.columns + s.margin.columns}
}

func padded(lanes int) int { return (lanes + vectorLanes - 1) &^ (vectorLanes - 1) }

// room returns so many bytes that are the step's own, on a line of the cache.
func (m *machine) room(s *step, bytes int) device.Ptr {
	if len(m.rooms[s.id]) < bytes+cacheLine {
		m.rooms[s.id] = make([]byte, bytes+cacheLine)
	}
	return (device.Ptr(unsafe.Pointer(&m.rooms[s.id][0])) + cacheLine - 1) &^ (cacheLine - 1)
}

// result points the register of s at its own room.
func (m *machine) result(s *step) vec.Operand {
	size := m.extent(s)
	pitch := padded(padded(size.columns-s.margin.columns)+s.margin.columns) * s.size
	if pitch%1024 == 0 {
		pitch += cacheLine // or the rows would compete for a few sets of the cache
	}
	o := vec.Operand{Ptr: m.room(s, size.rows*pitch)}
	switch len(s.shape) {
	case ir.MaxRank:
		o.Row, o.Lane = pitch, s.size
	case 1:
		o.Lane = s.size
	}
	m.registers[s.id] = o
	return o
}

// view returns the lanes of x, broadcast to a shape.
func (m *machine) view(x *step, shape ir.Shape) vec.Operand {
	if o := m.registers[x.id]; len(x.shape) == 0 || x.shape[len(x.shape)-1] == shape[len(shape)-1] {
		return o
	}
	return m.registers[x.id].Transposed()
}

// from returns the part of o that starts at a lane.
func from(o vec.Operand, row, column int) vec.Operand {
	o.Ptr += device.Ptr(row*o.Row + column*o.Lane)
	return o
}

// apply calls a primitive on m.call, unless there are no lanes.
func (m *machine) apply(f vec.Func, size extent, dst vec.Operand, elementSize int) {
	if b := &m.call; size.rows > 0 && size.columns > 0 {
		if b.Rows, b.N, b.Dst = size.rows, size.columns, dst; size.columns == 1 {
			b.Dst.Lane = elementSize
		}
		b.Ahead = vec.Operand{Ptr: dst.Ptr}
		f(b)
	}
}

func (m *machine) pointwise(s *step) {
	for i, arg := range s.args {
		m.call.Src[i] = m.view(arg, s.shape)
	}
	m.apply(s.run, m.extent(s), m.result(s), s.size)
}

// assign copies the value of x to a place of the shape of s.
func (m *machine) assign(s *step, dst vec.Operand, x *step) {
	if m.call.Src[0] = m.view(x, s.shape); m.call.Src[0] != dst {
		m.apply(s.copy, m.extent(s), dst, s.size)
	}
}

func (m *machine) number(s *step) {
	n := s.in.Number
	switch s.in.Op {
	case ir.OpScalar:
		n = m.launch.Scalars[s.in.Ref]
	case ir.OpSize:
		n.Int = int64(m.launch.Sizes[s.in.Ref])
	}
	vec.Put(m.result(s), s.typ, n)
}

// lanesBefore returns how many of a tile's lanes have an index below limit.
func (t span) lanesBefore(limit int) int { return min(max(limit, t.start), t.start+t.lanes) - t.start }

var truths = [...]int32{0, -1}

// within sets the mask of a loop's bounds. In a tile that is inside them all, one element stands for every lane.
func (m *machine) within(s *step) {
	loop, tile := s.loop, m.spans[s.loop.source]
	no, yes := vec.Operand{Ptr: device.Ptr(unsafe.Pointer(&truths[0]))}, vec.Operand{Ptr: device.Ptr(unsafe.Pointer(&truths[1]))}
	if tile.lanesBefore(m.integer(loop.args[2])) == 0 && tile.lanesBefore(m.integer(loop.args[3])) == tile.lanes {
		m.registers[s.id] = yes
		return
	}
	mask, first, end := m.result(s), m.view(s.args[0], s.shape), m.view(s.args[1], s.shape)
	m.transfer(s, mask, no, m.extent(s))
	other := s.shape[0]
	if other == loop.source {
		other, mask, first, end = s.shape[1], mask.Transposed(), first.Transposed(), end.Transposed()
	}
	for r := range m.spans[other].lanes {
		low, high := tile.lanesBefore(int(*vec.At[int64](first.From(r), 0))), tile.lanesBefore(int(*vec.At[int64](end.From(r), 0)))
		m.transfer(s, from(mask, r, low), yes, extent{1, high - low})
	}
}

func (m *machine) reduce(s *step) {
	x, size, dst := m.registers[s.args[0].id], m.extent(s.args[0]), m.result(s)
	b := &m.call
	switch b.Src[0] = x; {
	case m.spans[s.in.Along].lanes == 0:
		for i := range m.extent(s).columns {
			vec.Put(from(dst, 0, i), s.typ, ir.Identity(s.in.Op))
		}
	case downRows(s):
		m.apply(s.copy, extent{1, size.columns}, dst, s.size)
		b.Src[0], b.Src[1] = dst, x.From(1)
		m.apply(s.run, extent{size.rows - 1, size.columns}, dst, s.size)
	default:
		m.apply(s.run, size, vec.Operand{Ptr: dst.Ptr, Row: s.size}, s.size)
	}
}
