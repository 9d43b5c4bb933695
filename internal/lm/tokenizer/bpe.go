package tokenizer

import (
	"strings"
	"sync"
)

const (
	maxCachedWords     = 1 << 15
	maxCachedWordBytes = 64
	// maxKeptSymbols keeps one giant word from pinning its buffers.
	maxKeptSymbols = 1 << 16
)

// bpe merges the bytes, or the characters, of a word into tokens: always the pair of lowest rank, and the leftmost among equals.
type bpe struct {
	byteIDs [256]int32     // noID for a byte that the vocabulary lacks
	letters map[rune]int32 // nil if it starts from bytes
	merges  map[pair]merge
	whole   map[string]int32 // with ignore_merges, the words that are tokens as they stand
	unknown int32            // stands for a byte that the vocabulary lacks; with noID the byte is dropped
	fuse    bool             // a run of such bytes makes one unknown token
	mergers sync.Pool
}

type pair uint64

func pairOf(left, right int32) pair { return pair(uint32(left))<<32 | pair(uint32(right)) }

type merge struct{ rank, id int32 }

// symbol is a token in a linked list. Its id is noID once it has merged into its left neighbour.
type symbol struct{ id, prev, next int32 }

// merger is one goroutine's buffers, and its memory of recent words.
type merger struct {
	model   *bpe
	symbols []symbol
	queue   candidates
	cache   map[string][]int32
}

func (b *bpe) borrow() wordEncoder { return b.mergers.Get().(*merger) }
func (m *merger) giveBack()        { m.model.mergers.Put(m) }

func (m *merger) appendWord(ids []int64, word string) []int64 {
	if id, ok := m.model.whole[word]; ok {
		return append(ids, int64(id))
	}
	tokens, ok := m.cache[word]
	if !ok {
		tokens = m.mergeWord(word)
		m.remember(word, tokens)
	}
	for _, id := range tokens {
		ids = append(ids, int64(id))
	}
	return ids
}

func (m *merger) remember(word string, tokens []int32) {
	if len(word) > maxCachedWordBytes {
		return
	}
	if len(m.cache) == maxCachedWords {
		clear(m.cache)
	}
	m.cache[strings.Clone(word)] = tokens // the clone lets go of the text around the word
}

// mergeWord takes time n log n in the length of the word.
func (m *merger) mergeWord(word string) []int32 {
	if m.symbols = m.symbols[:0]; m.model.letters != nil {
		m.startLetters(word)
	} else {
		m.startBytes(word)
	}
	symbols, count := m.symbols, len(m.symbols)
	for i := range count {
		m.offer(int32(i))
	}
	for len(m.queue) > 0 {
		rank, at := m.queue.pop()
		found, ok := m.mergeAt(at)
		if !ok || found.rank != rank {
			continue // one of the two has changed since it was offered
		}
		left := &symbols[at]
		right := &symbols[left.next]
		left.id, left.next, right.id = found.id, right.next, noID
		if int(left.next) < len(symbols) {
			symbols[left.next].prev = at
		}
		count--
		m.offer(left.prev)
		m.offer(at)
	}
	tokens := make([]int32, 0, count)
	for at := 0; at < len(symbols); at = int(symbols[at].next) {
		tokens = append(tokens, symbols[at].id)
	}
	if len(symbols) > maxKeptSymbols {
		m.symbols, m.queue = nil, nil
	}
	return tokens
}

func (m *merger) startBytes(word string) {
	afterMissing := false
	for i := range len(word) {
		id := m.model.byteIDs[word[i]]
		missing := id == noID
		if missing && (!afterMissing || !m.model.fuse) {
			id = m.model.unknown
		}
		afterMissing = missing
		m.push(id)
	}
}

func (m *merger) push(id int32) {
	if at := int32(len(m.symbols)); id != noID {
		m.symbols = append(m.symbols, symbol{id, at - 1, at + 1})
	}
}

// mergeAt looks up the merge of a symbol with its right neighbour.
func (m *merger) mergeAt(at int32) (merge, bool) {
	if at < 0 || m.symbols[at].id == noID || int(m.symbols[at].next) == len(m.symbols) {
		return merge{}, false
	}
	left := m.symbols[at]
	found, ok := m.model.merges[pairOf(left.id, m.symbols[left.next].id)]
	return found, ok
}

func (m *merger) offer(at int32) {
	if found, ok := m.mergeAt(at); ok {
		m.queue.push(found.rank, at)
	}
}

// candidates is a binary min-heap of rank and position in one word. container/heap would allocate for each.
type candidates []uint64

func (h *candidates) push(rank, at int32) {
	heap := append(*h, uint64(rank)<<32|uint64(at))
	for i := len(heap) - 1; i > 0 && heap[i] < heap[(i-1)/2]; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
	*h = heap
}

func (h *candidates) pop() (rank, at int32) {
	heap := *h
	top, last := heap[0], len(heap)-1
	heap[0] = heap[last]
	heap = heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if heap[i] <= heap[child] {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
	*h = heap
	return int32(top >> 32), int32(uint32(top))
}
