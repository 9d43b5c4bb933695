package generate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// draw returns the next token, and whether the scores are finite.
func draw(c *sampler, logits *tensor.Tensor) (id int, finite bool) {
	s := logits.Scope()
	s.Nest(func() *tensor.Tensor {
		choice := tensor.Empty(s, dtype.Int64, 2)
		c.choose(choice, logits)
		read := core.ReadLater(choice)()
		id, finite = int(read[0]), read[1] == 1
		return nil
	})
	return id, finite
}

// plainDraw says what a seed means. The candidates are in the order of their ids, unless some are left out for being unlikely.
func plainDraw(c *sampler, logits []float64) int {
	top := slices.Max(logits)
	if c.Temperature == 0 {
		return slices.Index(logits, top)
	}
	ids := make([]int, len(logits))
	for id := range ids {
		ids[id] = id
	}
	if cut := c.TopK > 0 && c.TopK < len(ids); cut || c.TopP < 1 {
		if slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) }); cut {
			ids = ids[:c.TopK]
		}
	}
	reach := func(share float64) int {
		sums, sum := make([]float64, len(ids)), 0.0
		for i, id := range ids {
			sum += math.Exp((logits[id] - top) / c.Temperature)
			sums[i] = sum
		}
		return slices.IndexFunc(sums, func(x float64) bool { return x >= share*sum })
	}
	ids = ids[:reach(c.TopP)+1]
	return ids[reach(c.random.Float64())]
}

func TestDrawsAreThoseOfThePlainForm(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		random := rand.New(rand.NewPCG(1, 2))
		for i, size := range []int{1, 5, 2*scoresInARow + 77} {
			scores := make([]float64, size)
			for id := range scores {
				if scores[id] = 50 + 3*random.NormFloat64(); id%7 == 3 || id/scoresInARow == 1 && i%2 == 0 && id%2 == 0 {
					scores[id] = math.Inf(-1)
				}
			}
			logits := tensor.FromSlice(s, scores).To([]dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16}[i]) // the last has ties
			scores = tensor.ToSlice[float64](logits)
			for _, sampling := range []Sampling{
				{TopP: 1}, {TopP: 0.5, TopK: 3}, {Temperature: 0.8, TopP: 1}, {Temperature: 9, TopP: 1, Seed: 7}, {Temperature: 1e-300, TopP: 1},
				{Temperature: 1, TopP: 1, TopK: 2}, {Temperature: 9, TopP: 1, TopK: scoresInARow + 1}, {Temperature: 1, TopP: 1, TopK: math.MaxInt},
				{Temperature: 9, TopP: 0.95}, {Temperature: 1, TopP: 1e-30}, {Temperature: 2, TopP: 0.75, TopK: 40},
			} {
				ours, plain := newSampler(sampling), newSampler(sampling)
				for n := range 12 {
					if got, finite := draw(ours, logits); got != plainDraw(plain, scores) || !finite {
						t.Fatalf("draw %d of %+v among %d is %d (finite: %t), unlike the plain form's", n, sampling, size, got, finite)
					}
				}
			}
		}
	})
}

func TestSharesOfDraws(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		logits := tensor.FromSlice(s, []float32{0.1, 0.4, 0, 0.2, 0.3}).Log().AddScalar(50)
		for sampling, want := range map[Sampling][]float64{
			{Temperature: 0.5, TopP: 1}:                    {1. / 30, 16. / 30, 0, 4. / 30, 9. / 30},
			{Temperature: 1, TopP: 0.75}:                   {0, 4. / 9, 0, 2. / 9, 3. / 9},
			{Temperature: 1, TopP: 0.75, TopK: 3, Seed: 7}: {0, 4. / 7, 0, 0, 3. / 7},
		} {
			const draws = 500
			c, got := newSampler(sampling), make([]float64, len(want))
			for range draws {
				id, _ := draw(c, logits)
				got[id] += 1.0 / draws
			}
			if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) < 0.06 && (g == 0) == (w == 0) }) {
				t.Errorf("%+v draws %.3f, want %.3f", sampling, got, want)
			}
		}
	})
}

func TestTheDefaultSeedStartsWithALikelyToken(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		logits := tensor.FromSlice(s, []float32{0, 5, 0}) // the ends have less than 1% each
		if id, _ := draw(newSampler(Sampling{Temperature: 1, TopP: 1}), logits); id != 1 {
			t.Errorf("it draws token %d, want 1", id)
		}
	})
}

// The token is fed back before the host has seen that it is bad, so it must exist.
func TestScoresThatAreNotFiniteAreReportedWithAToken(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, scores := range [][]float64{{1, math.NaN(), 2}, {1, math.Inf(1), 2}, slices.Repeat([]float64{math.Inf(-1)}, 3)} {
			for _, sampling := range []Sampling{{TopP: 1}, {Temperature: 1, TopP: 1}, {Temperature: 1, TopP: 0.5, TopK: 2}} {
				if id, finite := draw(newSampler(sampling), tensor.FromSlice(s, scores)); finite || id < 0 || id >= len(scores) {
					t.Errorf("%+v draws %d from %v (finite: %t)", sampling, id, scores, finite)
				}
			}
		}
	})
}
