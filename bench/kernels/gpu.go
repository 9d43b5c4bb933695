package main

import (
	_ "embed"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/examples/kernels/tutorial"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

//go:embed gpu.py
var gpuScript string

// gpuSuite times bare launches on buffers made beforehand. Each matrix is several times
// the size of the card's cache, and each launch long enough to hide Python's cost.
// The attention is a whole call, whose Take has to copy.
func gpuSuite() (suite, error) {
	const half, beside = dtype.BFloat16, 0.95
	device, err := tensor.CUDA(0)
	attention, builtIn := attention(4, 16)
	return suite{device, "Triton", gpuScript, peer.Plan{Turn: 25 * time.Millisecond}, []work{
		{"add", 16384, 4096, dtype.Float32, launchAdd, "add", beside},
		{"add, beside a copy of as many bytes", 16384, 4096, dtype.Float32, launchAdd, "copy", 0.85},
		{"softmax", 32768, 4096, half, launchSoftmax, "softmax", beside},
		{"softmax backward", 32768, 4096, half, launchSoftmaxGrad, "softmax_grad", beside},
		{"RMSNorm", 65536, 2048, half, launchRMSNorm, "rms_norm", beside},
		{"RMSNorm backward", 65536, 2048, half, launchRMSNormGrad, "rms_norm_grad", beside},
		{"RMSNorm", 32768, 4096, half, launchRMSNorm, "rms_norm", beside},
		{"RMSNorm backward", 32768, 4096, half, launchRMSNormGrad, "rms_norm_grad", beside},
		{"cross-entropy", 8192, 128256, half, launchCrossEntropy, "cross_entropy", beside},
		{"cross-entropy backward", 8192, 128256, half, launchCrossEntropyGrad, "cross_entropy_grad", beside},
		{"tiles: dense", 4096, 4096, half, launchDense, "dense", 0.8},
		{"tiles: attention", 4096, 64, half, attention.forward, "attention", 0.8},
		{"tiles: attention and backward", 4096, 64, half, attention.both, "attention_both", 0.8},
		{"tiles: attention", 4096, 128, half, attention.forward, "attention", 0.8},
		{"tiles: attention and backward", 4096, 128, half, attention.both, "attention_both", 0.8},
	}, []rivalry{
		{work{"tiles: attention", 4096, 64, half, attention.forward, "", 0}, builtIn.forward},
		{work{"tiles: attention and backward", 4096, 64, half, attention.both, "", 0}, builtIn.both},
		{work{"tiles: attention and backward", 4096, 128, half, attention.both, "", 0}, builtIn.both},
	}}, err
}

func launching(k *kernel.Kernel, args ...*tensor.Tensor) func() error {
	return func() error {
		tensor.Launch(k, args...)
		return nil
	}
}

func (d data) perRow() *tensor.Tensor { return tensor.Ones(d.s, dtype.Float32, d.rows) }

func launchAdd(d data) func() error {
	return launching(tutorial.AddKernel, d.vector(), d.vector(), d.vector())
}

func launchDense(d data) func() error {
	return launching(tutorial.DenseKernel, append(tensors{d.matrix()}, denseInputs(d)...)...)
}

func launchSoftmax(d data) func() error {
	return launching(tutorial.SoftmaxKernel, d.matrix(), d.matrix())
}

func launchSoftmaxGrad(d data) func() error {
	return launching(tutorial.SoftmaxGradKernel, d.matrix(), d.matrix(), d.matrix())
}

func launchRMSNorm(d data) func() error {
	return launching(tutorial.RMSNormKernel.With("eps", eps), d.matrix(), d.perRow(), d.matrix(), d.normal(d.cols))
}

func launchRMSNormGrad(d data) func() error {
	dw := tensor.Empty(d.s, dtype.Float32, d.cols)
	launch := launching(tutorial.RMSNormGradKernel, d.matrix(), dw, d.normal(d.cols), d.perRow(), d.matrix())
	return func() error {
		dw.ZeroInPlace()
		return launch()
	}
}

func launchCrossEntropy(d data) func() error {
	return launching(tutorial.CrossEntropyKernel, d.perRow(), d.perRow(), d.matrix(), d.targets())
}

func launchCrossEntropyGrad(d data) func() error {
	logits, targets, logSums := d.matrix(), d.targets(), d.perRow()
	tensor.Launch(tutorial.CrossEntropyKernel, d.perRow(), logSums, logits, targets)
	return launching(tutorial.CrossEntropyGradKernel, logits, targets, logSums, d.perRow())
}
