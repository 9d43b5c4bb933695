package exec

import (
	"math"
	"slices"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// lowerer turns a program into steps. The root is a loop that runs once for each worker,
// and the last step in it is grid, which runs once for each block.
type lowerer struct {
	p          *ir.Program
	root, grid *step
	loop       *step
	values     []*step

	cursors   []int      // of each range
	ranges    []ir.Value // at each cursor, or None
	laneRange ir.Value   // gives the lanes of every tile that has it, unless it is None

	halos map[ir.Value]*halo
	packs map[packing]*step
	// In a branch that needs no mask, every OpWithin is the constant yes.
	yes    *step
	inside map[ir.Value]bool // for each open loop whose bounds vary, whether its branch is such a one
}

func lower(p *ir.Program, laneRange ir.Value) *lowerer {
	l := &lowerer{
		p: p, root: &step{kind: kindLoop}, values: make([]*step, len(p.Instrs)), laneRange: laneRange,
		halos: findHalos(p), packs: map[packing]*step{}, inside: map[ir.Value]bool{},
	}
	l.assignCursors()
	l.yes = l.constant(vec.Mask, ir.Number{Int: 1})
	l.loop = l.root
	l.grid = l.nest(&step{kind: kindLoop}, func() { l.block(p.Body) })
	return l
}

func (l *lowerer) assignCursors() {
	p := l.p
	l.cursors, l.ranges = make([]int, len(p.Instrs)), slices.Repeat([]ir.Value{ir.None}, gridCursor+len(p.Grid))
	for v := range ir.Value(len(p.Instrs)) {
		switch in := p.At(v); {
		case in.Op == ir.OpGrid || in.Op == ir.OpGridTiles:
			l.cursors[v] = gridCursor + slices.Index(p.Grid, in.Ref)
			l.ranges[l.cursors[v]] = v
		case in.Op == ir.OpTiles && !p.Tiled:
			l.cursors[v] = passCursor
		case p.InRange(v):
			l.cursors[v], l.ranges = len(l.ranges), append(l.ranges, v)
		}
	}
}

// shapeOf returns the shape of a value that has lanes along some ranges, which are in the order of the IR.
func (l *lowerer) shapeOf(ranges ir.Shape) shape {
	switch {
	case len(ranges) == 0:
		return shape{}
	case len(ranges) == 1:
		return shape{lane: l.cursors[ranges[0]]}
	case ranges[0] == l.laneRange:
		return shape{row: l.cursors[ranges[1]], lane: l.cursors[ranges[0]]}
	}
	return shape{row: l.cursors[ranges[0]], lane: l.cursors[ranges[1]]}
}

// union returns the shape to which two are broadcast.
func (l *lowerer) union(s, t shape) shape {
	switch {
	case s.row != noCursor || t.lane == noCursor || s == t:
		return s
	case t.row != noCursor || s.lane == noCursor:
		return t
	}
	return l.shapeOf(l.p.Union(ir.Shape{l.ranges[s.lane]}, ir.Shape{l.ranges[t.lane]}))
}

// nest has fill emit the body of a loop. The loop joins its own parent afterwards, behind what was hoisted out of it.
func (l *lowerer) nest(loop *step, fill func()) *step {
	loop.loop, l.loop = l.loop, loop
	fill()
	l.loop = loop.loop
	return l.emit(loop)
}

func (l *lowerer) block(body []ir.Value) {
	for _, v := range body {
		l.values[v] = l.instruction(v, l.p.At(v))
	}
}

func (l *lowerer) emit(s *step) *step { return emitIn(l.loop, s) }

func emitIn(loop, s *step) *step {
	s.loop, loop.body = loop, append(loop.body, s)
	return s
}

func (l *lowerer) instruction(v ir.Value, in *ir.Instr) *step {
	s := &step{shape: l.shapeOf(in.Shape), typ: vec.Computed(in.Type), ref: in.Ref, in: in}
	for _, arg := range in.Args {
		s.args = append(s.args, l.values[arg])
	}
	switch op := in.Op; {
	case op <= ir.OpSize:
		s.kind = [...]kind{ir.OpConst: kindConst, ir.OpScalar: kindScalar, ir.OpSize: kindSize}[op]
		return emitIn(l.root, s)
	case op.IsLoop():
		return l.repeat(v, s)
	case l.p.InRange(v):
		return l.position(v)
	case op.IsAccess():
		return l.touch(v, s)
	case op == ir.OpWithin:
		return l.within(in.Parent, s.args[0], s.args[1])
	case op == ir.OpVar, op == ir.OpGet:
		s.kind, s.name = kindVar+kind(op-ir.OpVar), vec.Copy
	case op == ir.OpSet:
		s.kind, s.name, s.typ = kindSet, vec.Copy, s.args[0].typ
	case op == ir.OpCumSum:
		s.kind = kindCumSum
	case op == ir.OpDot:
		l.dot(s)
	case op.Reduces():
		l.reduction(s)
	default:
		return l.pointwise(in, s.args)
	}
	return l.emit(s)
}

func (l *lowerer) reduction(s *step) {
	op := s.in.Op
	s.kind, s.cursor = kindReduce, l.cursors[s.in.Along]
	s.name = map[ir.Op]string{ir.OpSumAlong: "sum", ir.OpMaxAlong: "max", ir.OpMinAlong: "min"}[op.Along()]
	switch {
	case op.IsFold():
		s.kind = kindFold
	case l.p.Tiled:
		s.over, s.args = l.shapeOf(l.p.At(s.in.Args[0]).Shape), append(s.args, l.constant(s.typ, ir.Identity(op)))
	}
}

func (l *lowerer) position(r ir.Value) *step {
	in := l.p.At(r)
	s := &step{kind: kindPosition, shape: l.shapeOf(in.Shape), typ: vec.I64, cursor: l.cursors[r], in: in}
	if in.Lanes() {
		s.slope = 1
	}
	return l.emit(s)
}

func (l *lowerer) repeat(v ir.Value, loop *step) *step {
	in := loop.in
	if loop.kind, loop.shape, loop.cursor = kindTiles, (shape{}), l.cursors[v]; in.Op == ir.OpLoop {
		loop.kind = kindLoop
	}
	body := func() {
		l.values[v] = l.position(v)
		l.block(in.Body)
	}
	if len(in.Args) <= 2 {
		return l.nest(loop, body)
	}
	// Inside a masked branch a loop has one branch alone, or each level of nesting would double the steps.
	branches := []bool{true, false}
	for _, inside := range l.inside {
		if !inside {
			branches = []bool{false}
		}
	}
	defer delete(l.inside, v)
	return l.nest(loop, func() {
		for _, l.inside[v] = range branches {
			l.nest(&step{kind: kindBranch}, body)
		}
	})
}

// apply emits a pointwise step in the outermost loop where its operands are known.
func (l *lowerer) apply(name string, typ vec.Type, args ...*step) *step {
	s := &step{name: name, typ: typ, args: args}
	for _, arg := range args {
		s.shape = l.union(s.shape, arg.shape)
	}
	loop := l.loop
	for loop != l.root && !slices.ContainsFunc(args, func(arg *step) bool { return arg.home() == loop }) {
		loop = loop.loop
	}
	return emitIn(loop, s)
}

// home returns the loop in whose body the value of s can be used.
func (s *step) home() *step {
	if s.kind == kindFold {
		return s.loop.loop
	}
	return s.loop
}

func (l *lowerer) constant(typ vec.Type, n ir.Number) *step {
	return emitIn(l.root, &step{kind: kindConst, typ: typ, in: &ir.Instr{Number: n}})
}

func (l *lowerer) convert(x *step, to vec.Type) *step {
	switch short := to == vec.BF16 || to == vec.F16 || to == vec.I32 || to == vec.U8; {
	case x.typ == to:
		return x
	case short && x.name == vec.To(x.typ) && x.args[0].typ == to:
		return x.args[0] // it was widened from this very type
	case to == vec.F32 && x.widens(vec.U8): // one primitive does this and the next case, with no lanes of 64 bits between
		x = x.args[0]
	case to == vec.U8 && x.limits("minimum", math.MaxUint8) && x.args[0].limits("maximum", 0) && x.args[0].args[0].widens(vec.F32):
		x = x.args[0].args[0].args[0]
	}
	return l.apply(vec.To(to), to, x)
}

// widens reports whether s converts a value of that type to int64.
func (s *step) widens(from vec.Type) bool { return s.name == vec.To(vec.I64) && s.args[0].typ == from }

// limits reports whether s is the named extreme of an integer and that bound.
func (s *step) limits(name string, bound int64) bool {
	return s.name == name && s.typ == vec.I64 && s.args[1].kind == kindConst && s.args[1].in.Number.Int == bound
}

func (l *lowerer) pointwise(in *ir.Instr, args []*step) *step {
	op, typ, last := in.Op, vec.Computed(in.Type), args[len(args)-1]
	if op == ir.OpShift {
		op = ir.OpAdd
	}
	switch {
	case op == ir.OpCopy, op == ir.OpBroadcast, op == ir.OpAnd && last == l.yes: // each step broadcasts its operands
		return args[0]
	case (op == ir.OpAnd || op == ir.OpWhere) && args[0] == l.yes:
		return args[1]
	case op == ir.OpCast && typ == vec.Mask:
		return l.convert(args[0], typ)
	case op == ir.OpCast:
		return l.convert(l.convert(l.convert(args[0], typ), vec.Type(in.DType)), typ)
	case op == ir.OpPow && last.kind == kindConst:
		if power := l.smallPower(args[0], last.in.Number.Float); power != nil {
			return power
		}
	case op.IsComparison():
		return l.compare(op, args[0], last)
	}
	if s := l.ramp(op, args...); s != nil {
		return s
	}
	s := l.apply(op.String(), typ, args...)
	s.contracted = in.Contracted
	return s
}

func (l *lowerer) smallPower(x *step, exponent float64) *step {
	switch exponent {
	case -1:
		return l.apply("div", x.typ, l.constant(x.typ, ir.Number{Float: 1}), x)
	case 1:
		return x
	case 2, 3:
		return l.apply("mul", x.typ, l.smallPower(x, exponent-1), x)
	}
	return nil
}
