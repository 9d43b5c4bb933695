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
// trained with them so rounded. A model without RoPE has none.
func (m *Model) InverseFrequencies() []float32 {
	if m.LearnsPositions() {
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

// RoPE follows transformers' precedence: rope_scaling over rope_parameters, and what is
// inside them over the keys beside them.
func (r *Reader) RoPE(context int) RoPE {
	const tiny, huge = 1e-6, 1e15
	key := "rope_scaling"
	if len(r.child(key)) == 0 {
		key = "rope_parameters"
	}
	inner := &Reader{keys: r.child(key)}
	if inner.Has("full_attention") { // given by layer type, of which only this one is supported
		inner.keys = inner.child("full_attention")
	}
	typeKey := "rope_type"
	if !inner.Has(typeKey) {
		typeKey = "type"
	}
	p := RoPE{
		Scaling: Scaling(inner.Text(typeKey, string(Unscaled))),
		Base:    inner.Number("rope_theta", r.Number("rope_theta", 10000, 1, huge), 1, huge),
	}
	switch p.Scaling {
	case Unscaled:
	case Linear:
		p.Factor = inner.Number("factor", 0, tiny, huge)
	case Llama3:
		const original = "original_max_position_embeddings" // the one key where outside wins
		p.Factor = inner.Number("factor", 0, tiny, huge)
		p.LowTurns = inner.Number("low_freq_factor", 0, tiny, huge)
		p.HighTurns = inner.Number("high_freq_factor", 0, tiny, huge)
		p.OriginalContext = r.Size(original, inner.Size(original, context, MaxContext), MaxContext)
		if p.HighTurns <= p.LowTurns {
			inner.Reject("high_freq_factor", "must be above low_freq_factor")
		}
	default:
		inner.Reject(typeKey, "Slate supports default, linear and llama3")
	}
	for _, level := range []*Reader{r, inner} {
		if get(level, "partial_rotary_factor", 1.0, "a number") != 1 {
			level.Reject("partial_rotary_factor", "Slate rotates only whole heads")
		}
	}
	if inner.err != nil {
		r.Fail(fmt.Errorf("in %s, %w", key, inner.err))
	}
	return p
}
