package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// LossForm selects a variant of the cross-entropy kernels. After their own tensors they all take
// target and then, if Weighted, the weight of each class. Their scalars are the integer ignore
// and, if Smoothed, smoothing.
type LossForm struct{ Weighted, Smoothed bool }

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
	row.storeGrad(grad, scale.Load(row.r))
})

// CrossEntropyOver does both while a row is still in the cache. It takes loss, the
// gradient of each row's loss, and the logits, over which it stores their gradient.
var CrossEntropyOver = variants("cross_entropy_over", func(k *kernel.Builder, form LossForm) {
	loss, scale := k.Tensor("loss", "rows"), k.Tensor("scale", "rows")
	row := newLossRow(k, form)
	row.scan()
	loss.Store(row.loss(), row.r)
	row.storeGrad(row.logits, scale.Load(row.r))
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
	row.onTarget = k.Number(1)
	if form.Weighted {
		row.weights = k.Tensor("weights", "classes")
		row.onTarget = row.weights.Masked(row.counts).Load(row.target)
	}
	if form.Smoothed {
		smoothing := k.Scalar("smoothing")
		row.onTarget, row.onEach = row.onTarget.Mul(k.Number(1).Sub(smoothing)), smoothing.Div(k.Size("classes").Float())
	}
	return row
}

// scan finds peak and logSum in one pass, rescaling the sum whenever the peak rises.
func (row *lossRow) scan() {
	k := row.k
	minusInf := k.Number(math.Inf(-1))
	peak, sum := k.Var(minusInf), k.Var(k.Number(0))
	k.Tiles("classes", func(c kernel.Range) {
		z := row.logits.Load(row.r, c)
		higher := peak.Get().Maximum(z.TileMax())
		shift := k.Where(higher.Eq(minusInf), k.Number(0), higher) // masked classes alone must not make a NaN
		sum.Set(sum.Get().Mul(peak.Get().Sub(shift).Exp()).Add(z.Sub(shift).Exp().TileSum()))
		peak.Set(higher)
	})
	row.peak, row.logSum = peak.Get(), sum.Get().Log()
}

func (row *lossRow) surprise(logit kernel.Value) kernel.Value {
	return row.peak.Sub(logit).Add(row.logSum)
}

func (row *lossRow) weight(c kernel.Range) kernel.Value {
	if row.Weighted {
		return row.weights.Load(c)
	}
	return row.k.Number(1)
}

func (row *lossRow) loss() kernel.Value {
	k := row.k
	loss := row.onTarget.Mul(row.surprise(row.logits.Masked(row.counts).Load(row.r, row.target)))
	if row.Smoothed {
		all := k.Sum("classes", func(c kernel.Range) kernel.Value { return row.surprise(row.logits.Load(row.r, c)).Mul(row.weight(c)) })
		loss = loss.Add(row.onEach.Mul(all))
	}
	return k.Where(row.counts, loss, k.Number(0))
}

// storeGrad finishes the arithmetic before its one store, so that a half type is rounded once.
func (row *lossRow) storeGrad(grad kernel.Tensor, scale kernel.Value) {
	k := row.k
	total := row.onTarget
	if row.Smoothed {
		total = total.Add(row.onEach.Mul(k.Sum("classes", row.weight)))
	}
	onEvery, onTarget := scale.Mul(total).Mul(row.logSum.Neg().Exp()), scale.Mul(row.onTarget)
	k.Tiles("classes", func(c kernel.Range) {
		g := row.logits.Load(row.r, c).Sub(row.peak).Exp().Mul(onEvery)
		g = k.Where(c.Iota().Eq(row.target), g.Sub(onTarget), g)
		if row.Smoothed {
			g = g.Sub(scale.Mul(row.onEach).Mul(row.weight(c)))
		}
		grad.Store(k.Where(row.counts, g, k.Number(0)), row.r, c)
	})
}
