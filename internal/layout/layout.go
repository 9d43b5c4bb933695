// Package layout describes strided views of a flat buffer, and decides when two of them overlap.
//
// Everything is counted in elements. Strides are never negative. The functions
// here trust their arguments: the tensor package checks what users pass.
package layout

import (
	"fmt"
	"math/bits"
	"slices"
)

const (
	// MaxRank is the most dimensions that a layout can have.
	MaxRank = 8
	// MaxElements bounds the product of a shape's sizes, so that no count of bytes overflows.
	MaxElements = 1 << 56
)

// Layout maps the index i to the position Offset + Σ i[d]·Strides[d]. It holds
// no pointers and is comparable: entries from Rank on are always zero.
type Layout struct {
	Offset  int
	Rank    int
	Sizes   [MaxRank]int
	Strides [MaxRank]int
}

// Check reports why shape cannot be the shape of a layout, if it cannot.
func Check(shape []int) error {
	if len(shape) > MaxRank {
		return fmt.Errorf("%d dimensions are more than the limit of %d", len(shape), MaxRank)
	}
	count := uint64(1)
	for _, size := range shape {
		if size < 0 {
			return fmt.Errorf("size %d is negative", size)
		}
		high, low := bits.Mul64(count, uint64(max(size, 1)))
		if count = low; high != 0 || count > MaxElements {
			return fmt.Errorf("the product of the sizes overflows the limit of %d elements", MaxElements)
		}
	}
	return nil
}

// RowMajor returns the packed layout of shape, whose last dimension has stride 1.
func RowMajor(shape ...int) Layout {
	l := Layout{Rank: len(shape)}
	stride := 1
	for d := len(shape) - 1; d >= 0; d-- {
		l.Sizes[d], l.Strides[d] = shape[d], stride
		stride *= max(shape[d], 1)
	}
	return l
}

// Shape returns the sizes, as a slice of l's own array.
func (l *Layout) Shape() []int { return l.Sizes[:l.Rank] }

// Len returns the number of elements, counting a broadcast one each time it appears.
func (l *Layout) Len() int {
	n := 1
	for _, size := range l.Shape() {
		n *= size
	}
	return n
}

// Span returns the distance from the first element to just past the last, or 0 if there are none.
func (l *Layout) Span() int {
	span := 1
	for d, size := range l.Shape() {
		if size == 0 {
			return 0
		}
		span += (size - 1) * l.Strides[d]
	}
	return span
}

// SameShape reports whether l and m have equal shapes.
func (l *Layout) SameShape(m *Layout) bool { return l == m || slices.Equal(l.Shape(), m.Shape()) }

// Same reports whether l and m map every index to the same position.
func (l *Layout) Same(m *Layout) bool {
	if l == m {
		return true
	}
	if l.Offset != m.Offset || !l.SameShape(m) {
		return false
	}
	for d, size := range l.Shape() {
		if size > 1 && l.Strides[d] != m.Strides[d] {
			return false
		}
	}
	return true
}

// Contiguous reports whether the elements are packed in row-major order.
func (l *Layout) Contiguous() bool {
	stride := 1
	for d := l.Rank - 1; d >= 0; d-- {
		if l.Sizes[d] != 1 && l.Strides[d] != stride {
			return l.Len() == 0
		}
		stride *= l.Sizes[d]
	}
	return true
}

// Covers reports whether l, a view of a buffer of n elements, reaches each of them exactly once.
func (l *Layout) Covers(n int) bool { return l.Len() == n && !l.OverlapsItself() }

// Positions yields the position of every element, in row-major order of the indices.
func (l *Layout) Positions(yield func(int) bool) {
	var index [MaxRank]int
	position := l.Offset
	for range l.Len() {
		if !yield(position) {
			return
		}
		for d := l.Rank - 1; d >= 0; d-- {
			position += l.Strides[d]
			if index[d]++; index[d] < l.Sizes[d] {
				break
			}
			position -= l.Sizes[d] * l.Strides[d]
			index[d] = 0
		}
	}
}

// push appends a dimension.
func (l *Layout) push(size, stride int) {
	l.Sizes[l.Rank], l.Strides[l.Rank] = size, stride
	l.Rank++
}
