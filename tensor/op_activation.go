package tensor

import "github.com/slate/slate/internal/pointwise"

// Sigmoid returns 1/(1 + e⁻ᵗ).
func (t *Tensor) Sigmoid() *Tensor { return apply("Sigmoid", pointwise.Sigmoid, tensorArg(t)) }

// SigmoidInPlace is Sigmoid written to t, which it returns.
func (t *Tensor) SigmoidInPlace() *Tensor { return t.update("SigmoidInPlace", pointwise.Sigmoid) }

// LogSigmoid returns the logarithm of Sigmoid, accurately even where that rounds to 0.
func (t *Tensor) LogSigmoid() *Tensor { return apply("LogSigmoid", pointwise.LogSigmoid, tensorArg(t)) }

// LogSigmoidInPlace is LogSigmoid written to t, which it returns.
func (t *Tensor) LogSigmoidInPlace() *Tensor {
	return t.update("LogSigmoidInPlace", pointwise.LogSigmoid)
}

// ReLU returns max(t, 0).
func (t *Tensor) ReLU() *Tensor { return apply("ReLU", pointwise.ReLU, tensorArg(t)) }

// ReLUInPlace is ReLU written to t, which it returns.
func (t *Tensor) ReLUInPlace() *Tensor { return t.update("ReLUInPlace", pointwise.ReLU) }

// SiLU returns t·sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return apply("SiLU", pointwise.SiLU, tensorArg(t)) }

// SiLUInPlace is SiLU written to t, which it returns.
func (t *Tensor) SiLUInPlace() *Tensor { return t.update("SiLUInPlace", pointwise.SiLU) }

// GELU returns t·(1 + erf(t/√2))/2.
func (t *Tensor) GELU() *Tensor { return apply("GELU", pointwise.GELU, tensorArg(t)) }

// GELUInPlace is GELU written to t, which it returns.
func (t *Tensor) GELUInPlace() *Tensor { return t.update("GELUInPlace", pointwise.GELU) }

// GELUTanh returns the approximation of GELU by tanh that GPT-2 uses.
func (t *Tensor) GELUTanh() *Tensor { return apply("GELUTanh", pointwise.GELUTanh, tensorArg(t)) }

// GELUTanhInPlace is GELUTanh written to t, which it returns.
func (t *Tensor) GELUTanhInPlace() *Tensor { return t.update("GELUTanhInPlace", pointwise.GELUTanh) }

// Softplus returns log(1 + eᵗ).
func (t *Tensor) Softplus() *Tensor { return apply("Softplus", pointwise.Softplus, tensorArg(t)) }

// SoftplusInPlace is Softplus written to t, which it returns.
func (t *Tensor) SoftplusInPlace() *Tensor { return t.update("SoftplusInPlace", pointwise.Softplus) }

// LeakyReLU returns t where it is positive, and slope·t elsewhere.
func (t *Tensor) LeakyReLU(slope float64) *Tensor {
	return apply("LeakyReLU", pointwise.LeakyReLU, tensorArg(t), scalarArg(slope))
}

// LeakyReLUInPlace is LeakyReLU written to t, which it returns.
func (t *Tensor) LeakyReLUInPlace(slope float64) *Tensor {
	return t.update("LeakyReLUInPlace", pointwise.LeakyReLU, scalarArg(slope))
}

// ELU returns t where it is positive, and alpha·(eᵗ - 1) elsewhere. PyTorch's alpha is 1.
func (t *Tensor) ELU(alpha float64) *Tensor {
	return apply("ELU", pointwise.ELU, tensorArg(t), scalarArg(alpha))
}

// ELUInPlace is ELU written to t, which it returns.
func (t *Tensor) ELUInPlace(alpha float64) *Tensor {
	return t.update("ELUInPlace", pointwise.ELU, scalarArg(alpha))
}

// Mish returns t·tanh(softplus(t)).
func (t *Tensor) Mish() *Tensor { return apply("Mish", pointwise.Mish, tensorArg(t)) }

// MishInPlace is Mish written to t, which it returns.
func (t *Tensor) MishInPlace() *Tensor { return t.update("MishInPlace", pointwise.Mish) }

// Hardsigmoid returns t/6 + ½, limited to the range from 0 to 1.
func (t *Tensor) Hardsigmoid() *Tensor {
	return apply("Hardsigmoid", pointwise.Hardsigmoid, tensorArg(t))
}

// HardsigmoidInPlace is Hardsigmoid written to t, which it returns.
func (t *Tensor) HardsigmoidInPlace() *Tensor {
	return t.update("HardsigmoidInPlace", pointwise.Hardsigmoid)
}

// Hardswish returns t·hardsigmoid(t).
func (t *Tensor) Hardswish() *Tensor { return apply("Hardswish", pointwise.Hardswish, tensorArg(t)) }

// HardswishInPlace is Hardswish written to t, which it returns.
func (t *Tensor) HardswishInPlace() *Tensor { return t.update("HardswishInPlace", pointwise.Hardswish) }

// GLU returns a·sigmoid(b), where a and b are the halves of dim.
func (t *Tensor) GLU(dim int) *Tensor {
	c := begin("GLU", t)
	defer c.end()
	c.mustBeFloat(t)
	if size := t.l.Sizes[c.dim(dim, t.l.Rank)]; size%2 != 0 {
		c.fail(ErrShape, "dimension %d has size %d, which has no halves", dim, size)
	}
	return c.yield(c.fused(func(x ...*Tensor) *Tensor { return x[0].Mul(x[1].Sigmoid()) }, t.Chunk(dim, 2)...))
}
