package arch

import (
	"fmt"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
)

// llama has RoPE, RMS norms and a gated MLP. Families that differ from it only in their configs embed it.
type llama struct{}

func (llama) Read(r *config.Reader, c *config.Model) {
	c.Vocab, c.MLP, c.Context = 32000, 11008, 2048
	readLikeLlama(r, c)
	c.QKVBias = r.Flag("attention_bias", false)
	c.OutBias = c.QKVBias
	c.MLPBias = r.Flag("mlp_bias", false)
	c.BOSToken = r.Token("bos_token_id", c.Vocab, 1)
	c.StopTokens = r.Tokens("eos_token_id", c.Vocab, 2)
	// transformers' Llama ignores this key in training, but its KV cache obeys it.
	if r.Has("sliding_window") {
		r.Reject("sliding_window", "Slate does not support sliding windows")
	}
}

// readLikeLlama takes the defaults that differ between families from c.
func readLikeLlama(r *config.Reader, c *config.Model) {
	c.Vocab = r.Size("vocab_size", c.Vocab, config.MaxVocab)
	c.Width = r.Size("hidden_size", 4096, config.MaxWidth)
	c.Layers = r.Size("num_hidden_layers", 32, config.MaxLayers)
	c.Heads = r.Size("num_attention_heads", 32, config.MaxHeads)
	c.KVHeads = r.Size("num_key_value_heads", c.Heads, config.MaxHeads)
	c.HeadDim = r.Size("head_dim", c.Width/c.Heads, config.MaxHeadDim)
	c.MLP = r.Size("intermediate_size", c.MLP, config.MaxWidth)
	c.Context = r.Size("max_position_embeddings", c.Context, config.MaxContext)
	c.NormEps = r.Number("rms_norm_eps", 1e-6, 0, 1)
	c.Tied = r.Flag("tie_word_embeddings", false)
	c.AttentionDropout = r.Number("attention_dropout", 0, 0, 1)
	c.RoPE = r.RoPE(c.Context)
	c.ScaleByHeadDim = true
	c.Activation, c.Gated = config.SiLU, true
	if name := r.Text("hidden_act", "silu"); name != "silu" && name != "swish" {
		r.Reject("hidden_act", "Slate supports only silu in this model")
	}
	c.PaddingRow = r.Row("pad_token_id", c.Vocab)
}

func (llama) Write(c *config.Model) config.Keys {
	keys := writeLikeLlama(c, "LlamaForCausalLM")
	keys["attention_bias"], keys["mlp_bias"] = c.QKVBias, c.MLPBias
	return keys
}

func writeLikeLlama(c *config.Model, class string) config.Keys {
	return config.Keys{
		"architectures":           []string{class},
		"hidden_size":             c.Width,
		"num_hidden_layers":       c.Layers,
		"num_attention_heads":     c.Heads,
		"num_key_value_heads":     c.KVHeads,
		"head_dim":                c.HeadDim,
		"intermediate_size":       c.MLP,
		"max_position_embeddings": c.Context,
		"hidden_act":              c.Activation,
		"rms_norm_eps":            c.NormEps,
		"attention_dropout":       c.AttentionDropout,
	}
}

func (llama) Build(b Builder) *Decoder {
	d := &Decoder{tokens: b.tokens(), norm: b.rmsNorm(), rope: b.rope()}
	for i := range b.c.Layers {
		d.blocks = append(d.blocks, &block{
			config: b.c, layer: i,
			attentionNorm: b.rmsNorm(), attention: b.attention(d.rope), mlpNorm: b.rmsNorm(), mlp: b.swiGLU(),
		})
	}
	return d
}

func (llama) Weights(c *config.Model) []Weight {
	var list weights
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	gateUp := func(b *block) nn.Layer { return b.mlp.(*nn.SwiGLU).GateUp }
	down := func(b *block) nn.Layer { return b.mlp.(*nn.SwiGLU).Down }
	list.add("model.embed_tokens", Weight{Shape: []int{c.Vocab, c.Width}, layer: tokenEmbedding}, false)
	for i := range c.Layers {
		add := func(name string, part func(*block) nn.Layer, bias bool, first int, shape ...int) {
			list.add(fmt.Sprintf("model.layers.%d.%s", i, name), Weight{Shape: shape, layer: inBlock(i, part), first: first}, bias)
		}
		add("input_layernorm", attentionNorm, false, 0, c.Width)
		add("self_attn.q_proj", attentionIn, c.QKVBias, 0, queries, c.Width)
		add("self_attn.k_proj", attentionIn, c.QKVBias, queries, keys, c.Width)
		add("self_attn.v_proj", attentionIn, c.QKVBias, queries+keys, keys, c.Width)
		add("self_attn.o_proj", attentionOut, c.OutBias, 0, c.Width, queries)
		add("post_attention_layernorm", mlpNorm, false, 0, c.Width)
		add("mlp.gate_proj", gateUp, c.MLPBias, 0, c.MLP, c.Width)
		add("mlp.up_proj", gateUp, c.MLPBias, c.MLP, c.MLP, c.Width)
		add("mlp.down_proj", down, c.MLPBias, 0, c.Width, c.MLP)
	}
	list.add("model.norm", Weight{Shape: []int{c.Width}, layer: lastNorm}, false)
	return list
}
