package generate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSharesOfDraws(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p))+50)
	}
	for sampling, want := range map[Sampling][]float64{
		{Temperature: 0, TopP: 1}:                      {0, 1, 0, 0, 0},
		{Temperature: 1, TopP: 1}:                      {0.1, 0.4, 0, 0.2, 0.3},
		{Temperature: 0.5, TopP: 1}:                    {1. / 30, 16. / 30, 0, 4. / 30, 9. / 30},
		{Temperature: 1e-300, TopP: 1}:                 {0, 1, 0, 0, 0},
		{Temperature: 1, TopP: 1, TopK: 2}:             {0, 4. / 7, 0, 0, 3. / 7},
		{Temperature: 1, TopP: 1, TopK: math.MaxInt}:   {0.1, 0.4, 0, 0.2, 0.3},
		{Temperature: 1, TopP: 0.75}:                   {0, 4. / 9, 0, 2. / 9, 3. / 9},
		{Temperature: 1, TopP: 1e-30}:                  {0, 1, 0, 0, 0},
		{Temperature: 1, TopP: 0.75, TopK: 3, Seed: 7}: {0, 4. / 7, 0, 0, 3. / 7},
	} {
		const draws = 10_000
		s, got := newSampler(sampling), make([]float64, len(logits))
		for range draws {
			id, err := s.next(logits)
			if err != nil {
				t.Fatal(err)
			}
			got[id] += 1.0 / draws
		}
		if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) < 0.02 && (g == 0) == (w == 0) }) {
			t.Errorf("%+v draws %.3f, want %.3f", sampling, got, want)
		}
	}
}

func TestTheDefaultSeedStartsWithALikelyToken(t *testing.T) {
	logits := []float32{0, 5, 0} // the ends have less than 1% each
	if id, err := newSampler(Sampling{Temperature: 1, TopP: 1}).next(logits); id != 1 || err != nil {
		t.Errorf("it draws token %d (%v), want 1", id, err)
	}
}

func TestLikeliestAgreesWithSorting(t *testing.T) {
	logits := make([]float32, 1000)
	for i, rank := range rand.New(rand.NewPCG(1, 2)).Perm(len(logits)) {
		logits[i] = float32(rank)
	}
	for _, k := range []int{1, 7, 499, 999} {
		pool := newSampler(Sampling{TopK: k}).likeliest(logits)
		if len(pool) != k || slices.ContainsFunc(pool, func(c candidate) bool { return logits[c.id] < float32(len(logits)-k) }) {
			t.Errorf("the best %d are %v", k, pool)
		}
	}
}

func TestScoresThatAreNotFinite(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		if _, err := newSampler(Sampling{}).next([]float32{1, float32(bad)}); err == nil {
			t.Errorf("a score of %v was accepted", bad)
		}
	}
}
