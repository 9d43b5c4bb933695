package data

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/slate/slate/internal/lm/chat"
	"github.com/slate/slate/internal/lm/tokenizer"
)

// encoder turns rows into tokens. It is safe for use by many goroutines.
type encoder struct {
	tok      *tokenizer.Tokenizer
	template func() (*chat.Template, error) // compiled at the first chat, so that other data does not depend on it
}

func newEncoder(tok *tokenizer.Tokenizer) *encoder {
	return &encoder{tok, sync.OnceValues(func() (*chat.Template, error) { return chat.New(tok) })}
}

// encode appends a row's tokens to ids, each as its complement (^id) if it does not count in the loss.
func (e *encoder) encode(ids []int64, r row) ([]int64, error) {
	if r.kind == documentRow {
		return e.document(ids, r)
	}
	encode := e.completion
	if r.kind == chatRow {
		encode = e.chat
	}
	example, answers, err := encode(r)
	if err != nil {
		return nil, err
	}
	start, learned := len(ids), false
	for _, answer := range answers {
		for i := len(ids) - start; i < answer.End; i++ {
			// Nothing comes before the first token to predict it from.
			if i >= answer.Start && i > 0 {
				ids, learned = append(ids, example[i]), true
			} else {
				ids = append(ids, ^example[i])
			}
		}
	}
	if !learned {
		return nil, errors.New("the example has no token to learn: give it a prompt and an answer")
	}
	return ids, nil // what follows the last answer cannot affect the loss
}

// completion tokenizes the prompt and the completion as one text, as the model will meet them.
// A token that spans both counts.
func (e *encoder) completion(r row) ([]int64, []chat.Span, error) {
	text := r.prompt + r.text
	ids, err := e.tok.Append(nil, text)
	if err != nil {
		return nil, nil, err
	}
	before, err := e.tok.Locate(text, ids, []int{len(r.prompt)})
	if err != nil {
		return nil, nil, err
	}
	prefix, _ := e.tok.Affixes()
	ids, err = e.finish(slices.Concat(prefix, ids), 0, text)
	return ids, []chat.Span{{Start: len(prefix) + before[0], End: len(ids)}}, err
}

func (e *encoder) chat(r row) ([]int64, []chat.Span, error) {
	template, err := e.template()
	if err != nil {
		return nil, nil, fmt.Errorf("the row is a chat, but %w: give --model an instruct model, or write the rows as prompt and completion", err)
	}
	return template.Encode(r.chat)
}

func (e *encoder) document(ids []int64, r row) ([]int64, error) {
	if !e.tok.IsBytes() {
		if err := checkUTF8(r.text, r.Line); err != nil {
			return nil, err
		}
	}
	start := len(ids)
	if !r.continues {
		prefix, _ := e.tok.Affixes()
		ids = append(ids, prefix...)
	}
	ids, err := e.tok.Append(ids, r.text)
	if err != nil || r.unended {
		return ids, err
	}
	return e.finish(ids, start, r.text)
}

// finish ends the text whose tokens are ids[start:] with the EOS token, or else with a newline, unless it ends so already.
func (e *encoder) finish(ids []int64, start int, text string) ([]int64, error) {
	_, suffix := e.tok.Affixes()
	ids = append(ids, suffix...)
	eos, ok := e.tok.EOS()
	switch {
	case ok && !slices.Contains(ids[max(start, len(ids)-1):], eos):
		return append(ids, eos), nil
	case !ok && !strings.HasSuffix(text, "\n"):
		return e.tok.Append(ids, "\n")
	}
	return ids, nil
}
