package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxWordRunes bounds max_input_chars_per_word, whose square is the cost of a word.
const maxWordRunes = 1 << 10

// wordPiece takes the longest token that starts a word, and then the longest that continues it, again and again.
type wordPiece struct {
	starts, continuations map[string]int32
	unknown               int32 // stands for a whole word that is too long, or cannot be covered
	mostRunes             int
}

func newWordPiece(m modelJSON, vocab map[string]int32) (*wordPiece, error) {
	w := &wordPiece{starts: vocab, continuations: map[string]int32{}, mostRunes: m.MaxWordRunes}
	var ok bool
	if w.unknown, ok = vocab[m.Unknown]; !ok {
		return nil, fmt.Errorf("the vocab lacks the unk_token %.40q", m.Unknown)
	}
	if w.mostRunes > maxWordRunes {
		return nil, fmt.Errorf("max_input_chars_per_word is %d, over the limit of %d", w.mostRunes, maxWordRunes)
	}
	for entry, id := range vocab {
		if rest, ok := strings.CutPrefix(entry, m.Prefix); ok {
			w.continuations[rest] = id
		}
	}
	return w, nil
}

func (w *wordPiece) borrow() wordEncoder { return w }
func (w *wordPiece) giveBack()           {}

func (w *wordPiece) appendWord(ids []int64, word string) []int64 {
	start := len(ids)
	if utf8.RuneCountInString(word) > w.mostRunes {
		return append(ids, int64(w.unknown))
	}
	for table, end := w.starts, len(word); word != ""; {
		if id, ok := table[word[:end]]; ok {
			ids, table, word = append(ids, int64(id)), w.continuations, word[end:]
			end = len(word)
		} else if end--; end == 0 {
			return append(ids[:start], int64(w.unknown))
		}
	}
	return ids
}

// bertSteps are those of a BertNormalizer.
func (s *stage) bertSteps() (steps []normalizer) {
	if s.CleanText {
		steps = append(steps, func(text string) string { return strings.Map(cleanRune, text) })
	}
	if s.HandleChinese {
		steps = append(steps, spaceIdeographs)
	}
	if *cmp.Or(s.StripAccents, &s.Lowercase) {
		steps = append(steps, normalizers["NFD"], without(unicode.Mn))
	}
	if s.Lowercase {
		steps = append(steps, normalizers["Lowercase"])
	}
	return steps
}

func cleanRune(r rune) rune {
	switch {
	case r == '\t' || r == '\n' || r == '\r':
		return ' '
	case r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co):
		return -1
	case unicode.IsSpace(r):
		return ' '
	}
	return r
}

// ideographs are the blocks of which BERT makes a word of each character.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func spaceIdeographs(text string) string {
	spaced := make([]byte, 0, len(text))
	for _, r := range text {
		if unicode.Is(ideographs, r) {
			spaced = append(utf8.AppendRune(append(spaced, ' '), r), ' ')
		} else {
			spaced = utf8.AppendRune(spaced, r)
		}
	}
	return string(spaced)
}
