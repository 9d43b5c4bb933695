// Package generate continues a prompt with a language model, one token at a time.
package generate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/tensor"
)

// Options say how much to generate, and how to choose each token.
type Options struct {
	Tokens int     // the most to generate
	Stop   []int64 // any of these ends the text, and is no part of it
	Answer bool    // the text is one of its own, so it lacks the space that SentencePiece puts before a first word
	Sampling
}

// StopTokens returns the tokens with which a model ends a text or an answer.
func StopTokens(o *model.Origin) []int64 {
	var stop []int64
	for _, id := range o.Config.StopTokens {
		stop = append(stop, int64(id))
	}
	if id, ok := o.Tokenizer.EOS(); ok {
		stop = append(stop, id)
	}
	return stop
}

// Prompt returns the tokens of a text that is to be continued. An empty one starts where a text does.
func Prompt(tok *tokenizer.Tokenizer, text string) ([]int64, error) {
	_, suffix := tok.Affixes()
	ids, err := tok.Append(tok.Opening(text), text)
	if ids = append(ids, suffix...); err != nil || len(ids) > 0 {
		return ids, err
	}
	if id, ok := tok.BOS(); ok {
		return []int64{id}, nil
	}
	return tok.Encode("\n")
}

// Token is one step of a generation.
type Token struct {
	ID   int64
	Text string // the whole characters that it completes
	Stop bool   // it ends the text, and is no part of it
}

// Tokens gives yield each token that continues prompt, until that returns false. It never picks a token that the tokenizer lacks.
// If ctx ends, it returns that error after the token in hand.
func Tokens(ctx context.Context, s *tensor.Scope, m *arch.Decoder, tok *tokenizer.Tokenizer, prompt []int64, o Options, yield func(Token) bool) error {
	if len(prompt) == 0 {
		return errors.New("the prompt has no tokens")
	}
	text, choose, ids := tok.NewStream(), newSampler(o.Sampling), slices.Clone(prompt)
	if o.Answer {
		text.FromStart()
	}
	return s.Do(func() error {
		cache := m.NewCache(s, 1, len(prompt)+o.Tokens-1)
		for n := 1; n <= o.Tokens; n++ {
			logits, err := nextLogits(ctx, s, m, cache, ids)
			if err != nil {
				return err
			}
			var t Token
			if t.ID, err = choose.next(logits[:min(tok.Size(), len(logits))]); err != nil {
				return err
			}
			if t.Stop = slices.Contains(o.Stop, t.ID); !t.Stop {
				t.Text = text.Next(t.ID)
			}
			if t.Stop || n == o.Tokens {
				t.Text += text.Flush()
			}
			if !yield(t) || t.Stop {
				return nil
			}
			ids = append(ids, t.ID)
		}
		return nil
	})
}

// Text is Tokens that writes the text to w as it is made, and returns the number of its tokens.
func Text(ctx context.Context, w io.Writer, s *tensor.Scope, m *arch.Decoder, tok *tokenizer.Tokenizer, prompt []int64, o Options) (n int, err error) {
	var failure error
	err = Tokens(ctx, s, m, tok, prompt, o, func(t Token) bool {
		if _, failure = io.WriteString(w, t.Text); !t.Stop {
			n++
		}
		return failure == nil
	})
	return n, cmp.Or(err, failure)
}

// nextLogits adds to the cache those of ids that it lacks, and scores each token of the vocabulary as the next.
// It reads a long prompt in parts, which bounds both the memory and the wait once ctx has ended.
func nextLogits(ctx context.Context, s *tensor.Scope, m *arch.Decoder, cache *arch.Cache, ids []int64) (logits []float32, err error) {
	most := 8192
	if s.Device().IsCPU() {
		most = 512
	}
	m.Expect(cache, len(ids))
	for part := range slices.Chunk(ids[cache.Len():], most) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		before := cache.Len()
		s.Eval(func() { s.NoGrad(func() { logits = read(s, m, cache, part, before+len(part) == len(ids)) }) })
		if cache.Len() != before+len(part) {
			return nil, errors.New("the model's first layer did not add the tokens that it read to its cache")
		}
	}
	return logits, nil
}

// read adds ids to the cache, and returns the logits after them if they are wanted.
func read(s *tensor.Scope, m *arch.Decoder, cache *arch.Cache, ids []int64, wanted bool) (logits []float32) {
	s.Nest(func() *tensor.Tensor {
		if hidden := m.Hidden(tensor.FromSlice(s, ids, 1, len(ids)), arch.Pass{Cache: cache}); wanted {
			logits = tensor.ToSlice[float32](m.Logits(hidden.Select(1, -1)))
		}
		return nil
	})
	return logits
}
