package tensor

import (
	"math/bits"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// Side says where a value goes among elements that equal it.
type Side bool

// The sides.
const (
	Left  Side = false // before them
	Right Side = true  // after them
)

// SearchSorted returns, for each of values, the int64 index at which it would be inserted to keep t in the order of an
// ascending [Tensor.Sort]. Either t is a vector, or it has the shape of values in all but the last dimension, along which it is sorted.
func (t *Tensor) SearchSorted(values *Tensor, side Side) *Tensor {
	c := begin("SearchSorted", t, values)
	defer c.end()
	last := t.l.Rank - 1
	if last < 0 || last > 0 && (values.l.Rank != t.l.Rank || !slices.Equal(t.l.Sizes[:last], values.l.Sizes[:last])) {
		c.fail(ErrShape, "the sorted tensor must be a vector, or match the values in every dimension but the last")
	}
	out, n := c.emptyLike(values, dtype.Int64), t.Size(last)
	if out.l.Len() == 0 {
		return c.yield(out.fresh())
	}
	d, lines, counts := dtype.Promote(dtype.Promote(t.dtype, values.dtype), dtype.Uint8), values.values(), out
	if last == 0 {
		lines, counts = lines.Reshape(-1), out.View(-1)
	}
	leaps := make([]int, bits.Len(uint(n)))
	for i := range leaps {
		leaps[i] = 1 << (len(leaps) - 1 - i)
	}
	k := kernels.SearchLeft
	if side == Right {
		k = kernels.SearchRight
	}
	c.launchAlong(k, []int{last}, counts, t.values().To(d), lines.To(d), FromSlice(c.Scope, leaps).Expand(append(t.Shape()[:last], len(leaps))...))
	return c.yield(out.fresh())
}

// NonZero returns an int64 matrix with a row for each element that is true or not zero, in row-major order, which
// holds that element's index in each dimension. It waits for the device, to learn their number.
func (t *Tensor) NonZero() *Tensor {
	c := begin("NonZero", t)
	defer c.end()
	rest := c.positionsOf(t)
	out := c.empty(dtype.Int64, rest.Size(0), t.l.Rank)
	for d, size := range slices.Backward(t.l.Shape()) {
		if d == 0 {
			out.Select(1, 0).assign(rest)
		} else {
			c.launch(kernels.Unravel.WithInt("size", int64(size)), out.Select(1, d), rest, rest)
		}
	}
	return c.yield(out.fresh())
}

// MaskedSelect returns a vector of the elements at which the bool tensor mask is true, in row-major order.
// The two are broadcast together. It waits for the device, to learn the length.
func (t *Tensor) MaskedSelect(mask *Tensor) *Tensor {
	c := begin("MaskedSelect", t, mask)
	defer c.end()
	if mask.dtype != dtype.Bool {
		c.fail(ErrDType, "the mask must be bool, not %s: make it with a comparison", mask.dtype)
	}
	both := c.broadcast([]*Tensor{t, mask})
	return c.yield(t.Expand(both.Shape()...).Reshape(both.Len()).Gather(0, c.positionsOf(mask.Expand(both.Shape()...))))
}

// positionsOf returns the row-major positions of the elements that are not zero. It lists them in runs, which work in parallel.
func (s *Scope) positionsOf(t *Tensor) *Tensor {
	const longestRun = 4096
	n := t.l.Len()
	run := min(max(n, 1), longestRun)
	rows := layout.CeilDiv(n, run)
	mask := t.values().To(dtype.Bool).Reshape(n).Pad(0, 0, rows*run-n).View(rows, run)
	counts := mask.Sum(1)
	out := s.empty(dtype.Int64, Item[int](counts.Sum()))
	s.launch(kernels.Positions, out, mask, counts.CumSum(0).Sub(counts))
	return out
}

// BinCount returns how often each number from 0 on occurs in t, a vector of integers. The int64 result reaches the largest of
// them, and has at least minLength elements. It waits for the device, to learn that length.
//
// Weights is nil, or has what each element counts for. The result then has their dtype, or float64 if they are not floats.
func (t *Tensor) BinCount(weights *Tensor, minLength int) *Tensor {
	c := begin("BinCount", t)
	defer c.end()
	c.accept(weights)
	c.mustBeIndices(t)
	switch {
	case t.l.Rank != 1 || weights != nil && !weights.l.SameShape(t.l):
		c.fail(ErrShape, "it needs a vector, and any weights must have its shape")
	case minLength < 0:
		c.fail(ErrArgument, "the least length must be at least 0, not %d", minLength)
	case weights == nil:
		weights = Ones(c.Scope, dtype.Int64)
	case !weights.dtype.IsFloat():
		weights = weights.To(dtype.Float64)
	}
	if t.l.Len() > 0 {
		least, most := c.rangeOf(t)
		if least < 0 || most >= layout.MaxElements {
			c.fail(ErrIndex, "it counts numbers from 0 to below %d, but these run from %d to %d", layout.MaxElements, least, most)
		}
		minLength = max(minLength, most+1)
	}
	return c.yield(Zeros(c.Scope, weights.dtype, minLength).ScatterAddInPlace(0, t, weights).fresh())
}

// rangeOf returns the extremes of some integers. It waits for the device.
func (s *Scope) rangeOf(t *Tensor) (least, most int) {
	extremes := ToSlice[int](Stack(0, t.Min(), t.Max()))
	return extremes[0], extremes[1]
}
