package tensor

import "weak"

// noteTrained remembers, under a budget, that p will have a gradient.
func (s *Scope) noteTrained(p *Param) {
	if s.budget > 0 {
		if s.trained == nil {
			s.trained = map[weak.Pointer[Param]]bool{}
		}
		s.trained[weak.Make(p)] = true
	}
}

func (bridged) ExpectState(p *Param, bytes int64) { p.stateToCome.Store(bytes) }

// needed estimates the budget for a step that has failed, at a point where it wanted least bytes.
func (s *Scope) needed(least int64) int64 {
	var toCome int64
	for pointer := range s.trained {
		p := pointer.Value()
		if p == nil || p.released.Load() || !p.RequiresGrad() {
			continue
		}
		if toCome += p.stateToCome.Load(); !p.grad.Filled() {
			toCome += int64(p.l.Len() * wide(p.dtype).Size())
		}
	}
	return s.mem.Needed(least, toCome, len(s.trained) > 0)
}
