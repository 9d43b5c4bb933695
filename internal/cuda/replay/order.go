package replay

import (
	"math/bits"
	"slices"

	"github.com/slate/slate/internal/collect"
)

// Set has a bit for each call of a run.
type Set uint64

// All yields the numbers of the calls, the latest first.
func (s Set) All(yield func(int) bool) {
	for s != 0 {
		last := bits.Len64(uint64(s)) - 1
		if s &^= 1 << last; !yield(last) {
			return
		}
	}
}

// conflict reports whether it matters which of two calls runs first.
func conflict(a, b *Call) bool {
	for _, x := range a.Uses {
		for _, y := range b.Uses {
			if (x.Writes || y.Writes) && x.Start < y.End && y.Start < x.End {
				return true
			}
		}
	}
	return len(a.Uses) == 0 || len(b.Uses) == 0
}

// maxBranches is how many calls of a graph may run side by side. So many keep the card busy, and dozens stall it for half a millisecond.
const maxBranches = 8

// large reports whether a call has so much memory that it fills the card. Two such only take the cache from each other.
func (c *Call) large() bool {
	const largeBytes = 64 << 20
	return collect.Sum(c.Uses, func(u Use) int { return int(u.End - u.Start) }) > largeBytes
}

// order returns, for each call, those that it must follow directly, and all that it then follows.
func order(calls []*Call) (parents, ancestors []Set) {
	parents, ancestors = make([]Set, len(calls)), make([]Set, len(calls))
	var ends []int // the last call of each branch, the earliest first
	for i, c := range calls {
		follow := func(j int) { parents[i], ancestors[i] = parents[i]&^ancestors[j]|1<<j, ancestors[i]|1<<j|ancestors[j] }
		follows := func(j int) bool { return ancestors[i]>>j&1 != 0 }
		for j := i - 1; j >= 0; j-- {
			if !follows(j) && (conflict(calls[j], c) || c.large() && calls[j].large()) {
				follow(j)
			}
		}
		if len(ends) == maxBranches && !slices.ContainsFunc(ends, follows) {
			follow(ends[0])
		}
		for branch, end := range slices.Backward(ends) {
			if follows(end) {
				ends = slices.Delete(ends, branch, branch+1)
				break
			}
		}
		ends = append(ends, i)
	}
	return parents, ancestors
}

// inOrder reports whether call i follows, or is followed by, each call that it conflicts with.
func inOrder(calls []*Call, ancestors []Set, i int) bool {
	for j, other := range calls {
		if j != i && ancestors[max(i, j)]>>min(i, j)&1 == 0 && conflict(other, calls[i]) {
			return false
		}
	}
	return true
}
