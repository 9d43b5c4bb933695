package arch

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Outside is a family that a program brings. Its weights have the names that nn.NamedParams gives them.
type Outside struct {
	// Settings takes the keys of config.json, as encoding/json gives them, and may then refuse them.
	Settings interface{ Check() error }
	// Layers makes them, and hands the options on to their constructors.
	Layers func(s *tensor.Scope, opts ...nn.Option) Network
}

// Read takes of the config only what the loop around a model needs. Its positions are a hard limit, since nothing says otherwise.
func (f *Outside) Read(r *config.Reader, c *config.Model) {
	c.Vocab, c.Heads, c.KVHeads = r.Size("vocab_size", 0, config.MaxVocab), 1, 1
	c.Context = r.Size("max_position_embeddings", config.MaxContext, config.MaxContext)
	c.BOSToken, c.StopTokens = r.Token("bos_token_id", c.Vocab), r.Tokens("eos_token_id", c.Vocab)
	if r.Decode(f.Settings) {
		r.Fail(f.Settings.Check())
	}
}

// Build implements [Family].
func (f *Outside) Build(b Builder) Network {
	network := f.Layers(b.s, nn.DType(b.dtype), nn.Init(b.init))
	for _, p := range nn.NamedParams(network) {
		b.list(p.Name, Weight{Ties: p.Aliases, Shape: p.Param.Shape(), Param: p.Param})
	}
	return network
}
