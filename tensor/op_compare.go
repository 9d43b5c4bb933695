package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/pointwise"
)

// Eq returns the bools t = u.
func (t *Tensor) Eq(u *Tensor) *Tensor { return apply("Eq", pointwise.Eq, tensorArg(t), tensorArg(u)) }

// EqScalar returns the bools t = x.
func (t *Tensor) EqScalar(x float64) *Tensor {
	return apply("EqScalar", pointwise.Eq, tensorArg(t), scalarArg(x))
}

// Ne returns the bools t ≠ u.
func (t *Tensor) Ne(u *Tensor) *Tensor { return apply("Ne", pointwise.Ne, tensorArg(t), tensorArg(u)) }

// NeScalar returns the bools t ≠ x.
func (t *Tensor) NeScalar(x float64) *Tensor {
	return apply("NeScalar", pointwise.Ne, tensorArg(t), scalarArg(x))
}

// Lt returns the bools t < u.
func (t *Tensor) Lt(u *Tensor) *Tensor { return apply("Lt", pointwise.Lt, tensorArg(t), tensorArg(u)) }

// LtScalar returns the bools t < x.
func (t *Tensor) LtScalar(x float64) *Tensor {
	return apply("LtScalar", pointwise.Lt, tensorArg(t), scalarArg(x))
}

// Le returns the bools t ≤ u.
func (t *Tensor) Le(u *Tensor) *Tensor { return apply("Le", pointwise.Le, tensorArg(t), tensorArg(u)) }

// LeScalar returns the bools t ≤ x.
func (t *Tensor) LeScalar(x float64) *Tensor {
	return apply("LeScalar", pointwise.Le, tensorArg(t), scalarArg(x))
}

// Gt returns the bools t > u.
func (t *Tensor) Gt(u *Tensor) *Tensor { return apply("Gt", pointwise.Gt, tensorArg(t), tensorArg(u)) }

// GtScalar returns the bools t > x.
func (t *Tensor) GtScalar(x float64) *Tensor {
	return apply("GtScalar", pointwise.Gt, tensorArg(t), scalarArg(x))
}

// Ge returns the bools t ≥ u.
func (t *Tensor) Ge(u *Tensor) *Tensor { return apply("Ge", pointwise.Ge, tensorArg(t), tensorArg(u)) }

// GeScalar returns the bools t ≥ x.
func (t *Tensor) GeScalar(x float64) *Tensor {
	return apply("GeScalar", pointwise.Ge, tensorArg(t), scalarArg(x))
}

// IsNaN returns whether each element is NaN.
func (t *Tensor) IsNaN() *Tensor { return apply("IsNaN", pointwise.IsNaN, tensorArg(t)) }

// IsInf returns whether each element is infinite.
func (t *Tensor) IsInf() *Tensor { return apply("IsInf", pointwise.IsInf, tensorArg(t)) }

// IsFinite returns whether each element is neither NaN nor infinite.
func (t *Tensor) IsFinite() *Tensor { return apply("IsFinite", pointwise.IsFinite, tensorArg(t)) }

// IsClose returns whether t and u are equal, or are finite and differ by at most atol + rtol·|u|.
// NaN is close to nothing. PyTorch's tolerances are 1e-5 and 1e-8.
func (t *Tensor) IsClose(u *Tensor, rtol, atol float64) *Tensor {
	return t.isClose("IsClose", u, rtol, atol)
}

// AllClose reports whether [Tensor.IsClose] holds everywhere. It waits for the device.
func (t *Tensor) AllClose(u *Tensor, rtol, atol float64) bool {
	c := begin("AllClose", t, u)
	defer c.end()
	return Item[bool](t.isClose("AllClose", u, rtol, atol).All())
}

func (t *Tensor) isClose(op string, u *Tensor, rtol, atol float64) *Tensor {
	if !(rtol >= 0 && atol >= 0) {
		panic(NewError(ErrArgument, op, "the tolerances must be at least 0, not %v and %v", rtol, atol))
	}
	return compose(op, func() *Tensor {
		d := wide(dtype.Promote(t.dtype, u.dtype))
		if !d.IsFloat() {
			d = dtype.Float64
		}
		x, y := t.Detach().To(d), u.Detach().To(d)
		gap := x.Sub(y).Abs()
		return t.Eq(u).LogicalOr(gap.IsFinite().LogicalAnd(gap.Le(y.Abs().MulScalar(rtol).AddScalar(atol))))
	}, t, u)
}

// LogicalNot returns whether each element is false or zero.
func (t *Tensor) LogicalNot() *Tensor { return apply("LogicalNot", pointwise.Not, tensorArg(t)) }

// LogicalAnd returns whether both t and u are true, which a number is unless it is zero.
func (t *Tensor) LogicalAnd(u *Tensor) *Tensor {
	return apply("LogicalAnd", pointwise.And, tensorArg(t), tensorArg(u))
}

// LogicalOr returns whether t or u is true, which a number is unless it is zero.
func (t *Tensor) LogicalOr(u *Tensor) *Tensor {
	return apply("LogicalOr", pointwise.Or, tensorArg(t), tensorArg(u))
}

// LogicalXor returns whether just one of t and u is true, which a number is unless it is zero.
func (t *Tensor) LogicalXor(u *Tensor) *Tensor {
	return apply("LogicalXor", pointwise.Xor, tensorArg(t), tensorArg(u))
}
