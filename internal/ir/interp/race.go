package interp

import (
	"fmt"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// touch is one access to an element.
type touch struct {
	in                  *ir.Instr
	program, pass, lane int64
	step                int64 // which run of an instruction made it
}

// history keeps, for each kind of access to one element, the touches that can reveal a race:
// those of two programs, and of two lanes of the latest pass.
type history [len(verbs)]struct{ first, otherProgram, inPass, otherLane touch }

var verbs = [...]string{"loads", "stores to", "adds to", "raises"}

func (m *machine) touch(address device.Ptr, in *ir.Instr) {
	h := m.touched[address]
	if h == nil {
		h = new(history)
		m.touched[address] = h
	}
	loop, last := ir.None, h[ir.OpStore-ir.OpLoad].inPass
	if m.pass != 0 {
		loop = m.outer
	}
	m.actors(in, loop, func(program, lane int64) {
		now := touch{in, program, m.pass, lane, m.steps}
		earlier, found := h.conflict(now)
		if !found && last.step == now.step {
			earlier, found = last, true // two lanes of one store
		}
		if found && m.race == nil {
			m.race = m.describe(earlier, now)
		}
		h.note(now)
	})
}

func (h *history) conflict(now touch) (touch, bool) {
	for _, kind := range h {
		if kind.first.in == nil || kind.first.in.Op == now.in.Op && now.in.Op != ir.OpStore {
			continue
		}
		for _, earlier := range []touch{kind.first, kind.otherProgram, kind.inPass, kind.otherLane} {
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
	case kind.first.program != now.program:
		kind.otherProgram = now
	case kind.inPass.pass != now.pass || kind.inPass.lane == now.lane:
		kind.inPass = now
	default:
		kind.otherLane = now
	}
}

func (m *machine) describe(earlier, now touch) error {
	element := make([]int64, len(now.in.Index))
	for axis, v := range now.in.Index {
		element[axis] = m.at(v).Int
	}
	who, other := fmt.Sprintf("program %d", now.program), fmt.Sprintf("program %d", earlier.program)
	cure := "give each program its own elements, or use only AtomicAdd"
	switch {
	case earlier.program != now.program:
	case earlier.lane == now.lane:
		who, other, cure = "a lane of "+who, "another lane", "give each lane its own elements, or use only AtomicAdd"
	default:
		who, other = fmt.Sprintf("lane %d of %s", now.lane, who), fmt.Sprintf("lane %d", earlier.lane)
		cure = "give each lane its own elements, use only AtomicAdd, or make two passes"
	}
	return &ir.Error{Kernel: m.Program.Name, Site: now.in.Site, Reason: fmt.Sprintf(
		"a race: %s %s element %v of %q, which %s %s at %s: %s", who, verbs[now.in.Op-ir.OpLoad], element,
		m.Program.Tensors[now.in.Ref].Name, other, verbs[earlier.in.Op-ir.OpLoad], earlier.in.Site, cure)}
}
