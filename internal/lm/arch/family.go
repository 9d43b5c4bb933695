// Package arch has the families of causal language models, one to a file: its config, its layers and its weights' names.
//
// To add a family, write a [Family] and give it a row in the table here. The other files are the parts that families share.
package arch

import (
	"github.com/slate/slate/internal/lm/config"
)

// Family is a kind of model.
type Family interface {
	config.Format
	// Build makes the layers. The names of their fields are those of a saved optimizer's state, so they are for good.
	Build(b Builder) *Decoder
	// Weights lists the tensors of a checkpoint, the token embedding first, and without the output layer.
	Weights(c *config.Model) []Weight
}

// families are named by their model_type.
var families = map[string]Family{
	"gpt2":  gpt2{},
	"llama": llama{},
	"qwen2": qwen2{},
}

// Load reads the config of the model in dir.
func Load(dir string) (*config.Model, error) { return config.Load(dir, families) }

// Parse reads the text of a config.json.
func Parse(data []byte) (*config.Model, error) { return config.Parse(data, families) }
