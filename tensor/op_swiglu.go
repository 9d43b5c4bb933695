package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

var swiGLU = pointwise.Single(pointwise.SwiGLU, [3]pointwise.Operand{pointwise.TensorOperand, pointwise.TensorOperand})

// SwiGLU returns silu(gate)·up. If the two are the halves of one buffer, as after a joint product,
// their gradients are stored over that buffer in one pass.
//
// If a later op saves the result, it is computed again in the backward in place of being kept.
func SwiGLU(gate, up *Tensor) *Tensor {
	in := []*Tensor{gate, up}
	if tracerOf(in) != nil {
		return apply("SwiGLU", pointwise.SwiGLU, tensorArg(gate), tensorArg(up))
	}
	c := begin("SwiGLU", gate, up)
	defer c.end()
	c.mustBeFloat(gate, up)
	shape := c.broadcast(in)
	var d draft
	if gate.l.SameShape(up.l) && tile(in...) {
		parts, whole := [2]*layout.Layout{gate.l, up.l}, gate.wholeStorage()
		d = c.record(func(b *backprop) { jointSwiGLUBackward(b, parts) }, whole)
		d.save(whole)
	} else {
		d = c.recordMap(swiGLU, nil, in).draft
	}
	return c.yield(d.output(d.recomputable(func() *Tensor {
		out := c.allocate(dtype.Promote(gate.dtype, up.dtype), shape, -1)
		c.evaluate(swiGLU, nil, in, out)
		return out
	})))
}

func jointSwiGLUBackward(b *backprop, parts [2]*layout.Layout) {
	const both = 0b11
	derivative := swiGLU.Derivative(both)
	dst, src := b.takeOrAllocate(b.saved(0))
	in := []*Tensor{b.grad(0)}
	for _, source := range derivative.Saved {
		in = append(in, src.alias(parts[source]))
	}
	out := []*Tensor{dst.alias(parts[0]), dst.alias(parts[1])}
	if b.recorded() {
		var grads [2]*Tensor
		b.asOp().mapElements(derivative.Function, nil, in, grads[:], []dtype.DType{dst.dtype, dst.dtype})
		out[0].CopyFrom(grads[0])
		out[1].CopyFrom(grads[1])
	} else {
		b.evaluate(derivative.Function, nil, in, out...)
	}
	b.give(0, dst)
}
