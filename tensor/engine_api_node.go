package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/site"
)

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
		if t != nil && t.h != nil && !t.tracked() {
			d.noteConstant(t.h)
		}
	}
	return d
}

// noteConstant notes whose values the last input is. That storage may come to track a gradient,
// and Grad must then know of this read, to which no gradient flows.
func (d draft) noteConstant(h *history) {
	for h.id == 0 {
		h.id = historyIDs.Add(1)
	}
	d.n.Op.inputs[len(d.n.Op.inputs)-1].constant = h.id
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
	d.n.Op.inputs = append(d.n.Op.inputs, input{l: l, dtype: of})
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
	d.n.Op.saved = slices.Grow(d.n.Op.saved, len(tensors))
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

// recomputable runs compute, which makes the op's result from what the op saves anyway, in one quick
// pass. If a later op saves that result, it is then computed again in place of being kept.
func (d draft) recomputable(compute func() *Tensor) *Tensor {
	if d.n == nil {
		return compute()
	}
	defer d.s.mem.Capture().End(false)
	result := compute()
	d.n.Op.recomputed = append(d.n.Op.recomputed, stampOf(result))
	return result
}
