package arch

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// block is one layer of the transformer.
type block struct {
	config *config.Model
	layer  int

	attentionNorm nn.Layer
	attention     nn.Attention
	mlpNorm       nn.Layer
	mlp           nn.Layer
}

func (b *block) forward(x *tensor.Tensor, pass Pass) *tensor.Tensor {
	attention, rate := b.attentionFor(pass), b.config.ResidualDropout
	h := x.Add(pass.drop(attention.Extend(b.attentionNorm.Forward(x), pass.Cache.of(b.layer)), rate))
	return h.Add(pass.drop(b.mlp.Forward(b.mlpNorm.Forward(h)), rate))
}

func (p Pass) drop(x *tensor.Tensor, rate float64) *tensor.Tensor {
	if p.Dropout == nil || rate == 0 {
		return x
	}
	return x.Dropout(rate, p.Dropout)
}

// attentionFor returns the block's attention, with the scale of its layer and the dropout of the pass.
func (b *block) attentionFor(pass Pass) nn.Attention {
	attention, scale, rate := b.attention, b.config.AttentionScale(b.layer), b.config.AttentionDropout
	attention.Attend = func(q, k, v *tensor.Tensor) *tensor.Tensor {
		if pass.Dropout != nil && rate > 0 {
			return attendWithDropout(q, k, v, scale, rate, pass.Dropout)
		}
		return tensor.Attention(q, k, v, tensor.Causal(), tensor.Scale(scale))
	}
	return attention
}

// attendWithDropout is causal attention in plain ops, since the fused op never has the weights to drop.
// Its memory grows with the square of the sequence.
func attendWithDropout(q, k, v *tensor.Tensor, scale, rate float64, g *tensor.Generator) *tensor.Tensor {
	s, batch, heads, queries := q.Scope(), q.Size(0), q.Size(1), q.Size(2)
	groups, keys := k.Size(1), k.Size(2)
	// The queries of the heads that share keys become rows of one matrix.
	grouped := func(t *tensor.Tensor) *tensor.Tensor { return t.Reshape(batch, groups, -1, t.Size(-1)) }
	return s.Nest(func() *tensor.Tensor {
		future := tensor.Ones(s, dtype.Bool, queries, keys).Triu(keys - queries + 1)
		scores := grouped(q.MulScalar(scale)).MatMul(k.T()).View(batch, heads, queries, keys)
		weights := scores.MaskedFillInPlace(future, math.Inf(-1)).SoftmaxInPlace(-1).Dropout(rate, g)
		return grouped(weights).MatMul(v).View(batch, heads, queries, -1)
	})
}

// plainMLP has no gate.
type plainMLP struct {
	up, down *nn.Linear
	activate func(*tensor.Tensor) *tensor.Tensor
}

var activations = map[config.Activation]func(*tensor.Tensor) *tensor.Tensor{
	config.SiLU:     (*tensor.Tensor).SiLU,
	config.GELU:     (*tensor.Tensor).GELU,
	config.GELUTanh: (*tensor.Tensor).GELUTanh,
	config.ReLU:     (*tensor.Tensor).ReLU,
}

func (m *plainMLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor { return m.down.Forward(m.activate(m.up.Forward(x))) })
}
