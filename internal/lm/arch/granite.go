package arch

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/tensor"
)

// granite is Llama with factors on the embedding, the scores of attention, the residuals and the logits.
type granite struct {
	embedding, attention, residual, logitDivisor float64
}

func (f *granite) Read(r *config.Reader, c *config.Model) {
	llama{}.Read(r, c)
	r.Class("GraniteForCausalLM")
	f.embedding, f.attention = r.Positive("embedding_multiplier", 1), r.Positive("attention_multiplier", 1)
	f.residual, f.logitDivisor = r.Positive("residual_multiplier", 1), r.Positive("logits_scaling", 1)
}

func (f *granite) Build(b Builder) Network {
	m := b.likeLlama(b.rmsNorm, func(b Builder) block {
		l := b.llamaBlock()
		l.attention.scale = f.attention
		return &graniteBlock{l, f.residual}
	})
	m.tokens = scaled{m.tokens, f.embedding}
	m.norm = scaled{m.norm, 1 / f.logitDivisor} // before the output layer, which then fuses with the loss
	return m
}

type graniteBlock struct {
	*preNormBlock
	residual float64
}

func (b *graniteBlock) finish(x, mixed *tensor.Tensor, _ Pass) *tensor.Tensor {
	h := x.Add(b.attention.Out.Forward(mixed).MulScalar(b.residual))
	return h.Add(b.mlp.Forward(b.mlpNorm.Forward(h)).MulScalar(b.residual))
}
