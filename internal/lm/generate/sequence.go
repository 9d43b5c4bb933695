package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/tensor"
)

var core = bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]()

// sequence is a text that a model is continuing. A token is chosen on the device and can be fed back there,
// so a GPU is given the next step before the host has read the last, and never waits for it.
type sequence struct {
	s       *tensor.Scope
	model   *arch.Decoder
	cache   *arch.Cache
	sampler *sampler
	choices int     // the tokens from 0 up to this may be chosen
	prompt  int     // its length
	ids     []int64 // the prompt, and the tokens that the host has read

	looksAhead bool
	ahead      *step // that was started before the last was read, or nil
}

// step is the choice of one token, which the device may still be making.
type step struct {
	choice *tensor.Tensor // see sampler.choose
	read   func() []int64
	err    error // that kept it from starting
}

func newSequence(s *tensor.Scope, m *arch.Decoder, prompt []int64, choices int, o Options) *sequence {
	return &sequence{
		s: s, model: m, cache: m.NewCache(s, 1, len(prompt)+o.Tokens-1),
		sampler: newSampler(o.Sampling), choices: choices, prompt: len(prompt), ids: slices.Clone(prompt), looksAhead: !s.Device().IsCPU(),
	}
}

// next returns the next token. If more may be wanted, it may start on the one after.
func (q *sequence) next(ctx context.Context, more bool) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	now := q.ahead
	if q.ahead = nil; now == nil {
		now = q.catchUp(ctx)
	}
	if now.err != nil {
		return 0, now.err
	}
	defer now.choice.Release()
	// The first token is not kept waiting, since the step after it may have kernels to compile.
	if length := len(q.ids) + 1; more && q.looksAhead && len(q.ids) > q.prompt && q.model.Serves(q.cache, length) {
		q.model.Expect(q.cache, length)
		q.ahead = q.start(func() *tensor.Tensor { return now.choice.Narrow(0, 0, 1).Unsqueeze(0) })
	}
	choice := now.read()
	if choice[1] == 0 {
		return 0, errors.New("the model's scores are not finite: its weights are damaged, or its training diverged")
	}
	q.ids = append(q.ids, choice[0])
	return choice[0], nil
}

// abandon ends a step whose token is not wanted.
func (q *sequence) abandon() {
	if ahead := q.ahead; ahead != nil && ahead.err == nil {
		_ = q.s.Do(func() error { // nor is its failure
			ahead.read()
			return nil
		})
	}
}

// catchUp adds to the cache the ids that it lacks, and starts the step after them.
// It reads a long prompt in parts, which bounds both the memory and the wait once ctx has ended.
func (q *sequence) catchUp(ctx context.Context) *step {
	most := 8192
	if q.s.Device().IsCPU() {
		most = 512
	}
	q.model.Expect(q.cache, len(q.ids))
	for {
		rest := q.ids[q.cache.Len():]
		part := func() *tensor.Tensor { return tensor.FromSlice(q.s, rest[:min(len(rest), most)], 1, -1) }
		if len(rest) <= most {
			return q.start(part)
		}
		err := q.feed(part, func(*tensor.Tensor) {})
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return &step{err: err}
		}
	}
}

// start adds ids to the cache, and has the device choose the token after them.
func (q *sequence) start(ids func() *tensor.Tensor) *step {
	choice := tensor.Empty(q.s, dtype.Int64, 2)
	if err := q.feed(ids, func(hidden *tensor.Tensor) {
		logits := q.model.Logits(hidden.Select(1, -1)).Select(0, 0)
		q.sampler.choose(choice, logits.Narrow(0, 0, min(q.choices, logits.Size(0))))
	}); err != nil {
		return &step{err: err}
	}
	return &step{choice: choice, read: core.ReadLater(choice)}
}

// feed adds ids to the cache, and shows use what the model makes of them.
func (q *sequence) feed(ids func() *tensor.Tensor, use func(hidden *tensor.Tensor)) error {
	return q.s.Do(func() (err error) {
		q.s.Eval(func() {
			q.s.NoGrad(func() {
				part, before := ids(), q.cache.Len()
				hidden := q.model.Hidden(part, arch.Pass{Cache: q.cache})
				if q.cache.Len() != before+part.Size(1) {
					err = errors.New("the model's first layer did not add the tokens that it read to its cache")
					return
				}
				use(hidden)
			})
		})
		return err
	})
}
