package config

import (
	"encoding/json"
	"fmt"
	"strings"
)

var presets = []struct {
	name                                               string
	layers, width, heads, kvHeads, mlp, vocab, context int
	ropeBase, initStd                                  float64
}{
	{"tiny", 4, 128, 4, 2, 384, 256, 2048, 10_000, 0.02},
	{"smollm2-135m", 30, 576, 9, 3, 1536, 49_152, 8192, 100_000, 1.0 / 24},
	{"llama-3.2-1b", 16, 2048, 32, 8, 8192, 128_256, 131_072, 500_000, 0.02},
}

// PresetNames lists the presets, smallest first.
func PresetNames() []string {
	var names []string
	for _, p := range presets {
		names = append(names, p.name)
	}
	return names
}

// Preset returns a Llama with tied embeddings, to be trained from random weights. It reads
// bytes as tokens, so it has no special ones.
func Preset(name string) (*Model, error) {
	for _, p := range presets {
		if p.name != name {
			continue
		}
		null := json.RawMessage("null")
		return &Model{
			Type:  Llama,
			Vocab: p.vocab, Width: p.width, Layers: p.layers, MLP: p.mlp, Context: p.context,
			Heads: p.heads, KVHeads: p.kvHeads, HeadDim: p.width / p.heads,
			Activation: SiLU, NormEps: 1e-5, InitStd: p.initStd, Tied: true,
			RoPE:       RoPE{Scaling: Unscaled, Base: p.ropeBase},
			PaddingRow: NoToken, BOSToken: NoToken,

			scaleByHeadDim: true,
			keys:           object{"bos_token_id": null, "eos_token_id": null},
		}, nil
	}
	return nil, fmt.Errorf("there is no preset %q: choose one of %s", name, strings.Join(PresetNames(), ", "))
}
