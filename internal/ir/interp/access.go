package interp

import (
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/ir"
)

// access runs one lane of a load, a store or an atomic add.
func (m *machine) access(v ir.Value, in *ir.Instr, lane int) ir.Number {
	if in.Mask != ir.None && m.get(in.Mask, lane).Int == 0 {
		return ir.Number{}
	}
	view := &m.Args[in.Ref]
	position, inRange := view.Offset, true
	for axis, w := range in.Index {
		index := m.get(w, lane).Int
		if index < 0 || index >= int64(view.Sizes[axis]) {
			m.fault(device.Fault{Launch: m.ID, Access: v, Axis: axis, Program: m.program, Index: index}, in, lane)
			inRange = false
		}
		position += int(index) * view.Strides[axis]
	}
	if !inRange {
		return ir.Number{}
	}
	address := view.Base + device.Ptr(position*view.DType.Size())
	if m.Program.Tensors[in.Ref].Written() {
		m.touch(address, in, lane)
	}
	if in.Op == ir.OpLoad {
		return Decode(address, view.DType)
	}
	x := m.get(in.Args[0], lane)
	if in.Op == ir.OpAtomicAdd {
		old := Decode(address, view.DType)
		x = ir.Number{Float: old.Float + x.Float, Int: old.Int + x.Int}
	}
	Encode(address, view.DType, x)
	return ir.Number{}
}

// actors returns the positions, in the enclosing Tiles loop, for which one step of in acts.
// A uniform access inside Tiles is made on behalf of every lane.
func (m *machine) actors(in *ir.Instr, lane int) (first, end int64) {
	if in.Lanes || m.pass == 0 {
		return m.start + int64(lane), m.start + int64(lane) + 1
	}
	return m.start, m.start + int64(m.lanes)
}

func (m *machine) fault(f device.Fault, in *ir.Instr, lane int) {
	first, end := m.actors(in, lane)
	for f.Lane = first; f.Lane < end; f.Lane++ {
		m.faults = append(m.faults, f)
	}
}

// Decode reads the element of type d at an address of the host, as a load does.
func Decode(address device.Ptr, d dtype.DType) ir.Number {
	p := address.Host()
	switch d {
	case dtype.Float64:
		return ir.Number{Float: *(*float64)(p)}
	case dtype.Float32:
		return ir.Number{Float: float64(*(*float32)(p))}
	case dtype.BFloat16:
		return ir.Number{Float: float64(half.FromBFloat16(*(*uint16)(p)))}
	case dtype.Float16:
		return ir.Number{Float: float64(half.FromFloat16(*(*uint16)(p)))}
	case dtype.Int64:
		return ir.Number{Int: *(*int64)(p)}
	case dtype.Int32:
		return ir.Number{Int: int64(*(*int32)(p))}
	case dtype.Uint8:
		return ir.Number{Int: int64(*(*uint8)(p))}
	}
	return truth(*(*uint8)(p) != 0)
}

// Encode writes x to the element of type d at an address of the host, as a store does.
func Encode(address device.Ptr, d dtype.DType, x ir.Number) {
	p := address.Host()
	switch d {
	case dtype.Float64:
		*(*float64)(p) = x.Float
	case dtype.Float32:
		*(*float32)(p) = float32(x.Float)
	case dtype.BFloat16:
		*(*uint16)(p) = half.ToBFloat16(float32(x.Float))
	case dtype.Float16:
		*(*uint16)(p) = half.ToFloat16(float32(x.Float))
	case dtype.Int64:
		*(*int64)(p) = x.Int
	case dtype.Int32:
		*(*int32)(p) = int32(x.Int)
	default:
		*(*uint8)(p) = uint8(x.Int)
	}
}

// touch is one access to an element.
type touch struct {
	in                  *ir.Instr
	program, pass, lane int64
}

// history keeps, for each kind of access to one element, the touches that can reveal a race. Programs
// and passes run one after another, so those are the very first, and two lanes of the latest pass.
type history [3]struct{ first, inPass, otherLane touch }

var verbs = [...]string{"loads", "stores to", "adds to"}

func (m *machine) touch(address device.Ptr, in *ir.Instr, lane int) {
	h := m.touched[address]
	if h == nil {
		h = new(history)
		m.touched[address] = h
	}
	now := touch{in: in, program: m.program, pass: m.pass}
	first, end := m.actors(in, lane)
	for now.lane = first; now.lane < end && m.race == nil; now.lane++ {
		if earlier, found := h.conflict(now); found {
			m.race = m.describe(earlier, now, lane)
		}
		h.note(now)
	}
}

func (h *history) conflict(now touch) (touch, bool) {
	for _, kind := range h {
		if kind.first.in == nil || kind.first.in.Op == now.in.Op && now.in.Op != ir.OpStore {
			continue
		}
		for _, earlier := range []touch{kind.first, kind.inPass, kind.otherLane} {
			if earlier.in != nil && (earlier.program != now.program || earlier.pass == now.pass && earlier.lane != now.lane) {
				return earlier, true
			}
		}
	}
	return touch{}, false
}

func (h *history) note(now touch) {
	kind := &h[now.in.Op-ir.OpLoad]
	switch {
	case kind.first.in == nil:
		kind.first, kind.inPass = now, now
	case kind.inPass.pass != now.pass:
		kind.inPass = now
	case kind.inPass.lane != now.lane:
		kind.otherLane = now
	}
}

func (m *machine) describe(earlier, now touch, lane int) error {
	element := make([]int64, len(now.in.Index))
	for axis, v := range now.in.Index {
		element[axis] = m.get(v, lane).Int
	}
	who, other := fmt.Sprintf("program %d", now.program), fmt.Sprintf("program %d", earlier.program)
	cure := "give each program its own elements, or use only AtomicAdd"
	if earlier.program == now.program {
		who, other = fmt.Sprintf("lane %d of %s", now.lane, who), fmt.Sprintf("lane %d", earlier.lane)
		cure = "give each lane its own elements, use only AtomicAdd, or make two passes"
	}
	return &ir.Error{Kernel: m.Program.Name, Site: now.in.Site, Reason: fmt.Sprintf(
		"a race: %s %s element %v of %q, which %s %s at %s: %s", who, verbs[now.in.Op-ir.OpLoad], element,
		m.Program.Tensors[now.in.Ref].Name, other, verbs[earlier.in.Op-ir.OpLoad], earlier.in.Site, cure)}
}
