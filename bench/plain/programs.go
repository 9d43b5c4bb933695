package main

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// The programs of this file have no Nest, Release or Donate. peer.py has each of them under the same name.

const width, tokens = 256, 8192

type program struct {
	name  string
	build builder
	share float64 // the most that it may take of eager PyTorch's peak; 0 for all of that and 8 MiB
}

var (
	careless = []program{
		{"mlp, training", training(mlp), 0.9}, {"mlp, inference", inference(mlp), 0},
		{"encoder, training", training(encoder), 0.9}, {"encoder, inference", inference(encoder), 0},
		{"sampler, inference", inference(sampler), 0},
	}
	gated = program{"gated, AdamW", withAdamW(training(gatedBlocks)), 0.6}
)

// model returns its Params and its forward.
type model func(s *tensor.Scope, g *tensor.Generator) ([]*tensor.Param, func() *tensor.Tensor)

func training(m model) builder {
	return func(s *tensor.Scope, g *tensor.Generator) job {
		params, forward := m(s, g)
		return job{params: params, loss: func() *tensor.Tensor { return forward().Square().Mean() }, train: true}
	}
}

func inference(m model) builder {
	return func(s *tensor.Scope, g *tensor.Generator) job {
		params, forward := m(s, g)
		return job{params: params, loss: func() *tensor.Tensor { return forward().Sum() }}
	}
}

func withAdamW(build builder) builder {
	return func(s *tensor.Scope, g *tensor.Generator) job {
		j := build(s, g)
		j.opt = optim.AdamW(j.params, 1e-4)
		return j
	}
}

func mlp(s *tensor.Scope, g *tensor.Generator) ([]*tensor.Param, func() *tensor.Tensor) {
	layers := make([]*nn.Linear, 8)
	for i := range layers {
		layers[i] = nn.NewLinear(s, g, width, width)
	}
	input := tensor.Randn(s, g, dtype.Float32, tokens, width)
	return nn.Params(layers), func() *tensor.Tensor {
		x := input
		for _, layer := range layers {
			x = layer.Forward(x).ReLU()
		}
		return x
	}
}

// encoderLayer spells its attention out, scores and all.
type encoderLayer struct {
	Before, Between            *nn.LayerNorm
	Joint, Mix, Expand, Shrink *nn.Linear
}

func (l *encoderLayer) forward(x *tensor.Tensor) *tensor.Tensor {
	length := x.Size(1)
	joint := l.Joint.Forward(l.Before.Forward(x)).View(x.Size(0), length, 3, -1, headWidth).Permute(2, 0, 3, 1, 4)
	parts := joint.Unbind(0)
	hidden := tensor.Ones(x.Scope(), dtype.Bool, length, length).Triu(1)
	scores := parts[0].MatMul(parts[1].T()).DivScalar(math.Sqrt(headWidth))
	attended := scores.MaskedFill(hidden, math.Inf(-1)).Softmax(-1).MatMul(parts[2])
	x = x.Add(l.Mix.Forward(attended.Transpose(1, 2).Reshape(x.Shape()...)))
	return x.Add(l.Shrink.Forward(l.Expand.Forward(l.Between.Forward(x)).GELU()))
}

func encoder(s *tensor.Scope, g *tensor.Generator) ([]*tensor.Param, func() *tensor.Tensor) {
	layers := make([]*encoderLayer, 4)
	for i := range layers {
		layers[i] = &encoderLayer{
			Before: nn.NewLayerNorm(s, width, 1e-5), Between: nn.NewLayerNorm(s, width, 1e-5),
			Joint: nn.NewLinear(s, g, width, 3*width), Mix: nn.NewLinear(s, g, width, width),
			Expand: nn.NewLinear(s, g, width, 4*width), Shrink: nn.NewLinear(s, g, 4*width, width),
		}
	}
	input := tensor.Randn(s, g, dtype.Float32, 4, 512, width)
	return nn.Params(layers), func() *tensor.Tensor {
		x := input
		for _, layer := range layers {
			x = layer.forward(x)
		}
		return x
	}
}

// sampler takes 200 noisy steps down the field that a small network gives.
func sampler(s *tensor.Scope, g *tensor.Generator) ([]*tensor.Param, func() *tensor.Tensor) {
	inner, outer := nn.NewLinear(s, g, width, width), nn.NewLinear(s, g, width, width)
	input := tensor.Randn(s, g, dtype.Float32, 1024, width)
	return nn.Params([]*nn.Linear{inner, outer}), func() *tensor.Tensor {
		x := input
		for range 200 {
			field := outer.Forward(inner.Forward(x).ReLU())
			x = x.Sub(field.MulScalar(0.01)).MulScalar(1.001).Add(tensor.Randn(s, g, dtype.Float32, x.Shape()...).MulScalar(0.01))
		}
		return x
	}
}

// gatedBlock writes its norm and its activation by hand.
type gatedBlock struct {
	Gain           *tensor.Param
	Gate, Up, Down *nn.Linear
}

func (b *gatedBlock) forward(x *tensor.Tensor) *tensor.Tensor {
	normed := x.Mul(x.Square().MeanKeepDim(-1).AddScalar(1e-6).Rsqrt()).Mul(x.Scope().Use(b.Gain))
	gate := b.Gate.Forward(normed)
	return x.Add(b.Down.Forward(gate.Mul(gate.Sigmoid()).Mul(b.Up.Forward(normed))))
}

func newGatedBlocks(s *tensor.Scope, g *tensor.Generator) []*gatedBlock {
	dense := func(in, out int) *nn.Linear { return nn.NewLinear(s, g, in, out, nn.Bias(false)) }
	blocks := make([]*gatedBlock, 4)
	for i := range blocks {
		gain := tensor.NewParam(tensor.Ones(s, dtype.Float32, width))
		blocks[i] = &gatedBlock{gain, dense(width, 4*width), dense(width, 4*width), dense(4*width, width)}
	}
	return blocks
}

func gatedBlocks(s *tensor.Scope, g *tensor.Generator) ([]*tensor.Param, func() *tensor.Tensor) {
	blocks, input := newGatedBlocks(s, g), tensor.Randn(s, g, dtype.Float32, tokens/2, width)
	return nn.Params(blocks), func() *tensor.Tensor {
		x := input
		for _, block := range blocks {
			x = block.forward(x)
		}
		return x
	}
}
