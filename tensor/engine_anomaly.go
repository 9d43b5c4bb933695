package tensor

import "github.com/slate/slate/internal/site"

// mustBeFinite fails if t holds a NaN or an infinity. It was made by the backward of n or, if that is nil, by the running op.
func (s *Scope) mustBeFinite(t *Tensor, n *node) {
	if t == nil || !t.dtype.IsFloat() || s.allFinite(t) {
		return
	}
	stack := site.Trace()
	if n == nil && s.pass != nil && s.fence > 0 {
		n = s.pass.step.n // an op inside the Backward of a Function
	}
	actor := s.mem.Actor
	if n != nil {
		actor, stack = n.Op.actor, n.Op.stack
	}
	panic(&AnomalyError{Op: actor.Op, At: positionOf(actor.Site), Backward: n != nil, Shape: t.Shape(), Stack: stack.String()})
}

// checkDelivered fails unless the sums that n has added to are finite. It reads only the regions
// that n read, so that the cost of a recurrence stays linear.
func (p *pass) checkDelivered(n *node) {
	defer p.unwind(p.push())
	for i, in := range n.Op.inputs {
		if !p.step.needs(i) {
			continue
		}
		o := p.step.target(i)
		sum := o.grad
		if sum != nil && mirrors(sum, o.at, o.length) {
			sum = sum.raw(in.l, detached)
		}
		p.mustBeFinite(sum, n)
	}
}

func (s *Scope) allFinite(t *Tensor) bool {
	defer s.unwind(s.push())
	return Item[int](t.raw(t.l, detached).IsFinite().Sum()) == t.l.Len()
}
