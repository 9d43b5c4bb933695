package tutorial

import (
	"math"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

var crossEntropyKernel = kernel.New("cross_entropy", func(k *kernel.Builder) {
	losses, peaks, logSums := k.Tensor("losses", "rows"), k.Tensor("peaks", "rows"), k.Tensor("logSums", "rows")
	r := k.Grid("rows")
	peak, logSum := storeLoss(k, losses, r)
	peaks.Store(peak, r)
	logSums.Store(logSum, r)
})

// storeLoss returns the two parts of the row's log Σ eᶻ. A row whose target is negative has no loss.
func storeLoss(k *kernel.Builder, losses kernel.Tensor, r kernel.Range) (highest, logSum kernel.Value) {
	logits, targets := k.Tensor("logits", "rows", "classes"), k.Tensor("targets", "rows")

	// One pass finds the sum of exp(z - peak), rescaling it whenever the peak rises.
	peak, sum := k.Var(k.Number(-math.MaxFloat32)), k.Var(k.Number(0))
	k.Tiles("classes", func(c kernel.Range) {
		z := logits.Load(r, c)
		higher := peak.Get().Maximum(z.TileMax())
		sum.Set(sum.Get().Mul(peak.Get().Sub(higher).Exp()).Add(z.Sub(higher).Exp().TileSum()))
		peak.Set(higher)
	})
	highest, logSum = peak.Get(), sum.Get().Log()

	target := targets.Load(r)
	counts := target.GeScalar(0)
	loss := highest.Sub(logits.Masked(counts).Load(r, target)).Add(logSum)
	losses.Store(k.Where(counts, loss, k.Number(0)), r)
	return highest, logSum
}

var crossEntropyGradKernel = kernel.New("cross_entropy_grad", func(k *kernel.Builder) {
	logits, targets := k.Tensor("logits", "rows", "classes"), k.Tensor("targets", "rows")
	peaks, logSums := k.Tensor("peaks", "rows"), k.Tensor("logSums", "rows")
	r := k.Grid("rows")
	storeGrad(k, logits, r, targets.Load(r), peaks.Load(r), logSums.Load(r))
})

// storeGrad stores g·(softmax - one-hot) over the logits.
func storeGrad(k *kernel.Builder, logits kernel.Tensor, r kernel.Range, target, peak, logSum kernel.Value) {
	scale := k.Where(target.GeScalar(0), k.Tensor("g", "rows").Load(r), k.Number(0))
	share := scale.Mul(logSum.Neg().Exp())
	k.Tiles("classes", func(c kernel.Range) {
		p := logits.Load(r, c).Sub(peak).Exp().Mul(share)
		logits.Store(p.Sub(k.Where(c.Iota().Eq(target), scale, k.Number(0))), r, c)
	})
}

// CrossEntropy takes logits and integer targets, and returns the loss of each row.
var CrossEntropy = tensor.Function{
	Name: "cross_entropy",
	Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		logits, targets := in[0], in[1]
		losses := tensor.Empty(c.Scope(), wide(logits), logits.Size(0))
		peaks, logSums := tensor.EmptyLike(losses), tensor.EmptyLike(losses)
		tensor.Launch(crossEntropyKernel, losses, peaks, logSums, logits, targets)
		c.Save(logits, targets, peaks, logSums)
		return []*tensor.Tensor{losses}
	},
	Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		logits := c.Take(c.Saved(0))
		tensor.Launch(crossEntropyGradKernel, logits, c.Saved(1), c.Saved(2), c.Saved(3), grad[0])
		return []*tensor.Tensor{logits, nil}
	},
}
