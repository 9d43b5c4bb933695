package tensor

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

// spreadOf makes two passes, since the mean of the squares less the square of the mean cancels badly.
func (t *Tensor) spreadOf(op string, v variance, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	c.mustBeFloat(t)
	v.reduction = c.reduction(t, dims)
	d := c.record(v.backward, t)
	d.save(t)
	x := widened(t.values())
	squares := c.fused(func(x ...*Tensor) *Tensor { return x[0].Sub(x[1]).Square() }, x, x.MeanKeepDim(v.dims...))
	out := squares.SumKeepDim(v.dims...).DivScalarInPlace(v.divisor())
	if v.root {
		out.SqrtInPlace()
	}
	out = d.output(c.packedAs(out, t.dtype))
	d.saveIf(v.root, out)
	return c.yield(v.shaped(out, keep))
}

func (v variance) backward(b *backprop) {
	x, g := widened(b.saved(0)), widened(b.grad(0))
	if v.root {
		std := b.saved(1)
		g = g.Div(std.MulScalar(2)).MaskedFill(std.EqScalar(0), 0)
	}
	b.give(0, b.asOp().fused(func(x ...*Tensor) *Tensor {
		return x[0].Sub(x[1]).Mul(x[2]).MulScalar(2 / v.divisor())
	}, x, x.MeanKeepDim(v.dims...), g))
}
