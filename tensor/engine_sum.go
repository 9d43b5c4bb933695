package tensor

import "github.com/slate/slate/kernel"

// A gradient that is being summed holds the terms of other ops, and for a Param those of earlier backwards.
// So a Function never gets a handle to it, and can only say what to add.

// GradWaiting reports whether input i has a gradient already, from a later op or, for a Param, from an earlier
// backward, to which [Context.AddProduct] and [Context.AddKernel] would add with no new buffer.
// They are right either way: this only tells whether storing over a saved tensor would be cheaper.
func (c *Context) GradWaiting(i int) bool {
	b := c.backward
	defer c.begin("GradWaiting", b != nil, "Backward").end()
	return b.waiting(c.s.index(i, len(b.results), "inputs"))
}

// AddProduct adds the matrix product a·b to the gradient of input i, if that is wanted, straight into the buffer
// where it is being summed. The input and the factors are as for [MatMulInto]. A product of half types reaches
// a Param's gradient unrounded.
//
// It may be called any number of times, and what Backward returns for the input is added too: so return nil for it.
func (c *Context) AddProduct(i int, a, b *Tensor) {
	c.addTerm("AddProduct", i, []*Tensor{a, b}, func(step *backprop) {
		if step.checkFactors(step.shapeOf(i), a, b); step.needs(i) {
			step.addProduct(i, a, b)
		}
	})
}

// AddKernel is AddProduct for a term that a kernel computes. If the gradient of input i is not wanted, it launches nothing.
//
// The kernel's first tensor is that gradient, which has the input's shape, and args are its others, as for [Launch].
// It may only add to the first, by AtomicAdd or by Store(Load(at).Add(term), at), where the loaded value has no
// other use: anything else is an [ErrKernel]. For an input of a half type, that tensor may be float32, and
// always is if the kernel uses AtomicAdd.
func (c *Context) AddKernel(i int, k *kernel.Kernel, args ...*Tensor) {
	c.addTerm("AddKernel", i, args, func(step *backprop) {
		p := programOf(k)
		if len(p.Tensors) != 1+len(args) {
			step.fail(ErrKernel, "kernel %q takes %d tensors, but is given the gradient and %d more", p.Name, len(p.Tensors), len(args))
		}
		if at := p.FirstNonAddition(0); at != nil {
			step.fail(ErrKernel, "kernel %q may only add to %q, which holds the gradients of other ops, but does otherwise at %s: "+
				"use AtomicAdd, or Store(Load(at).Add(term), at)", p.Name, p.Tensors[0].Name, at.Site)
		}
		if c.recorded {
			step.fail(ErrNoGradient, "a kernel has no derivative, so the Function %s is differentiable only once: do not set HigherOrder", c.name)
		}
		step.checkAccess(p.Tensors[1:], args)
		defer step.interpreting()()
		step.addByKernel(i, k, args...)
	})
}

// addTerm runs add, which adds to the gradient of input i, with the operands checked.
func (c *Context) addTerm(method string, i int, operands []*Tensor, add func(*backprop)) {
	b := c.backward
	op := c.begin(method, b != nil, "Backward", operands...)
	defer op.end()
	op.index(i, len(b.results), "inputs")
	for _, t := range operands {
		if t.state == offered {
			op.move(t, op.depth)
		}
	}
	defer op.setNoGrad(op.setNoGrad(!c.recorded))
	defer op.setFence(op.setFence(0)) // the sums belong to the pass
	if b.shapeOf(i) != nil {          // as it is unless the input was nil
		add(b)
	}
}
