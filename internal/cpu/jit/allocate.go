package jit

import "slices"

// node is an instruction on one of the vectors that a loop works on side by side. Its arguments are nodes.
type node struct {
	instr
	vector   int
	uses     []Value // those still to come, in order
	register int     // or -1
	slot     int     // where it is spilled, or -1
}

// uniform reports whether the node serves all the vectors. Such a node is loaded again and never spilled.
func (in *instr) uniform() bool { return in.op < opLoad }

// allocator gives nodes their registers. When there is none free, it evicts the node whose next use is furthest off.
type allocator struct {
	nodes          []node
	vectors, masks []Value // the node in each register, or free
	pinned         []Value // must stay in their registers
	freeSlots      []int
	slots, spills  int
}

const free, reserved Value = -1, -2

// plan makes the nodes of all the instructions that a store needs.
func (l *loop) plan(code []instr, unroll int) {
	needed := make([]bool, len(code))
	for i, in := range slices.Backward(code) {
		if needed[i] = needed[i] || in.stores(); needed[i] {
			for _, arg := range in.operands() {
				needed[arg] = true
			}
		}
	}
	first := make([]Value, len(code))
	for i, in := range code {
		first[i] = Value(len(l.nodes))
		for vector := 0; needed[i] && vector < unroll && (vector == 0 || !in.uniform()); vector++ {
			n := node{instr: in, vector: vector, register: -1, slot: -1}
			for j, arg := range in.operands() {
				if n.args[j] = first[arg]; !code[arg].uniform() {
					n.args[j] += Value(vector)
				}
				l.nodes[n.args[j]].uses = append(l.nodes[n.args[j]].uses, Value(len(l.nodes)))
			}
			l.nodes = append(l.nodes, n)
		}
	}
	l.vectors = slices.Repeat([]Value{free}, 16)
	if l.wide {
		l.vectors, l.masks = slices.Repeat([]Value{free}, 32), slices.Repeat([]Value{free}, 8)
		l.masks[0] = reserved // it stands for no mask
	}
}

// settle reserves the first registers for the nodes of some uniform instructions. A use that never comes keeps each alive.
func (a *allocator) settle(resident []instr) {
	for register := range resident {
		a.vectors[register] = reserved
	}
	for i := range a.nodes {
		if n := &a.nodes[i]; n.uniform() {
			if n.register = slices.Index(resident, n.instr); n.register >= 0 {
				n.uses = append(n.uses, Value(len(a.nodes)))
			}
		}
	}
}

// live counts the registers that hold values which are not uniform.
func (a *allocator) live() (count int) {
	for _, v := range a.vectors {
		if v >= 0 && !a.nodes[v].uniform() {
			count++
		}
	}
	return count
}

// file returns the registers that can hold a node, and how one is loaded and stored.
func (l *loop) file(v Value) (registers []Value, load, store opcode) {
	if o := l.nodes[v].op; l.wide && (o == opCompare || o == opSigns) {
		return l.masks, loadMask, storeMask
	}
	return l.vectors, loadVector, storeVector
}

func (l *loop) hold(v Value, register int) {
	registers, _, _ := l.file(v)
	registers[register], l.nodes[v].register = v, register
}

// assign gives a node a register.
func (l *loop) assign(v Value) int {
	registers, _, store := l.file(v)
	at := slices.Index(registers, free)
	if at < 0 {
		furthest := Value(-1)
		for i, held := range registers {
			if held != reserved && !slices.Contains(l.pinned, held) && l.nodes[held].uses[0] > furthest {
				at, furthest = i, l.nodes[held].uses[0]
			}
		}
		evicted := &l.nodes[registers[at]]
		if evicted.register = -1; !evicted.uniform() && evicted.slot < 0 {
			evicted.slot = l.newSlot()
			l.move(store, at, address{base: rsi, offset: evicted.slot * slotBytes})
			l.spills++
		}
	}
	l.hold(v, at)
	return at
}

func (l *loop) newSlot() (slot int) {
	if last := len(l.freeSlots) - 1; last >= 0 {
		slot, l.freeSlots = l.freeSlots[last], l.freeSlots[:last]
		return slot
	}
	l.slots++
	return l.slots - 1
}

// fetch returns the register of a node, loading it if need be.
func (l *loop) fetch(v Value) int {
	n := &l.nodes[v]
	if n.register >= 0 {
		return n.register
	}
	if register := l.assign(v); n.uniform() {
		l.spread(&n.instr, register)
	} else {
		_, load, _ := l.file(v)
		l.move(load, register, address{base: rsi, offset: n.slot * slotBytes})
	}
	return n.register
}

// spread loads a uniform value into every lane of a register.
func (l *loop) spread(in *instr, register int) {
	if in.op == opBits {
		l.move(broadcast, register, address{base: inCode, offset: 4 * slices.Index(l.constants, in.immediate)})
	} else {
		l.move(broadcast, register, l.row(in.immediate))
	}
}

// retire counts a node's uses of its operands, and frees the registers and slots of those that it uses last.
func (l *loop) retire(v Value) {
	for _, arg := range l.nodes[v].operands() {
		n := &l.nodes[arg]
		if n.uses = n.uses[1:]; len(n.uses) > 0 {
			continue
		}
		registers, _, _ := l.file(arg)
		if registers[n.register] = free; n.slot >= 0 {
			l.freeSlots = append(l.freeSlots, n.slot)
		}
	}
}
