package layout

import "slices"

// Region returns the canonical layout of the positions that l reaches: no broadcast
// dimensions, falling strides, and neighbours merged. Views of the same elements,
// such as a matrix and its transpose, have the same region. l must not be empty.
//
// Each stride of a region is larger than the span of the dimensions after it. A
// layout that has no such form gets the whole interval that it lies in.
func (l *Layout) Region() Layout {
	region, _ := l.region()
	return region
}

func (l *Layout) region() (region Layout, exact bool) {
	order := l.Order()
	region = l.Unexpand().Permute(order[:l.Rank])
	Coalesce(&region)
	span := 1
	for d := region.Rank - 1; d >= 0; d-- {
		if region.Strides[d] < span {
			region = RowMajor(l.Span())
			region.Offset = l.Offset
			return region, false
		}
		span += (region.Sizes[d] - 1) * region.Strides[d]
	}
	return region, true
}

// Packed returns the layout that reads l's values from a packed copy of l.Region().
func (l *Layout) Packed() Layout {
	region := l.Region()
	packed := RowMajor(region.Shape()...)
	out := *l
	out.Offset = 0
	for d, size := range l.Shape() {
		if size == 1 || l.Strides[d] == 0 {
			continue
		}
		run := 0
		for region.Strides[run] > l.Strides[d] {
			run++
		}
		out.Strides[d] = l.Strides[d] / region.Strides[run] * packed.Strides[run]
	}
	return out
}

// OverlapsItself reports whether two indices may share a position.
func (l *Layout) OverlapsItself() bool {
	if l.Contiguous() {
		return false
	}
	order, span := l.Order(), 1
	for _, d := range slices.Backward(order[:l.Rank]) {
		if l.Sizes[d] > 1 && l.Strides[d] < span {
			return true
		}
		span += (l.Sizes[d] - 1) * l.Strides[d]
	}
	return false
}

// overlapBudget bounds the search in Overlap, which is a knapsack problem in general.
const overlapBudget = 1 << 12

// Overlap reports whether two views of one buffer share a position. The answer is
// exact, except that a pair too hard to decide quickly counts as overlapping.
func Overlap(a, b *Layout) bool {
	overlap, decided := search(a, b)
	if !decided {
		// Dimensions that could be merged make the search far longer.
		overlap, _ = search(new(a.Region()), new(b.Region()))
	}
	return overlap
}

func search(a, b *Layout) (overlap, decided bool) {
	spanA, spanB := a.Span(), b.Span()
	if spanA == 0 || spanB == 0 || a.Offset+spanA <= b.Offset || b.Offset+spanB <= a.Offset {
		return false, true
	}
	// Counting b's indices down from its last element turns the question into
	// whether Σ x·stride reaches the distance from a's first element to b's last.
	var buffer [2 * MaxRank]term
	terms := appendTerms(appendTerms(buffer[:0], a), b)
	slices.SortFunc(terms, func(s, t term) int { return t.stride - s.stride })
	reach, divisor := 0, 0
	for i := len(terms) - 1; i >= 0; i-- {
		reach += terms[i].stride * terms[i].most
		divisor = GCD(terms[i].stride, divisor)
		terms[i].reach, terms[i].divisor = reach, divisor
	}
	budget := overlapBudget
	overlap = solvable(terms, b.Offset+spanB-1-a.Offset, &budget)
	return overlap, budget >= 0
}

// term is one unknown, 0 ≤ x ≤ most, of the equation in Overlap. Reach and divisor
// are the largest sum of this term and those after it, and what divides every such sum.
type term struct{ stride, most, reach, divisor int }

func appendTerms(terms []term, l *Layout) []term {
	for d, size := range l.Shape() {
		stride := l.Strides[d]
		if size == 1 || stride == 0 {
			continue
		}
		if i := slices.IndexFunc(terms, func(t term) bool { return t.stride == stride }); i >= 0 {
			terms[i].most += size - 1
		} else {
			terms = append(terms, term{stride: stride, most: size - 1})
		}
	}
	return terms
}

func solvable(terms []term, target int, budget *int) bool {
	if len(terms) == 0 {
		return target == 0
	}
	t := terms[0]
	if target > t.reach || target%t.divisor != 0 {
		return false
	}
	rest := t.reach - t.stride*t.most
	for x := min(t.most, target/t.stride); x >= 0 && target-x*t.stride <= rest; x-- {
		if *budget--; *budget < 0 || solvable(terms[1:], target-x*t.stride, budget) {
			return true
		}
	}
	return false
}

// GCD returns the greatest common divisor.
func GCD(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Residues returns an interval that holds every position of l modulo m. Columns of a
// matrix interleave in memory, but their residues modulo the row's length differ.
func (l *Layout) Residues(m int) (low, high int) {
	low = l.Offset % m
	high = low
	for d, size := range l.Shape() {
		high += (size - 1) * (l.Strides[d] % m)
	}
	if high >= m {
		return 0, m - 1
	}
	return low, high
}
