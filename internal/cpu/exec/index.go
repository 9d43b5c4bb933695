package exec

import (
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// Indices are lowered so that they seldom need a vector of 64-bit integers.

// compare emits a comparison. That of a tile's index with what is the same along that tile is one of small floats.
func (l *lowerer) compare(op ir.Op, args ...*step) *step {
	for i, index := range args {
		if other := args[1-i]; index.ramp && index.offset == nil && index.in.Op != ir.OpWhole && !other.shape.has(index.cursor) {
			args[i] = l.emit(&step{kind: kindLanes, shape: index.shape, typ: vec.F32})
			args[1-i] = l.emit(&step{kind: kindPlace, shape: other.shape, typ: vec.F32, args: []*step{other}, cursor: index.cursor})
			break
		}
	}
	return l.apply(op.String(), vec.Mask, args...)
}

// within returns whether the index of a loop is from one bound up to another.
func (l *lowerer) within(loop ir.Value, from, to *step) *step {
	if l.inside[loop] {
		return l.yes
	}
	return l.apply("and", vec.Mask, l.compare(ir.OpLe, from, l.values[loop]), l.compare(ir.OpLt, l.values[loop], to))
}

// shift adds a uniform value to a ramp, or subtracts one.
func (l *lowerer) shift(op ir.Op, ramp, by *step) *step {
	s := l.apply(op.String(), vec.I64, ramp, by)
	s.ramp, s.cursor, s.falls, s.offset = true, ramp.cursor, ramp.falls, l.apply(op.String(), vec.I64, l.offsetOf(ramp), by)
	return s
}

// mirror subtracts a ramp from a uniform value.
func (l *lowerer) mirror(from, ramp *step) *step {
	s := l.apply("sub", vec.I64, from, ramp)
	s.ramp, s.cursor, s.falls, s.offset = true, ramp.cursor, !ramp.falls, l.apply("sub", vec.I64, from, l.offsetOf(ramp))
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
	s.kind, s.access, s.typ = [...]kind{kindLoad, kindStore, kindAdd, kindRaise}[in.Op-ir.OpLoad], a, vec.Type(l.p.Tensors[in.Ref].DType)
	if loop := l.p.TilesAround(v); loop != ir.None {
		a.pass = l.cursors[loop]
	}
	for _, w := range in.Index {
		switch r, by := l.p.Unshifted(w); {
		case by != ir.None:
			a.axes, a.pads = append(a.axes, axis{cursor: l.cursors[r], value: l.values[by], pads: true}), true
		case r != ir.None:
			a.axes = append(a.axes, axis{cursor: l.cursors[r]})
		case l.values[w].ramp:
			a.axes, a.checked = append(a.axes, axis{cursor: l.values[w].cursor, value: l.offsetOf(l.values[w]), falls: l.values[w].falls}), true
		default:
			a.axes, a.checked, a.scatter = append(a.axes, axis{value: l.values[w]}), true, a.scatter || l.values[w].lanes()
		}
	}
	if in.Mask != ir.None && l.values[in.Mask] != l.yes {
		a.mask = l.values[in.Mask]
	}
	// Where a load cannot stray, it is quicker to read everything and then to select.
	var selection *step
	if s.kind == kindLoad && !a.checked {
		selection, a.mask = a.mask, nil
	}
	a.checked, a.scatter = a.checked || a.pads || a.mask != nil, a.scatter || a.mask != nil && a.mask.lanes()
	if s.kind != kindLoad {
		s.args[0] = l.convert(s.args[0], s.typ)
		return l.emit(s)
	}
	if h := l.halos[v]; h != nil {
		return l.window(s, h)
	}
	value := l.convert(l.emit(s), vec.Computed(in.Type))
	if selection != nil {
		return l.apply("where", value.typ, selection, value, l.constant(value.typ, ir.Number{}))
	}
	return value
}
