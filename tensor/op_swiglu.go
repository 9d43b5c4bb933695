package tensor

import (
	"github.com/slate/slate/dtype"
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
		d = c.record(jointSwiGLUBackward, gate, up)
		for _, source := range swiGLU.Derivative(gateAndUp).Saved {
			d.save(in[source])
		}
	} else {
		d = c.recordMap(swiGLU, nil, in).draft
	}
	return c.yield(d.output(d.recomputable(func() *Tensor {
		out := c.allocate(dtype.Promote(gate.dtype, up.dtype), shape, -1)
		c.evaluate(swiGLU, nil, in, out)
		return out
	})))
}

const gateAndUp = 0b11

func jointSwiGLUBackward(b *backprop) {
	derivative := swiGLU.Derivative(gateAndUp)
	parts := []*Tensor{b.saved(0), b.saved(1)}
	if !tile(parts...) { // a write has moved one of them, or they are copies with a history
		mapBackward(b, derivative, nil)
		return
	}
	dst, src := b.takeOrAllocate(b.join(parts))
	in, out := []*Tensor{b.grad(0)}, make([]*Tensor, len(parts))
	for k, source := range derivative.Saved {
		in, out[source] = append(in, src.alias(parts[k].l)), dst.alias(parts[k].l)
	}
	b.evaluate(derivative.Function, nil, in, out...)
	b.give(0, out[0])
	b.give(1, out[1])
}
