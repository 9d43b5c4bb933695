package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// Softmax and LogSoftmax normalise each line of x. Y may be x.
var (
	Softmax = newFamily("softmax", func(k *batchBuilder) {
		y, x := k.item("y", "n"), k.item("x", "n")
		peak := k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
		scale := k.Number(1).Div(k.sumOfExps(x, peak))
		k.Tiles("n", func(i kernel.Range) { y.Store(x.Load(i).Sub(peak).Exp().Mul(scale), i) })
	})
	LogSoftmax = newFamily("log_softmax", func(k *batchBuilder) {
		y, x := k.item("y", "n"), k.item("x", "n")
		peak := k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
		logSum := k.sumOfExps(x, peak).Log()
		k.Tiles("n", func(i kernel.Range) { y.Store(x.Load(i).Sub(peak).Sub(logSum), i) })
	})
)

// SoftmaxGrad and LogSoftmaxGrad take the result y and its gradient g. Dx may be either.
var (
	SoftmaxGrad = newFamily("softmax_grad", func(k *batchBuilder) {
		dx, y, g := k.item("dx", "n"), k.item("y", "n"), k.item("g", "n")
		dot := k.Sum("n", func(i kernel.Range) kernel.Value { return g.Load(i).Mul(y.Load(i)) })
		k.Tiles("n", func(i kernel.Range) { dx.Store(g.Load(i).Sub(dot).Mul(y.Load(i)), i) })
	})
	LogSoftmaxGrad = newFamily("log_softmax_grad", func(k *batchBuilder) {
		dx, y, g := k.item("dx", "n"), k.item("y", "n"), k.item("g", "n")
		total := k.Sum("n", func(i kernel.Range) kernel.Value { return g.Load(i) })
		k.Tiles("n", func(i kernel.Range) { dx.Store(g.Load(i).Sub(y.Load(i).Exp().Mul(total)), i) })
	})
)

// LogSumExp gives log Σ eˣ for each line of x.
var LogSumExp = newFamily("logsumexp", func(k *batchBuilder) {
	y, x := k.item("y"), k.item("x", "n")
	peak := k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
	shift := k.Where(peak.Abs().Eq(k.Number(math.Inf(1))), k.Number(0), peak) // ∞ - ∞ would be NaN
	y.Store(k.sumOfExps(x, shift).Log().Add(shift))
})

func (k *batchBuilder) sumOfExps(x batchItem, shift kernel.Value) kernel.Value {
	return k.Sum("n", func(i kernel.Range) kernel.Value { return x.Load(i).Sub(shift).Exp() })
}
