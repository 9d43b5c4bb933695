// Package generate continues a prompt with a language model, one token at a time.
package generate

import (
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

// Text writes the continuation of prompt to w as it is made, and returns the number of its tokens.
// It never picks a token that the tokenizer lacks. If ctx ends, it returns that error after the token in hand.
func Text(ctx context.Context, w io.Writer, s *tensor.Scope, m *arch.Decoder, tok *tokenizer.Tokenizer, prompt []int64, o Options) (n int, err error) {
	if len(prompt) == 0 {
		return 0, errors.New("the prompt has no tokens")
	}
	text, choose := tok.NewStream(), newSampler(o.Sampling)
	err = s.Do(func() error {
		cache := m.NewCache(s, 1, len(prompt)+o.Tokens-1)
		for unread := prompt; n < o.Tokens && ctx.Err() == nil; n++ {
			id, err := choose.next(nextLogits(s, m, cache, unread, tok.Size()))
			if err != nil || slices.Contains(o.Stop, id) {
				return err
			}
			if _, err := io.WriteString(w, text.Next(id)); err != nil {
				return err
			}
			unread = []int64{id}
		}
		return ctx.Err()
	})
	if err == nil {
		_, err = io.WriteString(w, text.Flush())
	}
	return n, err
}

// nextLogits adds ids to the cache, and scores each of the first few tokens of the vocabulary as the next.
func nextLogits(s *tensor.Scope, m *arch.Decoder, cache arch.Cache, ids []int64, vocab int) (logits []float32) {
	s.NoGrad(func() {
		s.Nest(func() *tensor.Tensor {
			hidden := m.Hidden(tensor.FromSlice(s, ids, 1, len(ids)), arch.Pass{Cache: cache})
			logits = tensor.ToSlice[float32](m.Logits(hidden.Select(1, -1)).Narrow(1, 0, vocab))
			return nil
		})
	})
	return logits
}
