package tokenizer

import (
	"slices"
	"strings"
)

// noID marks a piece as a word for the model, and not an added token.
const noID = -1

// Append appends the ids of text, with no affixes. The text of an added token becomes that token.
// The only error is a pattern in tokenizer.json that takes too long to match.
func (t *Tokenizer) Append(ids []int64, text string) ([]int64, error) {
	return t.AppendPart(ids, text, false)
}

// AppendPart is Append for a part of a text that [Tokenizer.Cut] divided. A part that continues another gets no space before it.
func (t *Tokenizer) AppendPart(ids []int64, text string, continues bool) ([]int64, error) {
	if t.bytewise {
		ids = slices.Grow(ids, len(text))
		for i := range len(text) {
			ids = append(ids, int64(text[i]))
		}
		return ids, nil
	}
	m := t.model.borrow()
	defer m.giveBack()
	err := t.pieces(text, continues, func(word string, id int64) {
		if id == noID {
			ids = m.appendWord(ids, word)
		} else {
			ids = append(ids, id)
		}
	})
	return ids, err
}

// pieces yields the added tokens and the words of a text, in order.
func (t *Tokenizer) pieces(text string, continues bool, yield func(word string, id int64)) error {
	var failure error
	next := func(word string) { yield(word, noID) }
	for _, split := range slices.Backward(t.splitters) {
		after := next
		next = func(piece string) {
			if failure == nil {
				if err := split(piece, after); err != nil {
					failure = err
				}
			}
		}
	}
	first := true // nothing of the text has been yielded
	added := func(id int64) {
		first = false
		yield("", id)
	}
	t.rawAdded.split(text, added, func(plain string) {
		t.normalizedAdded.split(t.normalize(plain, first && continues), added, func(piece string) {
			if first && !continues && piece[0] != ' ' && !strings.HasPrefix(piece, t.firstMark) {
				piece = t.firstMark + piece
			}
			first = false
			next(piece)
		})
	})
	return failure
}

// Locate takes the ids that Append gave for text, and rising offsets into the text.
// It returns, for each offset, how many of the tokens lie wholly before it.
func (t *Tokenizer) Locate(text string, ids []int64, offsets []int) ([]int, error) {
	verbatim := t.spells(ids, text)
	counts := make([]int, len(offsets))
	count, covered := 0, 0
	for i, offset := range offsets {
		if !verbatim {
			// Bytes were changed or dropped, so measure what becomes of the text before the offset.
			before, err := t.Append(nil, text[:offset])
			if err != nil {
				return nil, err
			}
			offset = 0
			for _, id := range before {
				offset += len(t.tokens[id])
			}
		}
		for count < len(ids) && covered+len(t.tokens[ids[count]]) <= offset {
			covered += len(t.tokens[ids[count]])
			count++
		}
		counts[i] = count
	}
	return counts, nil
}

func (t *Tokenizer) spells(ids []int64, text string) bool {
	for _, id := range ids {
		token := t.tokens[id]
		if len(token) > len(text) || text[:len(token)] != token {
			return false
		}
		text = text[len(token):]
	}
	return text == ""
}
