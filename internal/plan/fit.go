package plan

import (
	"errors"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/fusion"
)

// A computation that does not fit is tried again in two ways. First fewer ops are fused, since a kernel must have all its
// operands in memory at once. But cheap work is still computed depth first, which in a long chain locks operands at every level
// and loses the place that a backward had reached. So then the planner goes stepwise: until the queue is next flushed
// outside a backward, every node runs alone and in the program's order, as it would with nothing deferred.

// compute runs n, which has a missing result, after or together with all that it needs.
func (p *Planner) compute(n *node) error {
	if len(p.locked) > 0 {
		return p.fuseToFit(n)
	}
	err := p.fuseToFit(n)
	if p.maxOps = fusion.MaxOps; p.retrying || !p.Remember || !wantsMemory(err) {
		return err
	}
	for out := range n.outputs {
		if out.missing() {
			p.stepwise, p.retrying, p.progress = true, true, p.progress+1
			defer func() { p.retrying = false }()
			return p.materialize(out)
		}
	}
	return err
}

// inlines reports whether n waits to be computed inside the kernels that read it.
func (p *Planner) inlines(n *node) bool { return n.cheap && !p.stepwise }

func wantsMemory(err error) bool {
	_, full := errors.AsType[*device.MemoryError](err)
	return full
}

// fuseToFit runs n, with half as many ops in a kernel after each try that does not fit.
func (p *Planner) fuseToFit(n *node) error {
	var least *device.MemoryError
	var leastErr error
	for {
		ops, err := p.attempt(n)
		full, isFull := errors.AsType[*device.MemoryError](err)
		if !isFull {
			return err
		}
		if least == nil || full.InUse+full.Requested < least.InUse+least.Requested {
			least, leastErr = full, err
		}
		if ops <= 1 || !n.missing() {
			return leastErr
		}
		if ops/2 < p.maxOps {
			p.maxOps, p.progress = ops/2, p.progress+1
		}
	}
}

// MayFuseLess reports whether a want of memory just now would be met by a try with fewer ops.
func (p *Planner) MayFuseLess() bool { return p.fusing }

// skippedReaders visits the readers of n's results that come before end, and that have a missing result which was never stored.
func (n *node) skippedReaders(end *node) func(yield func(*node) bool) {
	unstored := func(m *node) bool {
		for out := range m.outputs {
			if out.missing() && out.stored == 0 {
				return true
			}
		}
		return false
	}
	return func(yield func(*node) bool) {
		for out := range n.outputs {
			for o := out.users; o != nil; o = o.next {
				if o.node.seq < end.seq && unstored(o.node) && !yield(o.node) {
					return
				}
			}
		}
	}
}
