package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// model turns words into tokens. Each goroutine borrows an encoder of its own.
type model interface{ borrow() wordEncoder }

type wordEncoder interface {
	appendWord(ids []int64, word string) []int64
	giveBack()
}

type modelJSON struct {
	Type         string
	Vocab        json.RawMessage // other types of model give it other shapes
	Merges       json.RawMessage
	Dropout      float64
	Unknown      string `json:"unk_token"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	FuseUnknown  bool   `json:"fuse_unk"`
	ByteFallback bool   `json:"byte_fallback"`
	IgnoreMerges bool   `json:"ignore_merges"`
	MaxWordRunes int    `json:"max_input_chars_per_word"`
}

// isWordPiece also knows the old files that give no type.
func (m modelJSON) isWordPiece() bool {
	return m.Type == "WordPiece" || m.Type == "" && m.MaxWordRunes > 0
}

func (m modelJSON) check(byteLevel bool) error {
	switch {
	case m.isWordPiece() && byteLevel:
		return unsupported("model", "WordPiece after ByteLevel")
	case m.isWordPiece():
	case m.Type != "" && m.Type != "BPE":
		return unsupported("model", m.Type)
	case m.ByteFallback && byteLevel:
		return unsupported("BPE setting", "byte_fallback after ByteLevel")
	case m.Dropout != 0:
		return unsupported("BPE setting", "dropout")
	case m.Prefix != "":
		return unsupported("BPE setting", "continuing_subword_prefix")
	case m.Suffix != "":
		return unsupported("BPE setting", "end_of_word_suffix")
	}
	return nil
}

// setModel returns the vocabulary as the file spells it.
func (t *Tokenizer) setModel(m modelJSON, byteLevel bool) (vocab map[string]int32, err error) {
	if err := decodeJSON("the vocab of "+tokenizerFile, m.Vocab, &vocab); err != nil {
		return nil, err
	}
	if err := t.setVocabulary(vocab, byteLevel); err != nil {
		return nil, err
	}
	if m.isWordPiece() {
		t.model, err = newWordPiece(m, vocab)
		return vocab, err
	}
	merges, err := readMerges(m.Merges)
	if err != nil {
		return nil, err
	}
	b := newBPE(m, vocab, byteLevel)
	if err := b.setMerges(merges, vocab); err != nil {
		return nil, err
	}
	if t.model = b; !byteLevel && !m.IgnoreMerges {
		t.splitters = append(t.splitters, b.seams(merges))
	}
	return vocab, nil
}

func (t *Tokenizer) setVocabulary(vocab map[string]int32, byteLevel bool) error {
	if len(vocab) == 0 {
		return fmt.Errorf("%s has an empty vocab", tokenizerFile)
	}
	var size int32
	for entry, id := range vocab {
		if id < 0 || id >= maxVocabulary {
			return fmt.Errorf("the token %.40q has the id %d, outside 0 to %d", entry, id, maxVocabulary-1)
		}
		size = max(size, id+1)
	}
	t.tokens = make([]string, size)
	for entry, id := range vocab {
		if t.tokens[id] != "" {
			return fmt.Errorf("two tokens in %s have the id %d", tokenizerFile, id)
		}
		if t.tokens[id] = entry; byteLevel {
			t.tokens[id], _ = unspell(entry)
		}
	}
	return nil
}

func newBPE(m modelJSON, vocab map[string]int32, byteLevel bool) *bpe {
	b := &bpe{unknown: noID, fuse: m.FuseUnknown}
	b.mergers.New = func() any { return &merger{model: b, cache: map[string][]int32{}} }
	if id, ok := vocab[m.Unknown]; ok && m.Unknown != "" {
		b.unknown = id
	}
	for i, r := range byteRunes {
		b.byteIDs[i] = noID
		if id, ok := vocab[string(r)]; ok && byteLevel {
			b.byteIDs[i] = id
		}
	}
	switch {
	case !byteLevel:
		if b.setLetters(vocab, m.ByteFallback); m.IgnoreMerges {
			b.whole = vocab
		}
	case m.IgnoreMerges:
		b.whole = make(map[string]int32, len(vocab))
		for entry, id := range vocab {
			if text, spelled := unspell(entry); spelled {
				b.whole[text] = id
			}
		}
	}
	return b
}

// readMerges accepts both ["a b", ...] and [["a", "b"], ...].
func readMerges(raw json.RawMessage) ([][]string, error) {
	var pairs [][]string
	if opening, _, _ := bytes.Cut(raw, []byte(`"`)); bytes.Count(opening, []byte("[")) > 1 {
		err := decodeJSON("the merges of "+tokenizerFile, raw, &pairs)
		return pairs, err
	}
	var lines []string
	err := decodeJSON("the merges of "+tokenizerFile, raw, &lines)
	for _, line := range lines {
		if !strings.HasPrefix(line, "#version") {
			pairs = append(pairs, strings.Split(line, " "))
		}
	}
	return pairs, err
}

func (b *bpe) setMerges(pairs [][]string, vocab map[string]int32) error {
	b.merges = make(map[pair]merge, len(pairs))
	for rank, parts := range pairs {
		if len(parts) != 2 {
			return fmt.Errorf("merge %d of %s has %d parts, not 2", rank+1, tokenizerFile, len(parts))
		}
		left, hasLeft := vocab[parts[0]]
		right, hasRight := vocab[parts[1]]
		id, hasJoined := vocab[parts[0]+parts[1]]
		if !hasLeft || !hasRight || !hasJoined {
			return fmt.Errorf("merge %d of %s, %.40q, needs a token that the vocab lacks", rank+1, tokenizerFile, parts)
		}
		b.merges[pairOf(left, right)] = merge{int32(rank), id}
	}
	return nil
}
