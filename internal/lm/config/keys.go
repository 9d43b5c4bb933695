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

// A reader takes typed values from an object, and keeps the first error.
// To it, a null is a missing key.
type reader struct {
	keys object
	err  error
}

func newReader(data []byte) (*reader, error) {
	r := &reader{}
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &r.keys)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil || r.keys == nil {
		return nil, errors.New("it is not a JSON object")
	}
	return r, nil
}

func (r *reader) has(key string) bool {
	value, ok := r.keys[key]
	return ok && string(value) != "null"
}

func (r *reader) isNull(key string) bool { return string(r.keys[key]) == "null" }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// reject fails with the key, its value on one line, and why that will not do.
func (r *reader) reject(key, why string) {
	value := strings.Join(strings.Fields(string(r.keys[key])), " ")
	if value == "" {
		value = "missing"
	}
	r.fail(fmt.Errorf("%s is %.80s, but %s", key, value, why))
}

func get[T any](r *reader, key string, fallback T, kind string) T {
	if !r.has(key) {
		return fallback
	}
	var value T
	if json.Unmarshal(r.keys[key], &value) != nil {
		r.reject(key, "must be "+kind)
		return fallback
	}
	return value
}

func (r *reader) flag(key string, fallback bool) bool { return get(r, key, fallback, "true or false") }

func (r *reader) text(key, fallback string) string { return get(r, key, fallback, "a string") }

func (r *reader) child(key string) object { return get[object](r, key, nil, "an object") }

func (r *reader) number(key string, fallback, low, high float64) float64 {
	value := get(r, key, fallback, "a number")
	if value < low || value > high {
		r.reject(key, fmt.Sprintf("must be from %g to %g", low, high))
	}
	return value
}

// size falls back after an error too, so its result is always safe to compute with.
func (r *reader) size(key string, fallback, limit int) int {
	value := get(r, key, fallback, "a whole number")
	if r.has(key) && (value < 1 || value > limit) {
		r.reject(key, fmt.Sprintf("must be from 1 to %d", limit))
		return fallback
	}
	return value
}

// tokens reads one id or a list of them, where null means none and not the default.
// Ids outside the vocabulary are left out: the model can neither read nor write them.
func (r *reader) tokens(key string, vocab int, fallback ...int) []int {
	var ids []int
	switch {
	case r.isNull(key):
	case !r.has(key):
		ids = slices.Clone(fallback)
	case r.keys[key][0] == '[':
		ids = get[[]int](r, key, nil, "a list of token ids")
	default:
		ids = []int{get(r, key, NoToken, "a token id")}
	}
	return slices.DeleteFunc(ids, func(id int) bool { return id < 0 || id >= vocab })
}

func (r *reader) token(key string, vocab, fallback int) int {
	return append(r.tokens(key, vocab, fallback), NoToken)[0]
}
