package arch

import "github.com/slate/slate/internal/lm/config"

// qwen2 is Llama with biases on the queries, keys and values.
type qwen2 struct{ llama }

func (qwen2) Read(r *config.Reader, c *config.Model) {
	c.Vocab, c.MLP, c.Context = 151936, 22016, 32768
	readLikeLlama(r, c)
	if !r.Has("num_key_value_heads") && !r.IsNull("num_key_value_heads") {
		c.KVHeads = 32
	}
	c.QKVBias = true
	c.BOSToken = r.Token("bos_token_id", c.Vocab, config.NoToken)
	c.StopTokens = r.Tokens("eos_token_id", c.Vocab)
	// The window applies from layer max_window_layers on, unless layer_types says where.
	windowed := r.Flag("use_sliding_window", false) && !r.IsNull("sliding_window")
	if windowed && !r.Has("layer_types") && r.Whole("max_window_layers", 28) < c.Layers {
		r.Reject("use_sliding_window", "Slate does not support sliding windows")
	}
}

func (qwen2) Write(c *config.Model) config.Keys { return writeLikeLlama(c, "Qwen2ForCausalLM") }
