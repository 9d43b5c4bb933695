package arch

import "github.com/slate/slate/internal/lm/config"

// phi3 is Mistral with its projections stored joined, dropout on the residuals, and a RoPE that may turn part of a head.
type phi3 struct{}

func (phi3) Read(r *config.Reader, c *config.Model) {
	r.Class("Phi3ForCausalLM")
	r.Defaults(`{"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5, "max_position_embeddings": 4096,
		"original_max_position_embeddings": 4096, "bos_token_id": 1, "eos_token_id": 32000, "pad_token_id": 32000}`)
	readLikeLlama(r, c, "hidden_act")
	c.ResidualDropout = r.Number("resid_pdrop", 0, 0, 1) // transformers has no use for embd_pdrop
	c.RoPE, c.Windows = r.PartialRoPE(c), r.Windows(c.Layers, r.Window(), everyLayer)
	if r.Has("layer_types") && r.Has("sliding_window") {
		r.Reject("layer_types", "in this model_type every layer has the sliding_window")
	}
}

func (phi3) Build(b Builder) Network {
	c := b.c
	return b.likeLlama(b.rmsNorm, func(b Builder) block {
		return &preNormBlock{
			attentionNorm: b.rmsNorm("input_layernorm", c.Width),
			attention: b.attention(c.RoPE,
				b.linear(c.Width, false, part{"self_attn.qkv_proj", (c.Heads + 2*c.KVHeads) * c.HeadDim}),
				b.linear(c.Heads*c.HeadDim, false, part{"self_attn.o_proj", c.Width})),
			mlpNorm: b.rmsNorm("post_attention_layernorm", c.Width),
			mlp:     b.gatedMLP(part{"mlp.gate_up_proj", 2 * c.MLP}),
		}
	})
}
