package arch

import (
	"fmt"
	"strings"

	"github.com/slate/slate/internal/lm/config"
)

var presets = []struct {
	name                                               string
	layers, width, heads, kvHeads, mlp, vocab, context int
	ropeBase, initStd                                  float64
	tied                                               bool
}{
	{"tiny", 4, 128, 4, 2, 384, 256, 2048, 10_000, 0.02, true},
	{"smollm2-135m", 30, 576, 9, 3, 1536, 49_152, 8192, 100_000, 1.0 / 24, true},
	{"llama-3.2-1b", 16, 2048, 32, 8, 8192, 128_256, 131_072, 500_000, 0.02, true},
	{"llama-3.1-8b", 32, 4096, 32, 8, 14_336, 128_256, 131_072, 500_000, 0.02, false},
}

const presetJSON = `{
	"model_type": "llama", "num_hidden_layers": %d, "hidden_size": %d, "num_attention_heads": %d, "num_key_value_heads": %d,
	"intermediate_size": %d, "vocab_size": %d, "max_position_embeddings": %d, "rope_theta": %g, "initializer_range": %g,
	"rms_norm_eps": 1e-5, "tie_word_embeddings": %t, "bos_token_id": null, "eos_token_id": null
}`

// PresetNames lists the presets, smallest first.
func PresetNames() []string {
	var names []string
	for _, p := range presets {
		names = append(names, p.name)
	}
	return names
}

// Preset returns a Llama to be trained from random weights. It reads
// bytes as tokens, so it has no special ones.
func Preset(name string) (*config.Model, error) {
	for _, p := range presets {
		if p.name == name {
			return Parse(fmt.Appendf(nil, presetJSON, p.layers, p.width, p.heads, p.kvHeads, p.mlp, p.vocab, p.context, p.ropeBase, p.initStd, p.tied))
		}
	}
	return nil, fmt.Errorf("there is no preset %q: choose one of %s", name, strings.Join(PresetNames(), ", "))
}
