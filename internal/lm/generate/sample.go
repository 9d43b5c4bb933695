package generate

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/tensor"
)

// Sampling says how to draw a token from the model's scores. As in transformers, the temperature
// applies first, then TopK, and then TopP.
type Sampling struct {
	Temperature float64 // divides the scores; 0 always takes the likeliest token
	TopK        int     // keeps this many of the likeliest; 0 keeps all
	TopP        float64 // keeps the fewest of the likeliest whose probabilities add up to this; 1 keeps all
	Seed        uint64
}

// scoresInARow is how many scores one program of the device sums.
const scoresInARow = 1024

// sampler chooses tokens on the device. Only the random numbers come from the host, so a seed means the same everywhere.
type sampler struct {
	Sampling
	random *rand.Rand
}

func newSampler(s Sampling) *sampler {
	// Not PCG, which does not mix its seed: from 0, the default, its first draw is 0.9999, and so the rarest of tokens.
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], s.Seed)
	return &sampler{Sampling: s, random: rand.New(rand.NewChaCha8(key))}
}

// choose writes two integers to choice: a token for a vector of logits, and whether the largest of those is finite.
func (c *sampler) choose(choice, logits *tensor.Tensor) {
	s, count := logits.Scope(), logits.Size(0)
	form := kernels.DrawForm{Greedy: c.Temperature == 0}
	if c.TopK > 0 && !form.Greedy {
		count = min(count, c.TopK)
	}
	form.Nucleus = c.TopP < 1 && !form.Greedy
	var order []*tensor.Tensor
	if form.Sorted = form.Nucleus || count < logits.Size(0); form.Sorted {
		sorted, ids := logits.TopK(0, count)
		logits, order = sorted, append(order, ids)
	}
	rows := layout.CeilDiv(count, scoresInARow)
	if missing := rows*scoresInARow - count; missing > 0 {
		logits = tensor.Cat(0, logits, tensor.Full(s, logits.DType(), math.Inf(-1), missing))
	}
	scores := logits.Reshape(rows, scoresInARow)
	peaks, sums := tensor.Empty(s, dtype.Float64, rows), tensor.Empty(s, dtype.Float64, rows)
	tensor.Launch(kernels.WeighScores(form.Greedy).With("temperature", c.Temperature), scores, peaks, sums)
	draw := kernels.Draw(form).With("temperature", c.Temperature).With("share", c.TopP).With("uniform", c.random.Float64())
	tensor.Launch(draw, append([]*tensor.Tensor{choice.Select(0, 0), choice.Select(0, 1), scores, peaks, sums}, order...)...)
}
