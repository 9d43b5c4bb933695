package exec

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

// An access takes the first of three ways that it can: the whole block as one strided
// piece, each row as one, or the elements one by one (scatter.go).

// locate returns the elements that an access touches, leaving out its computed indices.
func (m *machine) locate(s *step) vec.Operand {
	view := &m.views[s.ref]
	first, row, lane := view.Offset, 0, 0
	for i, a := range s.access.axes {
		if a.cursor < 0 {
			continue
		}
		stride := a.sign() * view.Strides[i]
		first += m.position[a.cursor] * stride
		switch a.cursor {
		case laneCursor:
			lane += stride
		case m.rowCursor:
			row += stride
		}
	}
	if m.rows == 1 {
		row = 0
	}
	return vec.Operand{Ptr: view.Base + device.Ptr(first*s.size), Row: row * s.size, Lane: lane * s.size}
}

// displace adds to o the computed indices of row r. It fails unless every lane of the row is to be touched.
func (m *machine) displace(s *step, o vec.Operand, r int) (vec.Operand, bool) {
	if mask := s.access.mask; mask != nil && *vec.At[int32](m.registers[mask.register].From(r), 0) == 0 {
		return o, false
	}
	view := &m.views[s.ref]
	for i, a := range s.access.axes {
		index, first, count := 0, 0, 1
		if a.value != nil {
			index = int(*vec.At[int64](m.registers[a.value.register].From(r), 0))
		} else if a.cursor != laneCursor {
			continue
		}
		if a.cursor == laneCursor {
			first, count = m.position[laneCursor], m.lanes
		}
		if a.falls {
			first = 1 - count - first
		}
		if index < -first || index > view.Sizes[i]-count-first {
			return o, false
		}
		o.Ptr += device.Ptr(index * view.Strides[i] * s.size)
	}
	return o.From(r), true
}

// scattered reports whether the mask or an index differs from lane to lane. One that was broadcast does not.
func (m *machine) scattered(a *access) bool {
	varies := func(value *step) bool { return value != nil && m.registers[value.register].Lane != 0 }
	return a.scatter && (varies(a.mask) || slices.ContainsFunc(a.axes, func(x axis) bool { return varies(x.value) }))
}

// whole returns the block's elements, if they are one strided piece.
func (m *machine) whole(s *step) (vec.Operand, bool) {
	a := s.access
	switch {
	case !a.checked:
		return m.locate(s), true
	case m.scattered(a), a.mask != nil && m.registers[a.mask.register].Row != 0:
		return vec.Operand{}, false
	}
	for _, axis := range a.axes {
		if axis.value != nil && m.registers[axis.value.register].Row != 0 {
			return vec.Operand{}, false
		}
	}
	return m.displace(s, m.locate(s), 0)
}

// shortRow is the length below which a call for each row costs more than going element by element.
const shortRow = 8

// byRows calls do for each row that is one strided piece, and goes through the others element by element.
func (m *machine) byRows(s *step, values vec.Operand, do func(r int, elements vec.Operand)) {
	if m.scattered(s.access) || m.extent(s) < shortRow {
		m.byElements(s, values, 0, m.rows)
		return
	}
	located := m.locate(s)
	for r := range m.rows {
		if elements, ok := m.displace(s, located, r); ok {
			do(r, elements)
		} else {
			m.byElements(s, values, r, r+1)
		}
	}
}

func (m *machine) load(s *step) {
	elements, ok := m.whole(s)
	switch {
	case !ok:
		dst := m.landing(s)
		m.byRows(s, dst, func(r int, elements vec.Operand) { m.transfer(s, dst.From(r), elements, 1) })
	case s.borrows && (elements.Lane == s.size && !m.across || elements.Lane == 0):
		// Not in a transposing block: its rows may all compete for one set of the cache, so they are read just once.
		m.registers[s.register] = elements
	case elements.Row == 0:
		m.transfer(s, m.result(s, 1), elements, 1)
	default:
		m.transfer(s, m.landing(s), elements, m.rows)
	}
}

// landing points the register of a load at where all its rows are to go.
func (m *machine) landing(s *step) vec.Operand {
	if s.feeds != nil {
		if dst := m.locate(s.feeds); dst.Lane == s.size {
			m.registers[s.register] = dst
			return dst
		}
	}
	return m.result(s, m.rows)
}

func (m *machine) write(s *step) {
	values := m.registers[s.sources[0]]
	elements, ok := m.whole(s)
	switch {
	case !ok && s.kind == kindAdd:
		m.byRows(s, values, func(r int, elements vec.Operand) { m.accumulate(s, elements, values.From(r), 1) })
	case !ok:
		m.byRows(s, values, func(r int, elements vec.Operand) { m.transfer(s, elements, values.From(r), 1) })
	case s.kind == kindAdd:
		m.accumulate(s, elements, values, m.rows)
	case elements != values:
		m.transfer(s, elements, values, m.rows)
	}
}

// arrange sets m.call to go from src to dst, and reports whether its lanes are
// as the assembly needs them. It runs along the rows instead where that suits memory better.
func (m *machine) arrange(s *step, dst, src vec.Operand, rows int) (dense bool) {
	b := &m.call
	b.Rows, b.N, b.Dst, b.Src[0] = rows, m.extent(s), dst, src
	if b.N == 1 || rows > 1 && max(dst.Lane, src.Lane) > max(dst.Row, src.Row) {
		b.Rows, b.N, b.Dst, b.Src[0] = b.N, rows, dst.Transposed(), src.Transposed()
	}
	return b.Dst.Lane == s.size && (b.Src[0].Lane == s.size || b.Src[0].Lane == 0)
}

func (m *machine) transfer(s *step, dst, src vec.Operand, rows int) {
	switch b, n := &m.call, m.extent(s); {
	case dst.Lane == s.size && src.Lane == -s.size:
		b.Rows, b.N, b.Dst, b.Src[0] = rows, n, dst, src.Reversed(n)
		s.reverse(b)
	case dst.Lane < 0: // the order of the lanes does not matter
		m.transfer(s, dst.Reversed(n), src.Reversed(n), rows)
	case src.Lane < 0:
		b.Rows, b.N, b.Dst, b.Src[0] = rows, n, dst, src
		s.stridedCopy(b)
	case m.arrange(s, dst, src, rows):
		m.apply(s.copy, 1, s.size)
	case !transpose(b, s.size):
		s.stridedCopy(b)
	}
}

// transpose makes the copy that b describes, if one side has contiguous rows
// and the other contiguous columns, and both fill a vector.
func transpose(b *vec.Block, size int) bool {
	dst, src, rows, columns := b.Dst, b.Src[0], b.Rows, b.N
	if dst.Lane != size {
		dst, src, rows, columns = dst.Transposed(), src.Transposed(), columns, rows
	}
	const vectorBytes = 32
	if size < 4 || dst.Lane != size || src.Row != size || min(rows, columns)*size < vectorBytes {
		return false
	}
	// The routines for floats move any bits of their size.
	bits := dtype.Float32
	if size == 8 {
		bits = dtype.Float64
	}
	matrix := func(o vec.Operand) tile.Matrix {
		return tile.Matrix{First: o.Ptr, Row: o.Row, Column: o.Lane, DType: bits}
	}
	tile.For(bits).Copy(matrix(dst), matrix(src), rows, columns)
	return true
}

func (m *machine) accumulate(s *step, dst, src vec.Operand, rows int) {
	b := &m.call
	dense := m.arrange(s, dst, src, rows)
	if b.Dst.Lane == 0 && b.N > 1 && b.Rows <= maxRows && b.Src[0].Lane <= s.size {
		// Every lane adds to one element, so sum them first.
		total := b.Dst
		b.Dst = m.spare(s.size)
		s.sum(b)
		b.N, b.Dst, b.Src[0] = 1, total, b.Dst
	}
	if b.Src[1] = b.Dst; dense {
		m.apply(s.add, 2, s.size)
	} else {
		s.stridedAdd(b)
	}
}
