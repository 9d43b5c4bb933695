package tensor

import (
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

// leaf holds the gradient of a tensor that was marked with RequireGrad.
type leaf struct {
	grad      *storage.Storage // laid out like the leaf's own storage
	failed    bool
	abandoned bool // no handle is left to read the gradient by
}

func (l *leaf) set(grad *storage.Storage) {
	if grad != nil {
		grad.Retain()
	}
	if l.grad != nil {
		l.grad.Release()
	}
	l.grad = grad
}

func (l *leaf) abandon() {
	l.set(nil)
	l.abandoned = true
}

// RequireGrad makes t a leaf, whose gradient Backward sums into [Tensor.Grad], and returns t.
// It must be a float tensor with no history. For weights that outlive a scope, see [Param].
//
// If t is only part of its storage, comes from Detach or is lent to a Function, the older views of that storage
// do not become the leaf's: to it, their writes are like those through [Tensor.Untracked].
func (t *Tensor) RequireGrad() *Tensor {
	c := beginWrite("RequireGrad", t)
	defer c.end()
	switch {
	case isLeaf(t.edge().Node):
		return t
	case t.tracked():
		c.fail(ErrArgument, "it has a history already: Detach it first, or ask for its gradient with Grad")
	case !t.dtype.IsFloat():
		c.fail(ErrDType, "only float tensors have gradients")
	case t.l.OverlapsItself():
		c.fail(ErrOverlap, "a broadcast view cannot be a leaf: call RequireGrad before Expand")
	}
	if t.h == nil || t.access == lent || t.access == incoming || !t.l.Covers(t.st.Len()) {
		c.releaseHistory(t.h)
		t.h = &history{refs: 1}
	}
	d := c.newNode(nil)
	d.n.Op.leaf = &leaf{}
	c.setHistory(t.h, d.addOutput(c.wholeOf(t), t.st.Len(), t.dtype))
	return t
}

// wholeOf returns a row-major view of all of t's storage.
func (s *Scope) wholeOf(t *Tensor) *layout.Layout {
	if t.l.Len() == t.st.Len() && t.l.Contiguous() {
		return t.l
	}
	return s.rowMajor(t.st.Len())
}

// RequiresGrad reports whether t tracks a gradient: it is a leaf, or was computed from one.
func (t *Tensor) RequiresGrad() bool {
	t.Scope().inspect("RequiresGrad", t)
	return t.tracked()
}

// Grad returns the gradient summed so far for a leaf or a view of one, or nil if no backward has
// reached it. It shares no memory with any other tensor. It may be written, and sees later backwards.
func (t *Tensor) Grad() *Tensor {
	c := begin("Grad", t)
	defer c.end()
	l := c.leafOf(t)
	if l == nil || l.grad == nil {
		return nil
	}
	if l.failed {
		c.fail(ErrFailedBackward, "a backward failed part of the way, so the gradient is incomplete: call ZeroGrad, and run it again")
	}
	if l.grad.DType() != t.dtype {
		l.set(c.packedAs(c.gradOf(l, c.wholeOf(t)), t.dtype).st)
	}
	return c.lift(c.gradOf(l, t.l), c.depth)
}

// ZeroGrad drops the gradient of a leaf, so that [Tensor.Grad] is nil again.
func (t *Tensor) ZeroGrad() {
	c := begin("ZeroGrad", t)
	defer c.end()
	if l := c.leafOf(t); l != nil {
		l.set(nil)
		l.failed = false
	}
}

// leafOf returns t's leaf, or nil if it tracks no gradient.
func (s *Scope) leafOf(t *Tensor) *leaf {
	n := t.edge().Node
	switch {
	case n == nil:
		return nil
	case n.Op.param != nil:
		s.fail(ErrArgument, "it is a use of a Param, which keeps the gradient itself: ask the Param")
	case n.Op.leaf == nil:
		s.fail(ErrArgument, "it is the result of %s (%s), and only leaves keep a gradient: use the function tensor.Grad", n.Op.actor.Op, n.Op.actor.Site)
	}
	return n.Op.leaf
}

func (s *Scope) gradOf(l *leaf, at *layout.Layout) *Tensor {
	if s.profiler != nil {
		s.profiler.LeafGradient(l.grad)
	}
	l.grad.Retain()
	return s.handle(l.grad, at, nil, writable)
}

// addToRegion adds g, the gradient of a part of a leaf or Param, straight to the gradient that this
// has already, so that the cost does not grow with the rest. If it can, it consumes g and returns true.
func (p *pass) addToRegion(e edge, g *Tensor, at *layout.Layout) (added bool) {
	n := e.Node
	if o := &n.Op.outputs[e.Output]; !isLeaf(n) || o.grad != nil || at.Len() == o.length {
		return false
	}
	switch l := n.Op.leaf; {
	case l == nil:
		added = p.intoParam(n, at, func(sum *Tensor, fresh bool) {
			if fresh {
				sum.fill(0)
			}
			p.addTo(sum, g)
		})
	case l.grad != nil && l.grad.DType() == wide(l.grad.DType()) && p.mayAddEarly(n, at):
		defer p.unwind(p.push())
		p.addTo(p.gradOf(l, at), g)
		added = true
	}
	if added {
		g.discard()
	}
	return added
}

// mayAddEarly reports whether the gradient of the view at of leaf n may bypass its slot.
func (p *pass) mayAddEarly(n *node, at *layout.Layout) bool {
	return !p.anomaly && p.accumulates(n) && !at.OverlapsItself()
}

// finishLeaf adds a complete slot to the gradient of its leaf.
func (p *pass) finishLeaf(l *leaf, o *output) {
	defer p.unwind(p.push())
	if l.grad == nil {
		l.set(p.drainBuffer(o).fresh().st)
		return
	}
	if o.grad == nil {
		return
	}
	// A sum over many backwards stalls in a half type, so it is widened until someone reads it.
	if sumType := wide(o.dtype); l.grad.DType() != sumType && l.grad.Exclusive(o.l) {
		l.set(p.packedAs(p.gradOf(l, o.l), sumType).st)
	}
	p.addTo(p.gradOf(l, o.at), o.grad)
}
