package tensor

// MSELoss returns the mean of (input - target)², or what [Reduce] or [MeanOver] asks for. It is float32 for half types.
// The target must broadcast to the input's shape, so comparing a column with a vector by mistake is an error.
func MSELoss(input, target *Tensor, opts ...LossOption) *Tensor {
	return pointwiseLoss("MSELoss", input, target, opts, func(x, y *Tensor) *Tensor { return x.Sub(y).Square() })
}

// L1Loss is [MSELoss] with the terms |input - target|.
func L1Loss(input, target *Tensor, opts ...LossOption) *Tensor {
	return pointwiseLoss("L1Loss", input, target, opts, func(x, y *Tensor) *Tensor { return x.Sub(y).Abs() })
}

// HuberLoss is [MSELoss] with the terms d²/2 where d = |input - target| is at most delta, and delta·(d - delta/2) beyond.
func HuberLoss(input, target *Tensor, delta float64, opts ...LossOption) *Tensor {
	if !isFinite(delta) || delta <= 0 {
		panic(NewError(ErrArgument, "HuberLoss", "delta must be finite and above 0, not %v", delta))
	}
	return pointwiseLoss("HuberLoss", input, target, opts, func(x, y *Tensor) *Tensor {
		d := x.Sub(y).Abs()
		return Where(d.LeScalar(delta), x.Sub(y).Clamp(-delta, delta).Square().MulScalar(0.5), d.SubScalar(delta/2).MulScalar(delta))
	})
}

// BinaryCrossEntropyWithLogits is [MSELoss] with the terms -target·log p - (1 - target)·log(1 - p), where p is
// the sigmoid of logits and the targets are floats from 0 to 1. It is accurate for logits of any finite size.
func BinaryCrossEntropyWithLogits(logits, target *Tensor, opts ...LossOption) *Tensor {
	return pointwiseLoss("BinaryCrossEntropyWithLogits", logits, target, opts, func(x, y *Tensor) *Tensor {
		return y.Mul(x.Neg().Softplus()).Add(y.Neg().AddScalar(1).Mul(x.Softplus()))
	})
}

// pointwiseLoss reduces terms that one kernel computes.
func pointwiseLoss(op string, input, target *Tensor, opts []LossOption, term func(x, y *Tensor) *Tensor) *Tensor {
	c := begin(op, input, target)
	defer c.end()
	o := c.lossOptions(opts)
	if o.weights != nil || o.smoothing != 0 || o.ignore != defaultIgnore {
		c.fail(ErrArgument, "it has no classes, so its only options are Reduce and MeanOver")
	}
	c.mustBeFloat(input, target)
	if _, ok := target.l.Expand(input.l.Shape()); !ok {
		c.fail(ErrShape, "the target must have the shape of the input, or broadcast to it")
	}
	loss := c.fused(func(x ...*Tensor) *Tensor { return term(widened(x[0]), widened(x[1])) }, input, target)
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
