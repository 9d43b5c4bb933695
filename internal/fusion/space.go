package fusion

import (
	"slices"

	"github.com/slate/slate/internal/layout"
)

const (
	maxDims = layout.MaxRank
	// maxPieces bounds how many times a kernel repeats its instructions, for the parts of a join.
	maxPieces = 4
)

// affine is offset + Σ strides[d]·i[d], where i is a point of a space. It is an index, or an address.
type affine struct {
	offset  int
	strides [maxDims]int
}

func (a affine) plus(b affine, times int) affine {
	a.offset += b.offset * times
	for d, stride := range b.strides {
		a.strides[d] += stride * times
	}
	return a
}

// point has an index along each dimension of a program.
type point [maxDims]affine

// address returns where the element at a point lies, in a tensor with these dimensions.
func (at *point) address(l *layout.Layout, dims []int) affine {
	a := affine{offset: l.Offset}
	for axis, dim := range dims {
		if l.Sizes[axis] > 1 {
			a = a.plus(at[dim], l.Strides[axis])
		}
	}
	return a
}

// space is what a fused kernel iterates over. Its last dimension is the lanes, and the others are the grid.
type space struct {
	sizes []int
	// roots are the points of the root op that one iteration computes: several, if a dimension has been unrolled.
	roots []point
	// rowsOnly means that the root has one result for each row, so that only folds run along the lanes.
	rowsOnly bool
}

func (s *space) lane() int { return len(s.sizes) - 1 }

// points counts the iterations.
func (s *space) points() int {
	count := 1
	for _, size := range s.sizes {
		count *= size
	}
	return count
}

// rowMajor returns the address that numbers the iterations in order.
func (s *space) rowMajor() (a affine) {
	stride := 1
	for d, size := range slices.Backward(s.sizes) {
		if size > 1 {
			a.strides[d] = stride
		}
		stride *= size
	}
	return a
}

func (s *space) eachIndex(change func(a *affine)) {
	for i := range s.roots {
		for dim := range s.roots[i] {
			change(&s.roots[i][dim])
		}
	}
}

// split makes dimension d two, of which the inner has the given size.
func (s *space) split(d, inner int) bool {
	if len(s.sizes) == maxDims {
		return false
	}
	s.sizes = slices.Insert(s.sizes, d, s.sizes[d]/inner)
	s.sizes[d+1] = inner
	s.eachIndex(func(a *affine) {
		copy(a.strides[d+1:], a.strides[d:])
		a.strides[d] *= inner
	})
	return true
}

// unroll replaces dimension d by a root for each of its indices.
func (s *space) unroll(d int) bool {
	if s.sizes[d]*len(s.roots) > maxPieces || len(s.sizes) == 1 || d == s.lane() && s.rowsOnly {
		return false
	}
	var roots []point
	for _, root := range s.roots {
		for i := range s.sizes[d] {
			piece := root
			for dim := range piece {
				piece[dim].offset += i * piece[dim].strides[d]
			}
			roots = append(roots, piece)
		}
	}
	s.sizes, s.roots = slices.Delete(s.sizes, d, d+1), roots
	s.eachIndex(func(a *affine) {
		copy(a.strides[d:], a.strides[d+1:])
		a.strides[maxDims-1] = 0
	})
	return true
}

// view returns the elements that an address reaches, with the dimensions that it moves along.
func (s *space) view(a affine) (l layout.Layout, dims []int) {
	l.Offset = a.offset
	for d, size := range s.sizes {
		if a.strides[d] != 0 {
			l.Sizes[l.Rank], l.Strides[l.Rank], dims = size, a.strides[d], append(dims, d)
			l.Rank++
		}
	}
	return l, dims
}

// invert returns the point of a program at which a tensor, which does not overlap itself, has the given
// address. It fails unless that is one affine function over the whole space.
func (s *space) invert(a affine, l *layout.Layout, dims []int) (at point, ok bool) {
	if a.offset -= l.Offset; a.offset < 0 {
		return at, false
	}
	order := l.Order()
	for _, axis := range order[:l.Rank] {
		if l.Sizes[axis] == 1 {
			continue
		}
		stride, index := l.Strides[axis], &at[dims[axis]]
		index.offset, a.offset = a.offset/stride, a.offset%stride
		highest := index.offset
		for d, size := range s.sizes {
			index.strides[d], a.strides[d] = a.strides[d]/stride, a.strides[d]%stride
			highest += index.strides[d] * (size - 1)
		}
		if highest >= l.Sizes[axis] {
			return at, false
		}
	}
	return at, a == affine{}
}

// boundary returns a dimension along which a runs across the end of a dimension of l, and after how many steps.
func (s *space) boundary(a affine, l *layout.Layout) (d, steps int, found bool) {
	for axis, n := range l.Shape() {
		for _, distance := range []int{l.Strides[axis], l.Strides[axis] * n} {
			for d, size := range s.sizes {
				if stride := a.strides[d]; n > 1 && stride > 0 && stride < distance && distance < stride*size &&
					distance%stride == 0 && size%(distance/stride) == 0 {
					return d, distance / stride, true
				}
			}
		}
	}
	return 0, 0, false
}
