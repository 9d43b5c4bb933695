package model

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// New returns a model for sequences of up to positions tokens, with weights of type d.
// Its matrices start as init says, its biases at 0 and its norms at 1.
func New(s *tensor.Scope, c *config.Model, positions int, d dtype.DType, init nn.Initializer) *Model {
	b := builder{s: s, c: c, dtype: nn.DType(d), init: nn.Init(init)}
	m := &Model{Config: c, tokens: b.embedding(c.Vocab), norm: b.norm()}
	if c.PaddingRow != config.NoToken {
		m.tokens.Options = []tensor.EmbeddingOption{tensor.PaddingRow(c.PaddingRow)}
	}
	if c.Type == config.GPT2 {
		m.positions = b.embedding(c.Context)
	} else {
		m.rope = b.rope(positions)
	}
	for layer := range c.Layers {
		m.blocks = append(m.blocks, b.block(layer, m.rope))
	}
	m.output = &nn.Linear{Weight: m.tokens.Weight}
	if !c.Tied {
		m.output = b.linear(c.Width, c.Vocab, false)
	}
	return m
}

type builder struct {
	s           *tensor.Scope
	c           *config.Model
	dtype, init nn.Option
}

func (b builder) block(layer int, rope *nn.RoPE) *block {
	c := b.c
	return &block{
		config: c, layer: layer,
		attentionNorm: b.norm(),
		attention: nn.Attention{
			QKV:   b.linear(c.Width, (c.Heads+2*c.KVHeads)*c.HeadDim, c.QKVBias),
			Out:   b.linear(c.Heads*c.HeadDim, c.Width, c.OutBias),
			Heads: c.Heads, KVHeads: c.KVHeads, RoPE: rope,
		},
		mlpNorm: b.norm(),
		mlp:     b.mlp(),
	}
}

func (b builder) mlp() nn.Layer {
	c := b.c
	if c.Type == config.GPT2 {
		return &plainMLP{b.linear(c.Width, c.MLP, c.MLPBias), b.linear(c.MLP, c.Width, c.MLPBias), activations[c.Activation]}
	}
	return nn.NewSwiGLU(b.s, nil, c.Width, c.MLP, nn.Bias(c.MLPBias), b.dtype, b.init)
}

func (b builder) norm() nn.Layer {
	if b.c.Type == config.GPT2 {
		return nn.NewLayerNorm(b.s, b.c.Width, b.c.NormEps, b.dtype)
	}
	return nn.NewRMSNorm(b.s, b.c.Width, b.c.NormEps, b.dtype)
}

func (b builder) linear(in, out int, bias bool) *nn.Linear {
	return nn.NewLinear(b.s, nil, in, out, nn.Bias(bias), b.dtype, b.init)
}

func (b builder) embedding(count int) *nn.Embedding {
	return nn.NewEmbedding(b.s, nil, count, b.c.Width, b.dtype, b.init)
}

func (b builder) rope(positions int) *nn.RoPE {
	var frequencies []float64
	for _, f := range b.c.InverseFrequencies() {
		frequencies = append(frequencies, float64(f))
	}
	return nn.NewRoPE(b.s, positions, frequencies, b.dtype)
}
