package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
)

// Max returns the largest element over dims, which it drops, or over everything if none is given.
// It is NaN if there is one. Elements that tie share the gradient evenly.
func (t *Tensor) Max(dims ...int) *Tensor { return t.extreme("Max", kernels.Max, dims, false) }

// MaxKeepDim is Max that keeps each reduced dimension, with size 1.
func (t *Tensor) MaxKeepDim(dims ...int) *Tensor {
	return t.extreme("MaxKeepDim", kernels.Max, dims, true)
}

// Min is [Tensor.Max] for the smallest element.
func (t *Tensor) Min(dims ...int) *Tensor { return t.extreme("Min", kernels.Min, dims, false) }

// MinKeepDim is Min that keeps each reduced dimension, with size 1.
func (t *Tensor) MinKeepDim(dims ...int) *Tensor {
	return t.extreme("MinKeepDim", kernels.Min, dims, true)
}

// ArgMax returns the int64 index of the first largest element, or of the first NaN, over dims, which
// it drops. Over several dimensions, or all if none is given, the index counts through them in row-major order.
func (t *Tensor) ArgMax(dims ...int) *Tensor {
	return t.argExtreme("ArgMax", kernels.ArgMax, dims, false)
}

// ArgMaxKeepDim is ArgMax that keeps each reduced dimension, with size 1.
func (t *Tensor) ArgMaxKeepDim(dims ...int) *Tensor {
	return t.argExtreme("ArgMaxKeepDim", kernels.ArgMax, dims, true)
}

// ArgMin is [Tensor.ArgMax] for the smallest element.
func (t *Tensor) ArgMin(dims ...int) *Tensor {
	return t.argExtreme("ArgMin", kernels.ArgMin, dims, false)
}

// ArgMinKeepDim is ArgMin that keeps each reduced dimension, with size 1.
func (t *Tensor) ArgMinKeepDim(dims ...int) *Tensor {
	return t.argExtreme("ArgMinKeepDim", kernels.ArgMin, dims, true)
}

// MaxWithIndices returns Max and ArgMax along one dimension, which it drops.
// The whole gradient goes to the element at the index, and nothing else is saved.
func (t *Tensor) MaxWithIndices(dim int) (values, indices *Tensor) {
	return t.extremeWithIndices("MaxWithIndices", kernels.ArgMax, dim)
}

// MinWithIndices is [Tensor.MaxWithIndices] for the smallest element.
func (t *Tensor) MinWithIndices(dim int) (values, indices *Tensor) {
	return t.extremeWithIndices("MinWithIndices", kernels.ArgMin, dim)
}

func (t *Tensor) extreme(op string, k kernels.Family, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	r := c.reduction(t, dims)
	d := c.record(func(b *backprop) { extremeBackward(b, k, r) }, t)
	out := c.extremes(k, r, t)
	d.save(t, d.output(out))
	return c.yield(r.shaped(out, keep))
}

func (s *Scope) extremes(k kernels.Family, r reduction, t *Tensor) *Tensor {
	rows := s.comparableRows(r, t)
	for rows.Size(0) < fewRows && rows.Size(1) > 2*runAlong {
		rows = s.extremesOfRuns(k, rows)
	}
	return s.packedAs(s.foldRows(k, r, rows, rows.dtype), t.dtype)
}

// extremesOfRuns shortens rows that are too few to keep a device busy. The last run overlaps
// the one before it, which changes no extreme.
func (s *Scope) extremesOfRuns(k kernels.Family, x *Tensor) *Tensor {
	rows, terms := x.Size(0), x.Size(1)
	whole := terms / runAlong
	partial := s.empty(x.dtype, rows, whole+1, 1)
	s.launchAlong(k, []int{2}, partial.Slice(1, 0, whole), x.Slice(1, 0, whole*runAlong).View(rows, whole, runAlong))
	s.launchAlong(k, []int{1}, partial.Select(1, whole), x.Slice(1, terms-runAlong, terms))
	return partial.Squeeze(2)
}

func extremeBackward(b *backprop, k kernels.Family, r reduction) {
	x, y := b.saved(0), b.saved(1)
	if !b.Device().IsCPU() {
		// There x may have been computed again with its sums in another order, and no longer hold y to the bit.
		inner := b.temporaries()
		y = inner.keep(b.extremes(k, r, x))
		inner.end()
	}
	wins := func(x ...*Tensor) *Tensor { return x[0].Eq(x[1]).LogicalOr(x[0].IsNaN()) }
	ties := Fuse(wins)(x, y).SumKeepDim(r.dims...)
	b.give(0, b.asOp().fused(func(x ...*Tensor) *Tensor {
		return x[2].MaskedFill(wins(x...).LogicalNot(), 0)
	}, x, y, widened(b.grad(0)).Div(ties).To(x.dtype)))
}

func (t *Tensor) argExtreme(op string, k kernels.Family, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	r := c.reduction(t, dims)
	return c.yield(r.shaped(c.foldRows(k, r, c.comparableRows(r, t), dtype.Int64).fresh(), keep))
}

func (t *Tensor) extremeWithIndices(op string, k kernels.Family, dim int) (values, indices *Tensor) {
	c := begin(op, t)
	defer c.end()
	r, indices := c.reduction(t, []int{dim}), t.argExtreme(op, k, []int{dim}, true)
	return c.yield(r.shaped(t.Gather(dim, indices), false)), c.yield(r.shaped(indices, false))
}

// comparableRows returns the elements to choose among, with a row for each result, as numbers.
func (s *Scope) comparableRows(r reduction, t *Tensor) *Tensor {
	if r.terms == 0 {
		s.fail(ErrShape, "there is no element to choose: a reduced dimension has size 0")
	}
	return s.asRows(t.values(), r.set).To(dtype.Promote(t.dtype, dtype.Uint8))
}
