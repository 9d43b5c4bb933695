package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is matched whole in the text, before words are split.
type addedToken struct {
	ID         int64  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // not next to a letter or a digit
	LStrip     bool   `json:"lstrip"`      // swallows the spaces before it
	RStrip     bool   `json:"rstrip"`      // swallows the spaces after it
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// addedSet finds the leftmost added token, and the longest of those that start there.
type addedSet struct {
	tokens  map[string]addedToken
	lengths [256][]int // of the tokens with each first byte, rising
	longest int
}

func (s *addedSet) add(text string, token addedToken) {
	if text == "" {
		return
	}
	if s.tokens == nil {
		s.tokens = map[string]addedToken{}
	}
	s.tokens[text] = token
	s.longest = max(s.longest, len(text))
	if at, found := slices.BinarySearch(s.lengths[text[0]], len(text)); !found {
		s.lengths[text[0]] = slices.Insert(s.lengths[text[0]], at, len(text))
	}
}

// prefix returns the token that a text, which is not empty, starts with. Its length is 0 if there is none.
func (s *addedSet) prefix(text string) (token addedToken, length int) {
	for _, n := range slices.Backward(s.lengths[text[0]]) {
		if n <= len(text) {
			if token, ok := s.tokens[text[:n]]; ok {
				return token, n
			}
		}
	}
	return addedToken{}, 0
}

// split reports the tokens in a text and the stretches between them, none of which is empty.
func (s *addedSet) split(text string, added func(id int64), plain func(string)) {
	done := 0
	for at := 0; at < len(text) && s.longest > 0; at++ {
		if s.lengths[text[at]] == nil {
			continue
		}
		token, length := s.prefix(text[at:])
		if length == 0 {
			continue
		}
		start, end := at, at+length
		at = end - 1
		if token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		if token.LStrip && start > done {
			start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		if start > done {
			plain(text[done:start])
		}
		added(token.ID)
		done = end
	}
	if done < len(text) {
		plain(text[done:])
	}
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	return isWordRune(last) || isWordRune(first)
}

// isWordRune is \w as Unicode's standard for regular expressions defines it.
func isWordRune(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control)
}

// AddedPrefix returns the length of the added token that text starts with, or 0.
func (t *Tokenizer) AddedPrefix(text string) int {
	if text == "" {
		return 0
	}
	_, raw := t.rawAdded.prefix(text)
	_, normalized := t.normalizedAdded.prefix(text)
	return max(raw, normalized)
}
