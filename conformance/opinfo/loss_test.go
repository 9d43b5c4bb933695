package opinfo

import (
	"slices"

	"github.com/slate/slate/tensor"
)

type lossFunction = func(x, y T, opts ...tensor.LossOption) T

func (c *call) reduction() tensor.LossOption {
	name := c.text("reduction", "mean")
	if name == "batchmean" {
		return tensor.MeanOver(c.input().Flatten(0, 0).Size(0))
	}
	return tensor.Reduce(map[string]tensor.Reduction{"mean": tensor.ReduceMean, "sum": tensor.ReduceSum, "none": tensor.ReduceNone}[name])
}

// rounded gives a loss the dtype of its input, where Slate's is float32 for half types.
func rounded(c *call, loss T) T { return loss.To(c.input().DType()) }

// pointwiseLoss broadcasts the input to the target, as Slate does not.
func pointwiseLoss(loss func(c *call) lossFunction) entry {
	return op("input target", func(c *call) T {
		x, target := c.input(), c.tensor("target")
		c.differs(x.Numel() == 0 && c.text("reduction", "mean") == "mean", "A mean over nothing")
		return loss(c)(x.Expand(x.Add(target).Shape()...), target, c.reduction())
	}).then(rounded)
}

func always(loss lossFunction) func(*call) lossFunction {
	return func(*call) lossFunction { return loss }
}

func withNumber(name string, loss func(x, y T, number float64, opts ...tensor.LossOption) T) func(*call) lossFunction {
	return func(c *call) lossFunction {
		return func(x, y T, opts ...tensor.LossOption) T { return loss(x, y, c.float(name, 1), opts...) }
	}
}

// classesLast moves PyTorch's dimension of classes to where Slate has it.
func classesLast(x T) T {
	if x.Dim() < 3 {
		return x
	}
	return x.Permute(append(slices.Delete(below(x.Dim()), 1, 2), 1)...)
}

func (c *call) classOptions() []tensor.LossOption {
	target, ignored := c.tensor("target"), c.int("ignore_index", -100)
	c.differs(c.text("reduction", "mean") == "mean" && tensor.Item[bool](target.EqScalar(float64(ignored)).All()), "A mean over nothing")
	return []tensor.LossOption{c.reduction(), tensor.ClassWeights(c.tensor("weight")), tensor.IgnoreIndex(ignored), tensor.LabelSmoothing(c.float("label_smoothing", 0))}
}

func classLoss(loss lossFunction) entry {
	return op("input target", func(c *call) T {
		target := c.tensor("target")
		return loss(classesLast(c.input()), choose(target.DType().IsFloat(), classesLast(target), target), c.classOptions()...)
	}).then(rounded)
}

var losses = map[string]entry{
	"nn.functional.cross_entropy": classLoss(tensor.CrossEntropy), "nn.functional.nll_loss": classLoss(tensor.NLLLoss),
	"nn.functional.linear_cross_entropy": op("input linear_weight target", func(c *call) T {
		weight, target := c.tensor("linear_weight"), c.tensor("target")
		c.differs(weight.Dim() != 2 || target.DType().IsFloat(), "Probabilities as targets")
		return tensor.LinearCrossEntropy(c.input(), weight, c.tensor("linear_bias"), target, c.classOptions()...)
	}).then(rounded).differentiableOnce(),
	"nn.functional.mse_loss": pointwiseLoss(always(tensor.MSELoss)), "nn.functional.l1_loss": pointwiseLoss(always(tensor.L1Loss)),
	"nn.functional.huber_loss":     pointwiseLoss(withNumber("delta", tensor.HuberLoss)),
	"nn.functional.smooth_l1_loss": pointwiseLoss(withNumber("beta", tensor.SmoothL1Loss)),
	"nn.functional.kl_div": pointwiseLoss(func(c *call) lossFunction {
		return func(x, y T, opts ...tensor.LossOption) T {
			return tensor.KLDiv(x, y, choose(c.bool("log_target", false), append(opts, tensor.LogTarget()), opts)...)
		}
	}),
	"nn.functional.binary_cross_entropy_with_logits": pointwiseLoss(func(c *call) lossFunction {
		c.differs(c.has("weight") || c.has("pos_weight"), "pos_weight")
		return tensor.BinaryCrossEntropyWithLogits
	}),
}
