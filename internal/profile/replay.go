package profile

import "slices"

// span is the ticks from one up to another.
type span struct{ from, until Tick }

// change is a difference between the program that was profiled and one that might be written.
type change struct {
	until  map[*Hold]Tick   // holds that would end earlier
	absent map[*Buffer]span // memory that would not be there for a while
	reuse  bool             // the scope's option would not forbid reuse
}

func newChange() change { return change{until: map[*Hold]Tick{}, absent: map[*Buffer]span{}} }

func (c change) end(h *Hold) Tick {
	if until, changed := c.until[h]; changed {
		return until
	}
	return h.Until
}

// replayer works out the peak of a log under changes.
type replayer struct {
	*Log
	deltas  []int64 // by how much each event changes the bytes in use
	recipes []*Hold // on the buffers that a change could free
}

func newReplayer(log *Log) *replayer {
	r := &replayer{Log: log, deltas: make([]int64, len(log.Moments)+1)}
	for _, b := range log.Buffers {
		r.add(r.deltas, span{b.Born, b.Died}, b.Bytes)
		for _, h := range b.Holds {
			if h.Recipe && !b.fixed() {
				r.recipes = append(r.recipes, h)
			}
		}
	}
	return r
}

func (r *replayer) add(deltas []int64, over span, bytes int64) {
	if last := Tick(len(r.Moments)); over.from < min(over.until, last) {
		deltas[over.from] += bytes
		deltas[min(over.until, last)] -= bytes
	}
}

func highest(deltas []int64) (at Tick, peak int64) {
	var level int64
	for t, delta := range deltas {
		if level += delta; level > peak {
			at, peak = Tick(t), level
		}
	}
	return at, peak
}

// PeakAt returns the first event after which the most bytes in the log were in use.
func (log *Log) PeakAt() Tick {
	at, _ := highest(newReplayer(log).deltas)
	return at
}

// peakWith returns what the peak would have been.
func (r *replayer) peakWith(c change) int64 {
	ends := r.handOver(r.endRecipes(c, nil))
	c = r.endRecipes(c, ends)
	for h := range c.until {
		if _, known := ends[h.Buffer]; !known {
			ends[h.Buffer] = c.lifeOf(h.Buffer)
		}
	}
	deltas := slices.Clone(r.deltas)
	for b, end := range ends {
		r.add(deltas, span{end, b.Died}, -b.Bytes)
	}
	for b, gap := range c.absent {
		if b.absent {
			continue
		}
		end, shortened := ends[b]
		if !shortened {
			end = b.Died
		}
		r.add(deltas, span{max(gap.from, b.Born), min(gap.until, end)}, -b.Bytes)
	}
	_, peak := highest(deltas)
	return peak
}

// fixed reports whether no change to the holds of b is known to change its life.
func (b *Buffer) fixed() bool { return b.pinned || b.planned || b.absent }

// lifeOf returns when b would be freed.
func (c change) lifeOf(b *Buffer) Tick {
	last := b.needed
	for _, h := range b.Holds {
		last = max(last, c.end(h))
	}
	if b.fixed() || last >= b.Died {
		return b.Died
	}
	return last + 1
}

// handOver returns the end of each buffer that would be reused: the birth of the one that was made in its place.
func (r *replayer) handOver(c change) map[*Buffer]Tick {
	ends := map[*Buffer]Tick{}
	for _, miss := range r.Misses {
		for _, candidate := range miss.Candidates {
			if b := candidate.Buffer; !miss.Deferred && ends[b] == 0 && c.frees(candidate, miss.At) {
				ends[b] = miss.Fallback.Born
				break
			}
		}
	}
	return ends
}

// frees reports whether nothing would stand in the way of reusing a candidate at some moment.
func (c change) frees(candidate Candidate, at Tick) bool {
	o := candidate.Obstacles
	if o.Disabled = o.Disabled && !c.reuse; o != (Obstacles{}) || candidate.More > 0 || candidate.Buffer.fixed() {
		return false
	}
	stays := func(s Holder) bool { return c.end(s.Hold) >= at }
	return (candidate.Disabled || len(candidate.Holders) > 0) && !slices.ContainsFunc(candidate.Holders, stays)
}
