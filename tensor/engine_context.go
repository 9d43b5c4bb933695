package tensor

import (
	"slices"

	"github.com/slate/slate/internal/graph"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

// Context is what one call of a Function's Forward or Backward works with.
type Context struct {
	s    *Scope
	name string
	// One of these is set, until the call returns.
	forward  *invocation
	backward *backprop

	since    graph.Mark // the start of the call
	recorded bool       // it is a Backward that builds a graph, for a higher-order gradient
}

// stamp identifies the contents of a storage at one moment. It holds no handle.
type stamp struct {
	st      *storage.Storage
	changed int // not the version, which starts again when a result is written over an operand
}

func stampOf(t *Tensor) stamp { return stamp{t.st, t.st.Changed()} }

func (s stamp) current() bool { return s.st.Changed() == s.changed }

// run calls the user's code in the innermost frame, which it cannot see out of.
func (c *Context) run(body func(*Context, []*Tensor) []*Tensor, args []*Tensor) (results []*Tensor) {
	s := c.s
	defer func(outer *Context) { s.function, c.forward, c.backward = outer, nil, nil }(s.function)
	s.function, c.since, c.recorded = c, s.graph.Mark(), !s.noGrad
	defer s.setFence(s.setFence(len(s.frames) - 1))
	s.callback(func() { results = slices.Clone(body(c, args)) })
	for _, t := range results {
		if t != nil {
			s.inspect(c.name, t)
		}
	}
	return results
}

// begin starts one of the context's methods, which is allowed only where it says.
func (c *Context) begin(method string, allowed bool, where string, operands ...*Tensor) call {
	if !allowed {
		panic(NewError(ErrArgument, method, "it may be called only inside %s of the Function %s", where, c.name))
	}
	c.s.inspect(method, operands...)
	op := c.s.begin(method)
	op.operands = append(op.operands, operands...)
	return op
}

// Scope returns the root scope, in which to make new tensors.
func (c *Context) Scope() *Scope { return c.s }

// NeedsGrad reports whether the gradient of input i is wanted.
func (c *Context) NeedsGrad(i int) bool {
	defer c.begin("NeedsGrad", c.forward != nil || c.backward != nil, "Forward or Backward").end()
	if v := c.forward; v != nil {
		return v.draft.needs(c.s.index(i, len(v.inputs), "inputs"))
	}
	return c.backward.needs(c.s.index(i, len(c.backward.results), "inputs"))
}

func (s *Scope) index(i, count int, of string) int {
	if i < 0 || i >= count {
		s.fail(ErrIndex, "there is no number %d among the %d %s", i, count, of)
	}
	return i
}

// Save keeps the values that tensors have now for Backward, numbered from 0 in the order of
// saving. So save a result after computing it. Nothing is kept if no gradient is wanted.
// Nil takes a number too, and comes back as nil.
func (c *Context) Save(tensors ...*Tensor) {
	v := c.forward
	defer c.begin("Save", v != nil, "Forward", withoutNil(tensors)...).end()
	if v.draft.n == nil {
		return
	}
	c.s.mem.Actor = v.draft.n.Op.actor
	for _, t := range tensors {
		if v.draft.save(t); t == nil {
			v.savings = append(v.savings, stamp{})
			continue
		}
		v.savings = append(v.savings, stampOf(t))
		entry := &v.draft.n.Op.saved[len(v.savings)-1]
		if i := v.inputBehind(t); i >= 0 {
			entry.from, entry.within = v.draft.n.Inputs[i], v.inputs[i].region
		} else {
			entry.from, entry.opaque = edge{}, t.dtype.IsFloat()
		}
	}
	v.draft.pin(true)
}

// Saved returns saved tensor i, read-only, with the values that it had when it was saved.
func (c *Context) Saved(i int) *Tensor {
	b := c.backward
	defer c.begin("Saved", b != nil, "Backward").end()
	if t := b.opened[c.s.index(i, len(b.opened), "saved tensors")]; t != nil {
		return t
	}
	defer b.setNoGrad(b.setNoGrad(!c.recorded))
	if t := b.saved(i); t != nil {
		return b.move(t, b.fence)
	}
	return nil
}

// Recomputable runs compute, in Forward, and returns its result. If that becomes an output which a later op
// saves, it is computed again in the backward in place of being kept. So compute should be one quick pass over
// what the Function saves anyway. Any other tensor that it makes and leaves open, such as a statistic, is kept.
//
// As in [Scope.Checkpoint], what is repeated is the device's work, on the values that it read the first time.
func (c *Context) Recomputable(compute func() *Tensor) *Tensor {
	v := c.forward
	op := c.begin("Recomputable", v != nil, "Forward")
	defer op.end()
	refuseNil("Recomputable", "the function that computes", compute == nil)
	result := v.draft.recomputable(func() (t *Tensor) {
		op.callback(func() { t = compute() })
		op.inspect("Recomputable", t)
		return t
	})
	for _, t := range slices.Clone(op.frames[op.depth]) {
		if op.lift(t, op.depth); v.draft.n != nil && !v.mayRecompute(t.st) {
			t.st.Keep()
		}
	}
	return result
}

// mayRecompute reports whether st is a recomputable result, or an input, which may be one of an earlier op.
func (v *invocation) mayRecompute(st *storage.Storage) bool {
	return slices.ContainsFunc(v.draft.n.Op.recomputed, func(r stamp) bool { return r.st == st }) ||
		slices.ContainsFunc(v.inputs, func(a argument) bool { return a.st == st })
}

// Modify declares that the Function is an in-place op on its input t, and returns a writable
// handle to it. Forward must return that handle, unless t tracks no gradient, as running state does
// not. The caller then gets its own tensor back, and every view of that has the new history.
// Any other input that overlaps t becomes a copy, and so keeps the values that it was passed with.
// [Stats].StagedBytes counts it.
func (c *Context) Modify(t *Tensor) *Tensor {
	v := c.forward
	op := c.begin("Modify", v != nil, "Forward", t)
	defer op.end()
	i := slices.IndexFunc(v.inputs, func(a argument) bool { return a.lent == t })
	if i < 0 || v.inputs[i].given.st == nil {
		op.fail(ErrArgument, "it takes one of Forward's inputs, as it was passed and not donated: for any other tensor use Take")
	}
	a := &v.inputs[i]
	defer op.setNoGrad(op.setNoGrad(v.noGrad))
	op.mustBeWritable(a.given)
	if a.modified == nil {
		v.isolate(a)
		a.modified = op.move(t.raw(t.l, writable), op.fence)
	}
	return a.modified
}

// isolate moves the other inputs that a write to a would change to packed copies of their regions.
func (v *invocation) isolate(a *argument) {
	if a.lent.st != a.given.st {
		v.fail(ErrOverlap, "two inputs that overlap are both modified: give each its own memory")
	}
	for i := range v.inputs {
		other := &v.inputs[i]
		if t := other.lent; t != nil && other != a && t.st == a.lent.st && layout.Overlap(t.l, a.lent.l) {
			region := t.raw(new(t.l.Region()), lent)
			twin := v.emptyLike(region, t.dtype).assign(region).fresh()
			v.mem.StagedBytes += twin.bytes()
			t.st, twin.st, t.l = twin.st, t.st, new(t.l.Packed())
			other.stamp, other.region = stampOf(t), region.l
		}
	}
}

// inputBehind returns the number of the input whose values t still shows, or -1.
// Of several on one storage, it prefers that with the history of t.
func (v *invocation) inputBehind(t *Tensor) int {
	found := -1
	for i, a := range v.inputs {
		if a.lent == t && a.modified == nil {
			return i // whatever has been written beside it
		}
		if a.stamp == stampOf(t) && (found < 0 || v.draft.n.Inputs[i] == t.edge()) {
			found = i
		}
	}
	return found
}
