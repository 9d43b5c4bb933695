package tensor

import (
	"sync/atomic"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/graph"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// History belongs to a whole storage, not to a view. The gradient of a storage is a buffer laid out
// like it, so the layout of a view also says which part of that gradient is the view's.

type (
	node = graph.Node[operation]
	edge = graph.Edge[operation]
)

// history is what made the present values of a storage.
type history struct {
	refs int
	edge edge
	id   uint32 // 0 until a node reads the storage as a constant
}

var historyIDs atomic.Uint32

// operation is the content of a node.
type operation struct {
	actor    storage.Actor
	backward func(*backprop)
	inputs   []input // one for each of the node's Inputs
	outputs  []output
	saved    []saved

	written *layout.Layout // the region that it wrote, if its output is the storage that was its first input

	once    bool   // its backward cannot itself be differentiated
	splice  bool   // its backward only passes on parts of its gradient
	freed   bool   // a backward has let go of what it saved
	refusal *Error // why a backward may not pass through it

	leaf  *leaf
	param *Param

	stack      site.Stack // under DetectAnomaly
	recomputed []stamp    // results that are recomputed, not kept; the node holds no handle to them

	inline struct {
		inputs  [3]input
		outputs [1]output
		saved   [3]saved
	}
}

// input is the view through which an op read a storage.
type input struct {
	l        *layout.Layout
	dtype    dtype.DType
	constant uint32 // the id of the storage's history, if that tracked no gradient yet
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
	within *layout.Layout // if set, at is a view of a packed copy of this region of from
	opaque bool           // a Function computed it where autograd could not see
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

// refuseBackward makes a node that stands between tensors and their inputs, and lets no backward through.
// The rest of each tensor's storage keeps its history.
func (s *Scope) refuseBackward(why *Error, inputs []edge, tensors ...*Tensor) {
	d := s.newNode(nil)
	d.n.Op.refusal = why
	for _, e := range inputs {
		d.addInput(e, nil, 0)
	}
	for _, t := range tensors {
		d.overwrite(t)
	}
}
