// Package model builds the causal language models that a config describes, the Llama family and
// GPT-2, and moves their weights to and from transformers' files.
package model

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Model predicts each next token.
type Model struct {
	Config *config.Model

	tokens    *nn.Embedding
	positions *nn.Embedding // GPT-2 has these, and the others rope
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
func (m *Model) NewCache(s *tensor.Scope, batch, capacity int) Cache {
	cache := make(Cache, len(m.blocks))
	for i, b := range m.blocks {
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
func (m *Model) Hidden(ids *tensor.Tensor, pass Pass) *tensor.Tensor {
	s := ids.Scope()
	run := s.Nest
	if pass.Checkpoint {
		run = s.Checkpoint
	}
	return s.Nest(func() *tensor.Tensor {
		x := m.embed(ids, pass)
		for _, b := range m.blocks {
			in := x
			x = run(func() *tensor.Tensor { return b.forward(in, pass) })
			in.Release()
		}
		return m.norm.Forward(x)
	})
}

func (m *Model) embed(ids *tensor.Tensor, pass Pass) *tensor.Tensor {
	s := ids.Scope()
	return s.Nest(func() *tensor.Tensor {
		x := m.tokens.Forward(ids)
		if m.positions != nil {
			x = x.Add(s.Use(m.positions.Weight).Narrow(0, pass.Cache.of(0).Len(), ids.Size(1)))
		}
		return pass.drop(x, m.Config.EmbeddingDropout)
	})
}

// Logits maps the result of Hidden to a score for each token of the vocabulary.
func (m *Model) Logits(hidden *tensor.Tensor) *tensor.Tensor { return m.output.Forward(hidden) }

// Loss returns the sum of the cross-entropies of targets, divided by count. A target of -100 adds nothing.
func (m *Model) Loss(ids, targets *tensor.Tensor, count int, pass Pass) *tensor.Tensor {
	return ids.Scope().Nest(func() *tensor.Tensor {
		return nn.LinearCrossEntropy(m.output, m.Hidden(ids, pass), targets, tensor.MeanOver(count))
	})
}

// Release frees the weights and the tables.
func (m *Model) Release() {
	for _, p := range nn.Params(m) {
		p.Release()
	}
	if m.rope != nil {
		m.rope.Release()
	}
}
