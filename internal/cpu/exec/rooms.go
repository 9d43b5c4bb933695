package exec

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// In a program that is not Tiled, a block has as many elements as lets its registers fit in registerBytes, within
// these limits. They are constants, not facts of the machine, because the order of a sum depends on them.
const (
	registerBytes      = 16 << 10
	minBlock, maxBlock = 256, 2048
)

const (
	maxBatch  = 128
	cacheLine = 64
)

// room is a part of a machine's memory, for values of one shape and size of element.
type room struct {
	shape
	size  int
	panel int // of a packed factor, whose lanes are rounded up to that
}

func (c *plan) addRoom(r room) int {
	c.rooms = append(c.rooms, r)
	return len(c.rooms) - 1
}

func roomOf(s *step) room {
	r := room{s.shape, s.size, 1}
	if s.kind == kindPack {
		r.panel = tile.For(dtype.DType(s.typ)).Panel
	}
	return r
}

// assignRooms gives each value room. Values with lanes take turns in theirs, to stay in the cache.
// One that is nearly always in a tensor takes room from a separate set, which is rarely touched.
func (c *plan) assignRooms() {
	type lease struct {
		cold      bool
		freeAfter int
	}
	var leases []lease
	shares := func(s *step) bool { return s.lanes() && !s.early }
	hotBytes := 0
	for _, s := range c.steps {
		if !shares(s) || s.kind >= kindSet {
			continue
		}
		want := roomOf(s)
		cold := s.into != nil || s.updates != nil || s.borrows && (s.access == nil || !s.access.scatter) || s.kind == kindLanes || s.kind == kindWindow
		for s.room = 0; s.room < len(leases); s.room++ {
			if l := leases[s.room]; c.rooms[s.room] == want && l.cold == cold && l.freeAfter < s.time {
				break
			}
		}
		if s.room == len(leases) {
			leases, c.rooms = append(leases, lease{}), append(c.rooms, want)
			if !cold {
				hotBytes += s.size
			}
		}
		leases[s.room] = lease{cold, s.end}
	}
	for c.block = maxBlock; c.block > minBlock && c.block*hotBytes > registerBytes; {
		c.block /= 2
	}
	for _, s := range c.steps {
		if !shares(s) && s.kind < kindSet {
			s.room = c.addRoom(roomOf(s))
		}
		if ch := s.chain; ch != nil {
			for _, output := range ch.outputs {
				ch.rooms = append(ch.rooms, c.addRoom(roomOf(output)))
			}
		}
	}
}

// furnish lays out the rooms. In a Tiled program their sizes follow those of the launch.
func (m *machine) furnish() {
	bytes := 0
	for i, r := range m.rooms {
		m.places[i] = device.Ptr(bytes)
		bytes += layout.RoundUp(m.bytesOf(r), cacheLine) + cacheLine // the gap keeps rooms from competing for the same lines
	}
	m.base = reserve(&m.memory, bytes)
	for i := range m.places {
		m.places[i] += m.base
	}
}

// reserve returns so many bytes of a buffer, which it may replace, from a line of the cache on.
func reserve(buffer *[]byte, bytes int) device.Ptr {
	if len(*buffer) < bytes+cacheLine {
		*buffer = make([]byte, bytes+cacheLine)
	}
	return (operandOf(&(*buffer)[0]).Ptr + cacheLine - 1) &^ (cacheLine - 1)
}

func (m *machine) workspace(bytes int) device.Ptr { return reserve(&m.spareMemory, bytes) }

func (m *machine) bytesOf(r room) int {
	switch {
	case r.lane == noCursor:
		return maxBatch * 8
	case !m.tiled:
		return m.widest * r.size
	}
	pitch := layout.RoundUp(m.most[r.lane]+r.margin.lanes, r.panel)
	if pitch >= clashingRow {
		pitch += vectorLanes
	}
	return m.height * (m.most[r.row] + r.margin.rows) * pitch * r.size
}

// result points the register of s at its room, for that many rows. One row stands for all.
func (m *machine) result(s *step, rows int) vec.Operand {
	o := vec.Operand{Ptr: m.places[s.room], Row: s.size}
	if s.shape.lane != noCursor {
		o.Row, o.Lane = s.size*m.pitch, s.size
	}
	r := &m.registers[s.register]
	if r.layerStride = rows * o.Row; rows == 1 {
		o.Row = 0
	}
	r.Operand = o
	return o
}

// resultIn is result in another room, for all the rows.
func (m *machine) resultIn(room int, s *step) {
	m.result(s, m.rows)
	m.registers[s.register].Ptr = m.places[room]
}

func (m *machine) point(s *step, o vec.Operand, layerStride int) {
	r := &m.registers[s.register]
	r.Ptr, r.Row, r.Lane, r.layerStride = o.Ptr, o.Row, o.Lane, layerStride
}

// alias points the register of s at the elements of x.
func (m *machine) alias(s, x *step) {
	r := &m.registers[x.register]
	m.point(s, r.operand(), r.layerStride)
}

// direct points the register of s at the tensor or the variable that takes its result, and reports whether it could.
func (m *machine) direct(s *step) bool {
	switch {
	case s.updates != nil:
		m.alias(s, s.updates)
		return true
	case s.into != nil:
		return m.aim(s, s.into)
	}
	return false
}

// aim points the register of s at the destination of a store, if its lanes are neighbours.
func (m *machine) aim(s, store *step) bool {
	o := m.locate(store)
	if o.Lane != s.size {
		return false
	}
	m.point(s, o, m.tensorLayerStride(store))
	return true
}

// destination points the register of s at where its result is to go: as direct does, or else in a room.
func (m *machine) destination(s *step, room int) {
	if !m.direct(s) {
		m.resultIn(room, s)
	}
}

// zero clears a value that fills its room.
func (m *machine) zero(s *step) {
	r := m.registers[s.register]
	clear(tile.Slice[byte](r.Ptr, m.layers*r.layerStride))
}
