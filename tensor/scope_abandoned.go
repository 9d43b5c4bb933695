package tensor

import (
	"cmp"
	"weak"
)

// A frame holds its handles, so Go's collector never finds one unreachable by itself. To ask it, the
// frames hold stand-ins for the length of one collection. A stand-in whose handle did not survive stays.
// Its storage still counts it, so that no count that a program can see depends on the collector.

// findAbandoned runs collect, and lets the values go that only lost handles were keeping.
func (s *Scope) findAbandoned(collect func(), leastBytes int) {
	// The running op may have let go of a handle and still be using its storage, so its frames are left out.
	frames := s.frames[:cmp.Or(s.opFrame, len(s.frames))]
	// So a small program that compares its memory before and after a step sees only what the step did.
	if before := min(s.stepFrame, len(frames)); holdLess(frames[:before], leastBytes) {
		frames = frames[before:]
	}
	clear(s.operands[len(s.operands):cap(s.operands)])
	var originals []weak.Pointer[Tensor]
	var standIns []*Tensor
	for _, frame := range frames {
		for _, t := range frame {
			if !t.lost && !t.st.Shared() {
				originals, standIns = append(originals, weak.Make(t)), append(standIns, s.replace(t, new(*t)))
			}
		}
	}
	collect()
	first, inTiny := len(s.abandoned), 0
	for i, standIn := range standIns {
		if t := originals[i].Value(); t != nil {
			s.replace(standIn, t)
			continue
		}
		if standIn.lost, s.abandoned = true, append(s.abandoned, standIn); standIn.st.Bytes() <= tinyBytes {
			inTiny += standIn.st.Bytes()
		}
	}
	for _, t := range s.abandoned[first:] {
		if t.abandoned = t.st.Bytes() > tinyBytes || inTiny >= manyTinyBytes; t.abandoned {
			t.st.Abandon()
		}
	}
}

// A few tiny tensors keep their memory, since a count that does not depend on the collector is worth more.
const tinyBytes, manyTinyBytes = 4 << 10, 1 << 20

// holdLess reports whether the handles of some frames are sure to keep less than so many bytes.
func holdLess(frames [][]*Tensor, bytes int) bool {
	for _, frame := range frames {
		for _, t := range frame {
			if t.lost || t.st.Shared() {
				continue
			}
			if bytes -= t.st.Bytes(); bytes <= 0 || t.tracked() && !isLeaf(t.edge().Node) {
				return false
			}
		}
	}
	return true
}

// replace puts with in the place of t, and returns it.
func (s *Scope) replace(t, with *Tensor) *Tensor {
	s.frames[t.frame][t.slot] = with
	if s.profiler != nil {
		s.profiler.replaced(t, with)
	}
	return with
}

// dropAbandonedHistories frees the graphs of lost handles. That ends claims, so it waits until no op is running.
// A stand-in whose storage nothing can see then leaves its frame, or each collection in a long loop would take longer than the last.
func (s *Scope) dropAbandoned() {
	if s.abandoned == nil {
		return
	}
	for _, t := range s.abandoned {
		if !isLeaf(t.edge().Node) {
			s.releaseHistory(t.h)
			t.h = nil
		}
	}
	for _, t := range s.abandoned {
		if t.abandoned && t.st != nil && t.h == nil && t.st.Abandoned() && s.profiler == nil {
			t.close(expired, t.site)
		}
	}
	s.abandoned = nil
}
