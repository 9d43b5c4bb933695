package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/pointwise"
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

// compose runs body, which is made of pointwise ops on operands, as one op. Like them it may be used inside Fuse.
func compose(name string, body func() *Tensor, operands ...*Tensor) *Tensor {
	if tr := tracerOf(operands); tr != nil {
		tr.begin(name, operands).end()
		return body()
	}
	c := begin(name, operands...)
	defer c.end()
	return c.yield(body())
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
			operands[i], scalars = pointwise.FloatOperand, append(scalars, a.scalar)
			if !compute.IsFloat() && a.isWhole {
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

// Clone returns a contiguous copy.
func (t *Tensor) Clone() *Tensor { return t.convert("Clone", t.DType()) }

// To returns the values as another dtype: a copy, or a view of t if it has that dtype already.
// A float becomes an integer by truncation: one out of range gives the nearer end, and NaN gives 0.
// An integer that is too large for a shorter type wraps. Gradient passes between float types.
func (t *Tensor) To(d dtype.DType) *Tensor {
	if t.DType() != d {
		return t.convert("To", d)
	}
	if tracerOf([]*Tensor{t}) != nil {
		return t // like a view, it keeps its history inside NoGrad
	}
	c := begin("To", t)
	defer c.end()
	return c.yieldAsIs(t.alias(t.l))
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
	l := c.packed(t.l)
	if d != t.dtype { // a Clone is contiguous
		l = c.arranged(l, t)
	}
	return c.yield(node.output(c.allocate(d, l, -1).assign(t)))
}

// CopyFrom overwrites t with src, which is broadcast and converted to fit, and returns t.
//
// Like every in-place op it reads its sources before it writes, however they overlap t, counts as
// one version, and is seen with its gradient by every view of the storage.
func (t *Tensor) CopyFrom(src *Tensor) *Tensor {
	return t.update("CopyFrom", pointwise.Replace, tensorArg(src))
}

// FillInPlace sets every element to value, and returns t.
func (t *Tensor) FillInPlace(value float64) *Tensor {
	return t.update("FillInPlace", pointwise.Replace, scalarArg(value))
}

// ZeroInPlace sets every element to 0, and returns t.
func (t *Tensor) ZeroInPlace() *Tensor {
	return t.update("ZeroInPlace", pointwise.Replace, scalarArg(0))
}
