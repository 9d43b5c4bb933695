package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
	"github.com/slate/slate/internal/storage"
)

// mapElements fills out with the results of f, of the given types, and records that.
// A result is written over an input that ends with the op, if nothing else needs that.
func (c call) mapElements(f *pointwise.Function, scalars []ir.Number, in, out []*Tensor, types []dtype.DType) {
	shape := c.arranged(c.broadcast(in), in...)
	var m mapping
	if slices.ContainsFunc(types, dtype.DType.IsFloat) {
		m = c.recordMap(f, scalars, in)
	}
	for k, d := range types {
		spare := slices.IndexFunc(in, func(t *Tensor) bool { return c.owns(t) && c.fits(t, d, shape) })
		if spare < 0 && c.profiler != nil {
			c.noteRefusals(in, out[:k], d, shape)
		}
		out[k] = c.inheritOrAllocate(in, spare, d, shape)
	}
	c.evaluate(f, scalars, in, out...)
	for k, t := range out {
		if t.fresh(); m.n != nil {
			m.saveResult(k, t, m.attach(t), t.l)
		}
	}
}

// broadcast returns the packed layout of the shape that tensors broadcast to.
func (s *Scope) broadcast(tensors []*Tensor) *layout.Layout {
	l := tensors[0].l
	for _, t := range tensors[1:] {
		if !t.l.SameShape(l) {
			joint, ok := layout.Broadcast(l, t.l)
			if !ok {
				s.fail(ErrShape, "the shapes do not broadcast: counting from the end, sizes must be equal or 1")
			}
			l = s.rowMajor(joint.Shape()...)
		} else if !l.Contiguous() {
			l = t.l // which may be packed already
		}
	}
	return s.packed(l)
}

// evaluate runs f outside autograd.
func (s *Scope) evaluate(f *pointwise.Function, scalars []ir.Number, in []*Tensor, out ...*Tensor) {
	views := make([]storage.View, 0, few)
	for _, t := range out {
		views = append(views, t.view())
	}
	for _, t := range in {
		views = append(views, t.view())
	}
	s.must(s.mem.Map(f, scalars, views...))
}

// mapping is the node of a pointwise function.
type mapping struct {
	draft
	derivative *pointwise.Derivative
}

// recordMap starts the node of f, and saves the inputs that its derivative reads.
func (s *Scope) recordMap(f *pointwise.Function, scalars []ir.Number, in []*Tensor) mapping {
	if !s.recording(in...) {
		return mapping{}
	}
	var wanted uint64
	for i, t := range in {
		if t.tracked() {
			wanted |= 1 << i
		}
	}
	derivative := f.Derivative(wanted)
	d := s.record(func(b *backprop) { mapBackward(b, derivative, scalars) }, in...)
	for _, source := range derivative.Saved {
		if source < len(in) {
			d.save(in[source])
		} else {
			d.save(nil)
		}
	}
	return mapping{d, derivative}
}

// saveResult saves result k, which is the view at of from, if the derivative reads it.
func (m mapping) saveResult(k int, t *Tensor, from edge, at *layout.Layout) {
	if i := slices.Index(m.derivative.Saved, len(m.n.Inputs)+k); i >= 0 {
		m.n.Op.saved[i] = saved{claim: t.st.Claim(t.l), from: from, at: at}
	}
}

func mapBackward(b *backprop, derivative *pointwise.Derivative, scalars []ir.Number) {
	types := make([]dtype.DType, 0, few)
	for i, source := range derivative.Grads {
		if source.Computed {
			types = append(types, b.n.Op.inputs[i].dtype)
		} else if source.Passed && b.needs(i) {
			b.give(i, b.sumTo(b.grad(source.Index), b.shapeOf(i)))
		}
	}
	if derivative.Function == nil {
		return
	}
	in := make([]*Tensor, 0, few)
	for k := range b.grads {
		in = append(in, b.grad(k))
	}
	for i := range derivative.Saved {
		in = append(in, b.saved(i))
	}
	out := append(make([]*Tensor, 0, few), make([]*Tensor, len(types))...)
	if b.recorded() && !derivative.Function.DerivativeFits() {
		b.mapInSteps(derivative.Function, scalars, in, out)
	} else {
		b.asOp().mapElements(derivative.Function, scalars, in, out, types)
	}
	for i, source := range derivative.Grads {
		if source.Computed && b.needs(i) {
			b.give(i, b.sumTo(out[source.Index], b.shapeOf(i)))
		}
	}
}

// mapInSteps is mapElements with a node for each op of f. Derivatives grow with their order, and
// this is what keeps each within one kernel. The results are in the types that f computes in.
func (s *Scope) mapInSteps(f *pointwise.Function, scalars []ir.Number, in, out []*Tensor) {
	types := make([]dtype.DType, len(in))
	for i, t := range in {
		types[i] = t.dtype
	}
	steps, outputs := f.Steps(types)
	values := slices.Clone(in)
	for _, step := range steps {
		values = append(values, s.mapStep(step, scalars, values))
	}
	for k, number := range outputs {
		out[k] = values[number]
	}
}

// mapStep is an op of its own, so that it overwrites no value that a later step reads.
func (s *Scope) mapStep(step pointwise.Step, scalars []ir.Number, values []*Tensor) *Tensor {
	c := s.begin("")
	defer c.end()
	in := make([]*Tensor, len(step.Operands))
	for i, number := range step.Operands {
		in[i] = values[number]
	}
	var out [1]*Tensor
	c.mapElements(step.Function, scalars, in, out[:], []dtype.DType{step.Type})
	return c.yield(out[0])
}
