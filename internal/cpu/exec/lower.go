package exec

import (
	"slices"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// kind is what a step does.
type kind uint8

const (
	kindPointwise kind = iota // the primitive name
	kindConst
	kindScalar
	kindSize
	kindPosition // the index of the grid or of a loop
	kindLanes    // each lane's place in the tile, as a float32
	kindPlace    // the place in the tile of the index args[0], as a float32, clamped to just outside
	kindLoad
	kindReduce // the primitive name over the tile
	kindFold   // the same over the whole dimension
	kindCumSum
	kindVar
	kindGet
	// The steps from here on are kept even if nothing uses them.
	kindSet
	kindStore
	kindAdd
	kindLoop
	kindTiles
)

// step is one instruction of the register program.
type step struct {
	kind  kind
	lanes bool
	typ   vec.Type // of the result, or of the tensor's elements
	name  string   // of the primitive
	args  []*step
	ref   int // a tensor, a scalar, a dimension or a place in machine.position
	in    *ir.Instr
	loop  *step // around this step

	contracted bool // a product that the sum which uses it does not round
	width      int  // of a Tiles loop: the most lanes in a tile

	body   []*step // of a loop
	cursor int     // of a loop: its place in machine.position
	access *access

	// A ramp is the Tiles loop's index plus the uniform offset, if any, or the offset less that index if it falls.
	// It addresses neighbouring elements.
	ramp, falls bool
	offset      *step

	binding
}

// access holds what a load, a store or an atomic add needs besides its value.
type access struct {
	source  ir.Value
	axes    []axis
	mask    *step
	checked bool // there is a mask, or an index that may be out of range
	scatter bool // the mask or an index may differ from lane to lane
}

// axis is an index: the sum of a position, unless cursor is negative, and a value, unless that is nil.
type axis struct {
	cursor int
	value  *step
	falls  bool // the position is subtracted
}

// sign is what the position is multiplied by.
func (a axis) sign() int {
	if a.falls {
		return -1
	}
	return 1
}

// Places in machine.position: that of the tile, then those of the grid's dimensions, then those of Loops.
const laneCursor, gridCursor = 0, 1

// operands yields the steps whose values s reads.
func (s *step) operands(yield func(*step) bool) {
	list := s.args
	if s.access != nil {
		list = append(slices.Clip(list), s.access.mask)
		for _, a := range s.access.axes {
			list = append(list, a.value)
		}
	}
	for _, operand := range list {
		if operand != nil && !yield(operand) {
			return
		}
	}
}

// lowerer turns a program into steps. The root is a loop that runs once for each worker,
// and the last step in it is grid, which runs once for each block of rows.
type lowerer struct {
	p          *ir.Program
	root, grid *step
	loop       *step
	values     []*step
	cursors    int
}

func lower(p *ir.Program) *lowerer {
	l := &lowerer{p: p, root: &step{kind: kindLoop}, values: make([]*step, len(p.Instrs)), cursors: gridCursor + len(p.Grid)}
	l.grid = &step{kind: kindLoop, loop: l.root}
	l.block(l.grid, p.Body)
	return l
}

// block fills the body of a loop. The loop joins its own parent afterwards, behind what was hoisted out of it.
func (l *lowerer) block(loop *step, body []ir.Value) {
	l.loop = loop
	for _, v := range body {
		l.values[v] = l.instruction(v, l.p.At(v))
	}
	l.loop = loop.loop
	l.loop.body = append(l.loop.body, loop)
}

func (l *lowerer) emit(s *step) *step { return emitIn(l.loop, s) }

func emitIn(loop, s *step) *step {
	s.loop, loop.body = loop, append(loop.body, s)
	return s
}

func (l *lowerer) instruction(v ir.Value, in *ir.Instr) *step {
	s := &step{lanes: in.Lanes(), typ: vec.Computed(in.Type), ref: in.Ref, in: in}
	for _, arg := range in.Args {
		s.args = append(s.args, l.values[arg])
	}
	switch op := in.Op; {
	case op <= ir.OpSize:
		s.kind = [...]kind{ir.OpConst: kindConst, ir.OpScalar: kindScalar, ir.OpSize: kindSize}[op]
		return emitIn(l.root, s)
	case op == ir.OpGrid:
		s.kind, s.cursor = kindPosition, gridCursor+slices.Index(l.p.Grid, in.Ref)
	case op.IsLoop():
		return l.repeat(v, in)
	case op.IsAccess():
		return l.touch(v, s)
	case op == ir.OpVar, op == ir.OpGet:
		s.kind, s.name = kindVar+kind(op-ir.OpVar), vec.Copy
	case op == ir.OpSet:
		s.kind, s.name, s.typ = kindSet, vec.Copy, s.args[0].typ
	case op == ir.OpCumSum:
		s.kind = kindCumSum
	case op.CrossesLanes():
		s.kind, s.name = kindReduce, reductions[op]
		if op.IsFold() {
			s.kind = kindFold
		}
	default:
		return l.pointwise(in, s.args)
	}
	return l.emit(s)
}

var reductions = [...]string{
	ir.OpSum: "sum", ir.OpMax: "max", ir.OpMin: "min", ir.OpArgMax: "max", ir.OpArgMin: "min",
	ir.OpTileSum: "sum", ir.OpTileMax: "max", ir.OpTileMin: "min",
}

func (l *lowerer) repeat(v ir.Value, in *ir.Instr) *step {
	loop := &step{kind: kindTiles, ref: in.Ref, in: in, loop: l.loop, cursor: laneCursor}
	if in.Op == ir.OpLoop {
		loop.kind, loop.cursor = kindLoop, l.cursors
		l.cursors++
	}
	l.values[v] = emitIn(loop, &step{kind: kindPosition, typ: vec.I64, cursor: loop.cursor, lanes: in.Lanes(), ramp: in.Lanes()})
	l.block(loop, in.Body)
	return l.values[v]
}

// apply emits a pointwise step in the outermost loop where its operands are known.
func (l *lowerer) apply(name string, typ vec.Type, args ...*step) *step {
	s := &step{name: name, typ: typ, args: args}
	s.lanes = slices.ContainsFunc(args, func(arg *step) bool { return arg.lanes })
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
	}
	return l.apply(vec.To(to), to, x)
}

func (l *lowerer) pointwise(in *ir.Instr, args []*step) *step {
	typ, last := vec.Computed(in.Type), args[len(args)-1]
	switch op := in.Op; {
	case op == ir.OpCopy:
		return args[0]
	case op == ir.OpCast && typ == vec.Mask:
		return l.convert(args[0], typ)
	case op == ir.OpCast:
		return l.convert(l.convert(l.convert(args[0], typ), vec.Type(in.DType)), typ)
	case op == ir.OpPow && last.kind == kindConst:
		if power := l.smallPower(args[0], last.in.Number.Float); power != nil {
			return power
		}
	case op.IsComparison():
		l.compareInTile(args)
	case op == ir.OpAdd && last.ramp && !args[0].lanes:
		return l.shift(op, last, args[0])
	case (op == ir.OpAdd || op == ir.OpSub) && args[0].ramp && !last.lanes:
		return l.shift(op, args[0], last)
	case op == ir.OpSub && last.ramp && !args[0].lanes:
		return l.mirror(args[0], last)
	}
	s := l.apply(in.Op.String(), typ, args...)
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

// compareInTile rewrites the comparison of the lanes' index with a uniform value
// as one of small floats, which needs no vector of 64-bit indices.
func (l *lowerer) compareInTile(args []*step) {
	for i, index := range args {
		if other := args[1-i]; index.ramp && index.offset == nil && !other.lanes {
			args[i] = l.emit(&step{kind: kindLanes, typ: vec.F32, lanes: true})
			args[1-i] = l.emit(&step{kind: kindPlace, typ: vec.F32, args: []*step{other}})
			return
		}
	}
}

// shift adds a uniform value to a ramp, or subtracts one.
func (l *lowerer) shift(op ir.Op, ramp, by *step) *step {
	s := l.apply(op.String(), vec.I64, ramp, by)
	s.ramp, s.falls, s.offset = true, ramp.falls, l.apply(op.String(), vec.I64, l.offsetOf(ramp), by)
	return s
}

// mirror subtracts a ramp from a uniform value.
func (l *lowerer) mirror(from, ramp *step) *step {
	s := l.apply("sub", vec.I64, from, ramp)
	s.ramp, s.falls, s.offset = true, !ramp.falls, l.apply("sub", vec.I64, from, l.offsetOf(ramp))
	return s
}

func (l *lowerer) offsetOf(ramp *step) *step {
	if ramp.offset == nil {
		return l.constant(vec.I64, ir.Number{})
	}
	return ramp.offset
}

// touch emits an access. Those move elements as they are, so conversions are steps of their own.
func (l *lowerer) touch(v ir.Value, s *step) *step {
	in, a := s.in, &access{source: v}
	s.kind, s.access, s.typ = [...]kind{kindLoad, kindStore, kindAdd}[in.Op-ir.OpLoad], a, vec.Type(l.p.Tensors[in.Ref].DType)
	for _, w := range in.Index {
		switch index := l.values[w]; {
		case l.p.InRange(w):
			a.axes = append(a.axes, axis{cursor: index.cursor})
		case index.ramp:
			a.axes, a.checked = append(a.axes, axis{laneCursor, index.offset, index.falls}), true
		default:
			a.axes, a.checked, a.scatter = append(a.axes, axis{cursor: -1, value: index}), true, a.scatter || index.lanes
		}
	}
	// Where a load cannot stray, it is quicker to read everything and then to select.
	selects := in.Mask != ir.None && s.kind == kindLoad && !a.checked
	if in.Mask != ir.None && !selects {
		a.mask = l.values[in.Mask]
		a.checked, a.scatter = true, a.scatter || a.mask.lanes
	}
	if s.kind != kindLoad {
		s.args[0] = l.convert(s.args[0], s.typ)
		return l.emit(s)
	}
	value := l.convert(l.emit(s), vec.Computed(in.Type))
	if selects {
		return l.apply("where", value.typ, l.values[in.Mask], value, l.constant(value.typ, ir.Number{}))
	}
	return value
}
