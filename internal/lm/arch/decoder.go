package arch

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Decoder predicts each next token.
type Decoder struct {
	Config *config.Model

	tokens    *nn.Embedding
	positions *nn.Embedding // a family has these or rope
	rope      *nn.RoPE
	blocks    []*block
	norm      nn.Layer
	output    *nn.Linear
}

// Pass says how to run a model once. The zero Pass is plain evaluation.
type Pass struct {
	// Dropout draws the masks of the config's dropout, which is off if this is nil.
	Dropout *tensor.Generator
	// Checkpoint computes each block again in the backward, in place of keeping what it saves.
	Checkpoint bool
	// Cache holds the positions before these, and takes these too.
	Cache Cache
}

// Cache is the keys and values of each block.
type Cache []*nn.KVCache

// NewCache returns an empty cache for batch sequences of up to capacity tokens.
func (d *Decoder) NewCache(s *tensor.Scope, batch, capacity int) Cache {
	cache := make(Cache, len(d.blocks))
	for i, b := range d.blocks {
		cache[i] = b.attention.NewCache(s, batch, capacity)
	}
	return cache
}

func (c Cache) of(layer int) *nn.KVCache {
	if c == nil {
		return nil
	}
	return c[layer]
}

// Hidden maps ids, [batch, positions], to what the output layer reads, [batch, positions, width].
func (d *Decoder) Hidden(ids *tensor.Tensor, pass Pass) *tensor.Tensor {
	s := ids.Scope()
	run := s.Nest
	if pass.Checkpoint {
		run = s.Checkpoint
	}
	return s.Nest(func() *tensor.Tensor {
		x := d.embed(ids, pass)
		for _, b := range d.blocks {
			in := x
			x = run(func() *tensor.Tensor { return b.forward(in, pass) })
			in.Release()
		}
		return d.norm.Forward(x)
	})
}

func (d *Decoder) embed(ids *tensor.Tensor, pass Pass) *tensor.Tensor {
	s := ids.Scope()
	return s.Nest(func() *tensor.Tensor {
		x := d.tokens.Forward(ids)
		if d.positions != nil {
			x = x.Add(s.Use(d.positions.Weight).Narrow(0, pass.Cache.of(0).Len(), ids.Size(1)))
		}
		return pass.drop(x, d.Config.EmbeddingDropout)
	})
}

// Logits maps the result of Hidden to a score for each token of the vocabulary.
func (d *Decoder) Logits(hidden *tensor.Tensor) *tensor.Tensor { return d.output.Forward(hidden) }

// Loss returns the sum of the cross-entropies of targets, divided by count. A target of -100 adds nothing.
func (d *Decoder) Loss(ids, targets *tensor.Tensor, count int, pass Pass) *tensor.Tensor {
	return ids.Scope().Nest(func() *tensor.Tensor {
		return nn.LinearCrossEntropy(d.output, d.Hidden(ids, pass), targets, tensor.MeanOver(count))
	})
}

// Release frees the weights and the tables.
func (d *Decoder) Release() {
	for _, p := range nn.Params(d) {
		p.Release()
	}
	if d.rope != nil {
		d.rope.Release()
	}
}
