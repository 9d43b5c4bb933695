package kernels

import "github.com/slate/slate/kernel"

// Softmax and LogSoftmax normalise each line of x. Y may be x.
var (
	Softmax = newFamily("softmax", func(k *batchBuilder) {
		y, x := k.item("y", "n"), k.item("x", "n")
		peak := k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
		scale, exp := k.sumOfExps(x, peak).Reciprocal(), exponentials(k.Builder, peak)
		k.Tiles("n", func(i kernel.Range) { y.Store(exp(x.Load(i)).Mul(scale), i) })
	})
	LogSoftmax = newFamily("log_softmax", func(k *batchBuilder) {
		y, x := k.item("y", "n"), k.item("x", "n")
		peak := k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
		logSum := k.sumOfExps(x, peak).Log()
		k.Tiles("n", func(i kernel.Range) { y.Store(belowPeak(k.Builder, x.Load(i), peak).Sub(logSum), i) })
	})
)

// SoftmaxGrad and LogSoftmaxGrad take the result y and its gradient g. Dx may be either.
// A line that was all -∞ has a y of NaN, and passes on 0 if nothing used it.
var (
	SoftmaxGrad = newFamily("softmax_grad", func(k *batchBuilder) {
		dx, y, g := k.item("dx", "n"), k.item("y", "n"), k.item("g", "n")
		var dot, squares kernel.Value
		k.Tiles("n", func(i kernel.Range) {
			incoming := g.Load(i)
			dot, squares = incoming.Mul(y.Load(i)).Sum(), incoming.Square().Sum()
		})
		unused := dot.IsNaN().And(squares.EqScalar(0))
		k.Tiles("n", func(i kernel.Range) { dx.Store(k.Where(unused, k.Number(0), g.Load(i).Sub(dot).Mul(y.Load(i))), i) })
	})
	LogSoftmaxGrad = newFamily("log_softmax_grad", func(k *batchBuilder) {
		dx, y, g := k.item("dx", "n"), k.item("y", "n"), k.item("g", "n")
		total := k.Sum("n", func(i kernel.Range) kernel.Value { return g.Load(i) })
		k.Tiles("n", func(i kernel.Range) {
			dx.Store(g.Load(i).Sub(k.Where(total.EqScalar(0), k.Number(0), y.Load(i).Exp()).Mul(total)), i)
		})
	})
)

// LogSumExp gives y = log Σ eˣ for each line of x, and its parts: the largest x, made finite, and the sum of the
// exponentials relative to that. A backward needs those, since a large y has rounded the sum's logarithm away.
var LogSumExp = newFamily("logsumexp", func(k *batchBuilder) {
	y, shift, sum, x := k.item("y"), k.item("shift"), k.item("sum"), k.item("x", "n")
	peak := k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
	total := k.sumOfExps(x, peak)
	y.Store(total.Log().Add(peak))
	shift.Store(finite(k.Builder, peak))
	sum.Store(total)
})

func (k *batchBuilder) sumOfExps(x batchItem, peak kernel.Value) kernel.Value {
	exp := exponentials(k.Builder, peak)
	return k.Sum("n", func(i kernel.Range) kernel.Value { return exp(x.Load(i)) })
}
