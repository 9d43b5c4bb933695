package tiled

import (
	"slices"
	"sync"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// binding is what compile adds to a step.
type binding struct {
	id   int // of its register and its room, and its place in the order of all the steps
	size int // of an element of typ
	// The plain Go forms take any strides.
	run, copy, stridedCopy, stridedAdd vec.Func

	users   []*step
	end     int  // the last step inside a loop
	borrows bool // the load or Get may point its register at the tensor or variable
	packed  bool // the load is used only by steps that pack it, which take any order
	inPlace bool // the Dot adds to the variable that its addend is the Get of
}

// plan is a compiled program.
type plan struct {
	program        *ir.Program
	level          isa.Level
	prologue, body []*step
	steps          []*step // all of them, in order
	ranges         []ir.Value
	grid           []gridDim
	machines       sync.Pool
}

// gridDim is a dimension of the grid.
type gridDim struct {
	dim    int
	source ir.Value // the range that runs over it, or None if nothing uses that
	tile   ir.Value // the same if it has lanes, or else None
	// apart means that programs which differ along it never add to the same element.
	apart bool
}

func compile(p *ir.Program, level isa.Level) *plan {
	l := lower(p)
	prune(l.root)
	c := &plan{program: p, level: level, ranges: p.Ranges()}
	c.number(l.root)
	for _, s := range c.steps {
		c.bind(s)
	}
	for _, s := range c.steps {
		if s.kind == kindLoop {
			s.body = c.chained(s.body)
		}
	}
	c.prologue, c.body = l.root.body[:len(l.root.body)-1], l.grid.body
	for _, dim := range p.Grid {
		c.grid = append(c.grid, c.describe(dim))
	}
	return c
}

// prune drops the steps that nothing needs, and lists the users of the others.
func prune(loop *step) {
	var kept []*step
	for _, s := range slices.Backward(loop.body) {
		if len(s.users) == 0 && s.kind < kindSet {
			continue
		}
		prune(s)
		for operand := range s.operands {
			operand.users = append(operand.users, s)
		}
		kept = append(kept, s)
	}
	slices.Reverse(kept)
	loop.body = kept
}

func (c *plan) number(loop *step) {
	for _, s := range loop.body {
		s.id, s.size = len(c.steps), s.typ.Size()
		c.steps = append(c.steps, s)
		c.number(s)
		s.end = len(c.steps) - 1
	}
}

// lastUse returns when the value of s is last read. One that a loop uses must outlast the whole loop.
func lastUse(s *step) (last int) {
	for _, user := range s.users {
		last = max(last, user.end)
		if user.kind == kindPack { // which may leave it where it is
			last = max(last, lastUse(user))
		}
		for loop := user.loop; loop.loop != nil && loop.id > s.id; loop = loop.loop {
			last = max(last, loop.end)
		}
	}
	return last
}

func (c *plan) bind(s *step) {
	bits := s.typ // the copies of floats are in assembly, and move any bits of their size
	if float, ok := map[int]vec.Type{4: vec.F32, 8: vec.F64}[s.size]; ok {
		bits = float
	}
	s.copy, s.stridedCopy = vec.Find(c.level, vec.Copy, bits), vec.Find(isa.Portable, vec.Copy, s.typ)
	switch s.kind {
	case kindPointwise:
		typ := s.args[len(s.args)-1].typ
		if s.name == ir.OpRandom.String() {
			typ = s.typ
		}
		s.run = vec.Find(c.level, s.name, typ)
	case kindReduce:
		name := map[ir.Op]string{ir.OpSumAlong: "sum", ir.OpMaxAlong: "max", ir.OpMinAlong: "min"}[s.in.Op]
		if downRows(s) {
			name = s.in.Op.Combiner().String()
		}
		s.run = vec.Find(c.level, name, s.typ)
	case kindWrite:
		s.run, s.stridedAdd = vec.Find(c.level, "add", s.typ), vec.Find(isa.Portable, "add", s.typ)
	case kindLoad:
		s.borrows = !c.program.Tensors[s.in.Ref].Written()
		s.packed = !slices.ContainsFunc(s.users, func(user *step) bool { return user.kind != kindPack })
	case kindGet:
		s.borrows = !slices.ContainsFunc(c.steps[s.id:lastUse(s)+1], func(t *step) bool {
			return t.kind == kindSet && t.args[0] == s.args[0] || t.inPlace && t.args[2].args[0] == s.args[0] && t.args[2] != s
		})
	}
}

// downRows reports whether a reduction combines the rows of a tile.
func downRows(s *step) bool { return len(s.shape) == 1 && s.args[0].shape[0] == s.in.Along }

func (c *plan) describe(dim int) gridDim {
	p := c.program
	g := gridDim{dim: dim, tile: p.GridTile(dim), apart: true}
	g.source = ir.Value(slices.IndexFunc(p.Instrs, func(in ir.Instr) bool { return (in.Op == ir.OpGrid || in.Op == ir.OpGridTiles) && in.Ref == dim }))
	for _, add := range p.Instrs {
		if add.Op != ir.OpAtomicAdd {
			continue
		}
		// All the adds to its tensor must index one axis by this dimension's range.
		axis := slices.Index(add.Index, g.source)
		g.apart = g.apart && axis >= 0 && !slices.ContainsFunc(p.Instrs, func(other ir.Instr) bool {
			return other.Op == add.Op && other.Ref == add.Ref && other.Index[axis] != add.Index[axis]
		})
	}
	return g
}
