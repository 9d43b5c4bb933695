package tensor

import (
	"slices"

	"github.com/slate/slate/internal/layout"
)

// Function is an op with a hand-written derivative, typically made of kernels.
//
// Inside Forward and Backward nothing is recorded, and every handle passed in is read-only, so a
// Function cannot overwrite what something else still needs. To write in place, ask for the memory
// with [Context.Take]. Tensors captured from outside are refused; other values may be captured freely.
// To run a backward of its own, it records under [Scope.EnableGrad] and calls [Grad].
type Function struct {
	Name string
	// Forward returns the outputs. An optional input may be nil, so long as one input is not.
	Forward func(c *Context, in []*Tensor) []*Tensor
	// Backward gets the gradient of each output, and returns that of each input, or nil where it is
	// zero or not needed. An incoming gradient may have any strides.
	Backward func(c *Context, grad []*Tensor) []*Tensor
	// HigherOrder says that Backward is made of differentiable ops, on gradients and on saved inputs
	// and outputs. Without it, differentiating the Function twice is an error.
	HigherOrder bool
}

// Apply calls a Function that has one output.
func (f Function) Apply(in ...*Tensor) *Tensor { return f.apply(in, true)[0] }

// ApplyAll calls a Function that has any number of outputs.
func (f Function) ApplyAll(in ...*Tensor) []*Tensor { return f.apply(in, false) }

// withoutNil returns the tensors that are not nil, and leaves the slice as it is.
func withoutNil(tensors []*Tensor) []*Tensor {
	if slices.Contains(tensors, nil) {
		return present(slices.Clone(tensors)...)
	}
	return tensors
}

func (f Function) name() string {
	if f.Name == "" {
		return "Function"
	}
	return f.Name
}

// invocation is one call of a Function's Forward.
type invocation struct {
	call
	draft   draft
	noGrad  bool // the caller's mode
	inputs  []argument
	savings []stamp // of each saved tensor
}

// argument is one input of an invocation. It is zero for one that is nil.
type argument struct {
	stamp
	given    *Tensor // the caller's handle
	lent     *Tensor // Forward's
	modified *Tensor // what Modify returned, if it was called

	region *layout.Layout // if lent has moved to a copy, the region of given's storage that this packs
}

func (f Function) apply(in []*Tensor, single bool) []*Tensor {
	c := begin(f.name(), withoutNil(in)...)
	defer c.end()
	if f.Forward == nil || f.Backward == nil && c.recording(in...) {
		c.fail(ErrArgument, "a Function needs a Forward and, if an input tracks a gradient, a Backward")
	}
	v := &invocation{call: c, draft: c.record(f.backward, in...), noGrad: c.noGrad}
	if !f.HigherOrder {
		v.draft.differentiableOnce()
	}
	finished := false
	defer func() {
		if v.draft.pin(false); !finished {
			v.spoilModified()
		}
	}()
	out := v.forward(f, in)
	if single && len(out) != 1 {
		c.fail(ErrArgument, "Forward returned %d outputs: call it with ApplyAll", len(out))
	}
	v.checkModified(out)
	results := make([]*Tensor, len(out))
	for k, t := range out {
		if c.owns(t) || slices.Contains(out[:k], t) {
			results[k] = v.publish(t)
		} else {
			results[k] = v.publishModified(t)
		}
	}
	finished = true
	for _, t := range results {
		c.yield(t)
	}
	return results
}

// forward runs Forward. It returns the outputs as handles of the call's own frame,
// except that a modified input is the caller's handle.
func (v *invocation) forward(f Function, in []*Tensor) []*Tensor {
	defer v.setNoGrad(v.setNoGrad(true))
	defer v.unwind(v.push())
	aliases := make([]*Tensor, len(in))
	v.inputs = make([]argument, len(in))
	for i, t := range in {
		if t != nil {
			aliases[i] = t.alias(t.l)
			aliases[i].access = lent
			v.inputs[i] = argument{stamp: stampOf(t), given: t, lent: aliases[i]}
		}
	}
	for _, t := range in {
		if t != nil && t.st != nil && v.owns(t) {
			t.discard() // it was donated, so Take must not find it open
		}
	}
	out := (&Context{s: v.Scope, name: f.name(), forward: v}).run(f.Forward, aliases)
	for k, t := range out {
		if t == nil {
			v.fail(ErrArgument, "output %d of Forward is nil", k)
		}
		if i := slices.IndexFunc(v.inputs, func(a argument) bool { return a.modified == t }); i >= 0 {
			out[k] = v.inputs[i].given
		} else {
			out[k] = v.move(t.raw(t.l, writable), v.depth)
		}
	}
	return out
}

// checkModified refuses writes to inputs that the history could not account for.
func (v *invocation) checkModified(out []*Tensor) {
	for i, a := range v.inputs {
		switch returned := slices.Contains(out, a.given); {
		case a.modified == nil || v.draft.n == nil:
		case !returned && a.given.tracked():
			v.fail(ErrArgument, "Forward modified input %d, which tracks a gradient, so it must return what Modify gave it", i)
		case returned && a.given.h == nil && a.given.dtype.IsFloat():
			v.fail(ErrReadOnly, "modified input %d is outside autograd, so the gradient of the output would be lost", i)
		}
	}
}

// spoilModified stops gradients at the inputs that a Forward which failed may have written.
func (v *invocation) spoilModified() {
	for _, a := range v.inputs {
		if t := a.given; a.modified != nil && v.draft.n != nil && t.h != nil && t.dtype.IsFloat() && !a.current() {
			why := v.errorf(ErrNoGradient, "it failed after writing to its input, whose history is therefore unknown: compute that tensor again")
			v.refuseBackward(why, v.draft.n.Inputs, t)
		}
	}
}

// publish returns a new output with its history, and consumes t if it can.
// An output that shares its storage with anything else is copied.
func (v *invocation) publish(t *Tensor) *Tensor {
	var own *Tensor
	if v.owns(t) && t.st.SoleHandle() && t.l.Covers(t.st.Len()) {
		t.st.Retain()
		own = v.base(t.st, t.l)
	} else {
		own = v.emptyLike(t, t.dtype).assign(t).fresh()
	}
	if v.draft.n != nil {
		v.explainSaved(t, v.draft.attach(own), own.l)
	}
	if v.owns(t) {
		t.discard()
	}
	return own
}

// publishModified moves the history of a modified input.
func (v *invocation) publishModified(t *Tensor) *Tensor {
	switch {
	case v.draft.n == nil:
	case t.dtype.IsFloat():
		from, at := v.draft.overwrite(t)
		v.explainSaved(t, from, at)
	default:
		v.draft.addOutput(v.packed(t.l), t.l.Len(), t.dtype) // it only keeps the outputs' numbers
	}
	return t
}

// explainSaved gives a history to the saved tensors that turn out to be the output t, the view at of from.
func (v *invocation) explainSaved(t *Tensor, from edge, at *layout.Layout) {
	for i, stamp := range v.savings {
		entry := &v.draft.n.Op.saved[i]
		switch {
		case !entry.opaque || stamp.st != t.st || !stamp.current():
		case entry.at.Same(t.l):
			entry.from, entry.at, entry.opaque = from, at, false
		case at == t.l && at.Covers(t.st.Len()):
			entry.from, entry.opaque = from, false
		}
	}
}

func (f Function) backward(b *backprop) {
	f.callBackward(b)
	// A saved tensor that is returned as it is must not change while it waits, as a Param can in a hook,
	// or one that another Function saved too can through Untracked.
	for i, g := range b.results {
		if g != nil && g.h == nil && g.access != incoming && (!g.st.SoleHandle() || g.st.Claimed()) {
			b.give(i, g.Clone())
			g.discard()
		}
	}
}

func (f Function) callBackward(b *backprop) {
	depth := b.push()
	defer b.unwind(depth)
	grads := make([]*Tensor, len(b.grads))
	for k := range grads {
		grads[k] = b.move(b.grad(k), depth)
		grads[k].access = incoming
	}
	results := (&Context{s: b.Scope, name: f.name(), backward: b}).run(f.Backward, grads)
	if len(results) != len(b.results) {
		b.fail(ErrArgument, "Backward returned %d gradients for %d inputs: give nil for one that has none", len(results), len(b.results))
	}
	for i, g := range results {
		if g != nil && b.needs(i) && (!g.l.SameShape(b.shapeOf(i)) || !g.dtype.IsFloat()) {
			b.fail(ErrShape, "Backward returned %s as the gradient of input %d, which is a float tensor of shape %v", g.describe(), i, b.shapeOf(i).Shape())
		}
		if g.tracked() && !b.recorded() {
			g = g.outside(lent) // a graph that Backward recorded for itself ends with it
		}
		b.add(i, g)
	}
}
