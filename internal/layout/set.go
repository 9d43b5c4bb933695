package layout

import "math/bits"

// Set is a set of positions in a buffer, with a bit for each. Its methods take views that
// do not overlap themselves, and cost a step for each run of neighbours or each 64 positions.
type Set struct {
	words []uint64
	count int
}

// NewSet returns the empty set for a buffer of n elements.
func NewSet(n int) *Set { return &Set{words: make([]uint64, CeilDiv(n, 64))} }

// Len returns the number of positions in the set.
func (s *Set) Len() int { return s.count }

// Add puts the positions of l in the set.
func (s *Set) Add(l *Layout) {
	for word, mask := range l.masks {
		s.count += bits.OnesCount64(mask &^ s.words[word])
		s.words[word] |= mask
	}
}

// Remove takes the positions of l out of the set.
func (s *Set) Remove(l *Layout) {
	for word, mask := range l.masks {
		s.count -= bits.OnesCount64(mask & s.words[word])
		s.words[word] &^= mask
	}
}

// Meets reports whether any position of l is in the set.
func (s *Set) Meets(l *Layout) bool {
	for word, mask := range l.masks {
		if s.words[word]&mask != 0 {
			return true
		}
	}
	return false
}

// masks yields the positions of l as bits of numbered words.
func (l *Layout) masks(yield func(word int, mask uint64) bool) {
	if l.Len() == 0 {
		return
	}
	starts, run := l.Region(), 1
	if last := starts.Rank - 1; starts.Strides[last] == 1 {
		starts, run = starts.Select(last, 0), starts.Sizes[last]
	}
	for at := range starts.Positions {
		for end := at + run; at < end; {
			count := min(end-at, 64-at%64)
			if !yield(at/64, ^uint64(0)>>(64-count)<<(at%64)) {
				return
			}
			at += count
		}
	}
}
