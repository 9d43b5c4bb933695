package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// Decode returns the text of ids, special tokens included, as valid UTF-8.
func (t *Tokenizer) Decode(ids []int64) string {
	var text strings.Builder
	stream := t.NewStream()
	for _, id := range ids {
		text.WriteString(stream.Next(id))
	}
	text.WriteString(stream.Flush())
	return text.String()
}

// Stream decodes ids one at a time. A token may end inside a character,
// so it holds back bytes until their character is complete.
type Stream struct {
	tokens []string
	held   []byte
}

// NewStream starts decoding a text.
func (t *Tokenizer) NewStream() *Stream { return &Stream{tokens: t.tokens} }

// Next returns the text that id completes. An id outside the vocabulary adds nothing, since
// a model's vocabulary may be the larger. Bytes that cannot be UTF-8 become U+FFFD.
func (s *Stream) Next(id int64) string {
	if id < 0 || id >= int64(len(s.tokens)) {
		return ""
	}
	rest := append(s.held, s.tokens[id]...)
	var text []byte
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		// Unicode recommends one U+FFFD for the whole of a character that breaks off.
		for r == utf8.RuneError && size < len(rest) && !utf8.FullRune(rest[:size+1]) {
			size++
		}
		text = utf8.AppendRune(text, r)
		rest = rest[size:]
	}
	s.held = rest
	return string(text)
}

// Flush ends the text, and returns U+FFFD if it ends inside a character.
func (s *Stream) Flush() string {
	if len(s.held) == 0 {
		return ""
	}
	s.held = nil
	return string(utf8.RuneError)
}
