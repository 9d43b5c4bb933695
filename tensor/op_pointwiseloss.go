package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/pointwise"
)

// MSELoss returns the mean of (input - target)², or what [Reduce] or [MeanOver] asks for. It is float32 for half types.
// The target must broadcast to the input's shape, so comparing a column with a vector by mistake is an error.
func MSELoss(input, target *Tensor, opts ...LossOption) *Tensor {
	return pointwiseLoss("MSELoss", input, target, opts, func(x, y *Tensor, shrink float64) *Tensor {
		return difference(x, y, math.Sqrt(shrink)).Square()
	})
}

// L1Loss is [MSELoss] with the terms |input - target|.
func L1Loss(input, target *Tensor, opts ...LossOption) *Tensor {
	return pointwiseLoss("L1Loss", input, target, opts, distance)
}

// distance returns |x - y|·scale. The sign comes from the difference itself, which scaling could flush to 0.
func distance(x, y *Tensor, scale float64) *Tensor {
	return difference(x, y, scale).Mul(x.Sub(y).Sign())
}

// HuberLoss is [MSELoss] with the terms d²/2 where d = |input - target| is at most delta, and delta·(d - delta/2) beyond.
func HuberLoss(input, target *Tensor, delta float64, opts ...LossOption) *Tensor {
	if !isFinite(delta) || delta <= 0 {
		panic(NewError(ErrArgument, "HuberLoss", "delta must be finite and above 0, not %v", delta))
	}
	return pointwiseLoss("HuberLoss", input, target, opts, func(x, y *Tensor, shrink float64) *Tensor {
		root := math.Sqrt(shrink) / 2
		return apply("HuberLoss", pointwise.Huber, tensorArg(difference(x, y, root)), scalarArg(delta*root)).MulScalar(4)
	})
}

// SmoothL1Loss is [HuberLoss] divided by beta, so that its slope is at most 1. With a beta of 0 it is [L1Loss].
func SmoothL1Loss(input, target *Tensor, beta float64, opts ...LossOption) *Tensor {
	if !isFinite(beta) || beta < 0 {
		panic(NewError(ErrArgument, "SmoothL1Loss", "beta must be finite and at least 0, not %v", beta))
	}
	return pointwiseLoss("SmoothL1Loss", input, target, opts, func(x, y *Tensor, shrink float64) *Tensor {
		bend := beta * shrink
		if bend == 0 || x.dtype != dtype.Float64 && float32(bend) == 0 {
			return distance(x, y, shrink)
		}
		return apply("SmoothL1Loss", pointwise.SmoothL1, tensorArg(difference(x, y, shrink)), scalarArg(bend))
	})
}

const klDiv = "KLDiv"

// KLDiv is [MSELoss] with the terms target·(log target - input), where input holds the logarithms of probabilities, and target
// probabilities or, with [LogTarget], their logarithms. An outcome that the target rules out adds nothing.
//
// For the divergence of each row, averaged over the rows, give [MeanOver] their number. That is PyTorch's "batchmean".
func KLDiv(input, target *Tensor, opts ...LossOption) *Tensor {
	var o lossOptions
	applyOptions(klDiv, &o, opts)
	return pointwiseLoss(klDiv, input, target, opts, func(x, y *Tensor, shrink float64) *Tensor {
		var log *Tensor
		if o.logTarget {
			log, y = y.MaskedFill(y.EqScalar(math.Inf(-1)), 0), y.Exp()
		} else {
			log = y.MaskedFill(y.EqScalar(0), 1).Log()
		}
		return difference(log, x.MaskedFill(y.EqScalar(0).LogicalAnd(x.IsInf()), 0), shrink).Mul(y)
	})
}

// BinaryCrossEntropyWithLogits is [MSELoss] with the terms -target·log p - (1 - target)·log(1 - p), where p is
// the sigmoid of logits and the targets are floats from 0 to 1. It is accurate for logits of any size, and 0 for an infinite one that is right.
func BinaryCrossEntropyWithLogits(logits, target *Tensor, opts ...LossOption) *Tensor {
	return pointwiseLoss("BinaryCrossEntropyWithLogits", logits, target, opts, func(x, y *Tensor, shrink float64) *Tensor {
		// An outcome with no share adds nothing, even if it is impossible.
		term := func(share, surprise *Tensor) *Tensor {
			return surprise.MaskedFill(share.EqScalar(0).LogicalAnd(surprise.EqScalar(math.Inf(1))), 0).MulScalar(shrink).Mul(share)
		}
		return term(y, x.Neg().Softplus()).Add(term(y.Neg().AddScalar(1), x.Softplus()))
	})
}

// difference returns (x - y)·scale for a power of 2, by which it scales first: x - y may overflow where the result does not.
func difference(x, y *Tensor, scale float64) *Tensor {
	return x.MulScalar(scale).Sub(y.MulScalar(scale))
}

// pointwiseLoss reduces terms that one kernel computes. Each comes multiplied by shrink, a
// power of 4, so that neither a term nor the sum overflows unless the mean does.
func pointwiseLoss(op string, input, target *Tensor, opts []LossOption, term func(x, y *Tensor, shrink float64) *Tensor) *Tensor {
	c := begin(op, input, target)
	defer c.end()
	o := c.lossOptions(opts)
	if o.weights != nil || o.smoothing != 0 || o.ignore != defaultIgnore {
		c.fail(ErrArgument, "it has no classes, so it takes no weights, smoothing or ignored index")
	}
	c.mustBeFloat(input, target)
	if _, ok := target.l.Expand(input.l.Shape()); !ok {
		c.fail(ErrShape, "the target must have the shape of the input, or broadcast to it")
	}
	if !o.counted {
		o.count = float64(input.l.Len())
	}
	shrink := 1.0
	if o.reduction == ReduceMean {
		shrink = shrinkFor(o.count)
	}
	loss := c.fused(func(x ...*Tensor) *Tensor { return term(widened(x[0]), widened(x[1]), shrink) }, input, target)
	switch o.reduction {
	case ReduceNone:
		return c.yield(loss)
	case ReduceSum:
		return c.yield(loss.Sum())
	}
	return c.yield(loss.Sum().MulScalar(min(o.count, 1) / max(o.count, 1) / shrink))
}
