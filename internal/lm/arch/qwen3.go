package arch

import "github.com/slate/slate/internal/lm/config"

// qwen3 is Llama with a norm on each head of the queries and keys.
type qwen3 struct{}

func (qwen3) Read(r *config.Reader, c *config.Model) {
	r.Class("Qwen3ForCausalLM")
	r.Defaults(`{"head_dim": 128}`)
	readLikeQwen(r, c)
	readAttentionBias(r, c)
}

func (qwen3) Build(b Builder) Network {
	return b.likeLlama(b.rmsNorm, func(b Builder) block {
		l := b.llamaBlock()
		l.attention.QNorm, l.attention.KNorm = b.rmsNorm("self_attn.q_norm", b.c.HeadDim), b.rmsNorm("self_attn.k_norm", b.c.HeadDim)
		return l
	})
}
