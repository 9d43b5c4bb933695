package tensor

import "github.com/slate/slate/internal/pointwise"

// Sin returns the sine.
func (t *Tensor) Sin() *Tensor { return apply("Sin", pointwise.Sin, tensorArg(t)) }

// SinInPlace is Sin written to t, which it returns.
func (t *Tensor) SinInPlace() *Tensor { return t.update("SinInPlace", pointwise.Sin) }

// Cos returns the cosine.
func (t *Tensor) Cos() *Tensor { return apply("Cos", pointwise.Cos, tensorArg(t)) }

// CosInPlace is Cos written to t, which it returns.
func (t *Tensor) CosInPlace() *Tensor { return t.update("CosInPlace", pointwise.Cos) }

// Tan returns the tangent.
func (t *Tensor) Tan() *Tensor { return apply("Tan", pointwise.Tan, tensorArg(t)) }

// TanInPlace is Tan written to t, which it returns.
func (t *Tensor) TanInPlace() *Tensor { return t.update("TanInPlace", pointwise.Tan) }

// Tanh returns the hyperbolic tangent.
func (t *Tensor) Tanh() *Tensor { return apply("Tanh", pointwise.Tanh, tensorArg(t)) }

// TanhInPlace is Tanh written to t, which it returns.
func (t *Tensor) TanhInPlace() *Tensor { return t.update("TanhInPlace", pointwise.Tanh) }

// Sinh returns the hyperbolic sine.
func (t *Tensor) Sinh() *Tensor { return apply("Sinh", pointwise.Sinh, tensorArg(t)) }

// SinhInPlace is Sinh written to t, which it returns.
func (t *Tensor) SinhInPlace() *Tensor { return t.update("SinhInPlace", pointwise.Sinh) }

// Cosh returns the hyperbolic cosine.
func (t *Tensor) Cosh() *Tensor { return apply("Cosh", pointwise.Cosh, tensorArg(t)) }

// CoshInPlace is Cosh written to t, which it returns.
func (t *Tensor) CoshInPlace() *Tensor { return t.update("CoshInPlace", pointwise.Cosh) }

// Asin returns the inverse sine, from -π/2 to π/2.
func (t *Tensor) Asin() *Tensor { return apply("Asin", pointwise.Asin, tensorArg(t)) }

// AsinInPlace is Asin written to t, which it returns.
func (t *Tensor) AsinInPlace() *Tensor { return t.update("AsinInPlace", pointwise.Asin) }

// Acos returns the inverse cosine, from 0 to π.
func (t *Tensor) Acos() *Tensor { return apply("Acos", pointwise.Acos, tensorArg(t)) }

// AcosInPlace is Acos written to t, which it returns.
func (t *Tensor) AcosInPlace() *Tensor { return t.update("AcosInPlace", pointwise.Acos) }

// Atan returns the inverse tangent, from -π/2 to π/2.
func (t *Tensor) Atan() *Tensor { return apply("Atan", pointwise.Atan, tensorArg(t)) }

// AtanInPlace is Atan written to t, which it returns.
func (t *Tensor) AtanInPlace() *Tensor { return t.update("AtanInPlace", pointwise.Atan) }

// Atan2 returns the angle of the point (u, t), from -π to π. At the origin its gradient is 0.
func (t *Tensor) Atan2(u *Tensor) *Tensor {
	return apply("Atan2", pointwise.Atan2, tensorArg(t), tensorArg(u))
}

// Atan2InPlace is Atan2 written to t, which it returns.
func (t *Tensor) Atan2InPlace(u *Tensor) *Tensor {
	return t.update("Atan2InPlace", pointwise.Atan2, tensorArg(u))
}

// Asinh returns the inverse hyperbolic sine.
func (t *Tensor) Asinh() *Tensor { return apply("Asinh", pointwise.Asinh, tensorArg(t)) }

// AsinhInPlace is Asinh written to t, which it returns.
func (t *Tensor) AsinhInPlace() *Tensor { return t.update("AsinhInPlace", pointwise.Asinh) }

// Acosh returns the inverse hyperbolic cosine.
func (t *Tensor) Acosh() *Tensor { return apply("Acosh", pointwise.Acosh, tensorArg(t)) }

// AcoshInPlace is Acosh written to t, which it returns.
func (t *Tensor) AcoshInPlace() *Tensor { return t.update("AcoshInPlace", pointwise.Acosh) }

// Atanh returns the inverse hyperbolic tangent.
func (t *Tensor) Atanh() *Tensor { return apply("Atanh", pointwise.Atanh, tensorArg(t)) }

// AtanhInPlace is Atanh written to t, which it returns.
func (t *Tensor) AtanhInPlace() *Tensor { return t.update("AtanhInPlace", pointwise.Atanh) }
