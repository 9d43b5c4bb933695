package exec

import (
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

// skipped is the offset of an element that is masked or out of range.
const skipped = -1

// byElements makes an access for the rows from first to end, one element at a time.
func (m *machine) byElements(s *step, values vec.Operand, first, end int) {
	if m.offsets == nil {
		m.offsets = make([]int, m.block)
	}
	view := &m.views[s.ref]
	tensor := vec.Operand{Ptr: view.First(), Lane: s.size}
	offsets := m.offsets[:m.extent(s)]
	for r := first; r < end; r++ {
		m.address(s, offsets, r)
		switch row := values.From(r); s.kind {
		case kindAdd:
			adders[s.typ](tensor, row, offsets)
		case kindStore:
			scatterers[s.size](tensor, row, offsets)
		default:
			gatherers[s.size](tensor, row, offsets)
		}
	}
}

// address finds the element that each lane of row r touches, and records the first fault.
func (m *machine) address(s *step, offsets []int, r int) {
	clear(offsets)
	if mask := s.access.mask; mask != nil {
		row := m.registers[mask.register].From(r)
		for i := range offsets {
			offsets[i] = int(^*vec.At[int32](row, i)) // skipped where the mask is 0
		}
	}
	view := &m.views[s.ref]
	for axis, a := range s.access.axes {
		start, slope := 0, 0
		if a.cursor >= 0 {
			start = m.position[a.cursor]
		}
		switch a.cursor {
		case laneCursor:
			slope = 1
		case m.rowCursor:
			start += r
		}
		size, stride := uint(view.Sizes[axis]), view.Strides[axis]
		var values vec.Operand
		if a.value != nil {
			values = m.registers[a.value.register].From(r)
		}
		for i, offset := range offsets {
			index := start + i*slope
			if a.value != nil {
				index += int(*vec.At[int64](values, i))
			}
			switch {
			case offset == skipped:
			case uint(index) < size:
				offsets[i] = offset + index*stride
			default:
				offsets[i] = skipped
				m.record(s, axis, r, i, index)
			}
		}
	}
}

func (m *machine) record(s *step, axis, r, lane, index int) {
	if m.faulted {
		return
	}
	program := 0
	for i, dim := range m.program.Grid {
		if program = program*m.launch.Sizes[dim] + m.position[gridCursor+i]; gridCursor+i == m.rowCursor {
			program += r
		}
	}
	m.faulted, m.fault = true, device.Fault{
		Launch: m.launch.ID, Access: s.access.source, Axis: axis,
		Program: int64(program), Lane: int64(m.position[laneCursor] + lane), Index: int64(index),
	}
}

// mover moves elements between a tensor, at the given offsets, and a row of values.
type mover func(tensor, row vec.Operand, offsets []int)

// The movers, by the size of an element or by its type.
var (
	gatherers  = [...]mover{1: gather[uint8], 2: gather[uint16], 4: gather[uint32], 8: gather[uint64]}
	scatterers = [...]mover{1: scatter[uint8], 2: scatter[uint16], 4: scatter[uint32], 8: scatter[uint64]}
	adders     = [...]mover{vec.F64: scatterAdd[float64], vec.F32: scatterAdd[float32], vec.I64: scatterAdd[int64], vec.I32: scatterAdd[int32]}
)

func gather[T any](tensor, row vec.Operand, offsets []int) {
	for i, offset := range offsets {
		var x T
		if offset != skipped {
			x = *vec.At[T](tensor, offset)
		}
		*vec.At[T](row, i) = x
	}
}

func scatter[T any](tensor, row vec.Operand, offsets []int) {
	for i, offset := range offsets {
		if offset != skipped {
			*vec.At[T](tensor, offset) = *vec.At[T](row, i)
		}
	}
}

func scatterAdd[T number | int32](tensor, row vec.Operand, offsets []int) {
	for i, offset := range offsets {
		if offset != skipped {
			*vec.At[T](tensor, offset) += *vec.At[T](row, i)
		}
	}
}
