package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/pointwise"
)

// Add returns t + u. Like all pointwise ops, it broadcasts by NumPy's rules and promotes dtypes by PyTorch's.
func (t *Tensor) Add(u *Tensor) *Tensor {
	return apply("Add", pointwise.Add, tensorArg(t), tensorArg(u))
}

// AddInPlace is Add written to t, which it returns.
func (t *Tensor) AddInPlace(u *Tensor) *Tensor {
	return t.update("AddInPlace", pointwise.Add, tensorArg(u))
}

// Sub returns t - u.
func (t *Tensor) Sub(u *Tensor) *Tensor {
	return apply("Sub", pointwise.Sub, tensorArg(t), tensorArg(u))
}

// SubInPlace is Sub written to t, which it returns.
func (t *Tensor) SubInPlace(u *Tensor) *Tensor {
	return t.update("SubInPlace", pointwise.Sub, tensorArg(u))
}

// Mul returns t·u, element by element.
func (t *Tensor) Mul(u *Tensor) *Tensor {
	return apply("Mul", pointwise.Mul, tensorArg(t), tensorArg(u))
}

// MulInPlace is Mul written to t, which it returns.
func (t *Tensor) MulInPlace(u *Tensor) *Tensor {
	return t.update("MulInPlace", pointwise.Mul, tensorArg(u))
}

// Div returns t/u, as a float even for integers.
func (t *Tensor) Div(u *Tensor) *Tensor {
	return apply("Div", pointwise.Div, tensorArg(t), tensorArg(u))
}

// DivInPlace is Div written to t, which it returns.
func (t *Tensor) DivInPlace(u *Tensor) *Tensor {
	return t.update("DivInPlace", pointwise.Div, tensorArg(u))
}

// FloorDiv returns t/u rounded down, as // does in Python. Integers stay integers, and give 0 if u is 0.
func (t *Tensor) FloorDiv(u *Tensor) *Tensor {
	return apply("FloorDiv", pointwise.FloorDiv, tensorArg(t), tensorArg(u))
}

// FloorDivInPlace is FloorDiv written to t, which it returns.
func (t *Tensor) FloorDivInPlace(u *Tensor) *Tensor {
	return t.update("FloorDivInPlace", pointwise.FloorDiv, tensorArg(u))
}

// Remainder returns what FloorDiv leaves over, which has the sign of u. Integers give 0 if u is 0.
func (t *Tensor) Remainder(u *Tensor) *Tensor {
	return apply("Remainder", pointwise.Remainder, tensorArg(t), tensorArg(u))
}

// RemainderInPlace is Remainder written to t, which it returns.
func (t *Tensor) RemainderInPlace(u *Tensor) *Tensor {
	return t.update("RemainderInPlace", pointwise.Remainder, tensorArg(u))
}

// Pow returns t to the power u.
func (t *Tensor) Pow(u *Tensor) *Tensor {
	return apply("Pow", pointwise.Pow, tensorArg(t), tensorArg(u))
}

// PowInPlace is Pow written to t, which it returns.
func (t *Tensor) PowInPlace(u *Tensor) *Tensor {
	return t.update("PowInPlace", pointwise.Pow, tensorArg(u))
}

// Maximum returns the larger of t and u, or NaN if either is.
func (t *Tensor) Maximum(u *Tensor) *Tensor {
	return apply("Maximum", pointwise.Maximum, tensorArg(t), tensorArg(u))
}

// MaximumInPlace is Maximum written to t, which it returns.
func (t *Tensor) MaximumInPlace(u *Tensor) *Tensor {
	return t.update("MaximumInPlace", pointwise.Maximum, tensorArg(u))
}

// Minimum returns the smaller of t and u, or NaN if either is.
func (t *Tensor) Minimum(u *Tensor) *Tensor {
	return apply("Minimum", pointwise.Minimum, tensorArg(t), tensorArg(u))
}

// MinimumInPlace is Minimum written to t, which it returns.
func (t *Tensor) MinimumInPlace(u *Tensor) *Tensor {
	return t.update("MinimumInPlace", pointwise.Minimum, tensorArg(u))
}

// LogAddExp returns log(eᵗ + eᵘ). It cannot overflow, and an operand of -∞ gets no gradient.
func (t *Tensor) LogAddExp(u *Tensor) *Tensor {
	return apply("LogAddExp", pointwise.LogAddExp, tensorArg(t), tensorArg(u))
}

// Lerp returns t + weight·(end - t), which is exactly t and end at the weights 0 and 1.
func (t *Tensor) Lerp(end, weight *Tensor) *Tensor {
	return apply("Lerp", pointwise.Lerp, tensorArg(t), tensorArg(end), tensorArg(weight))
}

// LerpInPlace is Lerp written to t, which it returns.
func (t *Tensor) LerpInPlace(end, weight *Tensor) *Tensor {
	return t.update("LerpInPlace", pointwise.Lerp, tensorArg(end), tensorArg(weight))
}

// LerpScalar is Lerp with one weight.
func (t *Tensor) LerpScalar(end *Tensor, weight float64) *Tensor {
	return apply("LerpScalar", pointwise.Lerp, tensorArg(t), tensorArg(end), scalarArg(weight))
}

// LerpScalarInPlace is LerpScalar written to t, which it returns.
func (t *Tensor) LerpScalarInPlace(end *Tensor, weight float64) *Tensor {
	return t.update("LerpScalarInPlace", pointwise.Lerp, tensorArg(end), scalarArg(weight))
}

// AddScalar returns t + x. An integer tensor stays one if x is whole.
func (t *Tensor) AddScalar(x float64) *Tensor {
	return apply("AddScalar", pointwise.Add, tensorArg(t), scalarArg(x))
}

// AddScalarInPlace is AddScalar written to t, which it returns.
func (t *Tensor) AddScalarInPlace(x float64) *Tensor {
	return t.update("AddScalarInPlace", pointwise.Add, scalarArg(x))
}

// SubScalar returns t - x.
func (t *Tensor) SubScalar(x float64) *Tensor {
	return apply("SubScalar", pointwise.Sub, tensorArg(t), scalarArg(x))
}

// SubScalarInPlace is SubScalar written to t, which it returns.
func (t *Tensor) SubScalarInPlace(x float64) *Tensor {
	return t.update("SubScalarInPlace", pointwise.Sub, scalarArg(x))
}

// MulScalar returns t·x.
func (t *Tensor) MulScalar(x float64) *Tensor {
	return apply("MulScalar", pointwise.Mul, tensorArg(t), scalarArg(x))
}

// MulScalarInPlace is MulScalar written to t, which it returns.
func (t *Tensor) MulScalarInPlace(x float64) *Tensor {
	return t.update("MulScalarInPlace", pointwise.Mul, scalarArg(x))
}

// DivScalar returns t/x.
func (t *Tensor) DivScalar(x float64) *Tensor {
	return apply("DivScalar", pointwise.Div, tensorArg(t), scalarArg(x))
}

// DivScalarInPlace is DivScalar written to t, which it returns.
func (t *Tensor) DivScalarInPlace(x float64) *Tensor {
	return t.update("DivScalarInPlace", pointwise.Div, scalarArg(x))
}

// FloorDivScalar returns t/x rounded down.
func (t *Tensor) FloorDivScalar(x float64) *Tensor {
	return apply("FloorDivScalar", pointwise.FloorDiv, tensorArg(t), scalarArg(x))
}

// FloorDivScalarInPlace is FloorDivScalar written to t, which it returns.
func (t *Tensor) FloorDivScalarInPlace(x float64) *Tensor {
	return t.update("FloorDivScalarInPlace", pointwise.FloorDiv, scalarArg(x))
}

// RemainderScalar returns what FloorDivScalar leaves over, which has the sign of x.
func (t *Tensor) RemainderScalar(x float64) *Tensor {
	return apply("RemainderScalar", pointwise.Remainder, tensorArg(t), scalarArg(x))
}

// RemainderScalarInPlace is RemainderScalar written to t, which it returns.
func (t *Tensor) RemainderScalarInPlace(x float64) *Tensor {
	return t.update("RemainderScalarInPlace", pointwise.Remainder, scalarArg(x))
}

// PowScalar returns t to the power x.
func (t *Tensor) PowScalar(x float64) *Tensor {
	op, exponent := power(x)
	return apply("PowScalar", op, append([]arg{tensorArg(t)}, exponent...)...)
}

// PowScalarInPlace is PowScalar written to t, which it returns.
func (t *Tensor) PowScalarInPlace(x float64) *Tensor {
	op, exponent := power(x)
	return t.update("PowScalarInPlace", op, exponent...)
}

// power returns the cheapest op that raises to x, and its operands after the base.
func power(x float64) (pointwise.Op, []arg) {
	switch x {
	case 1:
		return pointwise.Identity, nil
	case 2:
		return pointwise.Square, nil
	case 3:
		return pointwise.Cube, nil
	}
	return pointwise.Pow, []arg{scalarArg(x)}
}

// Clamp returns t limited to the range from low to high. An infinite bound is no limit.
func (t *Tensor) Clamp(low, high float64) *Tensor {
	return apply("Clamp", pointwise.Clamp, tensorArg(t), t.bound(low), t.bound(high))
}

// ClampInPlace is Clamp written to t, which it returns.
func (t *Tensor) ClampInPlace(low, high float64) *Tensor {
	return t.update("ClampInPlace", pointwise.Clamp, t.bound(low), t.bound(high))
}

// bound keeps an infinite bound from making an integer tensor a float.
func (t *Tensor) bound(x float64) arg {
	if math.IsInf(x, 0) && !t.DType().IsFloat() {
		x = math.Copysign(math.Nextafter(0x1p63, 0), x)
	}
	return scalarArg(x)
}

// Where returns a where the bool tensor condition is true, and b elsewhere.
func Where(condition, a, b *Tensor) *Tensor {
	return apply("Where", pointwise.Where, tensorArg(condition), tensorArg(a), tensorArg(b))
}

// MaskedFill returns t with value wherever the bool tensor mask is true.
func (t *Tensor) MaskedFill(mask *Tensor, value float64) *Tensor {
	return apply("MaskedFill", pointwise.Where, tensorArg(mask), scalarArg(value), tensorArg(t))
}

// MaskedFillInPlace is MaskedFill written to t, which it returns.
func (t *Tensor) MaskedFillInPlace(mask *Tensor, value float64) *Tensor {
	c := beginWrite("MaskedFillInPlace", t, mask)
	defer c.end()
	c.mustBeWritable(t)
	return c.yield(t.CopyFrom(t.MaskedFill(mask, value)))
}

// largest has the largest finite number of each float type.
var largest = map[dtype.DType]float64{
	dtype.Float64: math.MaxFloat64, dtype.Float32: math.MaxFloat32, dtype.BFloat16: 0x1.fep127, dtype.Float16: 65504,
}

// NaNToNum returns t with the given numbers in place of NaN, +∞ and -∞. A finite number that is
// beyond the dtype's range stands for the end of that, so ±math.MaxFloat64 are PyTorch's defaults.
func (t *Tensor) NaNToNum(nan, posInf, negInf float64) *Tensor {
	return compose("NaNToNum", func() *Tensor {
		if !t.dtype.IsFloat() {
			return t.Clone()
		}
		held := func(x float64) float64 {
			if math.IsInf(x, 0) {
				return x
			}
			return min(max(x, -largest[t.dtype]), largest[t.dtype])
		}
		return t.MaskedFill(t.IsNaN(), held(nan)).MaskedFill(t.EqScalar(math.Inf(1)), held(posInf)).MaskedFill(t.EqScalar(math.Inf(-1)), held(negInf))
	}, t)
}

// NaNToNumInPlace is NaNToNum written to t, which it returns.
func (t *Tensor) NaNToNumInPlace(nan, posInf, negInf float64) *Tensor {
	c := beginWrite("NaNToNumInPlace", t)
	defer c.end()
	c.mustBeWritable(t)
	return c.yield(t.CopyFrom(t.NaNToNum(nan, posInf, negInf)))
}
