package arch

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// New returns a model for sequences of up to positions tokens, with weights of type d.
// Its matrices start as init says, its biases at 0 and its norms at 1.
func New(s *tensor.Scope, c *config.Model, positions int, d dtype.DType, init nn.Initializer) *Decoder {
	b := Builder{s: s, c: c, positions: positions, dtype: nn.DType(d), init: nn.Init(init)}
	m := families[c.Type].Build(b)
	m.Config, m.output = c, &nn.Linear{Weight: m.tokens.Weight}
	if !c.Tied {
		m.output = b.linear(c.Width, c.Vocab, false)
	}
	return m
}

// Builder makes the layers of one model. They draw their weights in the order in which they are made.
type Builder struct {
	s           *tensor.Scope
	c           *config.Model
	positions   int
	dtype, init nn.Option
}

func (b Builder) linear(in, out int, bias bool) *nn.Linear {
	return nn.NewLinear(b.s, nil, in, out, nn.Bias(bias), b.dtype, b.init)
}

func (b Builder) embedding(count int) *nn.Embedding {
	return nn.NewEmbedding(b.s, nil, count, b.c.Width, b.dtype, b.init)
}

func (b Builder) tokens() *nn.Embedding {
	tokens := b.embedding(b.c.Vocab)
	if b.c.PaddingRow != config.NoToken {
		tokens.Options = []tensor.EmbeddingOption{tensor.PaddingRow(b.c.PaddingRow)}
	}
	return tokens
}

func (b Builder) rope() *nn.RoPE {
	var frequencies []float64
	for _, f := range b.c.InverseFrequencies() {
		frequencies = append(frequencies, float64(f))
	}
	return nn.NewRoPE(b.s, b.positions, frequencies, b.dtype)
}

func (b Builder) attention(rope *nn.RoPE) nn.Attention {
	c := b.c
	return nn.Attention{
		QKV:   b.linear(c.Width, (c.Heads+2*c.KVHeads)*c.HeadDim, c.QKVBias),
		Out:   b.linear(c.Heads*c.HeadDim, c.Width, c.OutBias),
		Heads: c.Heads, KVHeads: c.KVHeads, RoPE: rope,
	}
}

func (b Builder) swiGLU() nn.Layer {
	return nn.NewSwiGLU(b.s, nil, b.c.Width, b.c.MLP, nn.Bias(b.c.MLPBias), b.dtype, b.init)
}

func (b Builder) plainMLP() nn.Layer {
	c := b.c
	return &plainMLP{b.linear(c.Width, c.MLP, c.MLPBias), b.linear(c.MLP, c.Width, c.MLPBias), activations[c.Activation]}
}

func (b Builder) rmsNorm() nn.Layer   { return nn.NewRMSNorm(b.s, b.c.Width, b.c.NormEps, b.dtype) }
func (b Builder) layerNorm() nn.Layer { return nn.NewLayerNorm(b.s, b.c.Width, b.c.NormEps, b.dtype) }
