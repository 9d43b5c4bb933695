package tensor

import (
	"slices"

	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// push opens a frame and returns its depth.
func (s *Scope) push() int {
	depth := len(s.frames)
	s.frames = slices.Grow(s.frames, 1)[:depth+1] // an earlier frame at this depth left its array
	return depth
}

// pushFor is push on behalf of the user.
func (s *Scope) pushFor(op string) int {
	s.mustBeOpen(op)
	return s.push()
}

func (s *Scope) mustBeOpen(op string) {
	if s == nil || len(s.frames) == 0 {
		panic(NewError(ErrReleased, op, "the scope is not open: use it only inside the function given to Run"))
	}
}

// unwind closes the frame at depth, and any inside it.
func (s *Scope) unwind(depth int) {
	for last := len(s.frames) - 1; last >= depth; last-- {
		handles := s.frames[last]
		s.frames[last] = handles[:0]
		s.frames = s.frames[:last]
		for i := len(handles) - 1; i >= 0; i-- {
			t := handles[i]
			handles[i] = nil
			t.drop(expired, t.site)
		}
	}
}

// enter puts t in the frame at depth.
func (s *Scope) enter(t *Tensor, depth int) {
	t.frame, t.slot = int32(depth), int32(len(s.frames[depth]))
	s.frames[depth] = append(s.frames[depth], t)
}

// leave takes t out of its frame.
func (s *Scope) leave(t *Tensor) {
	handles := s.frames[t.frame]
	last := len(handles) - 1
	if int(t.slot) != last {
		handles[t.slot], handles[last].slot = handles[last], t.slot
	}
	handles[last] = nil
	s.frames[t.frame] = handles[:last]
}

// move puts t in another frame.
func (s *Scope) move(t *Tensor, depth int) *Tensor {
	if int(t.frame) != depth {
		s.leave(t)
		s.enter(t, depth)
	}
	return t
}

// lift makes t outlive the frame at depth.
func (s *Scope) lift(t *Tensor, depth int) *Tensor {
	if int(t.frame) >= depth {
		s.move(t, depth-1)
	}
	return t
}

// handle returns a new tensor in the innermost frame. It takes over a handle to st, and adds one to h.
func (s *Scope) handle(st *storage.Storage, l *layout.Layout, h *history, a access) *Tensor {
	if h != nil {
		h.refs++
	}
	t := s.spareHandles.New()
	t.unseen = s.unseen
	t.scope, t.st, t.l, t.h, t.dtype, t.access, t.state, t.site = s, st, l, h, st.DType(), a, open, s.mem.Actor.Site
	s.enter(t, len(s.frames)-1)
	if s.profiler != nil {
		s.profiler.opened(t)
	}
	return t
}

// close ends an open handle.
func (t *Tensor) close(why state, at site.Site) {
	t.scope.leave(t)
	t.drop(why, at)
}

// drop lets go of all that t holds, once it has left its frame.
func (t *Tensor) drop(why state, at site.Site) {
	if why == expired && t.state == offered {
		why = donated
	}
	if t.scope.profiler != nil {
		t.scope.profiler.dropped(t, why)
	}
	if t.abandoned {
		t.st.ReleaseAbandoned()
	} else {
		t.st.Release()
	}
	t.scope.releaseHistory(t.h)
	t.st, t.h, t.state, t.site = nil, nil, why, at
	if s := t.scope; t.unseen && s.unseen {
		s.ended = append(s.ended, t)
	}
}

// reuseEnded lets new handles take the memory of those that have ended unseen.
func (s *Scope) reuseEnded() {
	for _, t := range s.ended {
		s.spareHandles.Put(t)
	}
	s.ended = s.ended[:0]
}
