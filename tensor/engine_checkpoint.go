package tensor

import "github.com/slate/slate/internal/plan"

// Checkpoint is [Scope.Nest] that trades time for memory: what body saves for the backward is
// dropped when it returns, and computed again when the backward needs it. [MemoryBudget] makes
// that trade with no place chosen.
//
// The gradients are those of the plain program. What is repeated is the device's work, on the
// values that it read the first time, so body itself runs once: it may capture tensors, write in
// place, draw random numbers, and read Params that are updated before the backward. A checkpoint
// inside another is a plain Nest.
func (s *Scope) Checkpoint(body func() *Tensor) (result *Tensor) {
	refuseNil("Checkpoint", "the body", body == nil)
	s.checkpoint(func() { result = s.Nest(body) })
	return result
}

// CheckpointAll is Checkpoint for several results.
func (s *Scope) CheckpointAll(body func() []*Tensor) (results []*Tensor) {
	refuseNil("CheckpointAll", "the body", body == nil)
	s.checkpoint(func() { results = s.NestAll(body) })
	return results
}

func (s *Scope) checkpoint(nest func()) {
	if s.mustBeOpen("Checkpoint"); s.noGrad {
		nest()
		return
	}
	region := s.mem.Capture()
	defer region.End(true)
	if nest(); region != nil {
		s.must(s.mem.Flush(plan.Frame))
	}
}

// stopRecomputing lets go of what a cheap result would be recomputed from, if it is still in memory.
// Those claims would otherwise keep the op's own backward from reusing its input.
func (o *operation) stopRecomputing() {
	for _, result := range o.recomputed {
		if result.current() {
			result.st.Keep()
		}
	}
	o.recomputed = nil
}
