package tensor

// NLLLoss is [CrossEntropy] for what is already the logarithm of probabilities, as [Tensor.LogSoftmax] gives.
// It takes the same options, but for [LabelSmoothing].
func NLLLoss(logProbs, target *Tensor, opts ...LossOption) *Tensor {
	c := begin("NLLLoss", logProbs, target)
	defer c.end()
	c.mustBeFloat(logProbs)
	last := c.dim(-1, logProbs.l.Rank)
	ce := c.classification(logProbs.l.Shape(), logProbs.dtype, target, opts)
	if ce.smoothing > 0 {
		c.fail(ErrArgument, "it has no label smoothing: use CrossEntropy")
	}
	ignored := target.EqScalar(float64(ce.ignore))
	classes := target.MaskedFill(ignored, 0)
	loss := logProbs.Gather(last, classes.Unsqueeze(last)).Squeeze(last).To(ce.dtype).Neg().MaskedFill(ignored, 0)
	if ce.weights != nil {
		loss = loss.Mul(ce.weights.IndexSelect(0, classes.Reshape(classes.l.Len())).View(classes.l.Shape()...))
	}
	switch ce.reduction {
	case ReduceNone:
		return c.yield(loss)
	case ReduceSum:
		return c.yield(loss.Sum())
	}
	return c.yield(loss.Sum().Mul(ce.factor))
}
