package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// LossForm selects a variant of the cross-entropy kernels. After their own tensors they all take
// target; then, if Weighted, the weight of each class; and then, if Scaled, a factor of every row's loss.
// Their scalars are the integer ignore and, if Smoothed, smoothing.
type LossForm struct{ Weighted, Smoothed, Scaled bool }

// LogitsChunk returns the rows of an output layer that a loss may take at a time, or the bytes of logits if those are more. Each
// chunk reads the weight twice and rewrites its gradient, so it needs enough rows for the arithmetic to outweigh that.
func LogitsChunk(onCPU bool) (rows, bytes int) {
	if onCPU {
		return 256, 96 << 20
	}
	return 2048, 320 << 20
}

// CrossEntropy takes loss, peak and logSum, to be written for each row, and the logits.
// The log of a row's softmax is logits - peak - logSum.
var CrossEntropy = variants("cross_entropy", func(k *kernel.Builder, form LossForm) {
	loss, peak, logSum := k.Tensor("loss", "rows"), k.Tensor("peak", "rows"), k.Tensor("logSum", "rows")
	row := newLossRow(k, form)
	row.scan()
	loss.Store(row.loss(), row.r)
	peak.Store(row.peak, row.r)
	logSum.Store(row.logSum, row.r)
})

// CrossEntropyGrad takes grad, which may be the logits, peak, logSum, the gradient of each row's loss, and the logits.
var CrossEntropyGrad = variants("cross_entropy_grad", func(k *kernel.Builder, form LossForm) {
	grad, peak, logSum := k.Tensor("grad", "rows", "classes"), k.Tensor("peak", "rows"), k.Tensor("logSum", "rows")
	scale := k.Tensor("scale", "rows")
	row := newLossRow(k, form)
	row.peak, row.logSum = peak.Load(row.r), logSum.Load(row.r)
	gradOf := row.gradient(scale.Load(row.r))
	k.Tiles("classes", func(c kernel.Range) {
		grad.Store(gradOf(row.logits.Load(row.r, c), row.weight(c), new(c.Iota().Eq(row.target))), row.r, c)
	})
})

// CrossEntropyOver does both while a row is still in the cache. It takes loss, the
// gradient of each row's loss, and the logits, over which it stores their gradient.
var CrossEntropyOver = variants("cross_entropy_over", func(k *kernel.Builder, form LossForm) {
	loss, scale := k.Tensor("loss", "rows"), k.Tensor("scale", "rows")
	row := newLossRow(k, form)
	row.scan()
	loss.Store(row.loss(), row.r)
	// The target is stored apart, which spares every other class a comparison.
	gradOf, chosen := row.gradient(scale.Load(row.r)), row.logits.Masked(row.counts)
	ofTarget := gradOf(chosen.Load(row.r, row.target), row.targetWeight, &row.counts)
	k.Tiles("classes", func(c kernel.Range) {
		row.logits.Store(gradOf(row.logits.Load(row.r, c), row.weight(c), nil), row.r, c)
	})
	chosen.Store(ofTarget, row.r, row.target)
})

// TargetWeight takes weight, and writes there what each row counts for in a mean. Of a form, only Weighted matters.
var TargetWeight = variants("target_weight", func(k *kernel.Builder, form LossForm) {
	weight, targets := k.Tensor("weight", "rows"), k.Tensor("target", "rows")
	ignore := k.IntScalar("ignore")
	k.Tiles("rows", func(r kernel.Range) {
		target := targets.Load(r)
		counts := target.Ne(ignore)
		if form.Weighted {
			weight.Store(k.Tensor("weights", "classes").Masked(counts).Load(target), r)
		} else {
			weight.Store(counts.Float(), r)
		}
	})
})

// lossRow is one program's row of a cross-entropy.
type lossRow struct {
	LossForm
	k               *kernel.Builder
	r               kernel.Range
	logits, weights kernel.Tensor
	target, counts  kernel.Value
	targetWeight    kernel.Value
	// The row's loss is onTarget·(-log p[target]) + onEach·Σ weight[c]·(-log p[c]).
	onTarget, onEach kernel.Value
	peak, logSum     kernel.Value
}

func newLossRow(k *kernel.Builder, form LossForm) *lossRow {
	row := &lossRow{LossForm: form, k: k, logits: k.Tensor("logits", "rows", "classes")}
	targets := k.Tensor("target", "rows")
	row.r = k.Grid("rows")
	row.target = targets.Load(row.r)
	row.counts = row.target.Ne(k.IntScalar("ignore"))
	row.onTarget, row.onEach = k.Number(1), k.Number(1)
	if form.Weighted {
		row.weights = k.Tensor("weights", "classes")
		row.onTarget = row.weights.Masked(row.counts).Load(row.target)
	}
	row.targetWeight = row.onTarget
	if form.Scaled {
		row.onEach = k.Tensor("factor").Load()
		row.onTarget = row.onTarget.Mul(row.onEach)
	}
	if form.Smoothed {
		smoothing := k.Scalar("smoothing")
		row.onTarget = row.onTarget.Mul(k.Number(1).Sub(smoothing))
		row.onEach = row.onEach.Mul(smoothing).Div(k.Size("classes").Float())
	}
	return row
}

// scan finds peak and logSum in one pass, rescaling the sum whenever the peak rises.
func (row *lossRow) scan() {
	k := row.k
	peak, sum := k.Var(k.Number(math.Inf(-1))), k.Var(k.Number(0))
	k.Tiles("classes", func(c kernel.Range) {
		z := row.logits.Load(row.r, c)
		higher := peak.Get().Maximum(z.TileMax())
		exp := exponentials(k, higher)
		sum.Set(sum.Get().Mul(exp(peak.Get())).Add(exp(z).TileSum()))
		peak.Set(higher)
	})
	row.peak, row.logSum = peak.Get(), sum.Get().Log()
}

// halfTerm returns half of share·(-log p) for the class of a logit: the whole of -log p may overflow
// where the term does not. A class with no share adds nothing, even if it is impossible.
func (row *lossRow) halfTerm(share, logit kernel.Value) kernel.Value {
	k := row.k
	surprise := row.logSum.MulScalar(0.5).Sub(belowPeak(k, logit.MulScalar(0.5), row.peak.MulScalar(0.5)))
	return k.Where(share.EqScalar(0), k.Number(0), share.Mul(surprise))
}

func (row *lossRow) weight(c kernel.Range) kernel.Value {
	if row.Weighted {
		return row.weights.Load(c)
	}
	return row.k.Number(1)
}

func (row *lossRow) loss() kernel.Value {
	k := row.k
	half := row.halfTerm(row.onTarget, row.logits.Masked(row.counts).Load(row.r, row.target))
	if row.Smoothed {
		half = half.Add(k.Sum("classes", func(c kernel.Range) kernel.Value {
			return row.halfTerm(row.onEach.Mul(row.weight(c)), row.logits.Load(row.r, c))
		}))
	}
	return k.Where(row.counts, half.MulScalar(2), k.Number(0))
}

// gradient returns a function for the gradient of a logit, given the weight of its class and whether that is the
// target, or nil if it is not. It finishes the arithmetic, so that a half type is rounded once.
func (row *lossRow) gradient(scale kernel.Value) func(logit, weight kernel.Value, isTarget *kernel.Value) kernel.Value {
	k := row.k
	total, counts := row.onTarget, row.counts.And(scale.NeScalar(0))
	if row.Smoothed {
		total = total.Add(k.Sum("classes", func(c kernel.Range) kernel.Value { return row.onEach.Mul(row.weight(c)) }))
	} else {
		counts = counts.And(total.NeScalar(0))
	}
	onEvery, onTarget := scale.Mul(total).Mul(row.logSum.Neg().Exp()), scale.Mul(row.onTarget)
	exp := exponentials(k, row.peak)
	return func(logit, weight kernel.Value, isTarget *kernel.Value) kernel.Value {
		g := exp(logit).Mul(onEvery)
		if isTarget != nil {
			g = g.Sub(k.Where(*isTarget, onTarget, k.Number(0)))
		}
		if row.Smoothed {
			g = g.Sub(scale.Mul(row.onEach).Mul(weight))
		}
		return k.Where(counts, g, k.Number(0))
	}
}
