package config

import (
	"fmt"
	"math"
)

// Scaling is a rope_type: the way in which RoPE is stretched over a longer context.
type Scaling string

// The supported scalings.
const (
	Unscaled Scaling = "default"
	Linear   Scaling = "linear"
	Llama3   Scaling = "llama3"
)

// RoPE describes rotary position embeddings. Its JSON is a config's rope_parameters.
type RoPE struct {
	Scaling Scaling `json:"rope_type"`
	Base    float64 `json:"rope_theta"`
	Factor  float64 `json:"factor,omitempty"`

	// Under Llama3, a frequency is divided by Factor if it makes fewer than LowTurns turns
	// in OriginalContext positions, and kept if it makes more than HighTurns.
	LowTurns        float64 `json:"low_freq_factor,omitempty"`
	HighTurns       float64 `json:"high_freq_factor,omitempty"`
	OriginalContext int     `json:"original_max_position_embeddings,omitempty"`
}

// InverseFrequencies returns, for each i below HeadDim/2, the angle per position by which
// elements i and i+HeadDim/2 of a head turn. They are float32 because the models were
// trained with them so rounded. GPT-2 has none.
func (m *Model) InverseFrequencies() []float32 {
	if m.Type == GPT2 {
		return nil
	}
	frequencies := make([]float32, m.HeadDim/2)
	for i := range frequencies {
		exponent := float32(2*i) / float32(m.HeadDim)
		frequency := 1 / float32(math.Pow(m.RoPE.Base, float64(exponent)))
		frequencies[i] = float32(m.RoPE.scale(float64(frequency)))
	}
	return frequencies
}

func (p RoPE) scale(frequency float64) float64 {
	switch p.Scaling {
	case Linear:
		return frequency / p.Factor
	case Llama3:
		turns := float64(p.OriginalContext) * frequency / (2 * math.Pi)
		kept := min(max((turns-p.LowTurns)/(p.HighTurns-p.LowTurns), 0), 1)
		return frequency * (kept + (1-kept)/p.Factor)
	}
	return frequency
}

// readRoPE follows transformers' precedence: rope_scaling over rope_parameters, and what is
// inside them over the keys beside them.
func readRoPE(outer *reader, context int) RoPE {
	const tiny, huge = 1e-6, 1e15
	key := "rope_scaling"
	if len(outer.child(key)) == 0 {
		key = "rope_parameters"
	}
	r := &reader{keys: outer.child(key)}
	if r.has("full_attention") { // given by layer type, of which only this one is supported
		r.keys = r.child("full_attention")
	}
	typeKey := "rope_type"
	if !r.has(typeKey) {
		typeKey = "type"
	}
	p := RoPE{
		Scaling: Scaling(r.text(typeKey, string(Unscaled))),
		Base:    r.number("rope_theta", outer.number("rope_theta", 10000, 1, huge), 1, huge),
	}
	switch p.Scaling {
	case Unscaled:
	case Linear:
		p.Factor = r.number("factor", 0, tiny, huge)
	case Llama3:
		const original = "original_max_position_embeddings" // the one key where outside wins
		p.Factor = r.number("factor", 0, tiny, huge)
		p.LowTurns = r.number("low_freq_factor", 0, tiny, huge)
		p.HighTurns = r.number("high_freq_factor", 0, tiny, huge)
		p.OriginalContext = outer.size(original, r.size(original, context, maxContext), maxContext)
		if p.HighTurns <= p.LowTurns {
			r.reject("high_freq_factor", "must be above low_freq_factor")
		}
	default:
		r.reject(typeKey, "Slate supports default, linear and llama3")
	}
	for _, level := range []*reader{outer, r} {
		if get(level, "partial_rotary_factor", 1.0, "a number") != 1 {
			level.reject("partial_rotary_factor", "Slate rotates only whole heads")
		}
	}
	if r.err != nil {
		outer.fail(fmt.Errorf("in %s, %w", key, r.err))
	}
	return p
}
