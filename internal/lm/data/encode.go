package data

import (
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/tokenizer"
)

// encoder turns records into tokens. It is safe for use by many goroutines.
type encoder struct {
	tok *tokenizer.Tokenizer
}

func newEncoder(tok *tokenizer.Tokenizer) *encoder { return &encoder{tok: tok} }

// encode appends a record's tokens to ids, each as its complement (^id) if it does not count in the loss.
func (e *encoder) encode(ids []int64, r record) ([]int64, error) { return e.document(ids, r) }

func (e *encoder) document(ids []int64, r record) ([]int64, error) {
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
