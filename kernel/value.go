package kernel

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// Value is a number in a kernel: one for the whole program, or one for each lane of a tile, along one range or two.
//
// It is a bool, a 64-bit integer, a float32 or a float64, as follows from the dtypes of a launch.
// The operands of one operation must agree: nothing is converted without [Value.Cast].
type Value struct {
	k *Builder
	v ir.Value
}

func (v Value) apply(op ir.Op, others ...Value) Value {
	return v.k.apply(op, append([]Value{v}, others...)...)
}

func (v Value) number(x float64) Value { return v.k.Number(x) }

func (v Value) cast(to ir.Instr) Value {
	from := v.k.own(v)
	return v.k.value(v.k.b.Cast(from, to))
}

// Cast converts v to d, rounding or wrapping as a store to a tensor of that dtype would.
// A float becomes an integer by truncation: one beyond the range of d gives the nearer end, and NaN gives 0.
func (v Value) Cast(d dtype.DType) Value {
	if !d.Valid() {
		ir.Fail("Cast to %s, which is not a dtype", d)
	}
	return v.cast(ir.Instr{DType: d})
}

// CastLike converts v to the dtype of t.
func (v Value) CastLike(t Tensor) Value {
	v.k.own(t.k.value(ir.None))
	return v.cast(ir.Instr{Ref: t.ref})
}

// Float converts v to the kernel's float type: float64 if any tensor of the launch is, else float32.
// Scalars and random numbers have that type.
func (v Value) Float() Value { return v.cast(ir.Instr{Ref: -1}) }

// Neg returns -v.
func (v Value) Neg() Value { return v.apply(ir.OpNeg) }

// Abs returns |v|.
func (v Value) Abs() Value { return v.apply(ir.OpAbs) }

// Square returns v².
func (v Value) Square() Value { return v.Mul(v) }

// Reciprocal returns 1/v.
func (v Value) Reciprocal() Value { return v.number(1).Div(v) }

// Exp returns eᵛ.
func (v Value) Exp() Value { return v.apply(ir.OpExp) }

// Exp2 returns 2ᵛ, as the Exp of v·ln 2, so it may not be exact at integers.
// Beside a Dot of half types, a GPU takes one instruction for it, and two for Exp.
func (v Value) Exp2() Value { return v.MulScalar(math.Ln2).Exp() }

// Expm1 returns eᵛ - 1, accurately near 0.
func (v Value) Expm1() Value { return v.apply(ir.OpExpm1) }

// Log returns the natural logarithm.
func (v Value) Log() Value { return v.apply(ir.OpLog) }

// Log1p returns log(1 + v), accurately near 0.
func (v Value) Log1p() Value { return v.apply(ir.OpLog1p) }

// Sqrt returns √v.
func (v Value) Sqrt() Value { return v.apply(ir.OpSqrt) }

// Rsqrt returns 1/√v.
func (v Value) Rsqrt() Value { return v.apply(ir.OpRsqrt) }

// Sin returns the sine.
func (v Value) Sin() Value { return v.apply(ir.OpSin) }

// Cos returns the cosine.
func (v Value) Cos() Value { return v.apply(ir.OpCos) }

// Tanh returns the hyperbolic tangent.
func (v Value) Tanh() Value { return v.apply(ir.OpTanh) }

// Sigmoid returns 1/(1 + e⁻ᵛ).
func (v Value) Sigmoid() Value { return v.apply(ir.OpSigmoid) }

// Erf returns the error function.
func (v Value) Erf() Value { return v.apply(ir.OpErf) }

// Floor returns the largest whole number not above v.
func (v Value) Floor() Value { return v.apply(ir.OpFloor) }

// Clamp returns v limited to the range from low to high. NaN stays NaN.
func (v Value) Clamp(low, high float64) Value { return v.MaximumScalar(low).MinimumScalar(high) }

// IsNaN returns whether v is NaN, as a bool.
func (v Value) IsNaN() Value { return v.Ne(v) }

// Not returns the opposite of a bool.
func (v Value) Not() Value { return v.apply(ir.OpNot) }

// Add returns v + w.
func (v Value) Add(w Value) Value { return v.apply(ir.OpAdd, w) }

// Sub returns v - w.
func (v Value) Sub(w Value) Value { return v.apply(ir.OpSub, w) }

// Mul returns v·w.
func (v Value) Mul(w Value) Value { return v.apply(ir.OpMul, w) }

// Div returns v/w. For integers it truncates, and gives 0 if w is 0.
func (v Value) Div(w Value) Value { return v.apply(ir.OpDiv, w) }

// Mod returns the remainder of v/w, with the sign of v.
func (v Value) Mod(w Value) Value { return v.apply(ir.OpMod, w) }

// Pow returns v to the power w.
func (v Value) Pow(w Value) Value { return v.apply(ir.OpPow, w) }

// Atan2 returns the angle of the point (w, v), from -π to π.
func (v Value) Atan2(w Value) Value { return v.apply(ir.OpAtan2, w) }

// Maximum returns the larger of v and w, or NaN if either is.
func (v Value) Maximum(w Value) Value { return v.apply(ir.OpMaximum, w) }

// Minimum returns the smaller of v and w, or NaN if either is.
func (v Value) Minimum(w Value) Value { return v.apply(ir.OpMinimum, w) }

// Eq returns the bool v = w.
func (v Value) Eq(w Value) Value { return v.apply(ir.OpEq, w) }

// Ne returns the bool v ≠ w.
func (v Value) Ne(w Value) Value { return v.apply(ir.OpNe, w) }

// Lt returns the bool v < w.
func (v Value) Lt(w Value) Value { return v.apply(ir.OpLt, w) }

// Le returns the bool v ≤ w.
func (v Value) Le(w Value) Value { return v.apply(ir.OpLe, w) }

// Gt returns the bool v > w.
func (v Value) Gt(w Value) Value { return w.Lt(v) }

// Ge returns the bool v ≥ w.
func (v Value) Ge(w Value) Value { return w.Le(v) }

// And returns v and w, for bools or the bits of integers.
func (v Value) And(w Value) Value { return v.apply(ir.OpAnd, w) }

// Or returns v or w, for bools or the bits of integers.
func (v Value) Or(w Value) Value { return v.apply(ir.OpOr, w) }

// Xor returns v or w but not both, for bools or the bits of integers.
func (v Value) Xor(w Value) Value { return v.apply(ir.OpXor, w) }

// BitwiseNot returns an integer with every bit inverted.
func (v Value) BitwiseNot() Value { return v.Xor(v.number(-1)) }

// ShiftLeft returns the integer v·2ʷ, less what overflows. A count that is negative or above 63 gives 0.
func (v Value) ShiftLeft(w Value) Value { return v.apply(ir.OpShiftLeft, w) }

// ShiftRight returns the integer v/2ʷ, rounded down. A count that is negative or above 63 leaves only the sign: 0 or -1.
func (v Value) ShiftRight(w Value) Value { return v.apply(ir.OpShiftRight, w) }
