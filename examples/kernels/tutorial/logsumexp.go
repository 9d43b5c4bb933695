package tutorial

import "github.com/slate/slate/kernel"

// CrossEntropyKernel stores each row's loss and its log Σ eᶻ. It takes losses, logSums, logits and targets.
var CrossEntropyKernel = kernel.New("cross_entropy", func(k *kernel.Builder) {
	losses, logSums := k.Tensor("losses", "rows"), k.Tensor("logSums", "rows")
	r := k.Grid("rows")
	peak, logSum := storeLoss(k, losses, r)
	logSums.Store(peak.Add(logSum), r)
})

// CrossEntropyGradKernel stores g·(softmax - one-hot) over the logits. It takes logits, targets, logSums and g.
// It is only as exact as logSums, which large logits round: [CrossEntropy] keeps the two parts of that apart.
var CrossEntropyGradKernel = kernel.New("cross_entropy_grad", func(k *kernel.Builder) {
	logits, targets := k.Tensor("logits", "rows", "classes"), k.Tensor("targets", "rows")
	logSums := k.Tensor("logSums", "rows")
	r := k.Grid("rows")
	storeGrad(k, logits, r, targets.Load(r), logSums.Load(r), k.Number(0))
})
