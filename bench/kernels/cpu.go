package main

import (
	_ "embed"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/examples/kernels/tutorial"
	"github.com/slate/slate/tensor"
)

//go:embed cpu.py
var cpuScript string

// cpuSuite times whole calls, as a model makes them: each side allocates its results, and the backward
// goes through autograd. The inputs are leaves that stay in use, so Take has to copy.
func cpuSuite() suite {
	const single, beside = dtype.Float32, 0.8
	softmax := call{tutorial.Softmax.Apply, func(d data) tensors { return tensors{d.matrix()} }}
	rmsNorm := call{tutorial.RMSNorm(eps).Apply, func(d data) tensors { return tensors{d.matrix(), d.normal(d.cols)} }}
	crossEntropy := call{tutorial.CrossEntropy.Apply, func(d data) tensors { return tensors{d.matrix(), d.targets()} }}
	product := call{tensor.Fuse(productOf), func(d data) tensors {
		return tensors{d.matrix(), d.matrix(), d.matrix(), d.matrix(), d.matrix(), d.matrix()}
	}}
	attention, builtIn := attention(2, 8)
	return suite{tensor.CPU(), "PyTorch", cpuScript, peer.Plan{Rounds: 9, Pause: 30 * time.Millisecond}, []work{
		{"add", 4096, 4096, single, launchAdd, "add", beside},
		{"softmax", 4096, 4096, single, softmax.forward, "softmax", beside},
		{"softmax and backward", 4096, 4096, single, softmax.both, "softmax_both", beside},
		{"RMSNorm", 8192, 2048, single, rmsNorm.forward, "rms_norm", beside},
		{"RMSNorm and backward", 8192, 2048, single, rmsNorm.both, "rms_norm_both", beside},
		{"cross-entropy", 512, 49152, single, crossEntropy.forward, "cross_entropy", beside},
		{"cross-entropy and backward", 512, 49152, single, crossEntropy.both, "cross_entropy_both", beside},
		{"product of six and backward", 4096, 4096, single, product.both, "product_both", 2},
		{"tiles: depthwise, 8 images", 128, 56, single, depthwise.forward, "depthwise", 0.5},
		{"tiles: depthwise, 8 images", 512, 14, single, depthwise.forward, "depthwise", 0.5},
	}, []rivalry{
		{work{"tiles: dense", 2048, 2048, single, dense.forward, "", 0.75}, builtInDense.forward},
		{work{"tiles: attention", 1024, 64, single, attention.forward, "", 0.75}, builtIn.forward},
		{work{"tiles: attention and backward", 1024, 64, single, attention.both, "", 0.75}, builtIn.both},
		{work{"tiles: attention", 1024, 128, single, attention.forward, "", 0.75}, builtIn.forward},
		{work{"tiles: attention and backward", 1024, 128, single, attention.both, "", 0.75}, builtIn.both},
	}}
}

type tensors = []*tensor.Tensor

func productOf(x ...*tensor.Tensor) *tensor.Tensor {
	return x[0].Mul(x[1]).Mul(x[2]).Mul(x[3]).Mul(x[4]).Mul(x[5])
}

// call is a differentiable function with a way to make its inputs.
type call struct {
	f      func(in ...*tensor.Tensor) *tensor.Tensor
	inputs func(d data) tensors
}

func (c call) forward(d data) func() error {
	in := c.inputs(d)
	return func() error { return peer.Finish(c.f(in...)) }
}

func (c call) both(d data) func() error {
	in := c.inputs(d)
	seed := d.normal(c.f(in...).Shape()...)
	var leaves tensors
	for _, x := range in {
		if x.DType().IsFloat() {
			leaves = append(leaves, x.RequireGrad())
		}
	}
	return func() error {
		y := c.f(in...)
		grads, err := tensor.Grad(y, leaves, tensor.Seed(seed))
		if err != nil {
			return err
		}
		return peer.Finish(append(grads, y)...)
	}
}
