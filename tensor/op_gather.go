package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// Gather picks elements along dim: for dim 0, out[i, j] = t[index[i, j], j]. The result has the shape
// of index, which has as many dimensions as t, and may be smaller in the others.
//
// An index that is negative or too large is an error. On a GPU that is reported at once if the
// indices came from the host, and otherwise at the next read or [Scope.Sync].
func (t *Tensor) Gather(dim int, index *Tensor) *Tensor {
	c := begin("Gather", t, index)
	defer c.end()
	dim = c.lineDim(t, dim)
	c.mustBeIndices(index)
	from := c.reachOf(index, t, dim)
	d := c.record(func(b *backprop) { gatherBackward(b, dim) }, from)
	d.save(index)
	out := c.emptyLike(index, t.dtype).expendable()
	c.launchIndexed(kernels.Gather, kernels.GatherAcross, dim, out, from, index)
	return c.yield(d.output(out))
}

func gatherBackward(b *backprop, dim int) {
	g, index := b.grad(0), b.saved(0)
	if b.recorded() {
		b.give(0, Zeros(b.Scope, g.dtype, b.shapeOf(0).Shape()...).ScatterAddInPlace(dim, index, g))
		return
	}
	b.into(0, wide(g.dtype), func(sum *Tensor, fresh bool) {
		if fresh {
			sum.fill(0)
		}
		b.launchIndexed(kernels.ScatterAdd, kernels.ScatterAddAcross, dim, sum, g, index)
	})
}

// IndexSelect returns the slices of dim that the vector index lists, in that order. Indices are checked as by [Tensor.Gather].
func (t *Tensor) IndexSelect(dim int, index *Tensor) *Tensor {
	c := begin("IndexSelect", t, index)
	defer c.end()
	return c.yield(t.Gather(dim, c.sliceIndex(t, c.lineDim(t, dim), index)))
}

// sliceIndex broadcasts a vector that lists slices of dim to the index of all their elements.
func (s *Scope) sliceIndex(t *Tensor, dim int, index *Tensor) *Tensor {
	s.mustBeIndices(index)
	if index.l.Rank > 1 || t.l.Rank == 0 && index.l.Len() != 1 {
		s.fail(ErrShape, "the index must be a vector, with one element if the tensor is a scalar")
	}
	s.mustIndex(index, atLeastVector(t).Sizes[dim])
	shape, picks := t.Shape(), layout.Layout{Offset: index.l.Offset}
	if t.l.Rank > 0 {
		shape[dim] = index.l.Len()
		picks, _ = picks.Expand(s.rowMajor(shape...).Shape())
		picks.Strides[dim] = index.l.Strides[0]
	}
	return index.at(picks)
}

// OneHot returns int64 vectors of length classes, in a new last dimension, that are 1 at the indices t and 0 elsewhere.
func (t *Tensor) OneHot(classes int) *Tensor {
	c := begin("OneHot", t)
	defer c.end()
	out, index := Zeros(c.Scope, dtype.Int64, append(t.Shape(), classes)...), t.Unsqueeze(-1)
	ones := Ones(c.Scope, dtype.Int64).Expand(index.l.Shape()...)
	return c.yield(out.ScatterAddInPlace(-1, index, ones).fresh())
}

func (s *Scope) mustBeIndices(index *Tensor) {
	if !index.dtype.IsInt() {
		s.fail(ErrDType, "indices must be integers, not %s: convert them with To", index.dtype)
	}
}

// reachOf returns the view of t that index can reach: all of dim, and as much of the others as index has.
func (s *Scope) reachOf(index, t *Tensor, dim int) *Tensor {
	l, reach := *t.l, atLeastVector(index)
	if max(l.Rank, 1) != reach.Rank {
		s.fail(ErrShape, "the index must have as many dimensions as %s", t.describe())
	}
	if l.Rank == 0 && dim < 0 {
		l = l.Unsqueeze(0)
	}
	for d, size := range l.Shape() {
		if d == dim {
			continue
		}
		if reach.Sizes[d] > size {
			s.fail(ErrShape, "the index is larger than %s in dimension %d", t.describe(), d)
		}
		l.Sizes[d] = reach.Sizes[d]
	}
	if index.l.Rank == 0 && dim < 0 {
		l = l.Select(0, 0)
	}
	return t.at(l)
}

// sideBySide reports whether enough lines along dim are neighbours, in a packed tensor, to run the lanes across them.
func sideBySide(l *layout.Layout, dim int) bool {
	const fewLines = 16
	return dim < l.Rank-1 && l.Sizes[l.Rank-1] >= fewLines
}

// launchIndexed runs the form of an indexed kernel whose lanes are neighbours in a packed tensor.
func (s *Scope) launchIndexed(along, across kernels.Family, dim int, dst, src, index *Tensor, more ...*Tensor) {
	args := append([]*Tensor{dst, src, index}, more...)
	if sideBySide(index.l, dim) {
		s.launchAlong(across, []int{dim, index.l.Rank - 1}, args...)
		return
	}
	s.launchAlong(along, []int{dim}, args...)
}
