package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
	"github.com/slate/slate/internal/storage"
)

// apply returns a row of the pointwise table applied to args, of which the first is a tensor.
func apply(name string, op pointwise.Op, args ...arg) *Tensor {
	tensors := tensorsOf(make([]*Tensor, 0, 3), args)
	if tr := tracerOf(tensors); tr != nil {
		return tr.apply(name, op, args)
	}
	c := begin(name, tensors...)
	defer c.end()
	types := c.typesOf(op, args)
	f, scalars := c.bind(op, args, tensors, types.compute)
	var out [1]*Tensor
	c.mapElements(f, scalars, tensors, out[:], []dtype.DType{types.result})
	return c.yield(out[0])
}

// update is apply with t as the first operand and as the destination.
func (t *Tensor) update(name string, op pointwise.Op, sources ...arg) *Tensor {
	args := append(append(make([]arg, 0, 3), tensorArg(t)), sources...)
	tensors := tensorsOf(make([]*Tensor, 0, 3), args)
	c := beginWrite(name, tensors...)
	defer c.end()
	if !c.broadcast(tensors).SameShape(t.l) {
		c.fail(ErrShape, "the source must broadcast to the destination's shape")
	}
	if result := c.typesOf(op, args).result; op != pointwise.Replace && category(result) > category(t.dtype) {
		c.fail(ErrDType, "the result is %s, which the destination cannot hold: convert that with To first", result)
	}
	c.mustBeWritable(t, tensors[1:]...)
	f, scalars := c.bind(op, args, tensors, t.dtype)
	var m mapping
	if t.dtype.IsFloat() {
		m = c.recordMap(f, scalars, tensors)
	}
	m.pin(true)
	c.evaluate(f, scalars, tensors, t)
	m.pin(false)
	if m.n != nil {
		from, at := m.overwrite(t)
		m.saveResult(0, t, from, at)
	}
	return c.yield(t)
}

// bind returns the function of one op and its scalars, and converts tensors, which are those among args, to fit it.
func (s *Scope) bind(op pointwise.Op, args []arg, tensors []*Tensor, compute dtype.DType) (*pointwise.Function, []ir.Number) {
	var operands [3]pointwise.Operand
	var scalars []ir.Number
	next := 0
	for i, a := range args {
		if !a.isTensor {
			operands[i], scalars = pointwise.FloatOperand, append(scalars, number(a.scalar))
			if !compute.IsFloat() && isWhole(a.scalar) {
				operands[i] = pointwise.IntOperand
			}
			continue
		}
		operands[i] = pointwise.TensorOperand
		if converts(op, i, a.t.dtype, compute) {
			tensors[next] = a.t.To(compute)
		}
		next++
	}
	return pointwise.Single(op.On(compute), operands), scalars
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

// mapElements fills out with the results of f, of the given types, and records that.
// A result is written over an input that ends with the op, if nothing else needs that.
func (c call) mapElements(f *pointwise.Function, scalars []ir.Number, in, out []*Tensor, types []dtype.DType) {
	shape := c.broadcast(in)
	var m mapping
	if slices.ContainsFunc(types, dtype.DType.IsFloat) {
		m = c.recordMap(f, scalars, in)
	}
	for k, d := range types {
		spare := slices.IndexFunc(in, func(t *Tensor) bool { return c.owns(t) && c.fits(t, d, shape) })
		if spare < 0 && c.rec != nil {
			c.refusedAll(in, out[:k], d, shape)
		}
		out[k] = c.overOrNew(in, spare, d, shape)
	}
	c.evaluate(f, scalars, in, out...)
	for k, t := range out {
		if t.fresh(); m.n != nil {
			m.saveResult(k, t, m.attach(t), t.l)
		}
	}
}

// fits reports whether a result of type d and the given shape can be written over t.
func (s *Scope) fits(t *Tensor, d dtype.DType, shape *layout.Layout) bool {
	return !s.noReuse && t.dtype == d && t.l.SameShape(shape) && t.exclusive()
}

// overOrNew returns a handle to write a result to: over in[spare], which stays readable, or new if spare is -1.
func (s *Scope) overOrNew(in []*Tensor, spare int, d dtype.DType, shape *layout.Layout) *Tensor {
	if spare < 0 {
		return s.instead(s.allocate(d, shape, -1), false)
	}
	return s.inherit(in[spare])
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
	// The gradients and the saved tensors end with this backward, so they are there to be written over.
	c := call{Scope: b.Scope, depth: b.nodeDepth}
	out := append(make([]*Tensor, 0, few), make([]*Tensor, len(types))...)
	c.mapElements(derivative.Function, scalars, in, out, types)
	for i, source := range derivative.Grads {
		if source.Computed && b.needs(i) {
			b.give(i, b.sumTo(out[source.Index], b.shapeOf(i)))
		}
	}
}

// Clone returns a contiguous copy.
func (t *Tensor) Clone() *Tensor { return t.convert("Clone", t.DType()) }

// To returns the values as another dtype: a copy, or a view of t if it has that dtype already.
// A float becomes an integer by truncation. Gradient passes between float types.
func (t *Tensor) To(d dtype.DType) *Tensor {
	if t.DType() != d || t.state == symbolic {
		return t.convert("To", d)
	}
	c := begin("To", t)
	defer c.end()
	return c.lift(t.alias(t.l), c.depth)
}

func (t *Tensor) convert(name string, d dtype.DType) *Tensor {
	if tr := tracerOf([]*Tensor{t}); tr != nil {
		return tr.convert(name, t, d)
	}
	c := begin(name, t)
	defer c.end()
	var node draft
	if d.IsFloat() {
		node = c.record(func(b *backprop) { b.give(0, b.grad(0)) }, t)
	}
	c.mustBeDType(d)
	return c.yield(node.output(c.emptyLike(t, d).assign(t)))
}
