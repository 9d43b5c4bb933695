package hubtest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/slate/slate/internal/format/safetensors"
	"github.com/slate/slate/internal/lm/arch"
)

func TestRealModelsArriveWhole(t *testing.T) {
	for _, c := range []struct {
		name, embedding string
		stop            int
	}{
		{DistilGPT2, "transformer.wte.weight", 50256},
		{SmolLM2, "model.embed_tokens.weight", 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := Model(t, c.name)
			model, err := arch.Load(dir)
			if err != nil {
				t.Fatal(err)
			}
			weights, err := safetensors.OpenDir(dir)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = weights.Close() }()
			embedding, _ := weights.Lookup(c.embedding)
			if !slices.Equal(embedding.Shape, []int{model.Vocab, model.Width}) || !slices.Equal(model.StopTokens, []int{c.stop}) {
				t.Errorf("the embedding is %v, and the stop tokens are %v", embedding.Shape, model.StopTokens)
			}
			if _, err := os.Stat(filepath.Join(dir, "tokenizer.json")); err != nil {
				t.Error(err)
			}
		})
	}
}
