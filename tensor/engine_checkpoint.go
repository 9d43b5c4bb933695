package tensor

// Checkpoint is [Scope.Nest] that trades time for memory: what body saves for the backward is
// dropped when it returns, and computed again when the backward needs it.
//
// The gradients are those of the plain program. What is repeated is the device's work, on the
// values that it read the first time, so body itself runs once: it may capture tensors, write in
// place, draw random numbers, and read Params that are updated before the backward. A checkpoint
// inside another is a plain Nest.
func (s *Scope) Checkpoint(body func() *Tensor) *Tensor {
	refuseNil("Checkpoint", "the body", body == nil)
	defer s.captureBlock()()
	return s.Nest(body)
}

// CheckpointAll is Checkpoint for several results.
func (s *Scope) CheckpointAll(body func() []*Tensor) []*Tensor {
	refuseNil("CheckpointAll", "the body", body == nil)
	defer s.captureBlock()()
	return s.NestAll(body)
}

func (s *Scope) captureBlock() (end func()) {
	s.mustBeOpen("Checkpoint")
	if s.noGrad {
		return func() {}
	}
	recipe := s.mem.Capture()
	return func() { recipe.Close(true) }
}

// stopRecomputing lets go of what a cheap result would be recomputed from, if it is still in memory.
// Those claims would otherwise keep the op's own backward from reusing its input.
func (o *operation) stopRecomputing() {
	for _, st := range o.recomputed {
		st.Keep()
	}
	o.recomputed = nil
}
