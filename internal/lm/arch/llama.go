package arch

import (
	"fmt"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
)

// llama has RoPE, RMS norms and a gated MLP. Families that differ from it only in their configs embed it.
type llama struct{}

func (llama) Read(r *config.Reader, c *config.Model) {
	r.Class("LlamaForCausalLM")
	r.Defaults(`{"vocab_size": 32000, "intermediate_size": 11008, "max_position_embeddings": 2048, "bos_token_id": 1, "eos_token_id": 2}`)
	readLikeLlama(r, c, "hidden_act")
	readAttentionBias(r, c)
	c.MLPBias, c.RoPE = r.Flag("mlp_bias", false), r.RoPE(c)
	r.NoWindows(c.Layers)
}

// readLikeLlama reads the keys that most families share. Those whose defaults differ must have been given theirs.
func readLikeLlama(r *config.Reader, c *config.Model, activationKey string) {
	r.Defaults(`{"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "rms_norm_eps": 1e-6, "tie_word_embeddings": false}`)
	c.Vocab = r.Size("vocab_size", 0, config.MaxVocab)
	c.Width = r.Size("hidden_size", 0, config.MaxWidth)
	c.Layers = r.Size("num_hidden_layers", 0, config.MaxLayers)
	c.Heads = r.Size("num_attention_heads", 0, config.MaxHeads)
	c.KVHeads = r.Size("num_key_value_heads", c.Heads, config.MaxHeads)
	c.HeadDim = r.Size("head_dim", c.Width/c.Heads, config.MaxHeadDim)
	r.Defaults(fmt.Sprintf(`{"num_key_value_heads": %d, "head_dim": %d}`, c.KVHeads, c.HeadDim)) // for the tools that read a save
	c.MLP = r.Size("intermediate_size", 0, config.MaxWidth)
	c.Context = r.Size("max_position_embeddings", 0, config.MaxContext)
	c.NormEps = r.Number("rms_norm_eps", 1e-6, 0, 1)
	c.Tied = r.Flag("tie_word_embeddings", false)
	c.AttentionDropout = r.Number("attention_dropout", 0, 0, 1)
	c.Activation, c.Gated = readActivation(r, activationKey, "silu"), true
	c.PaddingRow = r.Row("pad_token_id", c.Vocab)
	c.BOSToken, c.StopTokens = r.Token("bos_token_id", c.Vocab), r.Tokens("eos_token_id", c.Vocab)
}

func readAttentionBias(r *config.Reader, c *config.Model) {
	c.QKVBias = r.Flag("attention_bias", false)
	c.OutBias = c.QKVBias
}

func (llama) Build(b Builder) Network {
	return b.likeLlama(b.rmsNorm, func(b Builder) block { return b.llamaBlock() })
}

// likeLlama makes an embedding, the blocks, a norm and an output layer, under Llama's names.
func (b Builder) likeLlama(norm func(name string, width int) nn.Layer, layer func(Builder) block) *stack {
	return b.stack(b.tokens("model.embed_tokens"), b.blocks("model.layers", layer), norm("model.norm", b.c.Width))
}

func (b Builder) llamaBlock() *preNormBlock {
	return &preNormBlock{
		attentionNorm: b.rmsNorm("input_layernorm", b.c.Width),
		attention:     b.llamaAttention(b.c.RoPE),
		mlpNorm:       b.rmsNorm("post_attention_layernorm", b.c.Width),
		mlp:           b.llamaMLP(),
	}
}

func (b Builder) llamaAttention(rope *config.RoPE) *attention {
	c := b.c
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	return b.attention(rope,
		b.linear(c.Width, c.QKVBias, part{"self_attn.q_proj", queries}, part{"self_attn.k_proj", keys}, part{"self_attn.v_proj", keys}),
		b.linear(queries, c.OutBias, part{"self_attn.o_proj", c.Width}))
}

func (b Builder) llamaMLP() nn.Layer {
	return b.gatedMLP(part{"mlp.gate_proj", b.c.MLP}, part{"mlp.up_proj", b.c.MLP})
}
