package tensor

import "github.com/slate/slate/internal/pointwise"

// BitwiseNot returns the integers with every bit inverted, or the opposite of bools.
func (t *Tensor) BitwiseNot() *Tensor { return apply("BitwiseNot", pointwise.BitNot, tensorArg(t)) }

// BitwiseNotInPlace is BitwiseNot written to t, which it returns.
func (t *Tensor) BitwiseNotInPlace() *Tensor { return t.update("BitwiseNotInPlace", pointwise.BitNot) }

// BitwiseAnd returns the bits that are set in both t and u, which are integers or bools.
func (t *Tensor) BitwiseAnd(u *Tensor) *Tensor {
	return apply("BitwiseAnd", pointwise.BitAnd, tensorArg(t), tensorArg(u))
}

// BitwiseAndInPlace is BitwiseAnd written to t, which it returns.
func (t *Tensor) BitwiseAndInPlace(u *Tensor) *Tensor {
	return t.update("BitwiseAndInPlace", pointwise.BitAnd, tensorArg(u))
}

// BitwiseAndScalar is BitwiseAnd with a number.
func (t *Tensor) BitwiseAndScalar(n int64) *Tensor {
	return apply("BitwiseAndScalar", pointwise.BitAnd, tensorArg(t), intArg(n))
}

// BitwiseOr returns the bits that are set in t or u, which are integers or bools.
func (t *Tensor) BitwiseOr(u *Tensor) *Tensor {
	return apply("BitwiseOr", pointwise.BitOr, tensorArg(t), tensorArg(u))
}

// BitwiseOrInPlace is BitwiseOr written to t, which it returns.
func (t *Tensor) BitwiseOrInPlace(u *Tensor) *Tensor {
	return t.update("BitwiseOrInPlace", pointwise.BitOr, tensorArg(u))
}

// BitwiseOrScalar is BitwiseOr with a number.
func (t *Tensor) BitwiseOrScalar(n int64) *Tensor {
	return apply("BitwiseOrScalar", pointwise.BitOr, tensorArg(t), intArg(n))
}

// BitwiseXor returns the bits that are set in just one of t and u, which are integers or bools.
func (t *Tensor) BitwiseXor(u *Tensor) *Tensor {
	return apply("BitwiseXor", pointwise.BitXor, tensorArg(t), tensorArg(u))
}

// BitwiseXorInPlace is BitwiseXor written to t, which it returns.
func (t *Tensor) BitwiseXorInPlace(u *Tensor) *Tensor {
	return t.update("BitwiseXorInPlace", pointwise.BitXor, tensorArg(u))
}

// BitwiseXorScalar is BitwiseXor with a number.
func (t *Tensor) BitwiseXorScalar(n int64) *Tensor {
	return apply("BitwiseXorScalar", pointwise.BitXor, tensorArg(t), intArg(n))
}

// BitwiseLeftShift returns the integers t·2ᵘ, less the bits that their dtype cannot hold. A negative count shifts every bit out.
func (t *Tensor) BitwiseLeftShift(u *Tensor) *Tensor {
	return apply("BitwiseLeftShift", pointwise.ShiftLeft, tensorArg(t), tensorArg(u))
}

// BitwiseLeftShiftInPlace is BitwiseLeftShift written to t, which it returns.
func (t *Tensor) BitwiseLeftShiftInPlace(u *Tensor) *Tensor {
	return t.update("BitwiseLeftShiftInPlace", pointwise.ShiftLeft, tensorArg(u))
}

// BitwiseLeftShiftScalar is BitwiseLeftShift with a number.
func (t *Tensor) BitwiseLeftShiftScalar(n int64) *Tensor {
	return apply("BitwiseLeftShiftScalar", pointwise.ShiftLeft, tensorArg(t), intArg(n))
}

// BitwiseRightShift returns the integers t/2ᵘ, rounded down. A negative count shifts every bit out, which leaves 0 or -1.
func (t *Tensor) BitwiseRightShift(u *Tensor) *Tensor {
	return apply("BitwiseRightShift", pointwise.ShiftRight, tensorArg(t), tensorArg(u))
}

// BitwiseRightShiftInPlace is BitwiseRightShift written to t, which it returns.
func (t *Tensor) BitwiseRightShiftInPlace(u *Tensor) *Tensor {
	return t.update("BitwiseRightShiftInPlace", pointwise.ShiftRight, tensorArg(u))
}

// BitwiseRightShiftScalar is BitwiseRightShift with a number.
func (t *Tensor) BitwiseRightShiftScalar(n int64) *Tensor {
	return apply("BitwiseRightShiftScalar", pointwise.ShiftRight, tensorArg(t), intArg(n))
}
