package main

import (
	"github.com/slate/slate/examples/kernels/tutorial"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// dense multiplies rows × cols by cols × cols.
var (
	dense        = call{tutorial.Dense.Apply, denseInputs}
	builtInDense = call{func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].MatMul(in[1]).Add(in[2]).ReLU() }, denseInputs}
)

func denseInputs(d data) tensors {
	return tensors{d.matrix(), d.normal(d.cols, d.cols), d.normal(d.cols)}
}

var plainAttention = tutorial.Attention(func(k *kernel.Builder, x, _, _ kernel.Value) (score, slope kernel.Value) {
	return x, k.Number(1)
})

// attention returns the tutorial's and the built-in one, for sequences of rows positions in heads cols wide.
func attention(batch, heads int) (written, builtIn call) {
	inputs := func(d data) tensors {
		draw := func() *tensor.Tensor { return d.normal(batch, heads, d.rows, d.cols) }
		return tensors{draw(), draw(), draw()}
	}
	return call{plainAttention.Apply, inputs}, call{func(in ...*tensor.Tensor) *tensor.Tensor {
		return tensor.Attention(in[0], in[1], in[2], tensor.Causal())
	}, inputs}
}

// depthwise convolves eight images of rows channels, each cols × cols.
var depthwise = call{
	func(in ...*tensor.Tensor) *tensor.Tensor {
		y := tensor.EmptyLike(in[0])
		tensor.Launch(tutorial.DepthwiseKernel, y, in[0], in[1])
		return y
	},
	func(d data) tensors { return tensors{d.normal(8, d.rows, d.cols, d.cols), d.normal(d.rows, 3, 3)} },
}
