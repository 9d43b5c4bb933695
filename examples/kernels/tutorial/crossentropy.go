package tutorial

import (
	"math"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// CrossEntropyKernel stores each row's loss and its log Σ eᶻ. A row whose target is negative has no loss.
var CrossEntropyKernel = kernel.New("cross_entropy", func(k *kernel.Builder) {
	losses, logSums := k.Tensor("losses", "rows"), k.Tensor("logSums", "rows")
	logits, targets := k.Tensor("logits", "rows", "classes"), k.Tensor("targets", "rows")
	r := k.Grid("rows")

	// One pass finds the sum of exp(z - peak), rescaling it whenever the peak rises.
	peak, sum := k.Var(k.Number(-math.MaxFloat32)), k.Var(k.Number(0))
	k.Tiles("classes", func(c kernel.Range) {
		z := logits.Load(r, c)
		higher := peak.Get().Maximum(z.TileMax())
		sum.Set(sum.Get().Mul(peak.Get().Sub(higher).Exp()).Add(z.Sub(higher).Exp().TileSum()))
		peak.Set(higher)
	})
	logSum := peak.Get().Add(sum.Get().Log())
	logSums.Store(logSum, r)

	target := targets.Load(r)
	counts := target.GeScalar(0)
	losses.Store(k.Where(counts, logSum.Sub(logits.Masked(counts).Load(r, target)), k.Number(0)), r)
})

// CrossEntropyGradKernel stores g·(softmax - one-hot) over the logits.
var CrossEntropyGradKernel = kernel.New("cross_entropy_grad", func(k *kernel.Builder) {
	logits, targets := k.Tensor("logits", "rows", "classes"), k.Tensor("targets", "rows")
	logSums, g := k.Tensor("logSums", "rows"), k.Tensor("g", "rows")
	r := k.Grid("rows")
	target, logSum := targets.Load(r), logSums.Load(r)
	scale := k.Where(target.GeScalar(0), g.Load(r), k.Number(0))
	k.Tiles("classes", func(c kernel.Range) {
		p := logits.Load(r, c).Sub(logSum).Exp()
		logits.Store(k.Where(c.Iota().Eq(target), p.SubScalar(1), p).Mul(scale), r, c)
	})
})

// CrossEntropy takes logits and integer targets, and returns the loss of each row.
var CrossEntropy = tensor.Function{
	Name: "cross_entropy",
	Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		logits, targets := in[0], in[1]
		losses := tensor.Empty(c.Scope(), wide(logits), logits.Size(0))
		logSums := tensor.EmptyLike(losses)
		tensor.Launch(CrossEntropyKernel, losses, logSums, logits, targets)
		c.Save(logits, targets, logSums)
		return []*tensor.Tensor{losses}
	},
	Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		logits := c.Take(c.Saved(0))
		tensor.Launch(CrossEntropyGradKernel, logits, c.Saved(1), c.Saved(2), grad[0])
		return []*tensor.Tensor{logits, nil}
	},
}
