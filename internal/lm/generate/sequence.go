package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/tensor"
)

var core = bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]()

const (
	// mostAhead is how many steps a GPU may be given beyond the token that the host is reading. They carry it over the host's pauses.
	mostAhead = 5
	// Those after a stop are wasted, so it gets one more only for so many tokens that have been wanted.
	tokensForAStep = 16
)

// sequence is a text that a model is continuing. A token is chosen on the device and can be fed back there,
// so a GPU is given the next steps before the host has read the last, and does not wait for it.
type sequence struct {
	s          *tensor.Scope
	model      *arch.Decoder
	cache      *arch.Cache
	sampler    *sampler
	vocabulary int // the tokens from 0 up to this may be chosen
	looksAhead bool

	ids         []int64 // the prompt, and the tokens that the host has read
	prompt, end int     // how many ids there are at first, and at most
	started     []step  // whose tokens the host has yet to read
	// choices has a row for each of those in turn: see sampler.choose. As one buffer, it lets each step repeat the addresses of the last.
	choices *tensor.Tensor
}

// step is the choice of one token, which the device may still be making.
type step struct {
	read func() []int64
	err  error // that kept it from starting
}

func newSequence(s *tensor.Scope, m *arch.Decoder, prompt []int64, vocabulary int, o Options) *sequence {
	return &sequence{
		s: s, model: m, cache: m.NewCache(s, 1, len(prompt)+o.Tokens-1), sampler: newSampler(o.Sampling),
		vocabulary: vocabulary, looksAhead: !s.Device().IsCPU(),
		ids: slices.Clone(prompt), prompt: len(prompt), end: len(prompt) + o.Tokens, choices: tensor.Empty(s, dtype.Int64, mostAhead+1, 2),
	}
}

// next returns the next token, and may start on some after it.
func (q *sequence) next(ctx context.Context) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if len(q.started) == 0 {
		q.started = append(q.started, q.catchUp(ctx))
	}
	for q.mayLookAhead() {
		length := len(q.ids) + len(q.started)
		q.model.Expect(q.cache, length)
		q.started = append(q.started, q.start(func() *tensor.Tensor { return q.choiceAt(length-1).Narrow(0, 0, 1).Unsqueeze(0) }))
	}
	now := q.started[0]
	if q.started = slices.Delete(q.started, 0, 1); now.err != nil {
		return 0, now.err
	}
	choice := now.read()
	if choice[1] == 0 {
		return 0, errors.New("the model's scores are not finite: its weights are damaged, or its training diverged")
	}
	q.ids = append(q.ids, choice[0])
	return choice[0], nil
}

// mayLookAhead reports whether to start another step. The first token is not kept waiting, since the step after it may have kernels to compile.
func (q *sequence) mayLookAhead() bool {
	length, ahead := len(q.ids)+len(q.started), layout.CeilDiv(len(q.ids)-q.prompt, tokensForAStep)
	return q.looksAhead && len(q.started) <= min(ahead, mostAhead) && length < q.end &&
		q.started[len(q.started)-1].err == nil && q.model.Serves(q.cache, length)
}

func (q *sequence) choiceAt(position int) *tensor.Tensor {
	return q.choices.Select(0, position%q.choices.Size(0))
}

// abandon ends the steps whose tokens are not wanted.
func (q *sequence) abandon() {
	for _, unwanted := range q.started {
		if unwanted.err == nil {
			_ = q.s.Do(func() error { // nor is a failure
				unwanted.read()
				return nil
			})
		}
	}
}

// catchUp adds to the cache the ids that it lacks, and starts the step after them.
// It reads a long prompt in parts, which bounds both the memory and the wait once ctx has ended.
func (q *sequence) catchUp(ctx context.Context) step {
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
			return step{err: err}
		}
	}
}

// start adds ids to the cache, and has the device choose the token after them.
func (q *sequence) start(ids func() *tensor.Tensor) step {
	choice := q.choiceAt(len(q.ids) + len(q.started))
	if err := q.feed(ids, func(hidden *tensor.Tensor) {
		logits := q.model.Logits(hidden.Select(1, -1)).Select(0, 0)
		q.sampler.choose(choice, logits.Narrow(0, 0, min(q.vocabulary, logits.Size(0))))
	}); err != nil {
		return step{err: err}
	}
	read := core.ReadLater(choice)
	return step{read: func() []int64 {
		defer choice.Release()
		return read()
	}}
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
