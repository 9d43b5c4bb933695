package exec

import (
	"slices"
	"sync"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// A block has as many elements as lets its registers fit in registerBytes, within these limits.
// They are constants, not facts of the machine, because the order of a sum depends on them.
const (
	registerBytes      = 16 << 10
	minBlock, maxBlock = 256, 2048
	maxRows            = 128
)

// binding is what compile adds to a step.
type binding struct {
	size     int // of an element of typ
	register int
	sources  []int // the registers of args
	slot     int   // the offset of its room in a machine's memory
	state    int   // of a fold or a CumSum: its place in machine.totals
	run      vec.Func
	// The plain Go forms take any strides. Only accesses have these, and a position has add.
	copy, stridedCopy, reverse, add, stridedAdd, sum vec.Func

	into    *step  // the store whose destination takes this step's result directly
	feeds   *step  // the same for a load by computed indices, which that store follows at once
	updates *step  // the variable that takes it directly
	fetches *step  // the access whose next block this step asks the cache for
	chain   *chain // that begins here
	borrows bool   // the load or Get may point its register at the tensor or variable

	uses      int
	time, end int // when the step runs, and when its value is last used or its body ends
}

// plan is a compiled program.
type plan struct {
	program  *ir.Program
	level    isa.Level
	prologue []*step // the same for the whole launch
	body     []*step
	steps    []*step // all of them, in order
	lone     *step   // the store, if the program is one primitive
	move     *step   // the load, if that and the store that it feeds are all that has lanes

	cursors, totals int
	block           int  // the most elements in a block, unless it is one row
	widest          int  // the most lanes in a tile
	pinned          bool // some loop is tiled as another program's is
	memory          int  // bytes of registers
	sharing
	machines sync.Pool
}

func compile(p *ir.Program, level isa.Level) *plan {
	l := lower(p)
	prune(l.root)
	fuse(l.root)
	prune(l.root)
	c := &plan{program: p, level: level, cursors: l.cursors}
	c.number(l.root)
	c.prologue, c.body = l.root.body[:len(l.root.body)-1], l.grid.body
	c.findLifetimes()
	c.avoidCopies()
	c.updateInPlace()
	c.assignSlots()
	for _, s := range c.steps {
		c.bind(s)
	}
	c.findSharing()
	c.planFetches()
	c.findChains()
	c.findLone()
	c.findMove()
	return c
}

// prune drops the steps that nothing needs, and counts the uses of the others.
func prune(root *step) {
	walk(root, func(s *step) { s.uses = 0 })
	var sweep func(loop *step)
	sweep = func(loop *step) {
		var kept []*step
		for _, s := range slices.Backward(loop.body) {
			if s.uses == 0 && s.kind < kindSet {
				continue
			}
			sweep(s)
			for operand := range s.operands {
				operand.uses++
			}
			kept = append(kept, s)
		}
		slices.Reverse(kept)
		loop.body = kept
	}
	sweep(root)
}

func walk(loop *step, visit func(*step)) {
	for _, s := range loop.body {
		visit(s)
		walk(s, visit)
	}
}

// fuse folds a step into the one that alone uses it, where one primitive does both.
func fuse(root *step) {
	walk(root, func(s *step) {
		alone := func(x *step) bool { return x.uses == 1 && x.loop == s.loop && x.lanes }
		product := func(i int) bool { return s.args[i].contracted }
		switch {
		case s.name == "exp" && s.args[0].name == "sub" && alone(s.args[0]):
			s.name, s.args = vec.ExpSub, s.args[0].args
		case s.name == "sum" && product(0):
			s.name, s.args = vec.Dot, s.args[0].args
		case s.name != "add" && s.name != "sub":
		case product(0):
			s.name = map[string]string{"add": vec.MulAdd, "sub": vec.MulSub}[s.name]
			s.args = append(slices.Clip(s.args[0].args), s.args[1])
		case product(1):
			s.name = map[string]string{"add": vec.MulAdd, "sub": vec.NegMulAdd}[s.name]
			s.args = append(slices.Clip(s.args[1].args), s.args[0])
		}
	})
}

func (c *plan) number(loop *step) {
	for _, s := range loop.body {
		s.time, s.register, s.size = len(c.steps), len(c.steps), s.typ.Size()
		c.steps = append(c.steps, s)
		c.number(s)
		s.end = len(c.steps) - 1
	}
}

// findLifetimes sets the end of each value. One that a loop uses must outlast the whole loop.
func (c *plan) findLifetimes() {
	for _, s := range c.steps {
		for operand := range s.operands {
			end := s.time
			for loop := s.loop; loop.loop != nil && loop.time > operand.time; loop = loop.loop {
				end = loop.end + 1
			}
			operand.end = max(operand.end, end)
		}
	}
}

// avoidCopies lets registers point into tensors, where no write can change them while they are in use.
// A write by a value's last user is harmless: a lane can overwrite only the element that it has just read.
func (c *plan) avoidCopies() {
	shared := c.sharedMemory()
	// between reports whether memory that s touches is accessed, or else written, between two times.
	between := func(s *step, after, before int, writes bool) bool {
		for _, other := range c.steps[after+1 : max(after+1, min(before, len(c.steps)))] {
			if other.into != nil {
				other = other.into
			}
			if other != s && other.access != nil && (!writes || other.kind != kindLoad) && shared[s.ref][other.ref] {
				return true
			}
		}
		return false
	}
	for _, s := range slices.Backward(c.steps) {
		if s.kind != kindStore || !s.lanes || s.access.checked {
			continue
		}
		x := s.args[0]
		if x.kind == kindPointwise && x.lanes && x.loop == s.loop && x.into == nil &&
			!between(s, x.time, s.time, false) && !between(s, s.time, x.end, true) {
			x.into = s
		}
		if x.kind == kindLoad && x.access.checked && x.lanes && x.loop == s.loop && x.time == s.time-1 && x.uses == 1 && !shared[x.ref][s.ref] {
			x.feeds = s
		}
	}
	for _, s := range c.steps {
		s.borrows = s.kind == kindLoad && s.lanes && !between(s, s.time, s.end, true)
	}
}

// updateInPlace does the same for variables, so that v.Set(v.Get().Add(x)) is one pass over v.
func (c *plan) updateInPlace() {
	for _, s := range c.steps {
		switch s.kind {
		case kindGet:
			variable, meanwhile := s.args[0], c.steps[s.time:min(s.end, len(c.steps))]
			if !slices.ContainsFunc(meanwhile, func(t *step) bool { return t.kind == kindSet && t.args[0] == variable }) {
				s.borrows, variable.end = true, max(variable.end, s.end)
			}
		case kindSet:
			if x := s.args[1]; x.kind == kindPointwise && x.lanes && x.uses == 1 && x.time == s.time-1 && x.loop == s.loop {
				x.updates = s.args[0]
			}
		}
	}
}

// sharedMemory tells which pairs of tensors a launch may give as one view.
func (c *plan) sharedMemory() (shared [ir.MaxTensors][ir.MaxTensors]bool) {
	for a, src := range c.program.Tensors {
		for b, dst := range c.program.Tensors {
			if a == b || !src.Written() && dst.Written() && c.program.MayAlias(a, b) {
				shared[a][b], shared[b][a] = true, true
			}
		}
	}
	return shared
}

// assignSlots gives each value room. Values with lanes take turns in theirs, to stay in the cache.
// One that is nearly always in a tensor takes room from a separate set, which is rarely touched.
func (c *plan) assignSlots() {
	type class struct {
		size int
		cold bool
	}
	type room struct {
		class
		freeAfter int
		users     []*step
	}
	var rooms []*room
	hotBytes := 0
	for _, s := range c.steps {
		if !s.lanes || s.kind >= kindSet {
			continue
		}
		want := class{s.size, s.into != nil || s.updates != nil || s.borrows && (s.access == nil || !s.access.scatter) || s.kind == kindLanes}
		at := slices.IndexFunc(rooms, func(r *room) bool { return r.class == want && r.freeAfter < s.time })
		if at < 0 {
			at, rooms = len(rooms), append(rooms, &room{class: want})
			if !want.cold {
				hotBytes += want.size
			}
		}
		rooms[at].freeAfter, rooms[at].users = s.end, append(rooms[at].users, s)
	}
	for c.block = maxBlock; c.block > minBlock && c.block*hotBytes > registerBytes; {
		c.block /= 2
	}
	c.chooseWidths()
	for _, r := range rooms {
		for _, s := range r.users {
			s.slot = c.memory
		}
		c.memory += r.size*c.widest + cacheLine // the gap keeps rooms from competing for the same lines
	}
	for _, s := range c.steps {
		if !s.lanes && s.kind < kindSet {
			s.slot = c.memory
			c.memory += maxRows*8 + cacheLine
		}
	}
}

// chooseWidths gives each Tiles loop tiles of a block, or those of the program that it came from.
func (c *plan) chooseWidths() {
	c.widest = c.block
	for _, s := range c.steps {
		if s.width = c.block; s.kind == kindTiles && s.in.TiledLike != nil {
			s.width, c.pinned = planOf(s.in.TiledLike, c.level).block, true
			c.widest = max(c.widest, s.width)
		}
	}
}

// typeOfSize has the types whose primitives move the bits of any other of their size.
var typeOfSize = [...]vec.Type{1: vec.U8, 2: vec.BF16, 4: vec.F32, 8: vec.F64}

func (c *plan) bind(s *step) {
	for _, arg := range s.args {
		s.sources = append(s.sources, arg.register)
	}
	if s.kind == kindFold || s.kind == kindCumSum {
		s.state = c.totals
		c.totals++
	}
	switch {
	case s.access != nil:
		s.copy, s.stridedCopy = vec.Find(c.level, vec.Copy, s.typ), vec.Find(isa.Portable, vec.Copy, s.typ)
		s.add, s.stridedAdd = vec.Find(c.level, "add", s.typ), vec.Find(isa.Portable, "add", s.typ)
		s.sum, s.reverse = vec.Find(c.level, "sum", s.typ), vec.Find(c.level, vec.Reverse, typeOfSize[s.size])
	case s.kind == kindPosition:
		s.add = vec.Find(c.level, "add", s.typ)
	case s.name == "random":
		s.run = vec.Find(c.level, s.name, s.typ)
	case s.name != "":
		s.run = vec.Find(c.level, s.name, s.args[len(s.args)-1].typ)
	}
}
