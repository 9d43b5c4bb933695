package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Decode returns the text of ids, special tokens included, as valid UTF-8.
func (t *Tokenizer) Decode(ids []int64) string {
	var text strings.Builder
	stream := t.NewStream().FromStart()
	for _, id := range ids {
		text.WriteString(stream.Next(id))
	}
	text.WriteString(stream.Flush())
	return text.String()
}

// Stream decodes ids one at a time. A token may end inside a character,
// so it holds back bytes until their character is complete.
type Stream struct {
	tok     *Tokenizer
	held    []byte
	atStart bool
}

// NewStream starts decoding what continues a text, so unlike Decode it keeps the space before a first word.
func (t *Tokenizer) NewStream() *Stream { return &Stream{tok: t} }

// FromStart makes the next id the first of a text, and returns s.
func (s *Stream) FromStart() *Stream {
	s.atStart = true
	return s
}

// Next returns the text that id completes. An id outside the vocabulary adds nothing, since
// a model's vocabulary may be the larger. Bytes that cannot be UTF-8 become U+FFFD.
func (s *Stream) Next(id int64) string {
	if id < 0 || id >= int64(s.tok.Size()) {
		return ""
	}
	rest := append(s.held, s.tok.tokens[id]...)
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
	first := s.atStart
	if s.held, s.atStart = rest, false; first && s.tok.trimFirst != nil {
		return s.tok.trimFirst(string(text))
	}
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

// setDecoder turns each token from its spelling into its bytes, once and for all. Those of a byte-level vocabulary are bytes already.
func (t *Tokenizer) setDecoder(root *stage, byteLevel bool) error {
	stages, fused := root.flatten(), false
	if len(stages) == 0 && !byteLevel {
		stages = []*stage{{Type: "WordPiece", Prefix: "\xff"}} // tokenizers puts a space between any two tokens
	}
	for _, s := range stages {
		var respell func(string) string
		switch {
		case byteLevel != (s.Type == "ByteLevel"):
			return unsupported("decoder", s.Type)
		case byteLevel:
		case s.Type == "Fuse":
			fused = true
		case s.Type == "ByteFallback":
			respell = fallbackByte
		case s.Type == "Replace" && s.Pattern.String != "":
			respell = strings.NewReplacer(s.Pattern.String, s.Content).Replace
		case s.Type == "Strip" && fused && s.Start == 1 && s.Stop == 0:
			t.trimFirst = func(text string) string { return strings.TrimPrefix(text, s.Content) }
		case s.Type == "Metaspace":
			if respell = strings.NewReplacer(s.Replacement, " ").Replace; s.prependScheme() != "never" {
				t.trimFirst = strings.NewReplacer(" ", "").Replace
			}
		case s.Type == "WordPiece":
			respell, t.trimFirst = s.joinPiece, func(text string) string { return strings.TrimPrefix(text, " ") }
		default:
			return unsupported("decoder", s.Type)
		}
		for id := 0; id < len(t.tokens) && respell != nil; id++ {
			t.tokens[id] = respell(t.tokens[id])
		}
	}
	return nil
}

func fallbackByte(token string) string {
	if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
	}
	return token
}

var cleanUp = strings.NewReplacer(" .", ".", " ?", "?", " !", "!", " ,", ",", " n't", "n't", " 'm", "'m", " 's", "'s", " 've", "'ve", " 're", "'re")

// joinPiece puts a space before a token that starts a word.
func (s *stage) joinPiece(token string) string {
	token, continues := strings.CutPrefix(token, s.Prefix)
	if !continues {
		token = " " + token
	}
	if s.Cleanup {
		return cleanUp.Replace(token)
	}
	return token
}
