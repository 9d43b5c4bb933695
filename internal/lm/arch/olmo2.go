package arch

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// olmo2 has its norms after attention and the MLP, and one on all the heads of the queries together, and of the keys.
type olmo2 struct{}

func (olmo2) Read(r *config.Reader, c *config.Model) {
	r.Class("Olmo2ForCausalLM")
	r.Defaults(`{"vocab_size": 50304, "intermediate_size": 11008, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5,
		"eos_token_id": 50279, "pad_token_id": 1}`)
	readLikeLlama(r, c, "hidden_act")
	readAttentionBias(r, c)
	c.RoPE = r.RoPE(c)
	r.NoWindows(c.Layers)
}

func (olmo2) Build(b Builder) Network {
	c := b.c
	return b.likeLlama(b.rmsNorm, func(b Builder) block {
		a := b.llamaAttention(c.RoPE)
		a.QNorm = acrossHeads{b.rmsNorm("self_attn.q_norm", c.Heads*c.HeadDim)}
		a.KNorm = acrossHeads{b.rmsNorm("self_attn.k_norm", c.KVHeads*c.HeadDim)}
		return &olmoBlock{
			attention: a, attentionNorm: b.rmsNorm("post_attention_layernorm", c.Width),
			mlp: b.llamaMLP(), mlpNorm: b.rmsNorm("post_feedforward_layernorm", c.Width),
		}
	})
}

type olmoBlock struct {
	attention                   *attention
	attentionNorm, mlp, mlpNorm nn.Layer
}

func (b *olmoBlock) attend(x *tensor.Tensor, pass Pass) *tensor.Tensor {
	return b.attention.mix(x, pass)
}

func (b *olmoBlock) finish(x, mixed *tensor.Tensor, _ Pass) *tensor.Tensor {
	h := x.Add(b.attentionNorm.Forward(b.attention.Out.Forward(mixed)))
	return h.Add(b.mlpNorm.Forward(b.mlp.Forward(h)))
}

// acrossHeads runs a layer on [batch, positions, heads, head size] as if the heads were one.
type acrossHeads struct{ nn.Layer }

func (l acrossHeads) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.Layer.Forward(x.Flatten(2, 3)).View(x.Shape()...)
}
