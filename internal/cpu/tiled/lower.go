package tiled

import (
	"slices"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// kind is what a step does.
type kind uint8

const (
	kindPointwise kind = iota // the primitive name
	kindNumber                // a constant, a scalar or a size
	kindIndex                 // the indices of a range
	kindWithin
	kindLoad
	kindWindow // the part of the load args[0] that starts at a corner
	kindGet
	kindPack // the right factor of a product
	kindChain
	kindReduce
	kindDot
	kindVar
	// The steps from here on are kept even if nothing uses them.
	kindSet
	kindWrite
	kindLoop
)

// extent counts rows and columns. A value of one dimension has one row.
type extent struct{ rows, columns int }

// step is one instruction of the register program.
type step struct {
	kind   kind
	shape  ir.Shape
	margin extent   // the lanes that it has beyond those of its shape
	typ    vec.Type // of the result, or of the tensor's elements
	name   string   // of the primitive
	args   []*step
	source ir.Value
	in     *ir.Instr
	loop   *step // around this step
	body   []*step
	access *access
	corner extent
	chain  *chain

	binding
}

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

// lowerer turns a program into steps. The root runs once for each worker, and its last step, grid, once for each program.
type lowerer struct {
	p                *ir.Program
	root, grid, loop *step
	values           []*step
	uses             []int
	halos            map[ir.Value]*halo
}

func lower(p *ir.Program) *lowerer {
	l := &lowerer{p: p, root: &step{kind: kindLoop}, values: make([]*step, len(p.Instrs)), uses: p.Uses(), halos: findHalos(p)}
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
	s := &step{shape: in.Shape, typ: vec.Computed(in.Type), name: in.Op.String(), source: v, in: in}
	for _, arg := range in.Args {
		s.args = append(s.args, l.values[arg])
	}
	switch op := in.Op; {
	case op <= ir.OpSize:
		s.kind = kindNumber
		return emitIn(l.root, s)
	case op.IsLoop():
		s.kind, s.loop = kindLoop, l.loop
		l.values[v] = emitIn(s, &step{kind: kindIndex, shape: in.Shape, typ: vec.I64, source: v})
		l.block(s, in.Body)
		return l.values[v]
	case l.p.InRange(v):
		s.kind = kindIndex
	case op.IsAccess():
		return l.touch(s)
	case op == ir.OpVar:
		s.kind = kindVar
	case op == ir.OpGet:
		s.kind = kindGet
	case op == ir.OpSet:
		s.kind, s.typ = kindSet, s.args[0].typ
	case op == ir.OpWithin:
		s.kind = kindWithin
	case op == ir.OpDot:
		left, right := l.p.Factors(in)
		s.kind, s.args[0], s.args[1] = kindDot, l.values[left], l.pack(l.values[right], in)
		s.inPlace = l.p.Accumulator(v, l.uses) != ir.None
	case op.Reduces():
		s.kind = kindReduce
	default:
		return l.pointwise(s)
	}
	return l.emit(s)
}

// pack returns the step that lays out the right factor of a Dot, in the loop where that is defined. It widens as it goes.
func (l *lowerer) pack(x *step, dot *ir.Instr) *step {
	typ := x.typ
	if x.name == vec.To(vec.F32) && x.args[0].typ.Size() == 2 && x.margin == (extent{}) {
		x = x.args[0]
	}
	return emitIn(x.loop, &step{kind: kindPack, shape: ir.Shape{dot.Along, dot.Shape[1]}, typ: typ, args: []*step{x}})
}

func (l *lowerer) convert(x *step, to vec.Type) *step {
	switch short := to == vec.BF16 || to == vec.F16 || to == vec.I32 || to == vec.U8; {
	case x.typ == to:
		return x
	case short && x.name == vec.To(x.typ) && x.args[0].typ == to:
		return x.args[0] // it was widened from this very type
	}
	return l.emit(&step{shape: x.shape, margin: x.margin, typ: to, name: vec.To(to), args: []*step{x}})
}

func (l *lowerer) pointwise(s *step) *step {
	switch in := s.in; in.Op {
	case ir.OpCopy:
		return s.args[0]
	case ir.OpBroadcast:
		s.name = vec.Copy
	case ir.OpShift:
		s.name = ir.OpAdd.String()
	case ir.OpCast:
		if s.typ == vec.Mask {
			return l.convert(s.args[0], s.typ)
		}
		return l.convert(l.convert(l.convert(s.args[0], s.typ), vec.Type(in.DType)), s.typ)
	case ir.OpAdd, ir.OpSub:
		for i, arg := range in.Args {
			if product := l.p.Product(arg); product != nil {
				if s.name = vec.MulAdd; in.Op == ir.OpSub {
					s.name = []string{vec.MulSub, vec.NegMulAdd}[i]
				}
				s.args = []*step{l.values[product.Args[0]], l.values[product.Args[1]], s.args[1-i]}
			}
		}
	}
	return l.emit(s)
}

// touch emits an access. Those move elements as they are, so conversions are steps of their own.
func (l *lowerer) touch(s *step) *step {
	in, a := s.in, new(access)
	s.kind, s.access, s.typ = kindLoad, a, vec.Type(l.p.Tensors[in.Ref].DType)
	checked := false
	for _, index := range in.Index {
		switch r, by := l.p.Unshifted(index); {
		case r == ir.None:
			a.axes, checked = append(a.axes, axis{along: r, value: l.values[index]}), true
		case by == ir.None:
			a.axes = append(a.axes, axis{along: r})
		default:
			a.axes = append(a.axes, axis{along: r, value: l.values[by]})
		}
	}
	// Where a load cannot fault, it is quicker to read everything and then to select.
	selects := in.Mask != ir.None && in.Op == ir.OpLoad && !checked && len(l.p.At(in.Mask).Shape) > 0 && !l.p.Tensors[in.Ref].Written()
	if in.Mask != ir.None && !selects {
		a.mask = l.values[in.Mask]
	}
	if in.Op != ir.OpLoad {
		s.kind, s.args[0] = kindWrite, l.convert(s.args[0], s.typ)
		return l.emit(s)
	}
	if h := l.halos[s.source]; h != nil {
		return l.window(s, h)
	}
	value := l.convert(l.emit(s), vec.Computed(in.Type))
	if !selects {
		return value
	}
	zero := emitIn(l.root, &step{kind: kindNumber, typ: value.typ, in: &ir.Instr{Op: ir.OpConst}})
	return l.emit(&step{shape: s.shape, typ: value.typ, name: ir.OpWhere.String(), args: []*step{l.values[in.Mask], value, zero}})
}
