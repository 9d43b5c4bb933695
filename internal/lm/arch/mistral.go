package arch

import "github.com/slate/slate/internal/lm/config"

// mistral is Llama with a sliding window.
type mistral struct{ llama }

func (mistral) Read(r *config.Reader, c *config.Model) {
	r.Class("MistralForCausalLM")
	r.Defaults(`{"vocab_size": 32000, "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
		"sliding_window": 4096, "bos_token_id": 1, "eos_token_id": 2}`)
	readLikeLlama(r, c, "hidden_act")
	c.RoPE, c.Windows = r.RoPE(c), r.Windows(c.Layers, r.Window(), everyLayer)
}

// ministral is the name under which transformers saves a Mistral with layer_types.
type ministral struct{ mistral }

func (ministral) Read(r *config.Reader, c *config.Model) {
	mistral{}.Read(r, c)
	r.Class("MinistralForCausalLM")
}

func everyLayer(int) bool { return true }
