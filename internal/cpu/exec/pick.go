package exec

import (
	"unsafe"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// byIndices makes row r of an access in one pass, and reports whether it could: just one index must differ
// from lane to lane, no lane may be masked, and all must be in range.
func (m *machine) byIndices(s *step, values vec.Operand, r int) bool {
	if mask := s.access.mask; mask != nil && (m.registers[mask.register].Lane != 0 || *vec.At[int32](m.registers[mask.register].From(r), 0) == 0) {
		return false
	}
	view, p := &m.views[s.ref], picks{elements: m.locate(s).From(r), values: values}
	for i, a := range s.access.axes {
		if a.value == nil {
			continue
		}
		indices := m.registers[a.value.register].From(r)
		if p.indices != nil || a.cursor >= 0 || indices.Lane != a.value.size {
			return false
		}
		p.indices, p.stride = unsafe.Slice(vec.At[int64](indices, 0), m.extent(s)), view.Strides[i]*s.size
		if !layout.AllBelow(p.indices, view.Sizes[i]) {
			return false
		}
	}
	switch {
	case p.indices == nil:
		return false
	case s.kind == kindAdd:
		pickAdders[s.typ](p)
	case s.kind == kindStore:
		pickStorers[s.size](p)
	default:
		pickLoaders[s.size](p)
	}
	return true
}

// picks is a row of values, and for each an element: the lane of elements that it has, moved by its index times stride bytes.
type picks struct {
	elements, values vec.Operand
	indices          []int64
	stride           int
}

var (
	pickLoaders = [...]func(picks){1: loadPicks[uint8], 2: loadPicks[uint16], 4: loadPicks[uint32], 8: loadPicks[uint64]}
	pickStorers = [...]func(picks){1: storePicks[uint8], 2: storePicks[uint16], 4: storePicks[uint32], 8: storePicks[uint64]}
	pickAdders  = [...]func(picks){vec.F64: addPicks[float64], vec.F32: addPicks[float32], vec.I64: addPicks[int64], vec.I32: addPicks[int32]}
)

func eachPick(p picks, do func(element, value unsafe.Pointer)) {
	element, value, elementStep, valueStep, stride := p.elements.Ptr, p.values.Ptr, device.Ptr(p.elements.Lane), device.Ptr(p.values.Lane), int64(p.stride)
	for _, index := range p.indices {
		do((element + device.Ptr(index*stride)).Host(), value.Host())
		element, value = element+elementStep, value+valueStep
	}
}

func loadPicks[T any](p picks) {
	eachPick(p, func(element, value unsafe.Pointer) { *(*T)(value) = *(*T)(element) })
}

func storePicks[T any](p picks) {
	eachPick(p, func(element, value unsafe.Pointer) { *(*T)(element) = *(*T)(value) })
}

func addPicks[T number | int32](p picks) {
	eachPick(p, func(element, value unsafe.Pointer) { *(*T)(element) += *(*T)(value) })
}
