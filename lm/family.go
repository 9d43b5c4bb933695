package lm

import (
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Register makes [Load] know a model_type. For each such model it calls family, decodes config.json over the result
// with encoding/json, and builds that. So family returns a pointer to a new struct, with the defaults in it.
//
// Load itself reads vocab_size, the stop tokens, and max_position_embeddings, which it takes for a hard limit.
// Register panics if the type is already known.
func Register(modelType string, family func() Family) {
	err := arch.Register(modelType, func() arch.Family {
		f := family()
		return &arch.Outside{Settings: f, Layers: func(s *tensor.Scope, opts ...nn.Option) arch.Network { return network{f.Build(s, opts...)} }}
	})
	if err != nil {
		panic("lm.Register: " + err.Error())
	}
}

// Family is the config of a kind of model.
type Family interface {
	// Check refuses settings that Build would not honour. It is called before any weights are downloaded.
	Check() error
	// Build makes the layers, and hands opts on to the constructors of package nn, whose generator may be nil.
	// Each Param is then read from the tensor that has its name in nn.NamedParams, and no tensor may be left over.
	Build(s *tensor.Scope, opts ...nn.Option) Network
}

// Network is the layers of a model. Many goroutines may run it at once.
type Network interface {
	// Hidden maps ids, [batch, positions], to what the output layer reads, [batch, positions, width].
	Hidden(ids *tensor.Tensor, pass Pass) *tensor.Tensor
	// Output returns the layer that gives the logits. If it is an *nn.Linear, it is fused with the loss.
	Output() nn.Layer
	// NewCache returns an empty cache for each layer of attention, as nn.Attention's NewCache does.
	NewCache(s *tensor.Scope, batch, capacity int) []*nn.KVCache
}

// Pass tells a [Network] where its ids stand: they may follow others in a cache, or be several sequences end to end.
type Pass struct{ pass arch.Pass }

// Attention returns the pass for Apply of a layer's nn.Attention. Layers are numbered as NewCache gave them.
func (p Pass) Attention(layer int) nn.AttentionPass { return p.pass.Attention(layer) }

// Positions returns the position of each id in its sequence, as int64. It is a vector, the same for each row of the batch.
func (p Pass) Positions() *tensor.Tensor { return p.pass.Positions() }

// network is a Network as package arch runs it.
type network struct{ Network }

func (n network) Hidden(ids *tensor.Tensor, pass arch.Pass) *tensor.Tensor {
	return n.Network.Hidden(ids, Pass{pass})
}
