package main

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/examples/kernels/tutorial"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// lesson is one of the tutorial's Functions, with the same maths in plain ops.
type lesson struct {
	function tensor.Function
	kernels  []*kernel.Kernel
	plain    func(in ...*tensor.Tensor) *tensor.Tensor
	inputs   func(d data) []*tensor.Tensor
}

const eps, softCap = 1e-5, 3

var lessons = []lesson{
	{
		function: tutorial.Add,
		kernels:  []*kernel.Kernel{tutorial.AddKernel},
		plain:    func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].Add(in[1]) },
		inputs:   func(d data) []*tensor.Tensor { return []*tensor.Tensor{d.normal(d.cols), d.normal(d.cols)} },
	},
	{
		function: tutorial.Softmax,
		kernels:  []*kernel.Kernel{tutorial.SoftmaxKernel, tutorial.SoftmaxGradKernel},
		plain: func(in ...*tensor.Tensor) *tensor.Tensor {
			exp := in[0].Exp()
			return exp.Div(exp.SumKeepDim(1))
		},
		inputs: func(d data) []*tensor.Tensor { return []*tensor.Tensor{d.normal(d.rows, d.cols)} },
	},
	{
		function: tutorial.RMSNorm(eps),
		kernels:  []*kernel.Kernel{tutorial.RMSNormKernel, tutorial.RMSNormGradKernel},
		plain: func(in ...*tensor.Tensor) *tensor.Tensor {
			x, w := in[0], in[1]
			return x.Mul(x.Square().MeanKeepDim(1).AddScalar(eps).Rsqrt()).Mul(w)
		},
		inputs: func(d data) []*tensor.Tensor { return []*tensor.Tensor{d.normal(d.rows, d.cols), d.normal(d.cols)} },
	},
	{
		function: tutorial.CrossEntropy,
		kernels:  []*kernel.Kernel{tutorial.CrossEntropyKernel, tutorial.CrossEntropyGradKernel},
		plain: func(in ...*tensor.Tensor) *tensor.Tensor {
			logits, targets := in[0], in[1]
			ignored := targets.LtScalar(0)
			chosen := logits.Gather(1, targets.MaskedFill(ignored, 0).Unsqueeze(1)).Squeeze(1)
			return logits.Exp().Sum(1).Log().Sub(chosen).MaskedFill(ignored, 0)
		},
		inputs: func(d data) []*tensor.Tensor { return []*tensor.Tensor{d.normal(d.rows, d.cols), d.targets()} },
	},
	{
		function: tutorial.Dense,
		kernels:  []*kernel.Kernel{tutorial.DenseKernel},
		plain:    func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].MatMul(in[1]).Add(in[2]).ReLU() },
		inputs: func(d data) []*tensor.Tensor {
			return []*tensor.Tensor{d.normal(d.rows, d.cols), d.normal(d.cols, d.rows+2), d.normal(d.rows + 2)}
		},
	},
	{
		function: tutorial.Attention(tutorial.SoftCap(softCap)),
		plain: func(in ...*tensor.Tensor) *tensor.Tensor {
			q, k, v := in[0], in[1], in[2]
			scores := q.MatMul(k.Transpose(2, 3)).DivScalar(math.Sqrt(float64(q.Size(3))) * softCap).Tanh().MulScalar(softCap)
			weights := scores.Exp().Tril(0)
			return weights.Div(weights.SumKeepDim(3)).MatMul(v)
		},
		inputs: func(d data) []*tensor.Tensor {
			head := func() *tensor.Tensor { return d.normal(1, 2, min(d.cols, 333), d.rows) }
			return []*tensor.Tensor{head(), head(), head()}
		},
	},
}

// data draws the inputs of a lesson.
type data struct {
	s          *tensor.Scope
	random     *tensor.Generator
	dtype      dtype.DType
	rows, cols int
}

func (d data) normal(shape ...int) *tensor.Tensor {
	return tensor.Randn(d.s, d.random, d.dtype, shape...).RequireGrad()
}

// targets returns a class for each row but the first, which is to be ignored.
func (d data) targets() *tensor.Tensor {
	targets := tensor.RandInt(d.s, d.random, dtype.Int64, 0, int64(d.cols), d.rows)
	targets.Select(0, 0).FillInPlace(-100)
	return targets
}
