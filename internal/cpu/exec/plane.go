package exec

import (
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

// plane is the block as the present step sees it. In a program that is not Tiled, it is the same for all the steps of a tile.
type plane struct {
	extent
	pitch                 int // the elements from one row of a room to the next
	rowCursor, laneCursor int
	tile                  bool // the rows are those of a tile of two dimensions, and the programs of the batch are layers
	layers                int

	// A step may go through a part of the block, which starts here.
	layer  int
	corner extent
}

// Rows that lie a multiple of clashingRow elements apart compete for a few sets of the cache.
const clashingRow = 256

// enter makes the plane that of a shape, and reports whether it has any lanes.
func (m *machine) enter(s *shape) bool {
	m.rowCursor, m.laneCursor, m.tile, m.layers = m.batchCursor, s.lane, s.row != noCursor, 1
	if m.tile {
		m.rowCursor, m.layers = s.row, m.extents[m.batchCursor]
	}
	m.rows, m.lanes = m.extents[m.rowCursor]+s.margin.rows, m.extents[s.lane]+s.margin.lanes
	if m.pitch = m.lanes; m.tile && m.lanes%clashingRow == 0 {
		m.pitch += vectorLanes
	}
	return m.rows > 0 && m.lanes > 0
}

// view returns the elements of a value, broadcast to the plane.
func (m *machine) view(x *step) vec.Operand {
	if m.tiled {
		return m.broadcast(x)
	}
	return m.registers[x.register].Operand
}

func (m *machine) broadcast(x *step) vec.Operand {
	o := m.registers[x.register].operand()
	if m.tile {
		if x.shape.row == noCursor {
			o.Row = 0
		}
		if x.shape.lane == m.rowCursor {
			o = o.Transposed()
		}
		o = offset(o, m.layer*m.layerStride(x))
	}
	return from(o, m.corner)
}

// layerStride returns the bytes from the elements of a value in one program of the batch to those in the next.
func (m *machine) layerStride(x *step) int {
	if x.shape.row == noCursor {
		return m.registers[x.register].Row
	}
	return m.registers[x.register].layerStride
}

func offset(o vec.Operand, bytes int) vec.Operand {
	o.Ptr += device.Ptr(bytes)
	return o
}

// from returns the part of o that starts at a corner.
func from(o vec.Operand, corner extent) vec.Operand {
	return offset(o, corner.rows*o.Row+corner.lanes*o.Lane)
}

// eachLayer makes each layer the plane in turn.
func (m *machine) eachLayer(yield func() bool) {
	first := m.position[m.batchCursor]
	for m.layer = 0; m.layer < m.layers && yield(); m.layer++ {
		m.position[m.batchCursor]++
	}
	m.layer, m.position[m.batchCursor] = 0, first
}

// applyToTiles calls a pointwise primitive on every layer, or once if the layers follow each other in memory.
func (m *machine) applyToTiles(f vec.Func, dst *step, sources ...*step) {
	var operands [1 + len(m.call.Src)]struct {
		vec.Operand
		stride int
	}
	joined := true
	for i := range 1 + len(sources) {
		x, o := dst, &operands[i]
		if i > 0 {
			x = sources[i-1]
		}
		o.Operand, o.stride = m.broadcast(x), m.layerStride(x)
		joined = joined && o.stride == m.rows*o.Row
	}
	rows, layers := m.rows, m.layers
	if joined {
		rows, layers = rows*layers, 1
	}
	b := &m.call
	for layer := range layers {
		b.Rows, b.N, b.Dst = rows, m.lanes, offset(operands[0].Operand, layer*operands[0].stride)
		for i := range sources {
			b.Src[i] = offset(operands[i+1].Operand, layer*operands[i+1].stride)
		}
		m.apply(f, len(sources), dst.size)
	}
}
