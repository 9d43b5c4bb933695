package tensor

import "github.com/slate/slate/internal/pointwise"

// Neg returns -t.
func (t *Tensor) Neg() *Tensor { return apply("Neg", pointwise.Neg, tensorArg(t)) }

// NegInPlace is Neg written to t, which it returns.
func (t *Tensor) NegInPlace() *Tensor { return t.update("NegInPlace", pointwise.Neg) }

// Abs returns |t|.
func (t *Tensor) Abs() *Tensor { return apply("Abs", pointwise.Abs, tensorArg(t)) }

// AbsInPlace is Abs written to t, which it returns.
func (t *Tensor) AbsInPlace() *Tensor { return t.update("AbsInPlace", pointwise.Abs) }

// Sign returns -1, 0 or 1 by the sign of t.
func (t *Tensor) Sign() *Tensor { return apply("Sign", pointwise.Sign, tensorArg(t)) }

// SignInPlace is Sign written to t, which it returns.
func (t *Tensor) SignInPlace() *Tensor { return t.update("SignInPlace", pointwise.Sign) }

// Square returns t².
func (t *Tensor) Square() *Tensor { return apply("Square", pointwise.Square, tensorArg(t)) }

// SquareInPlace is Square written to t, which it returns.
func (t *Tensor) SquareInPlace() *Tensor { return t.update("SquareInPlace", pointwise.Square) }

// Floor returns the largest whole number not above t.
func (t *Tensor) Floor() *Tensor { return apply("Floor", pointwise.Floor, tensorArg(t)) }

// FloorInPlace is Floor written to t, which it returns.
func (t *Tensor) FloorInPlace() *Tensor { return t.update("FloorInPlace", pointwise.Floor) }

// Ceil returns the smallest whole number not below t.
func (t *Tensor) Ceil() *Tensor { return apply("Ceil", pointwise.Ceil, tensorArg(t)) }

// CeilInPlace is Ceil written to t, which it returns.
func (t *Tensor) CeilInPlace() *Tensor { return t.update("CeilInPlace", pointwise.Ceil) }

// Round returns the nearest whole number, and the even one of two that are as near.
func (t *Tensor) Round() *Tensor { return apply("Round", pointwise.Round, tensorArg(t)) }

// RoundInPlace is Round written to t, which it returns.
func (t *Tensor) RoundInPlace() *Tensor { return t.update("RoundInPlace", pointwise.Round) }

// Trunc returns the whole part of t, rounding toward zero.
func (t *Tensor) Trunc() *Tensor { return apply("Trunc", pointwise.Trunc, tensorArg(t)) }

// TruncInPlace is Trunc written to t, which it returns.
func (t *Tensor) TruncInPlace() *Tensor { return t.update("TruncInPlace", pointwise.Trunc) }

// Exp returns eᵗ.
func (t *Tensor) Exp() *Tensor { return apply("Exp", pointwise.Exp, tensorArg(t)) }

// ExpInPlace is Exp written to t, which it returns.
func (t *Tensor) ExpInPlace() *Tensor { return t.update("ExpInPlace", pointwise.Exp) }

// Expm1 returns eᵗ - 1, accurately near 0.
func (t *Tensor) Expm1() *Tensor { return apply("Expm1", pointwise.Expm1, tensorArg(t)) }

// Expm1InPlace is Expm1 written to t, which it returns.
func (t *Tensor) Expm1InPlace() *Tensor { return t.update("Expm1InPlace", pointwise.Expm1) }

// Log returns the natural logarithm.
func (t *Tensor) Log() *Tensor { return apply("Log", pointwise.Log, tensorArg(t)) }

// LogInPlace is Log written to t, which it returns.
func (t *Tensor) LogInPlace() *Tensor { return t.update("LogInPlace", pointwise.Log) }

// Log1p returns log(1 + t), accurately near 0.
func (t *Tensor) Log1p() *Tensor { return apply("Log1p", pointwise.Log1p, tensorArg(t)) }

// Log1pInPlace is Log1p written to t, which it returns.
func (t *Tensor) Log1pInPlace() *Tensor { return t.update("Log1pInPlace", pointwise.Log1p) }

// Log2 returns the logarithm to base 2.
func (t *Tensor) Log2() *Tensor { return apply("Log2", pointwise.Log2, tensorArg(t)) }

// Log2InPlace is Log2 written to t, which it returns.
func (t *Tensor) Log2InPlace() *Tensor { return t.update("Log2InPlace", pointwise.Log2) }

// Log10 returns the logarithm to base 10.
func (t *Tensor) Log10() *Tensor { return apply("Log10", pointwise.Log10, tensorArg(t)) }

// Log10InPlace is Log10 written to t, which it returns.
func (t *Tensor) Log10InPlace() *Tensor { return t.update("Log10InPlace", pointwise.Log10) }

// Sqrt returns √t.
func (t *Tensor) Sqrt() *Tensor { return apply("Sqrt", pointwise.Sqrt, tensorArg(t)) }

// SqrtInPlace is Sqrt written to t, which it returns.
func (t *Tensor) SqrtInPlace() *Tensor { return t.update("SqrtInPlace", pointwise.Sqrt) }

// Rsqrt returns 1/√t.
func (t *Tensor) Rsqrt() *Tensor { return apply("Rsqrt", pointwise.Rsqrt, tensorArg(t)) }

// RsqrtInPlace is Rsqrt written to t, which it returns.
func (t *Tensor) RsqrtInPlace() *Tensor { return t.update("RsqrtInPlace", pointwise.Rsqrt) }

// Reciprocal returns 1/t.
func (t *Tensor) Reciprocal() *Tensor { return apply("Reciprocal", pointwise.Reciprocal, tensorArg(t)) }

// ReciprocalInPlace is Reciprocal written to t, which it returns.
func (t *Tensor) ReciprocalInPlace() *Tensor {
	return t.update("ReciprocalInPlace", pointwise.Reciprocal)
}

// Erf returns the error function.
func (t *Tensor) Erf() *Tensor { return apply("Erf", pointwise.Erf, tensorArg(t)) }

// ErfInPlace is Erf written to t, which it returns.
func (t *Tensor) ErfInPlace() *Tensor { return t.update("ErfInPlace", pointwise.Erf) }
