package nn

import "github.com/slate/slate/tensor"

// CrossEntropy returns the mean cross-entropy of logits, [..., classes], against the class numbers in target, [...],
// or against probabilities, [..., classes].
// Its backward stores the gradient over the logits if nothing else needs them.
func CrossEntropy(logits, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.CrossEntropy(logits, target, opts...)
}

// LinearCrossEntropy is CrossEntropy of output.Forward(x). It works a few rows at a time, so the
// logits never exist whole: with a large vocabulary they would be the largest tensor of a step.
func LinearCrossEntropy(output *Linear, x, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		x, weight := output.asOneProduct(x)
		return tensor.LinearCrossEntropy(x, weight, useOrNil(s, output.Bias), target, opts...)
	})
}

// NLLLoss is [CrossEntropy] for the output of a [LogSoftmax].
func NLLLoss(logProbs, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.NLLLoss(logProbs, target, opts...)
}

// BinaryCrossEntropyWithLogits returns the mean cross-entropy of the sigmoid of each logit against a float from 0 to 1.
func BinaryCrossEntropyWithLogits(logits, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.BinaryCrossEntropyWithLogits(logits, target, opts...)
}

// MSELoss returns the mean of (input - target)².
func MSELoss(input, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.MSELoss(input, target, opts...)
}

// L1Loss returns the mean of |input - target|.
func L1Loss(input, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.L1Loss(input, target, opts...)
}

// HuberLoss is half of [MSELoss] for differences of up to delta, and grows in a straight line beyond.
func HuberLoss(input, target *tensor.Tensor, delta float64, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.HuberLoss(input, target, delta, opts...)
}

// SmoothL1Loss is [HuberLoss] divided by beta. PyTorch's beta is 1.
func SmoothL1Loss(input, target *tensor.Tensor, beta float64, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.SmoothL1Loss(input, target, beta, opts...)
}

// KLDiv returns the mean of target·(log target - input), where input is the output of a [LogSoftmax]. See [tensor.KLDiv].
func KLDiv(input, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.KLDiv(input, target, opts...)
}
