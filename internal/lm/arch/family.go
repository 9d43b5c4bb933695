// Package arch has the families of causal language models, one to a file: its config, its layers and its weights' names.
//
// To add a family, write a [Family] and give it a row in the table here. The other files are the parts that families share.
package arch

import (
	"fmt"
	"maps"
	"sync"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Family is a kind of model. A value of it holds the settings of one model that its config.Model lacks.
type Family interface {
	config.Format
	// Build makes the layers. The names of their fields are those of a saved optimizer's state, so they are for good.
	Build(b Builder) Network
}

// Network is the layers of a model.
type Network interface {
	// Hidden maps ids, [batch, positions], to what the output layer reads, [batch, positions, width].
	Hidden(ids *tensor.Tensor, pass Pass) *tensor.Tensor
	// Output maps that to a score for each token of the vocabulary.
	Output() nn.Layer
	// NewCache returns an empty cache for each layer.
	NewCache(s *tensor.Scope, batch, capacity int) []*nn.KVCache
}

// families are named by their model_type.
var families = map[string]func() Family{
	"gemma2":      func() Family { return new(gemma2) },
	"gemma3":      func() Family { return new(gemma3WithImages) },
	"gemma3_text": func() Family { return new(gemma3) },
	"gpt2":        func() Family { return new(gpt2) },
	"granite":     func() Family { return new(granite) },
	"llama":       func() Family { return new(llama) },
	"ministral":   func() Family { return new(ministral) },
	"mistral":     func() Family { return new(mistral) },
	"olmo2":       func() Family { return new(olmo2) },
	"phi3":        func() Family { return new(phi3) },
	"qwen2":       func() Family { return new(qwen2) },
	"qwen3":       func() Family { return new(qwen3) },
	"smollm3":     func() Family { return new(smolLM3) },
}

var familiesLock sync.Mutex

// Register adds a row to the table of families.
func Register(modelType string, family func() Family) error {
	familiesLock.Lock()
	defer familiesLock.Unlock()
	if families[modelType] != nil {
		return fmt.Errorf("there is already a family for the model_type %q", modelType)
	}
	families[modelType] = family
	return nil
}

func known() map[string]func() Family {
	familiesLock.Lock()
	defer familiesLock.Unlock()
	return maps.Clone(families)
}

// Load reads the config of the model in dir.
func Load(dir string) (*config.Model, error) { return config.Load(dir, known()) }

// Parse reads the text of a config.json.
func Parse(data []byte) (*config.Model, error) { return config.Parse(data, known()) }
