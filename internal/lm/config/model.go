// Package config reads and writes the config.json of a causal language model, as old and
// current versions of transformers do, and holds the presets.
//
// A missing key takes transformers' default. A setting that changes the maths in a way that
// [Model] cannot express is refused by name.
package config

import (
	"fmt"
	"math"
)

// The names of the files in a model's folder.
const (
	FileName           = "config.json"
	GenerationFileName = "generation_config.json"
)

// Type is a config's model_type.
type Type string

// The model types. Llama and Qwen2 differ only in what the fields of [Model] say.
const (
	Llama Type = "llama"
	Qwen2 Type = "qwen2"
	GPT2  Type = "gpt2"
)

// Activation is the function in the MLP, under transformers' name for it.
type Activation string

// The activations. The Llama family always has SiLU, and GPT-2 one of the others.
const (
	SiLU     Activation = "silu"
	GELU     Activation = "gelu"     // exact, with erf
	GELUTanh Activation = "gelu_new" // the approximation with tanh
	ReLU     Activation = "relu"
)

// NoToken stands for a token that a model does not have.
const NoToken = -1

// Model is all that is needed to build a model.
type Model struct {
	Type Type

	Vocab   int
	Width   int
	Layers  int
	Heads   int
	KVHeads int
	HeadDim int // Heads*HeadDim need not be Width
	MLP     int // the width inside the MLP
	Context int // the most positions: a hard limit for GPT-2, and advice under RoPE

	Activation Activation
	NormEps    float64
	InitStd    float64 // the standard deviation of fresh weights
	Tied       bool    // the output layer is the embedding
	RoPE       RoPE    // zero for GPT-2, which learns its positions

	QKVBias bool // on the query, key and value projections
	OutBias bool // on attention's output projection
	MLPBias bool

	AttentionDropout float64
	EmbeddingDropout float64 // GPT-2 only
	ResidualDropout  float64 // GPT-2 only

	// PaddingRow is the row of the embedding that a lookup gives no gradient, or NoToken.
	// It is pad_token_id in the Llama family; GPT-2 has none.
	PaddingRow int
	BOSToken   int   // or NoToken
	StopTokens []int // any of these ends generation

	scaleByHeadDim bool
	scaleByLayer   bool
	keys           object // of the file that was read
}

// AttentionScale returns the factor on the attention scores of a layer, counted from 0.
func (m *Model) AttentionScale(layer int) float64 {
	scale := 1.0
	if m.scaleByHeadDim {
		scale /= math.Sqrt(float64(m.HeadDim))
	}
	if m.scaleByLayer {
		scale /= float64(layer + 1)
	}
	return scale
}

// Limits, each well past the largest published model, which keep products of sizes in range.
const (
	maxFileBytes = 1 << 20
	maxVocab     = 1 << 24
	maxWidth     = 1 << 20
	maxLayers    = 1 << 12
	maxHeads     = 1 << 12
	maxHeadDim   = 1 << 14
	maxContext   = 1 << 30
	maxWeights   = 1 << 41
)

// checkShape checks how the sizes fit together, once each is known to be in range.
func (m *Model) checkShape() error {
	attention := 2 * (m.Heads + m.KVHeads) * m.HeadDim
	weights := m.Width * (m.Vocab + m.Layers*(attention+3*m.MLP))
	if m.Type == GPT2 {
		weights += m.Width * m.Context
	}
	switch {
	case m.Heads%m.KVHeads != 0:
		return fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", m.Heads, m.KVHeads)
	case m.Type == GPT2 && m.Width%m.Heads != 0:
		return fmt.Errorf("n_embd (%d) is not a multiple of n_head (%d)", m.Width, m.Heads)
	case m.Type != GPT2 && (m.HeadDim == 0 || m.HeadDim%2 != 0 || m.HeadDim > maxHeadDim):
		return fmt.Errorf("head_dim is %d, but must be even, from 2 to %d", m.HeadDim, maxHeadDim)
	case weights > maxWeights:
		return fmt.Errorf("the sizes come to about %d weights, over the limit of %d", weights, maxWeights)
	}
	return nil
}
