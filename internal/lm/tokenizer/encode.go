package tokenizer

import "slices"

// noID marks a piece as a word for the model, and not an added token.
const noID = -1

// Append appends the ids of text, with no affixes. The text of an added token becomes that token.
// The only error is a pattern in tokenizer.json that takes too long to match.
func (t *Tokenizer) Append(ids []int64, text string) ([]int64, error) {
	if t.bytewise {
		ids = slices.Grow(ids, len(text))
		for i := range len(text) {
			ids = append(ids, int64(text[i]))
		}
		return ids, nil
	}
	m := t.model.mergers.Get().(*merger)
	defer t.model.mergers.Put(m)
	err := t.pieces(text, func(word string, id int64) {
		if id == noID {
			ids = m.appendWord(ids, word)
		} else {
			ids = append(ids, id)
		}
	})
	return ids, err
}

// pieces yields the added tokens and the words of a text, in order.
func (t *Tokenizer) pieces(text string, yield func(word string, id int64)) error {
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
	added := func(id int64) { yield("", id) }
	t.rawAdded.split(text, added, func(plain string) {
		t.normalizedAdded.split(t.normalize(plain), added, next)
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
