package arena

import (
	"cmp"
	"slices"
	"sort"
)

// span is a stretch of a region, in bytes from its base.
type span struct{ start, size int }

func (s span) end() int { return s.start + s.size }

// gaps holds the free spans of a region. No two of them touch.
type gaps struct {
	bySize   []span // in the order of compareSizes
	starting map[int]span
	ending   map[int]span
}

// compareSizes puts the lowest of equal gaps first, which keeps blocks near the base.
func compareSizes(a, b span) int {
	return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.start, b.start))
}

func newGaps(size int) gaps {
	g := gaps{starting: map[int]span{}, ending: map[int]span{}}
	g.insert(span{0, size})
	return g
}

// take cuts size bytes from the start of the smallest gap that has them.
func (g *gaps) take(size int) (span, bool) {
	i, _ := slices.BinarySearchFunc(g.bySize, span{0, size}, compareSizes)
	if i == len(g.bySize) {
		return span{}, false
	}
	gap := g.bySize[i]
	g.remove(gap)
	if gap.size > size {
		g.insert(span{gap.start + size, gap.size - size})
	}
	return span{gap.start, size}, true
}

// give frees s and merges it with its neighbours.
func (g *gaps) give(s span) {
	if before, ok := g.ending[s.start]; ok {
		g.remove(before)
		s = span{before.start, before.size + s.size}
	}
	if after, ok := g.starting[s.end()]; ok {
		g.remove(after)
		s.size += after.size
	}
	g.insert(s)
}

func (g *gaps) insert(s span) {
	i, _ := slices.BinarySearchFunc(g.bySize, s, compareSizes)
	g.bySize = slices.Insert(g.bySize, i, s)
	g.starting[s.start], g.ending[s.end()] = s, s
}

func (g *gaps) remove(s span) {
	i, _ := slices.BinarySearchFunc(g.bySize, s, compareSizes)
	g.bySize = slices.Delete(g.bySize, i, i+1)
	delete(g.starting, s.start)
	delete(g.ending, s.end())
}

// coverage returns a test of whether a span is wholly free, which holds until g changes.
func (g *gaps) coverage() func(span) bool {
	sorted := slices.SortedFunc(slices.Values(g.bySize), func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return func(s span) bool {
		i := sort.Search(len(sorted), func(i int) bool { return sorted[i].end() >= s.end() })
		return i < len(sorted) && sorted[i].start <= s.start
	}
}
