package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

// This file has what SentencePiece's BPE adds: it starts from characters and not bytes, and writes a space as a mark.

func byteToken(b byte) string { return fmt.Sprintf("<0x%02X>", b) }

// setLetters takes the characters of a vocabulary, and with fallback the tokens that stand for the bytes of any other.
func (b *bpe) setLetters(vocab map[string]int32, fallback bool) {
	b.letters = map[rune]int32{}
	for entry, id := range vocab {
		if r, size := utf8.DecodeRuneInString(entry); size > 0 && size == len(entry) {
			b.letters[r] = id
		}
	}
	for i := range b.byteIDs {
		if id, ok := vocab[byteToken(byte(i))]; ok && fallback {
			b.byteIDs[i] = id
		}
	}
}

// startLetters follows tokenizers, in which an unknown token waits for the next known character.
func (m *merger) startLetters(word string) {
	b, waiting := m.model, false
	flush := func() {
		if waiting {
			m.push(b.unknown)
		}
		waiting = false
	}
	for _, r := range word {
		if id, ok := b.letters[r]; ok {
			flush()
			m.push(id)
			continue
		}
		before, letter := len(m.symbols), string(r)
		for i := range len(letter) {
			m.push(b.byteIDs[letter[i]])
		}
		if len(m.symbols) < before+len(letter) {
			if m.symbols = m.symbols[:before]; !b.fuse {
				flush()
			}
			waiting = true
		}
	}
	flush()
}

// seams returns a splitter that cuts text between characters that no merge joins, which changes no token.
// Such a model may take a whole text for one word, which could be neither remembered nor read in parts.
func (b *bpe) seams(merges [][]string) splitter {
	joined := map[pair]bool{}
	for _, parts := range merges {
		last, _ := utf8.DecodeLastRuneInString(parts[0])
		first, _ := utf8.DecodeRuneInString(parts[1])
		joined[pairOf(last, first)] = true
	}
	return func(text string, yield func(string)) error {
		start, previous, knownBefore := 0, rune(0), false
		for at, r := range text {
			_, known := b.letters[r] // any other becomes tokens that are spelled otherwise
			if known && knownBefore && !joined[pairOf(previous, r)] {
				yield(text[start:at])
				start = at
			}
			previous, knownBefore = r, known
		}
		yield(text[start:])
		return nil
	}
}

// prependScheme says which stretches of text get a mark before them: "always", "first" or "never".
func (s *stage) prependScheme() string {
	if s.AddPrefixSpace != nil && !*s.AddPrefixSpace {
		return "never"
	}
	return cmp.Or(s.PrependScheme, "always")
}

// metaspace leaves the scheme "first" to [Tokenizer.pieces], which knows where a text starts.
func (s *stage) metaspace() (splitter, error) {
	mark, always := s.Replacement, s.prependScheme() == "always"
	r, size := utf8.DecodeRuneInString(mark)
	if size == 0 || size < len(mark) {
		return nil, unsupported("Metaspace replacement", mark)
	}
	split, err := splitBy(findRunes(func(other rune) bool { return other == r }), "MergedWithNext", false)
	return func(text string, yield func(string)) error {
		if text = strings.ReplaceAll(text, " ", mark); always && !strings.HasPrefix(text, mark) {
			text = mark + text
		}
		if s.Split == nil || *s.Split {
			return split(text, yield)
		}
		yield(text)
		return nil
	}, err
}
