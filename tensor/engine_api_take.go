package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Take consumes t, and returns a writable tensor of the same values.
//
// That is the same memory if nothing else can see it: no open handle, other saved tensor, waiting
// gradient or retained graph. Otherwise it is a copy. So a Function that writes only to what it has
// taken is always right, and costs no memory whenever that is possible. In Forward, the caller's
// handle to an input is still open unless the caller used [Tensor.Donate].
func (c *Context) Take(t *Tensor) *Tensor {
	op := c.begin("Take", c.forward != nil || c.backward != nil, "Forward or Backward", t)
	defer op.end()
	return op.lift(op.take(t), op.depth)
}

// TakeAll is Take for several tensors. If they are views that between them cover one buffer, each element once,
// as the halves of a joint product do, it takes that buffer as a whole, though Take would copy any one of them.
// If Backward then returns each as the gradient of the input that it was saved from, nothing is copied there either.
func (c *Context) TakeAll(tensors ...*Tensor) []*Tensor {
	op := c.begin("TakeAll", c.forward != nil || c.backward != nil, "Forward or Backward", tensors...)
	defer op.end()
	for i, t := range tensors {
		if slices.Contains(tensors[:i], t) {
			op.fail(ErrArgument, "tensor %d is given twice, but a handle can be consumed only once", i)
		}
	}
	take := op.take
	if len(tensors) > 1 && tile(tensors...) {
		whole := op.take(op.join(tensors))
		take = func(t *Tensor) *Tensor { return whole.alias(t.l) }
	}
	own := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		own[i] = op.lift(take(t), op.depth)
	}
	return own
}

// join consumes views that tile a storage, and returns one flat handle to all of it, which may be exclusive.
func (s *Scope) join(views []*Tensor) *Tensor {
	whole := views[0].wholeStorage()
	for _, t := range views {
		t.close(taken, s.mem.Actor.Site)
	}
	return whole
}

// Donate offers the tensor's memory to the op that its result is passed to. Both t and that result
// end there, so the op, or its backward, can overwrite the buffer if nothing else sees it.
// A view or a Reshape passes the offer on. What any other op returns, in place or not, is an ordinary tensor.
//
// Few programs need it: with [Defer], a large result gives up its memory after its last use anyway.
func (t *Tensor) Donate() *Tensor {
	c := begin("Donate", t)
	defer c.end()
	gift := t.alias(t.l)
	gift.state = offered
	t.close(donated, gift.site)
	return c.lift(gift, c.depth)
}

// exclusive reports whether t may be overwritten with nobody the wiser.
func (t *Tensor) exclusive() bool { return t.st.Exclusive(t.l) }

// take consumes t, and returns a writable tensor of the same values.
func (s *Scope) take(t *Tensor) *Tensor {
	if own := s.reuse(t); own != nil {
		return own
	}
	own := s.noteFallback(t.Clone(), true)
	s.takeCopiedBytes += t.bytes()
	t.close(taken, s.mem.Actor.Site)
	return own
}

// takeOrAllocate is take for a kernel that reads its source and writes its result in one pass, and so has no
// use for a copy. It returns where to write and what to read, which are one tensor if t could be taken.
func (s *Scope) takeOrAllocate(t *Tensor) (dst, src *Tensor) {
	if own := s.reuse(t); own != nil {
		return own, own
	}
	return s.noteFallback(s.emptyLike(t, t.dtype), false), t
}

// reuse consumes t and returns a writable handle to the same memory, if nothing else can see
// that. Otherwise it returns nil, and t stays as it was.
func (s *Scope) reuse(t *Tensor) *Tensor {
	if s.noReuse || !t.exclusive() || s.recording(t) {
		s.noteRefusal(t)
		return nil
	}
	own := s.inherit(t)
	t.close(taken, s.mem.Actor.Site)
	return own
}

// inherit returns a writable handle, with no history, to the memory of t, which is exclusive and about to end.
func (s *Scope) inherit(t *Tensor) *Tensor {
	s.reusedBytes += t.bytes()
	if s.profiler != nil {
		s.profiler.Reused(t.view())
	}
	t.st.Retain()
	return s.base(t.st, t.l)
}

// reuseAny returns where to write a result like the first of sources, which have one shape.
// That is the memory of one of them, if it ends with the op and nothing else needs it.
func (c call) reuseAny(sources ...*Tensor) *Tensor {
	d, shape := sources[0].dtype, c.arranged(c.packed(sources[0].l), sources...)
	spare := slices.IndexFunc(sources, func(t *Tensor) bool { return c.owns(t) && c.fits(t, d, shape) })
	return c.inheritOrAllocate(sources, spare, d, shape)
}

// fits reports whether a result of type d and the given shape can be written over t.
func (s *Scope) fits(t *Tensor, d dtype.DType, shape *layout.Layout) bool {
	return !s.noReuse && t.dtype == d && t.l.SameShape(shape) && t.exclusive() && t.channelsLast() == shape.IsChannelsLast()
}

// inheritOrAllocate returns a handle to write a result to: over in[spare], which stays readable, or new if spare is -1.
func (s *Scope) inheritOrAllocate(in []*Tensor, spare int, d dtype.DType, shape *layout.Layout) *Tensor {
	if spare < 0 {
		return s.noteFallback(s.allocate(d, shape, -1), false)
	}
	return s.inherit(in[spare])
}
