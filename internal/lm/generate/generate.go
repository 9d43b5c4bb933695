// Package generate continues a prompt with a language model, one token at a time.
package generate

import (
	"context"
	"errors"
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
	text := tok.NewStream()
	if o.Answer {
		text.FromStart()
	}
	return s.Do(func() error {
		seq := newSequence(s, m, prompt, tok.Size(), o)
		defer seq.abandon()
		for n := 1; n <= o.Tokens; n++ {
			id, err := seq.next(ctx)
			if err != nil {
				return err
			}
			t := Token{ID: id, Stop: slices.Contains(o.Stop, id)}
			if !t.Stop {
				t.Text = text.Next(id)
			}
			if t.Stop || n == o.Tokens {
				t.Text += text.Flush()
			}
			if !yield(t) || t.Stop {
				return nil
			}
		}
		return nil
	})
}
