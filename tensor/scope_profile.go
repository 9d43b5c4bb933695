package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/profile"
)

// profiler tells a recording what only this package knows: its handles, nodes and Params.
type profiler struct {
	*profile.Profiler
	holds map[*Tensor]*profile.Hold // of each open handle
}

func (bridged) Profile(s *Scope, limit int, body func() error) (log *profile.Log, err error) {
	defer catch(&err)
	refuseNil("Record", "the body", body == nil)
	if s.mustBeOpen("Record"); s.pass != nil || s.fence > 0 {
		return nil, NewError(ErrArgument, "Record", "a recording cannot start inside a Function or a backward: record the whole call")
	}
	s.flush(plan.Frame)
	r := &profiler{holds: map[*Tensor]*profile.Hold{}}
	detach := func() {
		for t, h := range r.holds {
			h.Leaf = t.isLeafHandle()
		}
		s.profiler = nil
	}
	if r.Profiler = profile.Start(s.mem, limit, detach); r.Profiler == nil {
		return nil, NewError(ErrArgument, "Record", "the scope is being recorded already: recordings do not nest")
	}
	defer func() { log = r.Finish() }()
	r.survey(s)
	s.profiler = r
	defer s.leaveStep(s.enterStep(s.push()), &err)
	defer r.Leave()
	defer catch(&err)
	return nil, body()
}

// survey notes the handles that are open as the recording starts, and all that their graphs hold.
func (r *profiler) survey(s *Scope) {
	var nodes []*node
	seen := map[*node]bool{nil: true}
	reach := func(n *node) {
		if !seen[n] {
			seen[n], nodes = true, append(nodes, n)
		}
	}
	for _, frame := range s.frames {
		for _, t := range frame {
			r.opened(t)
			reach(t.edge().Node)
		}
	}
	for len(nodes) > 0 {
		n := nodes[0]
		nodes = nodes[1:]
		for _, input := range n.Inputs {
			reach(input.Node)
		}
		for _, saved := range n.Op.saved {
			if saved.claim != nil {
				r.Find(saved.claim.Storage())
			}
		}
		if leaf := n.Op.leaf; leaf != nil {
			r.LeafGradient(leaf.grad)
		}
	}
}

func (r *profiler) opened(t *Tensor) {
	if h := r.Opened(t.view(), t.site); h != nil {
		r.holds[t] = h
	}
}

func (r *profiler) used(t *Tensor) { r.Used(r.holds[t]) }

func (r *profiler) dropped(t *Tensor, why state) {
	if h := r.holds[t]; h != nil {
		h.Leaf = t.isLeafHandle()
		r.Dropped(h, why == released)
		delete(r.holds, t)
	}
}

func (t *Tensor) isLeafHandle() bool { return t.tracked() && t.edge().Node.Op.leaf != nil }

// propagated notes that the backward of n has no more use for what n saved.
func (r *profiler) propagated(n *node) {
	for _, saved := range n.Op.saved {
		r.Passed(saved.claim)
	}
}

// noteRefusal notes that the memory of t could not be reused.
func (s *Scope) noteRefusal(t *Tensor) {
	if s.profiler != nil {
		s.profiler.Refused(s.profiler.holds[t], profile.Obstacles{
			Disabled: s.noReuse, Partial: !t.l.Covers(t.st.Len()), Differentiated: s.recording(t),
		})
	}
}

// noteRefusals is noteRefusal for each input that a result of type d and the given shape was meant to be
// written over, unless an earlier result has been.
func (c call) noteRefusals(in, earlier []*Tensor, d dtype.DType, shape *layout.Layout) {
	for _, t := range in {
		meant := c.owns(t) && (t.state == offered || c.mem.Actor.Backward) &&
			!slices.ContainsFunc(earlier, func(result *Tensor) bool { return result.st == t.st })
		if meant && t.dtype == d && t.l.SameShape(shape) && !t.l.OverlapsItself() {
			c.noteRefusal(t)
		}
	}
}

// noteFallback notes that t was made, or copied, in place of what has just been refused, and returns t.
func (s *Scope) noteFallback(t *Tensor, copied bool) *Tensor {
	if s.profiler != nil {
		s.profiler.Fallback(t.view(), copied)
	}
	return t
}

func (r *profiler) replaced(t, with *Tensor) {
	if h := r.holds[t]; h != nil {
		delete(r.holds, t)
		r.holds[with] = h
	}
}
