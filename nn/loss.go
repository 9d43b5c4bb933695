package nn

import "github.com/slate/slate/tensor"

// CrossEntropy returns the mean cross-entropy of logits, [..., classes], against the class numbers in target, [...].
// Its backward stores the gradient over the logits if nothing else can see them, as after logits.Donate().
func CrossEntropy(logits, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	return tensor.CrossEntropy(logits, target, opts...)
}

// LinearCrossEntropy is CrossEntropy of output.Forward(x). It works a few rows at a time, so the
// logits never exist whole: with a large vocabulary they would be the largest tensor of a step.
func LinearCrossEntropy(output *Linear, x, target *tensor.Tensor, opts ...tensor.LossOption) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		return tensor.LinearCrossEntropy(x, s.Use(output.Weight), useOrNil(s, output.Bias), target, opts...)
	})
}
