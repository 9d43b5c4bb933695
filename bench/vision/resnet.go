package main

import (
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

const classes = 1000

// block adds the result of its path to its input, which it projects if the shapes differ.
type block struct {
	Path, Projection nn.Sequential
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor {
	out := b.Path.Forward(x)
	if b.Projection != nil {
		x = b.Projection.Forward(x)
	}
	return out.AddInPlace(x).ReLUInPlace()
}

// depths has the number of blocks in each stage. From 50 layers on they are bottlenecks.
var depths = map[int][4]int{18: {2, 2, 2, 2}, 34: {3, 4, 6, 3}, 50: {3, 4, 6, 3}, 101: {3, 4, 23, 3}}

func newResNet(s *tensor.Scope, g *tensor.Generator, layers int) nn.Sequential {
	normed := func(in, out, kernel, stride int) nn.Sequential {
		return nn.Sequential{nn.NewConv2d(s, g, in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2), nn.Bias(false)), nn.NewBatchNorm(s, out)}
	}
	relu, in := nn.Func((*tensor.Tensor).ReLUInPlace), 64
	net := nn.Sequential{normed(3, in, 7, 2), relu, nn.MaxPool2d{Size: 3, Options: []tensor.WindowOption{tensor.Stride(2), tensor.Padding(1)}}}
	for stage, blocks := range depths[layers] {
		for i := range blocks {
			b, width, out, stride := &block{}, 64<<stage, 64<<stage, 1
			if i == 0 && stage > 0 {
				stride = 2
			}
			if layers < 50 {
				b.Path = nn.Sequential{normed(in, width, 3, stride), relu, normed(width, out, 3, 1)}
			} else {
				out *= 4
				b.Path = nn.Sequential{normed(in, width, 1, 1), relu, normed(width, width, 3, stride), relu, normed(width, out, 1, 1)}
			}
			if in != out || stride != 1 {
				b.Projection = normed(in, out, 1, stride)
			}
			net, in = append(net, b), out
		}
	}
	return append(net, nn.AdaptiveAvgPool{Sizes: []int{1, 1}}, nn.Flatten{}, nn.NewLinear(s, g, in, classes))
}
