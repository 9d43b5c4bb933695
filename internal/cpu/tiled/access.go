package tiled

import (
	"math"
	"sync/atomic"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// access holds what a load or a write needs besides its value.
type access struct {
	axes []axis
	mask *step
}

// axis is an index: a range with a constant shift and perhaps a computed one, or if that is None, a computed value.
type axis struct {
	along ir.Value
	shift int
	value *step
}

// piece is a rectangle of a tile's lanes.
type piece struct{ top, bottom, left, right int }

func (p piece) extent() extent { return extent{p.bottom - p.top, p.right - p.left} }

func (p piece) empty() bool { return p.top >= p.bottom || p.left >= p.right }

// access makes a load or a write a piece at a time. Over each piece, the mask and the computed indices do not change.
func (m *machine) access(s *step) {
	if s.borrows && len(s.shape) == 0 && s.access.mask == nil && m.borrowOne(s) {
		return
	}
	size := m.extent(s)
	var downRows, alongRows bool
	m.deciders(s, func(o vec.Operand, _ int) { downRows, alongRows = downRows || o.Row != 0, alongRows || o.Lane != 0 })
	height := size.rows
	if downRows {
		height = 1
	}
	if s.kind == kindLoad && (size.rows == 0 || size.columns == 0) {
		m.result(s)
	}
	for top := 0; top < size.rows; top += height {
		for left := 0; left < size.columns; {
			p := piece{top, top + height, left, size.columns}
			if alongRows {
				m.deciders(s, func(o vec.Operand, size int) { p.right = left + sameLanes(from(o, top, left), size, p.right-left) })
			}
			if left = p.right; s.kind == kindLoad {
				m.load(s, p, size)
			} else {
				m.write(s, p)
			}
		}
	}
}

// borrowOne points the register of a uniform load at its element, unless an index is out of range.
func (m *machine) borrowOne(s *step) bool {
	view := &m.launch.Args[s.in.Ref]
	position := view.Offset
	for i, a := range s.access.axes {
		index := 0
		if a.value != nil {
			index = m.integer(a.value)
		}
		if a.along != ir.None {
			index += m.spans[a.along].start
		}
		if index < 0 || index >= view.Sizes[i] {
			return false
		}
		position += index * view.Strides[i]
	}
	m.registers[s.id] = vec.Operand{Ptr: view.Base + device.Ptr(position*s.size)}
	return true
}

// deciders calls visit with the mask and each computed index of an access, and the size of its elements.
func (m *machine) deciders(s *step, visit func(o vec.Operand, size int)) {
	if mask := s.access.mask; mask != nil {
		visit(m.view(mask, s.shape), mask.size)
	}
	for _, a := range s.access.axes {
		if a.along == ir.None {
			visit(m.view(a.value, s.shape), a.value.size)
		}
	}
}

// sameLanes returns how many of the first n lanes of o equal the first.
func sameLanes(o vec.Operand, size, n int) int {
	for i := 1; i < n && o.Lane != 0; i++ {
		if size == 4 && *vec.At[int32](o, i) != *vec.At[int32](o, 0) || size == 8 && *vec.At[int64](o, i) != *vec.At[int64](o, 0) {
			return i
		}
	}
	return n
}

// locate returns the part of a piece that touches the tensor, and where the first lane of that part is.
func (m *machine) locate(s *step, p piece) (inside piece, o vec.Operand) {
	if mask := s.access.mask; mask != nil && *vec.At[int32](from(m.view(mask, s.shape), p.top, p.left), 0) == 0 {
		return piece{}, o
	}
	view := &m.launch.Args[s.in.Ref]
	o.Ptr, inside = view.First(), p
	stray := device.Fault{Axis: -1}
	for i, a := range s.access.axes {
		index, size, stride := 0, view.Sizes[i], view.Strides[i]*s.size
		if a.value != nil {
			index = int(*vec.At[int64](from(m.view(a.value, s.shape), p.top, p.left), 0))
		}
		if a.along != ir.None {
			index = min(max(index, math.MinInt64/2), math.MaxInt64/2) + a.shift + m.spans[a.along].start
		}
		switch rank := len(s.shape); {
		case rank > 0 && a.along == s.shape[rank-1]:
			o.Lane, inside.left, inside.right = o.Lane+stride, max(inside.left, -index), min(inside.right, size-index)
		case rank > 0 && a.along == s.shape[0]:
			o.Row, inside.top, inside.bottom = o.Row+stride, max(inside.top, -index), min(inside.bottom, size-index)
		case index >= 0 && index < size:
		case a.along != ir.None:
			return piece{}, o
		case stray.Axis < 0:
			stray.Axis, stray.Index = i, int64(index)
		}
		o.Ptr += device.Ptr(index * stride)
	}
	if stray.Axis >= 0 && !inside.empty() {
		m.noteFault(s, stray, extent{inside.top, inside.left})
	}
	if stray.Axis >= 0 || inside.empty() {
		return piece{}, o
	}
	return inside, from(o, inside.top, inside.left)
}

func (m *machine) noteFault(s *step, f device.Fault, lane extent) {
	if m.fault != nil {
		return
	}
	position := func(r ir.Value) int64 {
		if s.shape.Has(r) {
			return int64(m.spans[r].start + *lane.along(s.shape, r))
		}
		return int64(m.spans[r].start)
	}
	f.Launch, f.Access = m.launch.ID, s.source
	for i, g := range m.grid {
		at := int64(m.position[i])
		if g.tile != ir.None {
			at = position(g.tile)
		}
		f.Program = f.Program*int64(m.launch.Sizes[g.dim]) + at
	}
	if loop := m.program.TilesAround(s.source); loop != ir.None {
		f.Lane = position(loop)
	}
	m.fault = new(f)
}

func (m *machine) load(s *step, p piece, size extent) {
	inside, elements := m.locate(s, p)
	if inside.extent() == size && s.borrows {
		vectors := len(s.shape) == 0 || elements.Lane == s.size && (size.columns-s.margin.columns)%vectorLanes == 0
		if vectors || s.packed && (elements.Lane == s.size || elements.Row == s.size) {
			m.registers[s.id] = elements
			return
		}
	}
	dst := m.result(s)
	if inside.empty() {
		inside = piece{p.top, p.top, p.left, p.left}
	}
	if inside != p {
		for _, outside := range [...]piece{
			{p.top, inside.top, p.left, p.right}, {inside.bottom, p.bottom, p.left, p.right},
			{inside.top, inside.bottom, p.left, inside.left}, {inside.top, inside.bottom, inside.right, p.right},
		} {
			zero(from(dst, outside.top, outside.left), outside.extent(), s.size)
		}
	}
	m.transfer(s, from(dst, inside.top, inside.left), elements, inside.extent())
}

func zero(o vec.Operand, size extent, elementSize int) {
	switch {
	case size.columns == 1 && elementSize == 4:
		for r := range size.rows {
			*vec.At[int32](o.From(r), 0) = 0
		}
	case size.columns > 0:
		for r := range size.rows {
			clear(tile.Slice[byte](o.From(r).Ptr, size.columns*elementSize))
		}
	}
}

func (m *machine) write(s *step, p piece) {
	inside, elements := m.locate(s, p)
	values, size := from(m.view(s.args[0], s.shape), inside.top, inside.left), inside.extent()
	switch b := &m.call; s.in.Op {
	case ir.OpStore:
		m.transfer(s, elements, values, size)
	case ir.OpAtomicMax:
		for r := range size.rows {
			for i := range size.columns {
				raise(from(elements, r, i), from(values, r, i), s.typ)
			}
		}
	default:
		add := s.stridedAdd
		if b.Src[0], b.Src[1] = elements, values; elements.Lane == s.size {
			add = s.run
		}
		m.apply(add, size, elements, s.size)
	}
}

func (m *machine) transfer(s *step, dst, src vec.Operand, size extent) {
	if dst.Lane != s.size && dst.Row == s.size {
		dst, src, size = dst.Transposed(), src.Transposed(), extent{size.columns, size.rows}
	}
	switch m.call.Src[0] = src; {
	case dst.Lane == s.size && (src.Lane == s.size || src.Lane == 0):
		m.apply(s.copy, size, dst, s.size)
	case dst.Lane == s.size && src.Row == s.size && s.size >= 4:
		bits := dtype.Float32 // the routines for floats move any bits of their size
		if s.size == 8 {
			bits = dtype.Float64
		}
		tile.For(bits).Copy(tile.Matrix{First: dst.Ptr, Row: dst.Row, Column: dst.Lane, DType: bits},
			tile.Matrix{First: src.Ptr, Row: src.Row, Column: src.Lane, DType: bits}, size.rows, size.columns)
	default:
		m.apply(s.stridedCopy, size, dst, s.size)
	}
}

// raise is an atomic maximum of one element. Its result does not depend on the order, so any workers may meet there.
func raise(dst, src vec.Operand, t vec.Type) {
	if t.Size() == 4 {
		to, x := vec.At[atomic.Uint32](dst, 0), *vec.At[uint32](src, 0)
		for old := to.Load(); ; old = to.Load() {
			larger := uint32(max(int32(old), int32(x)))
			if t == vec.F32 {
				larger = math.Float32bits(max(math.Float32frombits(old), math.Float32frombits(x)))
			}
			if larger == old || to.CompareAndSwap(old, larger) {
				return
			}
		}
	}
	to, x := vec.At[atomic.Uint64](dst, 0), *vec.At[uint64](src, 0)
	for old := to.Load(); ; old = to.Load() {
		larger := uint64(max(int64(old), int64(x)))
		if t == vec.F64 {
			larger = math.Float64bits(max(math.Float64frombits(old), math.Float64frombits(x)))
		}
		if larger == old || to.CompareAndSwap(old, larger) {
			return
		}
	}
}
