package tensor

import "math"

// Var returns the variance over dims, which it drops, or over everything if none is given.
// As in PyTorch it is that of a sample: the n squared deviations are divided by n-1.
func (t *Tensor) Var(dims ...int) *Tensor {
	return t.spreadOf("Var", variance{correction: 1}, dims, false)
}

// VarKeepDim is Var that keeps each reduced dimension, with size 1.
func (t *Tensor) VarKeepDim(dims ...int) *Tensor {
	return t.spreadOf("VarKeepDim", variance{correction: 1}, dims, true)
}

// VarCorrected is Var that divides by n-correction. A correction of 0 gives the variance of a population.
func (t *Tensor) VarCorrected(correction float64, dims ...int) *Tensor {
	return t.spreadOf("VarCorrected", variance{correction: correction}, dims, false)
}

// VarCorrectedKeepDim is VarCorrected that keeps each reduced dimension, with size 1.
func (t *Tensor) VarCorrectedKeepDim(correction float64, dims ...int) *Tensor {
	return t.spreadOf("VarCorrectedKeepDim", variance{correction: correction}, dims, true)
}

// Std returns the square root of [Tensor.Var]. Where that is 0, so is the gradient.
func (t *Tensor) Std(dims ...int) *Tensor {
	return t.spreadOf("Std", variance{correction: 1, root: true}, dims, false)
}

// StdKeepDim is Std that keeps each reduced dimension, with size 1.
func (t *Tensor) StdKeepDim(dims ...int) *Tensor {
	return t.spreadOf("StdKeepDim", variance{correction: 1, root: true}, dims, true)
}

type variance struct {
	reduction
	correction float64
	root       bool
}

func (v variance) divisor() float64 { return max(float64(v.terms)-v.correction, 0) }

// spreadOf sums squared deviations, since the mean of the squares less the square of the mean cancels badly.
func (t *Tensor) spreadOf(op string, v variance, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	c.mustBeFloat(t)
	v.reduction = c.reduction(t, dims)
	d := c.record(v.backward, t)
	x := widened(t.values())
	st := standardOf(x, v.reduction, true, 0)
	residual, spread := v.moments(x, st)
	d.save(t, st.scale, st.pivot, residual, spread)
	out := spread.Div(st.scale)
	if !v.root {
		out.DivInPlace(st.scale)
	}
	return c.yield(v.shaped(d.output(c.packedAs(out, t.dtype)), keep))
}

// moments returns the mean of the standardised x, and its variance or the root of that.
func (v variance) moments(x *Tensor, st standard) (residual, spread *Tensor) {
	shifted := Fuse(func(x ...*Tensor) *Tensor { return st.of(x[0]) })(x)
	residual = shifted.SumKeepDim(v.dims...).DivScalar(float64(v.terms))
	squares := Fuse(func(x ...*Tensor) *Tensor { return x[0].Sub(x[1]).Square() })(shifted.Donate(), residual)
	spread = squares.SumKeepDim(v.dims...).DivScalar(v.divisor())
	if v.root {
		// The root of 0 has no derivative.
		flat := spread.EqScalar(0)
		spread = spread.MaskedFill(flat, 1).Sqrt().MaskedFill(flat, 0)
	}
	return residual, spread
}

func (v variance) backward(b *backprop) {
	x, st, residual, spread := widened(b.saved(0)), standard{b.saved(1), b.saved(2)}, b.saved(3), b.saved(4)
	if b.recorded() {
		residual, spread = v.moments(x, st)
	}
	divisor := st.scale.MulScalar(0.5)
	if v.root {
		divisor = spread.MaskedFill(spread.EqScalar(0), math.Inf(1))
	}
	b.give(0, b.asOp().fused(func(x ...*Tensor) *Tensor {
		return st.of(x[0]).Sub(residual).DivScalar(v.divisor()).Div(divisor).Mul(x[1])
	}, x, widened(b.grad(0))))
}
