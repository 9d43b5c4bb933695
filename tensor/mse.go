package tensor

// MSELoss returns the mean of (input - target)², or what [Reduce] or [MeanOver] asks for. It is float32 for half types.
// The target must broadcast to the input's shape, so comparing a column with a vector by mistake is an error.
func MSELoss(input, target *Tensor, opts ...LossOption) *Tensor {
	c := begin("MSELoss", input, target)
	defer c.end()
	o := c.lossOptions(opts)
	if o.weights != nil || o.smoothing != 0 || o.ignore != defaultIgnore {
		c.fail(ErrArgument, "it has no classes, so its only options are Reduce and MeanOver")
	}
	c.mustBeFloat(input, target)
	if _, ok := target.l.Expand(input.l.Shape()); !ok {
		c.fail(ErrShape, "the target must have the shape of the input, or broadcast to it")
	}
	loss := c.fused(func(x ...*Tensor) *Tensor { return widened(x[0]).Sub(widened(x[1])).Square() }, input, target)
	switch o.reduction {
	case ReduceNone:
		return c.yield(loss)
	case ReduceSum:
		return c.yield(loss.Sum())
	}
	if !o.counted {
		o.count = float64(loss.l.Len())
	}
	return c.yield(loss.Sum().MulScalar(min(o.count, 1) / max(o.count, 1)))
}
