package generate

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// Sampling says how to draw a token from the model's scores. As in transformers, the temperature
// applies first, then TopK, and then TopP.
type Sampling struct {
	Temperature float64 // divides the scores; 0 always takes the likeliest token
	TopK        int     // keeps this many of the likeliest; 0 keeps all
	TopP        float64 // keeps the fewest of the likeliest whose probabilities add up to this; 1 keeps all
	Seed        uint64
}

type sampler struct {
	Sampling
	random *rand.Rand
	pool   []candidate // reused from token to token
}

type candidate struct {
	id     int
	weight float64 // a logit at first, and then in proportion to the probability
}

func newSampler(s Sampling) *sampler {
	// Not PCG, which does not mix its seed: from 0, the default, its first draw is 0.9999, and so the rarest of tokens.
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], s.Seed)
	return &sampler{Sampling: s, random: rand.New(rand.NewChaCha8(key))}
}

func (s *sampler) next(logits []float32) (int64, error) {
	top := slices.Max(logits) // NaN if any is
	if math.IsNaN(float64(top)) || math.IsInf(float64(top), 0) {
		return 0, errors.New("the model's scores are not finite: its weights are damaged, or its training diverged")
	}
	if s.Temperature == 0 {
		return int64(slices.Index(logits, top)), nil
	}
	pool := s.likeliest(logits)
	for i := range pool {
		pool[i].weight = math.Exp((pool[i].weight - float64(top)) / s.Temperature)
	}
	if s.TopP < 1 {
		pool = nucleus(pool, s.TopP)
	}
	return int64(pool[reach(pool, s.random.Float64()*total(pool))].id), nil
}

// likeliest returns the TopK best tokens. It sorts only those that beat the worst of the best so far.
func (s *sampler) likeliest(logits []float32) []candidate {
	pool, floor := s.pool[:0], math.Inf(-1)
	cut := func(above int) {
		if s.TopK > 0 && len(pool)-s.TopK > above {
			sortByWeight(pool)
			pool, floor = pool[:s.TopK], pool[s.TopK-1].weight
		}
	}
	for id, logit := range logits {
		if float64(logit) > floor {
			pool = append(pool, candidate{id, float64(logit)})
			cut(s.TopK)
		}
	}
	cut(0)
	s.pool = pool
	return pool
}

// nucleus returns the fewest of the likeliest candidates that hold the share p of the weight.
func nucleus(pool []candidate, p float64) []candidate {
	sum := total(pool)
	// All the candidates below this, together, weigh less than what is left out: they need no sorting.
	floor := (1 - p) * sum / float64(len(pool))
	pool = slices.DeleteFunc(pool, func(c candidate) bool { return c.weight < floor })
	sortByWeight(pool)
	return pool[:reach(pool, p*sum)+1]
}

// reach returns the first place at which the weights add up to amount.
func reach(pool []candidate, amount float64) int {
	for i, c := range pool {
		if amount -= c.weight; amount <= 0 {
			return i
		}
	}
	return len(pool) - 1
}

func total(pool []candidate) (sum float64) {
	for _, c := range pool {
		sum += c.weight
	}
	return sum
}

func sortByWeight(pool []candidate) {
	slices.SortFunc(pool, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id)) })
}
