package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
)

// linearMap is an op that is linear in its one operand, and keeps its shape and dtype. Its derivative
// of any order is the op or its transpose, so it saves nothing. Both may be given one tensor twice.
type linearMap struct{ apply, transposed func(dst, src *Tensor) }

func symmetric(apply func(dst, src *Tensor)) linearMap { return linearMap{apply, apply} }

func (c call) mapLinearly(p placement, t *Tensor, m linearMap) *Tensor {
	d := c.record(func(b *backprop) {
		b.give(0, b.asOp().mapLinearly(toNew, b.grad(0), linearMap{m.transposed, m.apply}))
	}, t)
	out := c.destination(p, t)
	m.apply(out, t)
	return d.result(p, out, false)
}

// along returns a launch of f from src to dst, along axes.
func (s *Scope) along(f kernels.Family, axes ...int) func(dst, src *Tensor) {
	return func(dst, src *Tensor) { s.launchAlong(f, axes, dst, src) }
}

// Tril returns the lower triangle of each matrix in the last two dimensions: it keeps the
// elements whose column less their row is at most diagonal, and zeroes the rest.
func (t *Tensor) Tril(diagonal int) *Tensor { return t.band("Tril", toNew, math.MinInt, diagonal) }

// TrilInPlace is Tril written to t, which it returns.
func (t *Tensor) TrilInPlace(diagonal int) *Tensor {
	return t.band("TrilInPlace", overInput, math.MinInt, diagonal)
}

// Triu returns the upper triangle: it keeps the elements whose column less their row is at least diagonal.
func (t *Tensor) Triu(diagonal int) *Tensor { return t.band("Triu", toNew, diagonal, math.MaxInt) }

// TriuInPlace is Triu written to t, which it returns.
func (t *Tensor) TriuInPlace(diagonal int) *Tensor {
	return t.band("TriuInPlace", overInput, diagonal, math.MaxInt)
}

func (t *Tensor) band(op string, p placement, low, high int) *Tensor {
	c := p.begin(op, t)
	defer c.end()
	if t.l.Rank < 2 {
		c.fail(ErrShape, "it needs a matrix, or a batch of them")
	}
	k := kernels.Band.WithInt("low", int64(low)).WithInt("high", int64(high))
	return c.yield(c.mapLinearly(p, t, symmetric(c.along(k, t.l.Rank-2, t.l.Rank-1))))
}

// CumSum returns the running sums along dim. Bools and integers are summed as int64, and half types in float32.
func (t *Tensor) CumSum(dim int) *Tensor { return t.cumSum("CumSum", toNew, dim) }

// CumSumInPlace is CumSum written to t, which it returns.
func (t *Tensor) CumSumInPlace(dim int) *Tensor { return t.cumSum("CumSumInPlace", overInput, dim) }

func (t *Tensor) cumSum(op string, p placement, dim int) *Tensor {
	c := p.begin(op, t)
	defer c.end()
	dim = c.lineDim(t, dim)
	switch {
	case p == overInput && t.dtype == dtype.Bool:
		c.fail(ErrDType, "the result is int64, which the destination cannot hold: convert that with To first")
	case p == toNew && !t.dtype.IsFloat() && t.dtype != dtype.Int64:
		t = t.To(dtype.Int64)
	}
	return c.yield(c.mapLinearly(p, t, linearMap{c.along(kernels.CumSum, dim), c.along(kernels.CumSumFromEnd, dim)}))
}

// Flip returns a copy with the order of each of dims reversed.
func (t *Tensor) Flip(dims ...int) *Tensor {
	c := begin("Flip", t)
	defer c.end()
	if len(dims) == 0 {
		return c.yield(t.Clone())
	}
	for _, dim := range c.dims(dims, max(t.l.Rank, 1)) {
		flip := c.along(kernels.Flip, dim)
		if c.Device().IsCPU() && sideBySide(t.l, dim) {
			flip = c.along(kernels.FlipAcross, dim, t.l.Rank-1)
		}
		t = c.mapLinearly(toNew, t, symmetric(flip))
	}
	return c.yield(t)
}
