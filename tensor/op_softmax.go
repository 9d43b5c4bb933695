package tensor

import "github.com/slate/slate/internal/kernels"

// Softmax returns eᵗ divided by its sum along dim. It cannot overflow, and gives 0 for -∞.
func (t *Tensor) Softmax(dim int) *Tensor { return t.normalise("Softmax", toNew, dim, &softmax) }

// SoftmaxInPlace is Softmax written to t, which it returns.
func (t *Tensor) SoftmaxInPlace(dim int) *Tensor {
	return t.normalise("SoftmaxInPlace", overInput, dim, &softmax)
}

// LogSoftmax returns the logarithm of Softmax, accurately even where that rounds to 0.
func (t *Tensor) LogSoftmax(dim int) *Tensor {
	return t.normalise("LogSoftmax", toNew, dim, &logSoftmax)
}

// LogSoftmaxInPlace is LogSoftmax written to t, which it returns.
func (t *Tensor) LogSoftmaxInPlace(dim int) *Tensor {
	return t.normalise("LogSoftmaxInPlace", overInput, dim, &logSoftmax)
}

// softmaxForm has the kernels of an op, and its derivative again as plain ops on the result y and its gradient g.
type softmaxForm struct {
	forward, backward kernels.Lines
	plainBackward     func(y, g *Tensor, dim int) *Tensor
}

var (
	softmax = softmaxForm{kernels.Softmax, kernels.SoftmaxGrad, func(y, g *Tensor, dim int) *Tensor {
		return g.Sub(g.Mul(y).SumKeepDim(dim)).Mul(y)
	}}
	logSoftmax = softmaxForm{kernels.LogSoftmax, kernels.LogSoftmaxGrad, func(y, g *Tensor, dim int) *Tensor {
		return g.Sub(y.Exp().Mul(g.SumKeepDim(dim)))
	}}
)

func (t *Tensor) normalise(op string, p placement, dim int, form *softmaxForm) *Tensor {
	c := p.begin(op, t)
	defer c.end()
	c.mustBeFloat(t)
	dim = c.lineDim(t, dim)
	d := c.record(func(b *backprop) {
		y, g := b.saved(0), b.grad(0)
		if b.recorded() {
			unused := y.IsNaN().LogicalAnd(g.AnyKeepDim(dim).LogicalNot())
			b.give(0, form.plainBackward(y.MaskedFill(unused, 0), g, dim))
			return
		}
		dx := b.asOp().reuseAny(y, g)
		b.launchLines(form.backward, dim, dx, y, g)
		b.give(0, dx)
	}, t)
	y := c.destination(p, t)
	c.launchLines(form.forward, dim, y, t)
	return c.yield(d.result(p, y, true))
}

// launchLines runs the form of a kernel that suits the memory of its first input. A GPU would have too few lanes across the lines.
func (s *Scope) launchLines(k kernels.Lines, dim int, args ...*Tensor) {
	const longestChain = 2048 // of float additions, each of which waits for the last
	if l := args[1].l; s.Device().IsCPU() && sideBySide(l, dim) && l.Strides[l.Rank-1] == 1 && l.Sizes[dim] <= longestChain {
		s.launchAlong(k.Across, []int{dim, l.Rank - 1}, args...)
		return
	}
	s.launchAlong(k.Along, []int{dim}, args...)
}
