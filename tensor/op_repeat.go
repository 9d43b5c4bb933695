package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Repeat returns copies of t laid side by side, counts[d] of them along dimension d. More counts than
// dimensions add leading ones. [Tensor.Expand] repeats a dimension of size 1 without a copy.
func (t *Tensor) Repeat(counts ...int) *Tensor {
	c := begin("Repeat", t)
	defer c.end()
	if len(counts) < t.l.Rank {
		c.fail(ErrShape, "it needs a count for each of the %d dimensions, not %v", t.l.Rank, slices.Clone(counts))
	}
	out := t.View(append(slices.Repeat([]int{1}, len(counts)-t.l.Rank), t.l.Shape()...)...)
	shape := out.Shape()
	for d, count := range counts {
		shape[d] = c.repeated(shape[d], count)
	}
	if c.rowMajor(shape...).Len() == 0 { // a count of 0 must come before any other makes a large copy
		out = out.Narrow(slices.Index(shape, 0), 0, 0)
	}
	for d, count := range slices.Backward(counts) {
		if count != 1 {
			out = c.repeatAt(out, d, d, count)
		}
	}
	if out.SharesStorage(t) {
		out = out.Clone()
	}
	return c.yield(out)
}

// RepeatInterleave returns a copy with each slice of dim repeated count times in a row.
func (t *Tensor) RepeatInterleave(dim, count int) *Tensor {
	c := begin("RepeatInterleave", t)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	return c.yield(c.repeatAt(t, dim, dim+1, count))
}

func (s *Scope) repeated(size, count int) int {
	if count < 0 {
		s.fail(ErrArgument, "a count must be at least 0, not %d", count)
	}
	return s.rowMajor(size, count).Len()
}

// repeatAt lengthens dim by repeating, count times, each block that the dimensions from split on make up.
func (s *Scope) repeatAt(t *Tensor, dim, split, count int) *Tensor {
	shape := t.Shape()
	blocks, block := product(shape[:split]), product(shape[split:])
	shape[dim] = s.repeated(shape[dim], count)
	return t.Reshape(blocks, 1, block).Expand(blocks, count, block).Clone().View(shape...)
}

// RepeatInterleaveBy is RepeatInterleave with a vector of integers that has a count for each slice.
// It waits for the device, to learn their sum.
func (t *Tensor) RepeatInterleaveBy(dim int, counts *Tensor) *Tensor {
	c := begin("RepeatInterleaveBy", t, counts)
	defer c.end()
	dim = c.dim(dim, t.l.Rank)
	size := t.Size(dim)
	if !counts.dtype.IsInt() {
		c.fail(ErrDType, "the counts must be integers, not %s: convert them with To", counts.dtype)
	}
	if _, ok := counts.l.Expand([]int{size}); !ok {
		c.fail(ErrShape, "it needs a vector with a count for each of the %d slices, or one count for all", size)
	}
	counts = counts.Expand(size)
	facts := ToSlice[float64](Stack(0, counts.LtScalar(0).Any(), counts.To(dtype.Float64).Sum()))
	if facts[0] != 0 {
		c.fail(ErrArgument, "a count is negative")
	}
	return c.yield(t.IndexSelect(dim, counts.CumSum(0).SearchSorted(Arange(c.Scope, dtype.Int64, 0, facts[1], 1), Right)))
}

// Roll returns a copy with the slices of dim moved up by shift. Those that fall off one end come in at the other.
func (t *Tensor) Roll(dim, shift int) *Tensor {
	c := begin("Roll", t)
	defer c.end()
	dim = c.lineDim(t, dim)
	if t.l.Len() <= 1 {
		return c.yield(t.Clone())
	}
	size := t.Size(dim)
	cut := size - (shift%size+size)%size
	return c.yield(Cat(dim, t.Slice(dim, cut, size), t.Slice(dim, 0, cut)))
}

// Unfold returns the windows of size elements that start at every step-th index of dim. They are counted along dim,
// and each lies along a new last dimension. The result is a view unless the windows overlap, and then a copy.
func (t *Tensor) Unfold(dim, size, step int) *Tensor {
	c := begin("Unfold", t)
	defer c.end()
	dim = c.lineDim(t, dim)
	length := atLeastVector(t).Sizes[dim]
	switch {
	case size < 0 || step < 1:
		c.fail(ErrArgument, "it needs a size of at least 0 and a step of at least 1, not %d and %d", size, step)
	case size > length:
		c.fail(ErrShape, "a window of %d does not fit in size %d", size, length)
	case t.l.Rank == 0:
		return c.yieldAsIs(t.Unsqueeze(0).Narrow(0, 0, size))
	case t.l.Rank == layout.MaxRank:
		c.fail(ErrShape, "a tensor has at most %d dimensions", layout.MaxRank)
	}
	count := (length-size)/step + 1
	if count == 1 {
		step = size
	}
	c.rowMajor(append(slices.Replace(t.Shape(), dim, dim+1, count), size)...)
	if step < size && t.l.Len() > 0 {
		starts := Arange(c.Scope, dtype.Int64, 0, float64(count), 1).MulScalar(float64(step)).Unsqueeze(1)
		t, step = t.IndexSelect(dim, starts.Add(Arange(c.Scope, dtype.Int64, 0, float64(size), 1)).View(-1)), size
	}
	l := t.l.Unsqueeze(t.l.Rank)
	l.Sizes[t.l.Rank], l.Strides[t.l.Rank] = size, l.Strides[dim]
	l.Sizes[dim], l.Strides[dim] = count, step*l.Strides[dim]
	return c.yieldAsIs(t.at(l))
}
