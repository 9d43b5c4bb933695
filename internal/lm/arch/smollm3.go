package arch

import "github.com/slate/slate/internal/lm/config"

// smolLM3 is Llama in which some layers have no RoPE. Those may slide.
type smolLM3 struct {
	rotates []int // 0 for a layer with no RoPE
}

func (f *smolLM3) Read(r *config.Reader, c *config.Model) {
	r.Class("SmolLM3ForCausalLM")
	r.Defaults(`{"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16,
		"num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": true,
		"bos_token_id": 128000, "eos_token_id": 128001, "pad_token_id": 128004}`)
	readLikeLlama(r, c, "hidden_act")
	readAttentionBias(r, c)
	interval, slides := r.Size("no_rope_layer_interval", 4, config.MaxLayers), r.Flag("use_sliding_window", false)
	f.rotates = config.PerLayer(r, "no_rope_layers", c.Layers, func(layer int) int { return min((layer+1)%interval, 1) })
	c.MLPBias, c.RoPE = r.Flag("mlp_bias", false), r.RoPE(c)
	c.Windows = r.Windows(c.Layers, r.Window(), func(layer int) bool { return slides && f.rotates[layer] == 0 })
}

func (f *smolLM3) Build(b Builder) Network {
	return b.likeLlama(b.rmsNorm, func(b Builder) block {
		l := b.llamaBlock()
		if f.rotates[b.layer] == 0 {
			l.attention.rotation = nil
		}
		return l
	})
}
