package config

import "math"

// Scaling is a rope_type: the way in which RoPE is stretched over a longer context.
type Scaling string

// The supported scalings.
const (
	Unscaled Scaling = "default"
	Linear   Scaling = "linear"
	Llama3   Scaling = "llama3"
	YaRN     Scaling = "yarn"
	LongRoPE Scaling = "longrope"
)

// RoPE describes rotary position embeddings.
type RoPE struct {
	Scaling   Scaling
	Base      float64
	Size      int     // how many of a head's elements turn, from its first
	Magnitude float64 // multiplies the cosines and sines

	// Llama3 and YaRN divide a frequency by Factor if it makes fewer than LowTurns turns in OriginalContext
	// positions, keep it if it makes more than HighTurns, and blend the two between. Linear divides them all.
	Factor              float64
	LowTurns, HighTurns float64
	OriginalContext     int
	Truncate            bool // YaRN's blend starts and ends at whole indices

	// LongRoPE divides each frequency by a factor of its own, from one of two lists.
	ShortFactors, LongFactors []float64
}

// IsLong reports whether a sequence is long enough to change the frequencies of all its positions.
func (p *RoPE) IsLong(length int) bool {
	return p != nil && p.Scaling == LongRoPE && length > p.OriginalContext
}

// Frequencies returns, for a sequence of some length, the angle per position by which elements i and i+Size/2 of a
// head turn. They are rounded to float32, as they were when the models were trained.
func (p *RoPE) Frequencies(length int) []float64 {
	frequencies := make([]float64, p.Size/2)
	for i := range frequencies {
		exponent := float32(2*i) / float32(p.Size)
		frequency := float64(1 / float32(math.Pow(p.Base, float64(exponent))))
		frequencies[i] = float64(float32(frequency * p.stretch(i, frequency, length)))
	}
	return frequencies
}

// stretch returns the factor on frequency i.
func (p *RoPE) stretch(i int, frequency float64, length int) float64 {
	var kept float64
	switch p.Scaling {
	case Unscaled:
		return 1
	case LongRoPE:
		if p.IsLong(length) {
			return 1 / p.LongFactors[i]
		}
		return 1 / p.ShortFactors[i]
	case Llama3:
		kept = ramp(float64(p.OriginalContext)*frequency/(2*math.Pi), p.LowTurns, p.HighTurns)
	case YaRN:
		first, last := p.indexOf(p.HighTurns), p.indexOf(p.LowTurns)
		if p.Truncate {
			first, last = math.Floor(first), math.Ceil(last)
		}
		kept = 1 - ramp(float64(i), max(first, 0), min(last, float64(p.Size-1)))
	}
	return kept + (1-kept)/p.Factor
}

// indexOf returns the place, among the frequencies, of one that would make so many turns in the original context.
func (p *RoPE) indexOf(turns float64) float64 {
	return float64(p.Size) * math.Log(float64(p.OriginalContext)/(2*math.Pi*turns)) / (2 * math.Log(p.Base))
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 {
	if low == high {
		high += 0.001
	}
	return min(max((x-low)/(high-low), 0), 1)
}
