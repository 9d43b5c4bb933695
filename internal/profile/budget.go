package profile

import "slices"

// The planner decides how long a deferred result lives, by what else is in memory. So no replay
// can say what a change would save of those. What can be known is a floor, which no plan gets under.

// without returns how much lower the peak would be without the planned buffers that match.
func (r *replayer) without(match func(b *Buffer) bool) int64 {
	s := Saving{change: newChange()}
	for _, b := range r.Buffers {
		if b.planned && match(b) {
			s.change.absent[b] = span{0, Never}
		}
	}
	return r.measure(s).Bytes
}

// budget returns one halfway to what the work needs if it keeps nothing that can be computed again.
// The other half is the margin for the recomputations, and spares most of them.
func (r *replayer) budget() []Saving {
	if r.budgeted || len(r.Passes) == 0 {
		return nil
	}
	const mebibyte = 1 << 20
	spare := r.without(func(b *Buffer) bool { return !b.Maker.Backward }) - r.widestLaunch
	budget := (r.Peak - spare/2 + mebibyte - 1) / mebibyte * mebibyte
	if budget >= r.Peak {
		return nil
	}
	return []Saving{{Remedy: Budget, Bound: AtLeast, Bytes: r.Peak - budget, Site: r.Passes[0].Site}}
}

// plannedGraph returns the saving of NoGrad where the graph keeps more deferred results than the work could need at once.
func (r *replayer) plannedGraph() (s Saving, found bool) {
	i := slices.IndexFunc(r.Steps, func(s *Step) bool { return s.saves })
	isKept := func(b *Buffer) bool { return slices.ContainsFunc(b.Holds, func(h *Hold) bool { return h.Claim }) }
	if i < 0 || r.without(isKept) <= r.widestLaunch {
		return s, false
	}
	s = Saving{Remedy: NoGrad, Bound: AtMost, Site: r.Steps[i].Site, change: newChange()}
	for _, b := range r.Buffers {
		if b.planned || b.Born > 0 && isKept(b) {
			s.change.absent[b] = span{0, Never}
		}
	}
	return s, true
}
