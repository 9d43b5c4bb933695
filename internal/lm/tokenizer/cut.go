package tokenizer

import (
	"slices"
	"unicode/utf8"
)

const (
	// cutContext is how far to either side of a cut the words are compared, beyond the longest added token.
	cutContext = 256
	// maxCutTrials keeps text with no good cut from costing more than tokenizing it would.
	maxCutTrials = 64
)

// Cut returns a place near the end of text, which may be any stretch of a longer one, such that the
// two sides have the tokens of the whole, under [Tokenizer.AppendPart]. It returns 0 if it finds none.
//
// A cut lies where one class of character gives way to another, where the patterns of byte-level
// models end a word whatever came earlier. It is then tried on the text around it, which
// rules out a cut that an added token, a normalizer or a prefixed space would feel.
func (t *Tokenizer) Cut(text []byte) int {
	if t.bytewise {
		return len(text)
	}
	margin := cutContext + 2*max(t.rawAdded.longest, t.normalizedAdded.longest)
	trials := 0
	for at := len(text) - margin; at > margin && trials < maxCutTrials; at-- {
		if !utf8.RuneStart(text[at]) {
			continue
		}
		before, _ := utf8.DecodeLastRune(text[:at])
		after, _ := utf8.DecodeRune(text[at:])
		if classOf(before) == classOf(after) {
			continue
		}
		trials++
		// The second start exposes a pattern that counts characters from far away.
		left, right := string(text[at-margin:at]), string(text[at:at+margin])
		if t.splitsAt(left, right) && t.splitsAt(left[cutContext/2+1:], right) {
			return at
		}
	}
	return 0
}

func (t *Tokenizer) splitsAt(left, right string) bool {
	type piece struct {
		word string
		id   int64
	}
	list := func(texts ...string) (pieces []piece, ok bool) {
		for i, text := range texts {
			if t.pieces(text, i > 0, func(word string, id int64) { pieces = append(pieces, piece{word, id}) }) != nil {
				return nil, false
			}
		}
		return pieces, true
	}
	apart, apartOK := list(left, right)
	whole, wholeOK := list(left + right)
	return apartOK && wholeOK && slices.Equal(apart, whole)
}
