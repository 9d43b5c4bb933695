package tensor

import (
	"math"
	"slices"

	"github.com/slate/slate/dtype"
)

// Norm returns (Σ|t|ᵖ)^(1/p) over dims, which it drops, or over everything if none is given. An order of ±∞ gives the largest
// or smallest magnitude, and 0 counts the elements that are not zero. The powers cannot overflow, and where the norm is 0 so is its gradient.
func (t *Tensor) Norm(p float64, dims ...int) *Tensor { return t.vectorNorm("Norm", p, dims, false) }

// NormKeepDim is Norm that keeps each reduced dimension, with size 1.
func (t *Tensor) NormKeepDim(p float64, dims ...int) *Tensor {
	return t.vectorNorm("NormKeepDim", p, dims, true)
}

func (t *Tensor) vectorNorm(op string, p float64, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	n := c.pNorm(t, p, dims)
	if !n.hasPowers() {
		return c.yield(n.shaped(roundedLike(n.of(widened(t)), t), keep))
	}
	d := c.record(n.backward, t)
	x := widened(t.values())
	unit := n.unit(x)
	scaled := n.of(x.Div(unit))
	d.save(t, unit, scaled)
	return c.yield(n.shaped(d.output(c.packedAs(scaled.Mul(unit), t.dtype)), keep))
}

// Normalize returns t divided by its [Tensor.Norm] of order p along dim, or by eps if that is larger.
// PyTorch's are 2 and 1e-12. A line of zeros stays so, with a finite gradient, even if eps is 0.
func (t *Tensor) Normalize(dim int, p, eps float64) *Tensor {
	c := begin("Normalize", t)
	defer c.end()
	return c.yield(roundedLike(c.direction(t, dim, p, eps), t))
}

// CosineSimilarity returns the cosine of the angle between the lines of t and u along dim, which it drops.
// They are broadcast together, and a length below eps counts as eps. PyTorch's is 1e-8.
func (t *Tensor) CosineSimilarity(dim int, u *Tensor, eps float64) *Tensor {
	c := begin("CosineSimilarity", t, u)
	defer c.end()
	both := c.broadcast([]*Tensor{t, u})
	dim = c.dim(dim, max(both.Rank, 1))
	direction := func(x *Tensor) *Tensor {
		shape := append(slices.Repeat([]int{1}, both.Rank-x.l.Rank), x.l.Shape()...)
		if both.Rank > 0 {
			shape[dim] = both.Sizes[dim]
		}
		return c.direction(x.Expand(shape...), dim, 2, eps)
	}
	return c.yield(direction(t).Mul(direction(u)).Sum(dim).To(dtype.Promote(t.dtype, u.dtype)))
}

// direction is Normalize before it is rounded. It works on scaled elements, whose norm is finite.
func (s *Scope) direction(t *Tensor, dim int, p, eps float64) *Tensor {
	n := s.pNorm(t, p, []int{dim})
	if !isFinite(eps) || eps < 0 {
		s.fail(ErrArgument, "eps must be finite and at least 0, not %v", eps)
	}
	x := widened(t)
	if x.l.Len() == 0 {
		return x.Clone()
	}
	floor := Full(s, x.dtype, eps)
	if p != 0 {
		unit := n.unit(x.values()).Maximum(floor)
		x, floor = x.Div(unit), floor.Div(unit)
	}
	length := n.of(x)
	length = Where(length.Lt(floor), floor, length)
	return x.Div(length.MaskedFill(length.EqScalar(0), 1))
}

// pNorm is a norm over some dimensions, which it keeps.
type pNorm struct {
	reduction
	p float64
}

func (s *Scope) pNorm(t *Tensor, p float64, dims []int) pNorm {
	s.mustBeFloat(t)
	if math.IsNaN(p) {
		s.fail(ErrArgument, "the order must be a number, not NaN")
	}
	return pNorm{s.reduction(t, dims), p}
}

func (n pNorm) hasPowers() bool { return n.p != 0 && n.p != 1 && !math.IsInf(n.p, 0) }

// unit returns the magnitude that counts most in each norm, or 1 where dividing by that would not do.
func (n pNorm) unit(x *Tensor) *Tensor {
	if n.terms == 0 && n.p > 0 {
		return Ones(x.scope, x.dtype, n.kept.Shape()...)
	}
	unit := pNorm{n.reduction, math.Copysign(math.Inf(1), n.p)}.of(x)
	return unit.MaskedFill(unit.EqScalar(0).LogicalOr(unit.IsInf()), 1)
}

// of returns the norm in plain ops, whose derivatives are finite at zeros.
func (n pNorm) of(x *Tensor) *Tensor {
	switch n.p {
	case 0:
		return x.NeScalar(0).SumKeepDim(n.dims...).To(x.dtype)
	case 1:
		return x.Abs().SumKeepDim(n.dims...)
	case math.Inf(1):
		return x.Abs().MaxKeepDim(n.dims...)
	case math.Inf(-1):
		return x.Abs().MinKeepDim(n.dims...)
	case 2:
		return magnitudeTo(x.Square().SumKeepDim(n.dims...), 0.5, 0)
	}
	atZero := math.Pow(0, n.p)
	return magnitudeTo(magnitudeTo(x, n.p, atZero).SumKeepDim(n.dims...), 1/n.p, atZero)
}

// magnitudeTo returns |x|ᵖ, and where x is 0 a constant.
func magnitudeTo(x *Tensor, p, atZero float64) *Tensor {
	zero := x.EqScalar(0)
	if x = x.Abs().MaskedFill(zero, 1); p == 0.5 {
		return x.Sqrt().MaskedFill(zero, atZero)
	}
	return x.PowScalar(p).MaskedFill(zero, atZero)
}

// backward is g·sign(x)·(|x|/norm)ᵖ⁻¹, which does not depend on the scale of x.
func (n pNorm) backward(b *backprop) {
	x, scaled := widened(b.saved(0)).Div(b.saved(1)), b.saved(2)
	if b.recorded() {
		scaled = n.of(x)
	}
	flat := scaled.EqScalar(0)
	slope := x.Div(scaled.MaskedFill(flat, 1))
	if n.p != 2 {
		slope = magnitudeTo(slope, n.p-1, 0).Mul(x.Sign())
	}
	b.give(0, slope.Mul(widened(b.grad(0)).MaskedFill(flat, 0)))
}
