package main

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// The sizes of BERT-base, with a head for two classes.
const (
	layers, width, heads, hidden = 12, 768, 12, 3072
	vocabulary, positions        = 30522, 512
	classes                      = 2
	eps                          = 1e-12
)

type layer struct {
	Attention              *nn.Attention
	Up, Down               *nn.Linear
	AttentionNorm, MLPNorm *nn.LayerNorm
	Dropout                *nn.Dropout
}

func (l *layer) forward(x *tensor.Tensor, padding tensor.AttentionOption) *tensor.Tensor {
	attended := l.Attention.Apply(x, nn.AttentionPass{Options: []tensor.AttentionOption{padding}})
	x = l.AttentionNorm.Forward(x.Add(l.Dropout.Forward(attended)))
	return l.MLPNorm.Forward(x.Add(l.Dropout.Forward(l.Down.Forward(l.Up.Forward(x).GELU()))))
}

type encoder struct {
	Tokens, Positions *nn.Embedding
	Norm              *nn.LayerNorm
	Dropout           *nn.Dropout
	Layers            []*layer
	Pool, Head        *nn.Linear
}

func newEncoder(s *tensor.Scope, g *tensor.Generator, rate float64) *encoder {
	init, dropout := nn.Init(nn.Normal(g, 0.02)), nn.NewDropout(g, rate)
	e := &encoder{
		Tokens: nn.NewEmbedding(s, g, vocabulary, width, init), Positions: nn.NewEmbedding(s, g, positions, width, init),
		Norm: nn.NewLayerNorm(s, width, eps), Dropout: dropout,
		Pool: nn.NewLinear(s, g, width, width, init), Head: nn.NewLinear(s, g, width, classes, init),
	}
	for range layers {
		attention := nn.NewAttention(s, g, width, heads, heads, nil, nn.Bias(true), init)
		attention.Bidirectional, attention.Dropout = true, dropout
		e.Layers = append(e.Layers, &layer{
			attention, nn.NewLinear(s, g, width, hidden, init), nn.NewLinear(s, g, hidden, width, init),
			nn.NewLayerNorm(s, width, eps), nn.NewLayerNorm(s, width, eps), dropout,
		})
	}
	return e
}

// forward maps [batch, length] tokens to the logits of each row's class.
func (e *encoder) forward(tokens *tensor.Tensor, padding tensor.AttentionOption) *tensor.Tensor {
	places := tensor.Arange(tokens.Scope(), dtype.Int64, 0, float64(tokens.Size(1)), 1)
	x := e.Dropout.Forward(e.Norm.Forward(e.Tokens.Forward(tokens).Add(e.Positions.Forward(places))))
	for _, l := range e.Layers {
		x = l.forward(x, padding)
	}
	return e.Head.Forward(e.Pool.Forward(x.Select(1, 0)).Tanh())
}
