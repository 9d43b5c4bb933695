package plan

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/fusion"
	"github.com/slate/slate/internal/layout"
)

// Value is the contents of a storage between two writes. It is in memory, or has a recipe, or both.
//
// A value is needed if the program or a backward can read it, or if it is an operand of the recipe of a
// needed value that is not in memory. Such a recipe is armed. One that is not armed keeps nothing in
// memory, and is forgotten when a value that it reads is lost.
type Value struct {
	Buffer Buffer // nil unless it is in the device's memory
	DType  dtype.DType
	Length int

	variable  *Variable // nil once a write or a release has taken its name
	node      *node     // its recipe
	offloaded device.Offloaded
	users     *operand // the operands of recipes that read it

	armed   [levels]int32 // how many of its users are armed
	arms    [levels]bool  // whether it arms its own recipe
	holds   [levels]int32 // needs that the planner has itself
	locks   int32         // its buffer is an operand of a launch that is being prepared
	waiting [2]int32      // how many queued users are cheap, and how many dear

	planned   bool // it has had a recipe or a user
	small     bool // it was born in memory, and is not worth planning for
	blank     bool // never written
	shared    bool // its buffer is a cell's
	computed  bool // at least once, if only inside another kernel
	guessed   bool // its handles are guessed to be dead
	kept      bool // they are known not to be
	transient bool // it keeps its recipe armed, and its memory only while that is in use
	giving    bool // its buffer is about to be taken
	opened    bool // by a backward
	reclaimed bool // on a guess
	wanted    bool // it is to be stored when it is next computed

	dispensable bool // it is about to leave memory, or has left it, until the backward

	patches int // small writes in a row, of which it is the result
	parked  int // its place among the parked values, from 1
	stored  int // how often it has been computed into memory
	missed  int // how often it has been read again while it was not there
	chain   int // of transient values, each computed from the last, that ends with it

	evictions evictions

	born, used    int64
	region        int64 // the start of the latest one that read it
	seen          int64 // the epoch in which it was last given a number
	number        int
	list          *list
	before, after *Value
}

// level is how sure it is that a value will be read.
type level int

const (
	atAll  level = iota // it may be
	firmly              // by more than handles that are guessed to be dead
	levels
)

// node is a piece of work, and the recipe of its results.
type node struct {
	Work
	by       Actor
	form     *fusion.Form // set if it may be fused
	operands []operand

	seq     int64
	results int           // how many values have it as their recipe
	wanted  [levels]int32 // how many of those arm it
	depth   int           // of the longest chain of recipes that ends with it
	seen    int64

	cheap     bool // it is computed inside the kernels that read it
	queued    bool
	done      bool // it has run before
	inPass    bool // it is a backward's, whether that of a built-in op or of a Function
	inPlace   bool // it must write to the very buffers that its destinations have
	collected bool // it has had the collector look for lost handles
	lastTime  bool // its results cannot be computed again
}

// operand is a view of the value in, which the node reads or changes, and of the value out that it makes.
type operand struct {
	node       *node
	in, out    *Value
	layout     *layout.Layout
	reads      bool
	prev, next *operand // among the users of in
}

// Variable returns the name that v has, or nil.
func (v *Value) Variable() *Variable { return v.variable }

func (v *Value) bytes() int { return v.Length * v.DType.Size() }

func (p *Planner) large(v *Value) bool { return v.bytes() >= p.Large }

// Manages reports whether v is large enough for the planner to decide when it has memory.
func (p *Planner) Manages(v *Value) bool { return p.Remember && p.large(v) && !v.shared }

// present reports whether v can be read with no recipe.
func (v *Value) present() bool { return v.Buffer != nil || v.offloaded != nil }

func (v *Value) reachable() bool { return v.variable != nil && v.variable.reachable }

func (v *Value) claimed() bool { return v.variable != nil && v.variable.claimed }

// named reports whether the program or a backward needs v itself.
func (v *Value) named(l level) bool {
	return v.claimed() || v.reachable() && (l == atAll || !v.guessed)
}

func (v *Value) needed(l level) bool { return v.armed[l] > 0 || v.holds[l] > 0 || v.named(l) }

func (v *Value) hasQueuedUser() bool { return v.waiting != [2]int32{} }

// missing reports whether v has to be computed.
func (v *Value) missing() bool { return v.node != nil && !v.present() && v.needed(firmly) }

// hold adds, or with -1 removes, a need of v up to a level.
func (p *Planner) hold(v *Value, upTo level, delta int32) {
	for l := range upTo + 1 {
		v.holds[l] += delta
	}
	v.planned = true
	p.propagate(v)
}

// changed acts on a change to who needs v, or to where it is.
func (p *Planner) changed(v *Value) {
	p.propagate(v)
	p.tidy()
}

// propagate arms and disarms recipes after a change to v. It only counts, so undoing the change undoes it.
func (p *Planner) propagate(v *Value) {
	p.dirty = append(p.dirty, v)
	p.propagateFrom(len(p.dirty) - 1)
}

func (p *Planner) propagateFrom(next int) {
	for ; next < len(p.dirty); next++ {
		if v := p.dirty[next]; v.node != nil {
			absent := !v.present() || v.transient
			p.arm(v, [levels]bool{(absent || v.giving) && v.needed(atAll), absent && v.needed(firmly)})
		}
	}
}

// arm sets whether v arms its recipe, and lists the values whose needs that changes as dirty.
func (p *Planner) arm(v *Value, arms [levels]bool) {
	n := v.node
	var deltas [levels]int32
	for l, arm := range arms {
		before := min(n.wanted[l], 1)
		switch {
		case arm == v.arms[l]:
		case arm:
			n.wanted[l]++
		default:
			n.wanted[l]--
		}
		deltas[l] = min(n.wanted[l], 1) - before
	}
	if v.arms = arms; deltas == [levels]int32{} {
		return
	}
	for i := range n.operands {
		if in := n.operands[i].in; in != nil {
			in.armed[atAll] += deltas[atAll]
			in.armed[firmly] += deltas[firmly]
			p.dirty = append(p.dirty, in)
		}
	}
}

// tinyBytes is the size up to which a value stays in memory just so that recipes which read it stay good.
const tinyBytes = 4 << 10

func (p *Planner) tiny(v *Value) bool { return p.Remember && v.bytes() <= tinyBytes }

// tidy frees the memory and the recipes that the latest changes have left with no use.
func (p *Planner) tidy() {
	for last := len(p.dirty) - 1; last >= 0; last = len(p.dirty) - 1 {
		v := p.dirty[last]
		p.dirty[last], p.dirty = nil, p.dirty[:last]
		if p.Observer != nil {
			p.Observer.Changed(v)
		}
		switch {
		case v.locks > 0:
		case v.needed(atAll) && v.Buffer != nil && v.transient && v.idle():
			p.release(v)
		case v.needed(atAll):
			p.file(v)
		case v.users == nil:
			p.lose(v)
		case v.node != nil || v.blank:
			p.release(v)
		case v.Buffer == nil || !v.shared && !p.tiny(v):
			p.lose(v)
		}
	}
}

// maxChain bounds what reading one transient value can cost: a longer chain keeps a link in memory.
const maxChain = 16

func (v *Value) makeTransient() {
	v.chain = 1
	for in := range v.node.inputs {
		if in.transient || in.node != nil && in.Buffer == nil {
			v.chain = max(v.chain, in.chain+1)
		}
	}
	v.transient = v.chain <= maxChain
}

// idle reports whether a transient value may leave memory. A handle keeps it there unless it is cheap to bring back.
func (v *Value) idle() bool {
	return !v.hasQueuedUser() && v.holds[firmly] == 0 && (!v.reachable() || v.guessed && v.node.cheap)
}

// file puts v, which is needed, on the list that it may be evicted from.
func (p *Planner) file(v *Value) {
	to := &p.residents
	switch {
	case v.Buffer == nil || v.blank || !p.Manages(v):
		v.unlist()
		return
	case v.node != nil && !v.needed(firmly):
		to = &p.guesses
	}
	if v.list != to {
		to.push(v)
	}
}

// release frees the memory of v. If v is needed, its recipe must be armed already, or be so next.
func (p *Planner) release(v *Value) {
	if v.Buffer != nil {
		p.host.Free(v)
	}
	if v.offloaded != nil {
		v.offloaded.Free()
		p.away -= int64(v.bytes())
	}
	v.Buffer, v.offloaded = nil, nil
	if v.unlist(); v.parked > 0 && !v.needed(atAll) {
		p.parking.end(v)
	}
}

// lose ends v, which is not needed, and with it the recipes that read it. None of those is armed.
func (p *Planner) lose(v *Value) {
	p.release(v)
	for v.users != nil {
		p.forget(v.users.node)
	}
	if v.node != nil {
		p.dropRecipe(v)
	}
	if x := v.variable; x != nil {
		x.value, v.variable = nil, nil
	}
}

// forget drops the recipe of each result of n.
func (p *Planner) forget(n *node) {
	for i := range n.operands {
		if out := n.operands[i].out; out != nil && out.node == n {
			p.dropRecipe(out)
		}
	}
}

// dropRecipe makes v, which is present or not needed, a value that cannot be computed again.
func (p *Planner) dropRecipe(v *Value) {
	n := v.node
	if p.dirty = append(p.dirty, v); n == nil {
		return
	}
	next := len(p.dirty)
	p.arm(v, [levels]bool{})
	p.propagateFrom(next)
	v.node, v.transient, v.guessed = nil, false, false
	if n.results--; n.results > 0 {
		return
	}
	p.dequeue(n)
	for i := range n.operands {
		if o := &n.operands[i]; o.in != nil {
			o.unlink()
			p.dirty, o.in = append(p.dirty, o.in), nil
		}
	}
}

func (o *operand) link() {
	if o.next = o.in.users; o.next != nil {
		o.next.prev = o
	}
	o.in.users, o.in.planned = o, true
}

func (o *operand) unlink() {
	if o.prev != nil {
		o.prev.next = o.next
	} else {
		o.in.users = o.next
	}
	if o.next != nil {
		o.next.prev = o.prev
	}
	o.prev, o.next = nil, nil
}

// inputs visits the value that each operand of n reads or changes, if there is one.
func (n *node) inputs(yield func(*Value) bool) {
	for i := range n.operands {
		if in := n.operands[i].in; in != nil && !yield(in) {
			return
		}
	}
}

// outputs visits the values whose recipe n is, once for each operand.
func (n *node) outputs(yield func(*Value) bool) {
	for i := range n.operands {
		if out := n.operands[i].out; out != nil && out.node == n && !yield(out) {
			return
		}
	}
}

// missing reports whether some result of n has to be computed.
func (n *node) missing() bool {
	for out := range n.outputs {
		if out.missing() {
			return true
		}
	}
	return false
}
