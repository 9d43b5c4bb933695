package arch

import (
	"fmt"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// gpt2 has learned positions, layer norms, an MLP with no gate, and biases everywhere.
type gpt2 struct {
	// The scores of attention are divided by the root of the head's size, and by the layer's number.
	scaleByHead, scaleByLayer bool
}

func (f *gpt2) Read(r *config.Reader, c *config.Model) {
	r.Class("GPT2LMHeadModel")
	// transformers accepts, and prefers, the general names for GPT-2's own.
	r.Rename("hidden_size", "n_embd")
	r.Rename("max_position_embeddings", "n_positions")
	r.Rename("num_attention_heads", "n_head")
	r.Rename("num_hidden_layers", "n_layer")
	r.Defaults(`{"vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024, "bos_token_id": 50256, "eos_token_id": 50256}`)

	c.Vocab = r.Size("vocab_size", 0, config.MaxVocab)
	c.Width = r.Size("n_embd", 0, config.MaxWidth)
	c.Layers = r.Size("n_layer", 0, config.MaxLayers)
	c.Heads = r.Size("n_head", 0, config.MaxHeads)
	c.KVHeads, c.HeadDim = c.Heads, c.Width/c.Heads
	c.MLP = r.Size("n_inner", min(4*c.Width, config.MaxWidth), config.MaxWidth)
	c.Context = r.Size("n_positions", 0, config.MaxContext)
	c.NormEps = r.Number("layer_norm_epsilon", 1e-5, 0, 1)
	c.Tied = r.Flag("tie_word_embeddings", true)
	c.Activation = readActivation(r, "activation_function", "gelu_new")
	c.QKVBias, c.OutBias, c.MLPBias = true, true, true
	c.AttentionDropout = r.Number("attn_pdrop", 0.1, 0, 1)
	c.EmbeddingDropout = r.Number("embd_pdrop", 0.1, 0, 1)
	c.ResidualDropout = r.Number("resid_pdrop", 0.1, 0, 1)
	c.PaddingRow, c.BOSToken, c.StopTokens = config.NoToken, r.Token("bos_token_id", c.Vocab), r.Tokens("eos_token_id", c.Vocab)
	f.scaleByHead, f.scaleByLayer = r.Flag("scale_attn_weights", true), r.Flag("scale_attn_by_inverse_layer_idx", false)
	if r.NoWindows(c.Layers); c.Width%c.Heads != 0 {
		r.Fail(fmt.Errorf("n_embd (%d) is not a multiple of n_head (%d)", c.Width, c.Heads))
	}
}

func (f *gpt2) Build(b Builder) Network {
	c := b.c
	tokens, positions := b.tokens("transformer.wte"), b.embedding("transformer.wpe", c.Context)
	blocks := b.blocks("transformer.h", func(b Builder) block {
		l := &preNormBlock{
			attentionNorm: b.layerNorm("ln_1"),
			attention:     b.attention(nil, b.conv1D("attn.c_attn", c.Width, 3*c.Width), b.conv1D("attn.c_proj", c.Width, c.Width)),
			mlpNorm:       b.layerNorm("ln_2"),
			mlp:           &plainMLP{b.conv1D("mlp.c_fc", c.Width, c.MLP), b.conv1D("mlp.c_proj", c.MLP, c.Width), activations[c.Activation]},
		}
		if !f.scaleByHead {
			l.attention.scale = 1
		}
		if f.scaleByLayer {
			l.attention.scale /= float64(b.layer + 1)
		}
		return l
	})
	m := b.stack(tokens, blocks, b.layerNorm("transformer.ln_f"))
	m.positions = positions
	return m
}

// conv1D is a linear layer whose weight is stored as [in, out].
func (b Builder) conv1D(name string, in, out int) *nn.Linear {
	l := &nn.Linear{Weight: b.param(b.init, out, in), Bias: b.param(tensor.Zeros, out)}
	b.list(name+".weight", Weight{Shape: []int{in, out}, Param: l.Weight, Linear: l, Transposed: true})
	b.list(name+".bias", Weight{Shape: []int{out}, Param: l.Bias})
	return b.finished(l)
}

func (b Builder) layerNorm(name string) nn.Layer {
	return &nn.LayerNorm{Weight: b.vector(name+".weight", b.c.Width, tensor.Ones), Bias: b.vector(name+".bias", b.c.Width, tensor.Zeros), Eps: b.c.NormEps}
}

// plainMLP has no gate.
type plainMLP struct {
	up, down nn.Layer
	activate nn.Func
}

func (m *plainMLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor { return m.down.Forward(m.activate(m.up.Forward(x))) })
}
