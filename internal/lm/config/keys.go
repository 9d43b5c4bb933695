package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An object is a JSON object whose values are kept as they were written.
type object map[string]json.RawMessage

// A Reader takes typed values from an object, and keeps the first error.
// To it, a null is a missing key.
type Reader struct {
	keys object
	err  error
}

func newReader(data []byte) (*Reader, error) {
	r := &Reader{}
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &r.keys)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil || r.keys == nil {
		return nil, errors.New("it is not a JSON object")
	}
	return r, nil
}

// Has reports whether the key is there, and not null.
func (r *Reader) Has(key string) bool {
	value, ok := r.keys[key]
	return ok && string(value) != "null"
}

// IsNull reports whether the key is there, and null.
func (r *Reader) IsNull(key string) bool { return string(r.keys[key]) == "null" }

// Fail keeps err if it is the first.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// Reject fails with the key, its value on one line, and why that will not do.
func (r *Reader) Reject(key, why string) {
	value := strings.Join(strings.Fields(string(r.keys[key])), " ")
	if value == "" {
		value = "missing"
	}
	r.Fail(fmt.Errorf("%s is %.80s, but %s", key, value, why))
}

func get[T any](r *Reader, key string, fallback T, kind string) T {
	if !r.Has(key) {
		return fallback
	}
	var value T
	if json.Unmarshal(r.keys[key], &value) != nil {
		r.Reject(key, "must be "+kind)
		return fallback
	}
	return value
}

// Flag reads a boolean.
func (r *Reader) Flag(key string, fallback bool) bool { return get(r, key, fallback, "true or false") }

// Text reads a string.
func (r *Reader) Text(key, fallback string) string { return get(r, key, fallback, "a string") }

func (r *Reader) child(key string) object { return get[object](r, key, nil, "an object") }

// Number reads one from low to high.
func (r *Reader) Number(key string, fallback, low, high float64) float64 {
	value := get(r, key, fallback, "a number")
	if value < low || value > high {
		r.Reject(key, fmt.Sprintf("must be from %g to %g", low, high))
	}
	return value
}

// Size falls back after an error too, so its result is always safe to compute with.
func (r *Reader) Size(key string, fallback, limit int) int {
	value := r.Whole(key, fallback)
	if r.Has(key) && (value < 1 || value > limit) {
		r.Reject(key, fmt.Sprintf("must be from 1 to %d", limit))
		return fallback
	}
	return value
}

// Tokens reads one id or a list of them, where null means none and not the default.
// Ids outside the vocabulary are left out: the model can neither read nor write them.
func (r *Reader) Tokens(key string, vocab int, fallback ...int) []int {
	var ids []int
	switch {
	case r.IsNull(key):
	case !r.Has(key):
		ids = slices.Clone(fallback)
	case r.keys[key][0] == '[':
		ids = get[[]int](r, key, nil, "a list of token ids")
	default:
		ids = []int{get(r, key, NoToken, "a token id")}
	}
	return slices.DeleteFunc(ids, func(id int) bool { return id < 0 || id >= vocab })
}

// Token reads one id, or gives [NoToken].
func (r *Reader) Token(key string, vocab, fallback int) int {
	return append(r.Tokens(key, vocab, fallback), NoToken)[0]
}

// Whole reads any integer.
func (r *Reader) Whole(key string, fallback int) int { return get(r, key, fallback, "a whole number") }

// Row reads a row of the embedding, or gives [NoToken]. As in PyTorch, -1 is the last.
func (r *Reader) Row(key string, vocab int) int {
	if !r.Has(key) {
		return NoToken
	}
	row := get(r, key, 0, "a token id")
	if row < -vocab || row >= vocab {
		r.Reject(key, "must be within vocab_size")
	}
	return (row + vocab) % vocab
}

// Rename moves a key's value, if it has one, over that of another.
func (r *Reader) Rename(from, to string) {
	if r.Has(from) {
		r.keys[to] = r.keys[from]
	}
	delete(r.keys, from)
}
