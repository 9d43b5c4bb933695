package arena

import "slices"

// span is a stretch of a region, in bytes from its base.
type span struct{ start, size int }

func (s span) end() int { return s.start + s.size }

// gaps holds the free spans of a region, in two orders. No two of them touch.
type gaps struct {
	bySize  []span // the lowest of equal gaps first, which keeps blocks near the base
	byStart []span
}

func newGaps(size int) gaps { return gaps{[]span{{0, size}}, []span{{0, size}}} }

// sizeRank returns how many gaps come before s by size.
func (g *gaps) sizeRank(s span) int {
	low, high := 0, len(g.bySize)
	for low < high {
		middle := (low + high) >> 1
		if gap := g.bySize[middle]; gap.size < s.size || gap.size == s.size && gap.start < s.start {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// below returns how many gaps start before an offset.
func (g *gaps) below(offset int) int {
	low, high := 0, len(g.byStart)
	for low < high {
		if middle := (low + high) >> 1; g.byStart[middle].start < offset {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// take cuts size bytes from the start of the smallest gap that has them.
func (g *gaps) take(size int) (span, bool) {
	rank := g.sizeRank(span{0, size})
	if rank == len(g.bySize) {
		return span{}, false
	}
	gap := g.bySize[rank]
	if i := g.below(gap.start); gap.size > size {
		g.replace(i, i+1, span{gap.start + size, gap.size - size})
	} else {
		g.remove(i)
	}
	return span{gap.start, size}, true
}

// give frees s and merges it with its neighbours.
func (g *gaps) give(s span) {
	first := g.below(s.start)
	end := first
	if end < len(g.byStart) && g.byStart[end].start == s.end() {
		s.size += g.byStart[end].size
		end++
	}
	if first > 0 && g.byStart[first-1].end() == s.start {
		first--
		s = span{g.byStart[first].start, g.byStart[first].size + s.size}
	}
	g.replace(first, end, s)
}

// replace puts s in the place of byStart[first:end], which is at most two gaps.
func (g *gaps) replace(first, end int, s span) {
	switch end - first {
	case 0:
		g.bySize, g.byStart = slices.Insert(g.bySize, g.sizeRank(s), s), slices.Insert(g.byStart, first, s)
		return
	case 2:
		g.remove(first + 1)
	}
	rank := g.sizeRank(g.byStart[first])
	if to := g.sizeRank(s); to > rank {
		copy(g.bySize[rank:], g.bySize[rank+1:to])
		rank = to - 1
	} else {
		copy(g.bySize[to+1:], g.bySize[to:rank])
		rank = to
	}
	g.bySize[rank], g.byStart[first] = s, s
}

// remove drops byStart[i].
func (g *gaps) remove(i int) {
	rank := g.sizeRank(g.byStart[i])
	g.bySize, g.byStart = append(g.bySize[:rank], g.bySize[rank+1:]...), append(g.byStart[:i], g.byStart[i+1:]...)
}

// cover reports whether s is wholly free.
func (g *gaps) cover(s span) bool {
	i := g.below(s.start + 1)
	return i > 0 && g.byStart[i-1].end() >= s.end()
}
