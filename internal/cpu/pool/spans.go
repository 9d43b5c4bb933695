package pool

import "math/bits"

const (
	// Each power of two is divided into 1<<binBits bins.
	binBits = 3
	bins    = 64 << binBits
	// fitTries bounds the search for the best fit within a bin.
	fitTries = 16
)

// span is a free range of addresses, on the list of its bin.
type span struct {
	start      uintptr
	size       int
	prev, next *span
}

func (s *span) end() uintptr { return s.start + uintptr(s.size) }

// spans is a set of free ranges, no two of which touch. It is kept apart from
// the memory that it describes, whose pages may have gone back to the system.
type spans struct {
	byStart, byEnd map[uintptr]*span
	bins           [bins]*span
	occupied       [bins / 64]uint64 // one bit for each bin
	spare          *span             // unused spans, linked by next
}

func binOf(size int) int {
	shift := bits.Len(uint(size)) - 1 - binBits
	return shift<<binBits + size>>shift
}

// add puts a range in the set, merged with its neighbours.
func (f *spans) add(start uintptr, size int) {
	if before := f.byEnd[start]; before != nil {
		start, size = before.start, size+before.size
		f.remove(before)
	}
	if after := f.byStart[start+uintptr(size)]; after != nil {
		size += after.size
		f.remove(after)
	}
	f.insert(start, size)
}

// cut takes size bytes from the range that fits best, or returns 0 if none does.
func (f *spans) cut(size int) uintptr {
	for bin := f.nextOccupied(binOf(size)); bin < bins; bin = f.nextOccupied(bin + 1) {
		if s := bestFit(f.bins[bin], size); s != nil {
			start, rest := s.start, s.size-size
			f.remove(s)
			if rest > 0 {
				f.insert(start+uintptr(size), rest)
			}
			return start
		}
	}
	return 0
}

// bestFit prefers the lower of two equal ranges, so that a repeated pattern of requests settles in one place.
func bestFit(s *span, size int) (best *span) {
	for tries := 0; s != nil && tries < fitTries; s, tries = s.next, tries+1 {
		if s.size >= size && (best == nil || s.size < best.size || s.size == best.size && s.start < best.start) {
			best = s
		}
	}
	return best
}

func (f *spans) nextOccupied(bin int) int {
	for ; bin < bins; bin = bin&^63 + 64 {
		if word := f.occupied[bin/64] >> (bin % 64); word != 0 {
			return bin + bits.TrailingZeros64(word)
		}
	}
	return bins
}

func (f *spans) insert(start uintptr, size int) {
	s := f.spare
	if s == nil {
		s = new(span)
	}
	f.spare = s.next
	bin := binOf(size)
	*s = span{start: start, size: size, next: f.bins[bin]}
	if s.next != nil {
		s.next.prev = s
	}
	f.bins[bin] = s
	f.occupied[bin/64] |= 1 << (bin % 64)
	f.byStart[start], f.byEnd[s.end()] = s, s
}

func (f *spans) remove(s *span) {
	if s.next != nil {
		s.next.prev = s.prev
	}
	if bin := binOf(s.size); s.prev != nil {
		s.prev.next = s.next
	} else if f.bins[bin] = s.next; s.next == nil {
		f.occupied[bin/64] &^= 1 << (bin % 64)
	}
	delete(f.byStart, s.start)
	delete(f.byEnd, s.end())
	s.next, f.spare = f.spare, s
}
