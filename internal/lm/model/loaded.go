package model

import (
	"sync"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/chat"
	"github.com/slate/slate/tensor"
)

// Loaded is a model in memory, with what it started from. It converts to an lm.Model, which has none of these methods.
type Loaded struct {
	decoder  *arch.Decoder
	origin   *Origin                        `slate:"-"`
	template func() (*chat.Template, error) `slate:"-"`
	device   tensor.Device                  `slate:"-"`
	dtype    dtype.DType
}

// Load is [Origin.Build] for a model that stays with its origin.
func (o *Origin) Load(s *tensor.Scope, positions int, d dtype.DType, seed uint64) (*Loaded, error) {
	decoder, err := o.Build(s, positions, d, seed)
	if err != nil {
		return nil, err
	}
	return &Loaded{decoder, o, sync.OnceValues(func() (*chat.Template, error) { return chat.New(o.Tokenizer) }), s.Device(), d}, nil
}

// Decoder returns its layers.
func (m *Loaded) Decoder() *arch.Decoder { return m.decoder }

// Origin returns its config and its tokenizer.
func (m *Loaded) Origin() *Origin { return m.origin }

// Template returns its chat template.
func (m *Loaded) Template() (*chat.Template, error) { return m.template() }

// Device returns where its weights are.
func (m *Loaded) Device() tensor.Device { return m.device }

// DType returns the type of its weights.
func (m *Loaded) DType() dtype.DType { return m.dtype }
