package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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

// Defaults gives each key that is missing its value in a JSON object. A null stays, since to transformers it means none.
func (r *Reader) Defaults(text string) {
	var defaults object
	if err := json.Unmarshal([]byte(text), &defaults); err != nil {
		panic(err)
	}
	maps.Copy(defaults, r.keys)
	r.keys = defaults
}

// Class names the class that transformers builds from a saved config.
func (r *Reader) Class(name string) { set(r.keys, "architectures", []string{name}) }

// Enter makes the object under key the whole config, as that of a model of another type. Of the keys beside it, the named ones fill its gaps.
func (r *Reader) Enter(key, modelType string, inherited ...string) {
	inner := r.child(key)
	for _, name := range inherited {
		if _, present := inner[name]; !present && r.Has(name) {
			inner[name] = r.keys[name]
		}
	}
	set(inner, "model_type", modelType)
	r.keys = inner
}

// Decode reads all the keys into a struct, as encoding/json does, and reports whether all is well so far.
func (r *Reader) Decode(into any) bool {
	text, _ := json.Marshal(r.keys) // it came from JSON
	r.Fail(json.Unmarshal(text, into))
	return r.err == nil
}

func set[T any](keys object, key string, value T) {
	keys[key], _ = json.Marshal(value) // finite numbers, strings and what came from JSON always encode
}

// Has reports whether the key is there, and not null.
func (r *Reader) Has(key string) bool {
	value, ok := r.keys[key]
	return ok && string(value) != "null"
}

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

func (r *Reader) child(key string) object { return get(r, key, object{}, "an object") }

// Number reads one from low to high.
func (r *Reader) Number(key string, fallback, low, high float64) float64 {
	value := get(r, key, fallback, "a number")
	if value < low || value > high {
		r.Reject(key, fmt.Sprintf("must be from %g to %g", low, high))
	}
	return value
}

// Size reads one from 1 to limit. The fallback may be 0 if the key must be there. The result is safe to compute with after an error too.
func (r *Reader) Size(key string, fallback, limit int) int {
	value := r.Whole(key, fallback)
	if value < 1 || value > limit {
		r.Reject(key, fmt.Sprintf("must be from 1 to %d", limit))
		return 1
	}
	return value
}

// Positive reads a number above 0. The fallback may be 0 if the key must be there.
func (r *Reader) Positive(key string, fallback float64) float64 {
	const tiny, huge = 1e-9, 1e15
	return r.Number(key, fallback, tiny, huge)
}

// PositiveOrNone is Positive that gives 0 for a key that is missing or null.
func (r *Reader) PositiveOrNone(key string) float64 {
	if !r.Has(key) {
		return 0
	}
	return r.Positive(key, 0)
}

// PerLayer reads a list with an item for each layer. If there is none, usual gives the items.
func PerLayer[T any](r *Reader, key string, layers int, usual func(layer int) T) []T {
	list := get[[]T](r, key, nil, "a list with a plain value for each layer")
	if len(list) >= layers {
		return list[:layers]
	}
	if r.Has(key) {
		r.Reject(key, fmt.Sprintf("must have an item for each of the %d layers", layers))
	}
	list = make([]T, layers)
	for i := range list {
		list[i] = usual(i)
	}
	return list
}

// Tokens reads one id or a list of them. Ids outside the vocabulary are left out: the model can neither read nor write them.
func (r *Reader) Tokens(key string, vocab int) []int {
	var ids []int
	switch {
	case !r.Has(key):
	case r.keys[key][0] == '[':
		ids = get[[]int](r, key, nil, "a list of token ids")
	default:
		ids = []int{get(r, key, NoToken, "a token id")}
	}
	return slices.DeleteFunc(ids, func(id int) bool { return id < 0 || id >= vocab })
}

// Token reads one id, or gives [NoToken].
func (r *Reader) Token(key string, vocab int) int {
	return append(r.Tokens(key, vocab), NoToken)[0]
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
