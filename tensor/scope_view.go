package tensor

import (
	"slices"

	"github.com/slate/slate/internal/layout"
)

// A view needs no node: it shares its base's history, and an op that reads it notes which
// region of the base that was.

// yieldView hands the caller a view of t. If t was donated, so is the view.
func (c call) yieldView(t *Tensor, l layout.Layout) *Tensor {
	return c.passOn(t, t.alias(c.layouts.Intern(&l)))
}

func (c call) passOn(t, view *Tensor) *Tensor {
	if t.state == offered && c.outermost {
		view.state, view.site = offered, t.site
	}
	return c.lift(view, c.depth)
}

// View returns the same elements in another shape, in which one size may be -1.
// It refuses if the strides do not allow that; [Tensor.Reshape] then copies.
func (t *Tensor) View(shape ...int) *Tensor {
	c := begin("View", t)
	defer c.end()
	l, ok := t.l.Reshape(c.resolve(shape, t.l.Len()))
	if !ok {
		c.fail(ErrShape, "strides %v cannot be viewed as shape %v: use Reshape, which copies", t.Strides(), slices.Clone(shape))
	}
	return c.yieldView(t, l)
}

// Reshape returns a view in another shape if there is one, and otherwise a copy.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	c := begin("Reshape", t)
	defer c.end()
	shape = c.resolve(shape, t.l.Len())
	if l, ok := t.l.Reshape(shape); ok {
		return c.yieldView(t, l)
	}
	return c.passOn(t, t.Clone().at(layout.RowMajor(shape...)))
}

// Flatten merges the dimensions from first to last, as Reshape would.
func (t *Tensor) Flatten(first, last int) *Tensor {
	c := begin("Flatten", t)
	defer c.end()
	if t.l.Rank == 0 {
		return c.passOn(t, t.Reshape(1))
	}
	first, last = c.dim(first, t.l.Rank), c.dim(last, t.l.Rank)
	if first > last {
		c.fail(ErrIndex, "dimension %d comes after dimension %d", first, last)
	}
	shape := t.Shape()
	return c.passOn(t, t.Reshape(slices.Replace(shape, first, last+1, product(shape[first:last+1]))...))
}

// Contiguous returns a view of t if that is packed in row-major order, and otherwise such a copy.
func (t *Tensor) Contiguous() *Tensor {
	c := begin("Contiguous", t)
	defer c.end()
	if t.l.Contiguous() {
		return c.passOn(t, t.alias(t.l))
	}
	return c.passOn(t, t.Clone())
}

// Transpose returns a view with two dimensions swapped.
func (t *Tensor) Transpose(dim0, dim1 int) *Tensor {
	c := begin("Transpose", t)
	defer c.end()
	rank := max(t.l.Rank, 1)
	return c.yieldView(t, t.l.Transpose(c.dim(dim0, rank), c.dim(dim1, rank)))
}

// T returns a view with the last two dimensions swapped.
func (t *Tensor) T() *Tensor {
	c := begin("T", t)
	defer c.end()
	return c.yieldView(t, t.l.Transpose(c.dim(-2, t.l.Rank), t.l.Rank-1))
}

// Permute returns a view whose dimension i is dimension dims[i] of t.
func (t *Tensor) Permute(dims ...int) *Tensor {
	c := begin("Permute", t)
	defer c.end()
	if len(dims) != t.l.Rank {
		c.fail(ErrShape, "it needs each of the %d dimensions once, not %v", t.l.Rank, slices.Clone(dims))
	}
	return c.yieldView(t, t.l.Permute(c.dims(dims, t.l.Rank)))
}

// Slice returns a view of the indices of dim from start up to but not including stop.
// A negative bound counts from the end, and one past either end is an error.
func (t *Tensor) Slice(dim, start, stop int) *Tensor { return t.slice("Slice", dim, start, stop, 1) }

// SliceStep is Slice with every step-th index.
func (t *Tensor) SliceStep(dim, start, stop, step int) *Tensor {
	return t.slice("SliceStep", dim, start, stop, step)
}

// Narrow returns a view of length indices of dim, from start on.
func (t *Tensor) Narrow(dim, start, length int) *Tensor {
	c := begin("Narrow", t)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	size := t.l.Sizes[dim]
	from := fromEnd(start, size)
	if from < 0 || length < 0 || length > size-from {
		c.fail(ErrIndex, "%d indices from %d are out of range for size %d", length, start, size)
	}
	return c.yieldView(t, t.l.Slice(dim, from, from+length, 1))
}

func fromEnd(index, size int) int {
	if index < 0 {
		return index + size
	}
	return index
}

func (t *Tensor) slice(op string, dim, start, stop, step int) *Tensor {
	c := begin(op, t)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	size := t.l.Sizes[dim]
	from, to := fromEnd(start, size), fromEnd(stop, size)
	if from < 0 || from > to || to > size {
		c.fail(ErrIndex, "the range %d to %d does not fit size %d", start, stop, size)
	}
	if step < 1 {
		c.fail(ErrArgument, "the step must be at least 1, not %d", step)
	}
	return c.yieldView(t, t.l.Slice(dim, from, to, step))
}

// Select returns a view of one index of dim, without that dimension. A negative index counts from the end.
func (t *Tensor) Select(dim, index int) *Tensor {
	c := begin("Select", t)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	size := t.l.Sizes[dim]
	if index < -size || index >= size {
		c.fail(ErrIndex, "index %d is out of range for size %d", index, size)
	}
	return c.yieldView(t, t.l.Select(dim, fromEnd(index, size)))
}

// Expand returns a view that broadcasts t to shape, in which -1 keeps a size. Elements
// of the view share memory, so it cannot be written where they do.
func (t *Tensor) Expand(shape ...int) *Tensor {
	c := begin("Expand", t)
	defer c.end()
	sizes := slices.Clone(shape)
	for d, size := range sizes {
		if own := d - len(sizes) + t.l.Rank; size == -1 && own >= 0 {
			sizes[d] = t.l.Sizes[own]
		}
	}
	l, ok := t.l.Expand(c.rowMajor(sizes...).Shape())
	if !ok {
		c.fail(ErrShape, "it cannot be broadcast to %v: only a size of 1 can grow", sizes)
	}
	return c.yieldView(t, l)
}

// Unsqueeze returns a view with a new dimension of size 1 at dim.
func (t *Tensor) Unsqueeze(dim int) *Tensor {
	c := begin("Unsqueeze", t)
	defer c.end()
	if t.l.Rank == layout.MaxRank {
		c.fail(ErrShape, "a tensor has at most %d dimensions", layout.MaxRank)
	}
	return c.yieldView(t, t.l.Unsqueeze(c.dim(dim, t.l.Rank+1)))
}

// Squeeze returns a view without dim if that has size 1, and otherwise, as PyTorch does, a view of the same shape.
func (t *Tensor) Squeeze(dim int) *Tensor {
	c := begin("Squeeze", t)
	defer c.end()
	if dim = c.lineDim(t, dim); t.l.Sizes[dim] != 1 {
		return c.yieldView(t, *t.l)
	}
	return c.yieldView(t, t.l.Select(dim, 0))
}

// Diagonal returns a view of the elements (i, i+offset) of two dimensions, as a new last dimension.
func (t *Tensor) Diagonal(dim1, dim2, offset int) *Tensor {
	c := begin("Diagonal", t)
	defer c.end()
	dims := c.dims([]int{dim1, dim2}, t.l.Rank)
	return c.yieldView(t, t.l.Diagonal(dims[0], dims[1], offset))
}

// Split returns views of consecutive pieces of dim, with the given sizes. Like all views they may be written.
func (t *Tensor) Split(dim int, sizes ...int) []*Tensor {
	c := begin("Split", t)
	defer c.end()
	return c.split(t, c.dim(dim, t.l.Rank), sizes)
}

// Chunk splits dim into count pieces of equal size.
func (t *Tensor) Chunk(dim, count int) []*Tensor {
	c := begin("Chunk", t)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	if count < 1 || t.l.Sizes[dim]%count != 0 {
		c.fail(ErrShape, "size %d does not divide into %d equal pieces: use Split", t.l.Sizes[dim], count)
	}
	return c.split(t, dim, slices.Repeat([]int{t.l.Sizes[dim] / count}, c.pieces(count)))
}

// maxPieces bounds the views that one call makes. A broadcast or empty tensor can have a dimension of any size at no cost.
const maxPieces = 1 << 24

func (s *Scope) pieces(count int) int {
	if count > maxPieces {
		s.fail(ErrShape, "%d views are more than the limit of %d: take them one at a time, with Select or Narrow", count, maxPieces)
	}
	return count
}

func (c call) split(t *Tensor, dim int, sizes []int) []*Tensor {
	left := t.l.Sizes[dim]
	for _, size := range sizes {
		if size < 0 || size > left {
			left = -1
			break
		}
		left -= size
	}
	if left != 0 {
		c.fail(ErrShape, "sizes %v do not add up to %d", slices.Clone(sizes), t.l.Sizes[dim])
	}
	pieces, start := make([]*Tensor, len(sizes)), 0
	for i, size := range sizes {
		pieces[i] = c.yieldView(t, t.l.Slice(dim, start, start+size, 1))
		start += size
	}
	return pieces
}

// Unbind returns one [Tensor.Select] for each index of dim.
func (t *Tensor) Unbind(dim int) []*Tensor {
	c := begin("Unbind", t)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	pieces := make([]*Tensor, c.pieces(t.l.Sizes[dim]))
	for i := range pieces {
		pieces[i] = c.yieldView(t, t.l.Select(dim, i))
	}
	return pieces
}

// Detach returns a read-only alias with no history. It sees later writes to t.
func (t *Tensor) Detach() *Tensor {
	if tr := tracerOf([]*Tensor{t}); tr != nil {
		return tr.detach(t)
	}
	c := begin("Detach", t)
	defer c.end()
	return c.passOn(t, t.outside(detached))
}

// Untracked returns a writable alias with no history: the one deliberate way around autograd.
// A write to it changes t's values, and gradient passes through the written elements as if it had
// not. It still goes through the gate, so values that were saved before it are safe.
func (t *Tensor) Untracked() *Tensor {
	c := begin("Untracked", t)
	defer c.end()
	return c.passOn(t, t.outside(writable))
}
