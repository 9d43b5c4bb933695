package arch

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// gemma2 has norms on both sides of attention and the MLP, a window in every other layer, and soft caps on the scores and the logits.
type gemma2 struct {
	scale              float64 // of the scores
	scoreCap, logitCap float64 // 0 for none
}

func (f *gemma2) Read(r *config.Reader, c *config.Model) {
	r.Class("Gemma2ForCausalLM")
	r.Defaults(`{"vocab_size": 256000, "max_position_embeddings": 8192, "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}`)
	f.read(r, c, 2)
	c.RoPE, f.scoreCap = r.RoPE(c), r.PositiveOrNone("attn_logit_softcapping")
}

// read reads what the Gemmas share. The last of every so many layers does not slide.
func (f *gemma2) read(r *config.Reader, c *config.Model, every int) {
	r.Defaults(`{"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
		"head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096, "hidden_activation": "gelu_pytorch_tanh",
		"tie_word_embeddings": true, "bos_token_id": 2, "eos_token_id": 1, "pad_token_id": 0}`)
	if !r.Has("hidden_activation") {
		r.Reject("hidden_activation", "must name an activation")
	}
	readLikeLlama(r, c, "hidden_activation")
	readAttentionBias(r, c)
	f.scale, f.logitCap = 1/math.Sqrt(r.Positive("query_pre_attn_scalar", 0)), r.PositiveOrNone("final_logit_softcapping")
	c.Windows = r.Windows(c.Layers, r.Window(), func(layer int) bool { return (layer+1)%every != 0 })
}

func (f *gemma2) Build(b Builder) Network {
	return f.build(b, func(b Builder) *attention { return b.llamaAttention(b.c.RoPE) })
}

func (f *gemma2) build(b Builder, newAttention func(Builder) *attention) *stack {
	width := b.c.Width
	m := b.likeLlama(b.gemmaNorm, func(b Builder) block {
		a := newAttention(b)
		a.scale, a.softCap = f.scale, f.scoreCap
		return &gemmaBlock{
			attention: a, beforeAttention: b.gemmaNorm("input_layernorm", width), afterAttention: b.gemmaNorm("post_attention_layernorm", width),
			mlp: b.llamaMLP(), beforeMLP: b.gemmaNorm("pre_feedforward_layernorm", width), afterMLP: b.gemmaNorm("post_feedforward_layernorm", width),
		}
	})
	m.tokens = scaled{m.tokens, math.Sqrt(float64(width))}
	if f.logitCap != 0 {
		m.output = capped{m.output, f.logitCap}
	}
	return m
}

type gemmaBlock struct {
	attention                       *attention
	beforeAttention, afterAttention nn.Layer
	mlp, beforeMLP, afterMLP        nn.Layer
}

func (b *gemmaBlock) attend(x *tensor.Tensor, pass Pass) *tensor.Tensor {
	return b.attention.mix(b.beforeAttention.Forward(x), pass)
}

func (b *gemmaBlock) finish(x, mixed *tensor.Tensor, _ Pass) *tensor.Tensor {
	h := x.Add(b.afterAttention.Forward(b.attention.Out.Forward(mixed)))
	return h.Add(b.afterMLP.Forward(b.mlp.Forward(b.beforeMLP.Forward(h))))
}

// gemmaNorm is an RMS norm that multiplies by 1 + weight, which it adds up in float32.
type gemmaNorm struct {
	weight *tensor.Param
	eps    float64
}

func (b Builder) gemmaNorm(name string, width int) nn.Layer {
	return &gemmaNorm{b.vector(name+".weight", width, tensor.Zeros), b.c.NormEps}
}

func (n *gemmaNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	weight := x.Scope().UseUncast(n.weight)
	return x.RMSNorm(weight.To(dtype.Promote(weight.DType(), dtype.Float32)).AddScalar(1), n.eps)
}

// capped keeps a layer's results within ±limit.
type capped struct {
	nn.Layer
	limit float64
}

func (l capped) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.Layer.Forward(x).DivScalar(l.limit).Tanh().MulScalar(l.limit)
}
