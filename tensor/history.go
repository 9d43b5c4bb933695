package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/autograd"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// History belongs to a whole storage, not to a view. The gradient of a storage is a buffer laid out
// like it, so the layout of a view also says which part of that gradient is the view's.

type (
	node = autograd.Node[operation]
	edge = autograd.Edge[operation]
)

// history is what made the present values of a storage.
type history struct {
	refs int
	edge edge
}

// operation is the content of a node.
type operation struct {
	actor    storage.Actor
	backward func(*backprop)
	inputs   []input // one for each of the node's Inputs
	outputs  []output
	saved    []saved

	once    bool   // its backward cannot itself be differentiated
	splice  bool   // its backward only passes on parts of its gradient
	freed   bool   // a backward has let go of what it saved
	refusal *Error // why a backward may not pass through it

	leaf  *leaf
	param *Param

	stack site.Stack       // under DetectAnomaly
	cheap *storage.Storage // a result that is recomputed, not kept; the node holds no handle to it

	inline struct {
		inputs  [2]input
		outputs [1]output
		saved   [2]saved
	}
}

// input is the view through which an op read a storage.
type input struct {
	l     *layout.Layout
	dtype dtype.DType
}

// output is a storage that an op made, and the gradient that has reached it so far.
type output struct {
	l      *layout.Layout // the view that the op's backward expects; it covers the storage
	length int
	dtype  dtype.DType
	slot
}

// saved is a tensor kept for the backward. For a higher-order gradient, it is the view at of from.
type saved struct {
	claim  *storage.Claim
	from   edge
	at     *layout.Layout
	opaque bool // a Function computed it where autograd could not see
}

func (t *Tensor) edge() edge {
	if t == nil || t.h == nil {
		return edge{}
	}
	return t.h.edge
}

func (t *Tensor) tracked() bool { return t.edge().Node != nil }

func isLeaf(n *node) bool { return n != nil && len(n.Inputs) == 0 }

func (s *Scope) setHistory(h *history, e edge) {
	e.Node.Retain()
	s.graph.Release(h.edge.Node)
	h.edge = e
}

func (s *Scope) releaseHistory(h *history) {
	if h == nil {
		return
	}
	if h.refs--; h.refs > 0 {
		return
	}
	if n := h.edge.Node; n != nil {
		if n.Op.leaf != nil {
			n.Op.leaf.abandon()
		}
		s.graph.Release(n)
	}
	s.spareHistories.Put(h)
}

// free lets go of what a dead node holds.
func (s *Scope) free(n *node) {
	n.Op.stopRecomputing()
	for _, saved := range n.Op.saved {
		if saved.claim != nil {
			s.mem.Forget(saved.claim)
		}
	}
	if n.Op.param != nil {
		delete(s.params, n.Op.param)
	}
}

func (o *operation) releaseSaved() {
	o.stopRecomputing()
	for _, saved := range o.saved {
		if saved.claim != nil {
			saved.claim.Release()
		}
	}
	o.freed = o.freed || len(o.saved) > 0
}

// draft is the node of an op that is running. Its methods do nothing if the op is not being recorded.
type draft struct {
	s *Scope
	n *node
}

// recording reports whether an op on these inputs, of which any may be nil, gets a node.
func (s *Scope) recording(inputs ...*Tensor) bool {
	if !s.noGrad {
		for _, t := range inputs {
			if t.tracked() {
				return true
			}
		}
	}
	return false
}

// record starts the node of an op, if any of its inputs tracks a gradient. It must come before
// any write to them. Backward gives the gradient of each, numbered as here.
func (s *Scope) record(backward func(*backprop), inputs ...*Tensor) draft {
	if !s.recording(inputs...) {
		return draft{}
	}
	d := s.newNode(backward)
	for _, t := range inputs {
		if t == nil {
			d.addInput(edge{}, nil, 0)
		} else {
			d.addInput(t.edge(), t.l, t.dtype)
		}
	}
	return d
}

// newNode returns a node that the running op holds until it ends.
func (s *Scope) newNode(backward func(*backprop)) draft {
	n := s.graph.NewNode()
	s.drafts = append(s.drafts, n)
	o := &n.Op
	o.actor, o.backward = s.mem.Actor, backward
	o.inputs, o.outputs, o.saved = o.inline.inputs[:0], o.inline.outputs[:0], o.inline.saved[:0]
	if s.anomaly {
		o.stack = site.Trace()
	}
	return draft{s, n}
}

func (d draft) addInput(e edge, l *layout.Layout, of dtype.DType) {
	d.n.AddInput(e)
	d.n.Op.inputs = append(d.n.Op.inputs, input{l, of})
}

func (d draft) addOutput(l *layout.Layout, length int, of dtype.DType) edge {
	d.n.Op.outputs = append(d.n.Op.outputs, output{l: l, length: length, dtype: of})
	return edge{Node: d.n, Output: len(d.n.Op.outputs) - 1}
}

// needs reports whether input i tracks a gradient.
func (d draft) needs(i int) bool { return d.n != nil && d.n.Inputs[i].Node != nil }

// differentiableOnce marks an op whose backward is not made of recorded ops.
func (d draft) differentiableOnce() draft {
	if d.n != nil {
		d.n.Op.once = true
	}
	return d
}

// save claims the present values of tensors, to be numbered in the order of saving. Each is an
// input, a result that has been through output, or something that needs no gradient. Nil keeps a number free.
func (d draft) save(tensors ...*Tensor) {
	if d.n == nil {
		return
	}
	for _, t := range tensors {
		var s saved
		if t != nil {
			s = saved{claim: t.st.Claim(t.l), from: t.edge(), at: t.l}
		}
		d.n.Op.saved = append(d.n.Op.saved, s)
	}
}

// saveIf is save where wanted, and otherwise keeps the number free.
func (d draft) saveIf(wanted bool, t *Tensor) {
	if !wanted {
		t = nil
	}
	d.save(t)
}

// pin sets whether what has been saved so far is preserved even under Strict. An op that
// overwrites what its own derivative needs pins that for the time of the write.
func (d draft) pin(on bool) {
	if d.n == nil {
		return
	}
	for _, s := range d.n.Op.saved {
		if s.claim != nil {
			s.claim.Always = on
		}
	}
}

// output makes t, which covers a storage that the op has filled, the node's next output.
func (d draft) output(t *Tensor) *Tensor {
	t.fresh()
	if d.n != nil {
		d.attach(t)
	}
	return t
}

func (d draft) attach(t *Tensor) edge {
	e := d.addOutput(t.l, t.st.Len(), t.dtype)
	if t.dtype.IsFloat() {
		d.s.setHistory(t.h, e)
	}
	return e
}

// refuseBackward makes a node that stands between tensors and their inputs, and lets no backward through.
func (s *Scope) refuseBackward(why *Error, inputs []edge, tensors ...*Tensor) {
	d := s.newNode(nil)
	d.n.Op.refusal = why
	for _, e := range inputs {
		d.addInput(e, nil, 0)
	}
	for _, t := range tensors {
		d.attach(t)
	}
}
