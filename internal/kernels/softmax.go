package kernels

import "github.com/slate/slate/kernel"

// Softmax and LogSoftmax normalise each line of x. Y may be x.
var (
	Softmax = newLines("softmax", []string{"y", "x"}, func(k *lineBuilder, t []batchItem) {
		y, x := t[0], t[1]
		peak := k.peak(x)
		scale, exp := k.sumOfExps(x, peak).Reciprocal(), exponentials(k.Builder, peak)
		k.each(func(i kernel.Range) { y.Store(exp(x.Load(i)).Mul(scale), i) })
	})
	LogSoftmax = newLines("log_softmax", []string{"y", "x"}, func(k *lineBuilder, t []batchItem) {
		y, x := t[0], t[1]
		peak := k.peak(x)
		logSum := k.sumOfExps(x, peak).Log()
		k.each(func(i kernel.Range) { y.Store(belowPeak(k.Builder, x.Load(i), peak).Sub(logSum), i) })
	})
)

// SoftmaxGrad and LogSoftmaxGrad take the result y and its gradient g. Dx may be either.
// A line that was all -∞ has a y of NaN, and passes on 0 if nothing used it.
var (
	SoftmaxGrad = newLines("softmax_grad", []string{"dx", "y", "g"}, func(k *lineBuilder, t []batchItem) {
		dx, y, g := t[0], t[1], t[2]
		sums := k.sums(2, func(i kernel.Range) []kernel.Value {
			incoming := g.Load(i)
			return []kernel.Value{incoming.Mul(y.Load(i)), incoming.Square()}
		})
		dot, squares := sums[0], sums[1]
		unused := dot.IsNaN().And(squares.EqScalar(0))
		k.each(func(i kernel.Range) { dx.Store(k.Where(unused, k.Number(0), g.Load(i).Sub(dot).Mul(y.Load(i))), i) })
	})
	LogSoftmaxGrad = newLines("log_softmax_grad", []string{"dx", "y", "g"}, func(k *lineBuilder, t []batchItem) {
		dx, y, g := t[0], t[1], t[2]
		total := k.sum(func(i kernel.Range) kernel.Value { return g.Load(i) })
		k.each(func(i kernel.Range) {
			dx.Store(g.Load(i).Sub(k.Where(total.EqScalar(0), k.Number(0), y.Load(i).Exp()).Mul(total)), i)
		})
	})
)

// LogSumExp gives y = log Σ eˣ for each line of x, and its parts: the largest x, made finite, and the sum of the
// exponentials relative to that. A backward needs those, since a large y has rounded the sum's logarithm away.
var LogSumExp = newFamily("logsumexp", func(k *batchBuilder) {
	y, shift, sum, x := k.item("y"), k.item("shift"), k.item("sum"), k.item("x", "n")
	line := lineBuilder{Builder: k.Builder}
	peak := line.peak(x)
	total := line.sumOfExps(x, peak)
	y.Store(total.Log().Add(peak))
	shift.Store(finite(k.Builder, peak))
	sum.Store(total)
})

func (k *lineBuilder) sumOfExps(x batchItem, peak kernel.Value) kernel.Value {
	exp := exponentials(k.Builder, peak)
	return k.sum(func(i kernel.Range) kernel.Value { return exp(x.Load(i)) })
}
