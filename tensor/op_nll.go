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
	loss := logProbs.Gather(last, classes.Unsqueeze(last)).Squeeze(last).To(ce.dtype).Neg()
	share := ignored.LogicalNot().To(ce.dtype)
	if ce.weights != nil {
		share = ce.weights.IndexSelect(0, classes.Reshape(classes.l.Len())).View(classes.l.Shape()...).MaskedFill(ignored, 0)
	}
	if ce.factor != nil {
		share = share.Mul(ce.factor)
	}
	// A row with no share adds nothing, even if its class is impossible.
	if loss = loss.MaskedFill(share.EqScalar(0), 0).Mul(share); ce.reduction != ReduceNone {
		loss = loss.Sum()
	}
	return c.yield(loss)
}
