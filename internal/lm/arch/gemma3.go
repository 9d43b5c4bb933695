package arch

import (
	"strings"

	"github.com/slate/slate/internal/lm/config"
)

// gemma3 is Gemma 2 with norms on the queries and keys in place of the cap on their scores, and a second RoPE for the layers that slide.
type gemma3 struct {
	gemma2
	slidingRoPE *config.RoPE
}

func (f *gemma3) Read(r *config.Reader, c *config.Model) {
	r.Class("Gemma3ForCausalLM")
	r.Defaults(`{"vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6}`)
	f.read(r, c, r.Size("sliding_window_pattern", 6, config.MaxLayers)) // transformers has no use for attn_logit_softcapping here
	c.RoPE, f.slidingRoPE = r.TwoRoPEs(c)
	if f.slidingRoPE.Scaling == config.LongRoPE {
		r.Reject("rope_parameters", "Slate does not support longrope in sliding layers")
	}
}

func (f *gemma3) Build(b Builder) Network {
	return f.build(b, func(b Builder) *attention {
		rope := b.c.RoPE
		if b.c.Window(b.layer) > 0 {
			rope = f.slidingRoPE
		}
		a := b.llamaAttention(rope)
		a.QNorm, a.KNorm = b.gemmaNorm("self_attn.q_norm", b.c.HeadDim), b.gemmaNorm("self_attn.k_norm", b.c.HeadDim)
		return a
	})
}

// gemma3WithImages is the part for text of a Gemma 3 that also reads images. It is saved as a gemma3.
type gemma3WithImages struct{ gemma3 }

func (f *gemma3WithImages) Read(r *config.Reader, c *config.Model) {
	r.Enter("text_config", "gemma3_text", "bos_token_id", "eos_token_id", "tie_word_embeddings", "quantization_config", "quantization")
	f.gemma3.Read(r, c)
}

func (*gemma3WithImages) OwnName(stored string) (name string, isOwn bool) {
	if rest, ok := strings.CutPrefix(stored, "model.language_model."); ok {
		return "model." + rest, true
	}
	part, _, _ := strings.Cut(strings.TrimPrefix(stored, "model."), ".")
	return strings.TrimPrefix(stored, "language_model."), part != "vision_tower" && part != "multi_modal_projector"
}
