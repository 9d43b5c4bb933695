package generate

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// The model changes its RoPE after 40 positions, and must then read its text again.
const longPhi = `{"model_type": "phi3", "vocab_size": 50, "hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 8,
	"pad_token_id": null, "eos_token_id": null, "max_position_embeddings": 128, "original_max_position_embeddings": 40,
	"rope_scaling": {"type": "longrope", "short_factor": [1, 1], "long_factor": [3, 7]}}`

const tokens = (mostAhead + 1) * tokensForAStep

// withEagerSequence gives test a sequence that looks ahead on any device.
func withEagerSequence(t *testing.T, test func(t *testing.T, q *sequence)) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		m := arch.New(s, testenv.Must(arch.Parse([]byte(longPhi))), 1, dtype.Float64, nn.Normal(tensor.NewGenerator(1), 0.3))
		defer m.Release()
		q := newSequence(s, m, []int64{1, 2}, 45, Options{Tokens: tokens, Sampling: Sampling{Temperature: 1, TopP: 1}})
		defer q.abandon()
		q.looksAhead = true
		test(t, q)
	})
}

func TestLookingAheadGivesTheTokensOfAModelWithNoCache(t *testing.T) {
	withEagerSequence(t, func(t *testing.T, q *sequence) {
		plain, ids, ahead := newSampler(q.sampler.Sampling), slices.Clone(q.ids), 0
		for n := 1; n <= tokens; n++ {
			logits := q.model.Logits(q.model.Hidden(tensor.FromSlice(q.s, ids, 1, -1), arch.Pass{}).Select(1, -1))
			ids = append(ids, int64(plainDraw(plain, tensor.ToSlice[float64](logits)[:q.vocabulary])))
			if id, err := q.next(t.Context()); err != nil || id != ids[len(ids)-1] {
				t.Fatalf("it gives %d (%v), where the plain text is %v", id, err, ids)
			}
			ahead = max(ahead, len(q.started))
		}
		tensortest.Equal(t, "the most steps ahead", ahead, mostAhead)
		tensortest.Equal(t, "the steps past the end", len(q.started), 0)
	})
}

func TestAStepAheadFailsOnlyInItsTurn(t *testing.T) {
	withEagerSequence(t, func(t *testing.T, q *sequence) {
		testenv.Must(q.next(t.Context()))
		testenv.Must(q.next(t.Context()))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := q.next(ended); !errors.Is(err, context.Canceled) {
			t.Errorf("with a context that has ended, it gives %v", err)
		}
		q.model.Release()
		testenv.Must(q.next(t.Context()))
		if _, err := q.next(t.Context()); !errors.Is(err, tensor.ErrReleased) {
			t.Errorf("after the last token of a released model, it gives %v", err)
		}
	})
}
