package arch

import (
	"fmt"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
)

// gpt2 has learned positions, layer norms, an MLP with no gate, and biases everywhere.
type gpt2 struct{}

var gpt2Activations = map[string]config.Activation{
	"gelu_new": config.GELUTanh, "gelu_pytorch_tanh": config.GELUTanh, "gelu_fast": config.GELUTanh,
	"gelu": config.GELU, "gelu_python": config.GELU,
	"relu": config.ReLU,
}

func (gpt2) Read(r *config.Reader, c *config.Model) {
	// transformers accepts, and prefers, the general names for GPT-2's own.
	r.Rename("hidden_size", "n_embd")
	r.Rename("max_position_embeddings", "n_positions")
	r.Rename("num_attention_heads", "n_head")
	r.Rename("num_hidden_layers", "n_layer")

	c.Vocab = r.Size("vocab_size", 50257, config.MaxVocab)
	c.Width = r.Size("n_embd", 768, config.MaxWidth)
	c.Layers = r.Size("n_layer", 12, config.MaxLayers)
	c.Heads = r.Size("n_head", 12, config.MaxHeads)
	c.KVHeads, c.HeadDim = c.Heads, c.Width/c.Heads
	c.MLP = r.Size("n_inner", 4*c.Width, config.MaxWidth)
	c.Context = r.Size("n_positions", 1024, config.MaxContext)
	c.NormEps = r.Number("layer_norm_epsilon", 1e-5, 0, 1)
	c.Tied = r.Flag("tie_word_embeddings", true)
	c.QKVBias, c.OutBias, c.MLPBias = true, true, true
	c.AttentionDropout = r.Number("attn_pdrop", 0.1, 0, 1)
	c.EmbeddingDropout = r.Number("embd_pdrop", 0.1, 0, 1)
	c.ResidualDropout = r.Number("resid_pdrop", 0.1, 0, 1)
	c.ScaleByHeadDim = r.Flag("scale_attn_weights", true)
	c.ScaleByLayer = r.Flag("scale_attn_by_inverse_layer_idx", false)
	c.PaddingRow = config.NoToken
	c.BOSToken = r.Token("bos_token_id", c.Vocab, 50256)
	c.StopTokens = r.Tokens("eos_token_id", c.Vocab, 50256)
	if c.Activation = gpt2Activations[r.Text("activation_function", "gelu_new")]; c.Activation == "" {
		r.Reject("activation_function", "Slate supports gelu_new, gelu and relu in this model")
	}
	if c.Width%c.Heads != 0 {
		r.Fail(fmt.Errorf("n_embd (%d) is not a multiple of n_head (%d)", c.Width, c.Heads))
	}
}

func (gpt2) Write(c *config.Model) config.Keys {
	return config.Keys{
		"architectures":       []string{"GPT2LMHeadModel"},
		"n_embd":              c.Width,
		"n_layer":             c.Layers,
		"n_head":              c.Heads,
		"n_inner":             c.MLP,
		"n_positions":         c.Context,
		"activation_function": c.Activation,
		"layer_norm_epsilon":  c.NormEps,
		"attn_pdrop":          c.AttentionDropout,
		"embd_pdrop":          c.EmbeddingDropout,
		"resid_pdrop":         c.ResidualDropout,
	}
}

func (gpt2) Build(b Builder) *Decoder {
	d := &Decoder{tokens: b.tokens(), norm: b.layerNorm(), positions: b.embedding(b.c.Context)}
	for i := range b.c.Layers {
		d.blocks = append(d.blocks, &block{
			config: b.c, layer: i,
			attentionNorm: b.layerNorm(), attention: b.attention(nil), mlpNorm: b.layerNorm(), mlp: b.plainMLP(),
		})
	}
	return d
}

func (gpt2) Weights(c *config.Model) []Weight {
	var list weights
	list.add("transformer.wte", Weight{Shape: []int{c.Vocab, c.Width}, layer: tokenEmbedding}, false)
	list.add("transformer.wpe", Weight{Shape: []int{c.Context, c.Width}, layer: func(d *Decoder) nn.Layer { return d.positions }}, false)
	for i := range c.Layers {
		add := func(name string, part func(*block) nn.Layer, shape ...int) {
			list.add(fmt.Sprintf("transformer.h.%d.%s", i, name), Weight{Shape: shape, layer: inBlock(i, part), transposed: len(shape) == 2}, true)
		}
		add("ln_1", attentionNorm, c.Width)
		add("attn.c_attn", attentionIn, c.Width, 3*c.Width)
		add("attn.c_proj", attentionOut, c.Width, c.Width)
		add("ln_2", mlpNorm, c.Width)
		add("mlp.c_fc", func(b *block) nn.Layer { return b.mlp.(*plainMLP).up }, c.Width, c.MLP)
		add("mlp.c_proj", func(b *block) nn.Layer { return b.mlp.(*plainMLP).down }, c.MLP, c.Width)
	}
	list.add("transformer.ln_f", Weight{Shape: []int{c.Width}, layer: lastNorm}, true)
	return list
}
