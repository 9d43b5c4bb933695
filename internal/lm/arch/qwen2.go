package arch

import "github.com/slate/slate/internal/lm/config"

// qwen2 is Llama with biases on the queries, keys and values. Its last layers may slide.
type qwen2 struct{ llama }

func (qwen2) Read(r *config.Reader, c *config.Model) {
	r.Class("Qwen2ForCausalLM")
	readLikeQwen(r, c)
	c.QKVBias = true
}

func readLikeQwen(r *config.Reader, c *config.Model) {
	r.Defaults(`{"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096}`)
	readLikeLlama(r, c, "hidden_act")
	window, first := 0, r.Whole("max_window_layers", 28)
	if r.Flag("use_sliding_window", false) {
		window = r.Window()
	}
	c.RoPE, c.Windows = r.RoPE(c), r.Windows(c.Layers, window, func(layer int) bool { return layer >= first })
}
