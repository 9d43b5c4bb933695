// Package config reads and writes the config.json of a causal language model, as old and
// current versions of transformers do. Package arch says which keys each family has.
//
// A missing key takes transformers' default. A setting that changes the maths in a way that
// [Model] cannot express is refused by name.
package config

import "fmt"

// The names of the files in a model's folder.
const (
	FileName           = "config.json"
	GenerationFileName = "generation_config.json"
)

// Format is how a family of models spells its config. Each model has a Format of its own, which keeps the settings that only its family has.
type Format interface {
	// Read sets all of m but Type and InitStd, and rejects what the family's layers cannot do.
	Read(r *Reader, m *Model)
}

// NoToken stands for a token that a model does not have.
const NoToken = -1

// Model is what all families' configs say.
type Model struct {
	Type   string // its model_type
	Format Format

	Vocab   int
	Width   int
	Layers  int
	Heads   int
	KVHeads int
	HeadDim int // Heads*HeadDim need not be Width
	MLP     int // the width inside the MLP
	Context int // the most positions: a hard limit if they are learned, and advice under RoPE

	Activation string // under transformers' name for it
	Gated      bool   // the MLP multiplies its activation by a second product
	NormEps    float64
	InitStd    float64 // the standard deviation of fresh weights
	Tied       bool    // the output layer is the embedding
	RoPE       *RoPE   // nil if positions are learned
	// Windows says how many positions each layer sees, its own among them, or 0 for all. It is nil if the family has no windows.
	Windows []int

	QKVBias bool // on the query, key and value projections
	OutBias bool // on attention's output projection
	MLPBias bool

	AttentionDropout float64
	EmbeddingDropout float64
	ResidualDropout  float64

	// PaddingRow is the row of the embedding that a lookup gives no gradient, or NoToken.
	PaddingRow int
	BOSToken   int   // or NoToken
	StopTokens []int // any of these ends generation

	keys object // of the file that was read
}

// LearnsPositions reports whether the model has an embedding of Context positions, in place of RoPE.
func (m *Model) LearnsPositions() bool { return m.RoPE == nil }

// Window returns how many positions a layer sees, or 0 for all.
func (m *Model) Window(layer int) int {
	if m.Windows == nil {
		return 0
	}
	return m.Windows[layer]
}

// Limits, each well past the largest published model, which keep products of sizes in range.
const (
	maxFileBytes = 1 << 20
	MaxVocab     = 1 << 24
	MaxWidth     = 1 << 20
	MaxLayers    = 1 << 12
	MaxHeads     = 1 << 12
	MaxHeadDim   = 1 << 14
	MaxContext   = 1 << 30
	maxWeights   = 1 << 41
)

// checkShape checks how the sizes fit together, once each is known to be in range.
func (m *Model) checkShape() error {
	attention := 2 * (m.Heads + m.KVHeads) * m.HeadDim
	weights := m.Width * (m.Vocab + m.Layers*(attention+3*m.MLP))
	if m.LearnsPositions() {
		weights += m.Width * m.Context
	}
	switch {
	case m.Heads%m.KVHeads != 0:
		return fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", m.Heads, m.KVHeads)
	case weights > maxWeights:
		return fmt.Errorf("the sizes come to about %d weights, over the limit of %d", weights, maxWeights)
	}
	return nil
}
