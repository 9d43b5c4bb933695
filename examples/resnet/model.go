package main

import (
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// resNet is ResNet-18. Its fields give the Params the names that they have in timm and torchvision.
type resNet struct {
	Conv1                          *nn.Conv2d
	BN1                            *nn.BatchNorm
	Layer1, Layer2, Layer3, Layer4 nn.Sequential
	FC                             *nn.Linear
}

// Forward maps images, [batch, 3, height, width], to logits.
func (n *resNet) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = n.BN1.Forward(n.Conv1.Forward(x)).ReLUInPlace().MaxPool2d(3, tensor.Stride(2), tensor.Padding(1))
	x = nn.Sequential{n.Layer1, n.Layer2, n.Layer3, n.Layer4}.Forward(x)
	return n.FC.Forward(x.AdaptiveAvgPool(1, 1).Flatten(1, -1))
}

type block struct {
	Conv1, Conv2 *nn.Conv2d
	BN1, BN2     *nn.BatchNorm
	Downsample   nn.Sequential // empty where the input has the result's shape
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor {
	out := b.BN1.Forward(b.Conv1.Forward(x)).ReLUInPlace()
	out = b.BN2.Forward(b.Conv2.Forward(out))
	out.AddInPlace(b.Downsample.Forward(x))
	return out.ReLUInPlace()
}

const features = 512

// newResNet returns a model whose values are yet to be loaded.
func newResNet(s *tensor.Scope, classes int, opts ...nn.Option) *resNet {
	opts = append(opts, nn.Init(tensor.Empty))
	conv := func(in, out, kernel, stride int) *nn.Conv2d {
		return nn.NewConv2d(s, nil, in, out, kernel, append(opts, nn.Stride(stride), nn.Padding(kernel/2), nn.Bias(false))...)
	}
	norm := func(channels int) *nn.BatchNorm { return nn.NewBatchNorm(s, channels, opts...) }
	newBlock := func(in, out int) *block {
		b := &block{Conv1: conv(in, out, 3, out/in), BN1: norm(out), Conv2: conv(out, out, 3, 1), BN2: norm(out)}
		if in != out {
			b.Downsample = nn.Sequential{conv(in, out, 1, out/in), norm(out)}
		}
		return b
	}
	stage := func(in, out int) nn.Sequential { return nn.Sequential{newBlock(in, out), newBlock(out, out)} }
	return &resNet{
		Conv1: conv(3, 64, 7, 2), BN1: norm(64),
		Layer1: stage(64, 64), Layer2: stage(64, 128), Layer3: stage(128, 256), Layer4: stage(256, features),
		FC: nn.NewLinear(s, nil, features, classes, opts...),
	}
}
