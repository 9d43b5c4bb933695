package jinja

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Value is one of Python's values.
type Value interface{ kind() string }

type (
	// String is Python's str.
	String string
	// Bool is Python's bool.
	Bool bool
	// None is Python's None.
	None struct{}

	undefined string // the name that was looked for
	integer   int64
	long      string // the digits of an integer beyond 64 bits, which can be written but not computed with
	float     float64
)

type list struct {
	items []Value
	tuple bool
	lazy  bool // Python has a generator here, which is true even if it is empty
}

// Dict keeps the order of its keys. The zero Dict is empty.
type Dict struct {
	keys   []Value
	values map[Value]Value
}

// namespace is the one value that a template can change.
type namespace struct{ Dict }

// loop is the variable of that name, in one turn.
type loop struct {
	items []Value
	at    int
}

func (String) kind() string     { return "a string" }
func (Bool) kind() string       { return "a boolean" }
func (None) kind() string       { return "none" }
func (integer) kind() string    { return "an integer" }
func (long) kind() string       { return "an integer of over 64 bits" }
func (float) kind() string      { return "a float" }
func (*list) kind() string      { return "a list" }
func (*Dict) kind() string      { return "a dictionary" }
func (*namespace) kind() string { return "a namespace" }
func (*loop) kind() string      { return "a loop" }
func (*function) kind() string  { return "a function" }
func (u undefined) kind() string {
	return "the undefined " + strconv.Quote(string(u[:min(len(u), 40)]))
}

// List returns a list that keeps items.
func List(items ...Value) Value { return &list{items: items} }

// Set adds a key, or replaces its value.
func (d *Dict) Set(key, value Value) {
	if d.values == nil {
		d.values = map[Value]Value{}
	}
	if _, ok := d.values[key]; !ok {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

// Get returns nil if there is no such key.
func (d *Dict) Get(key String) Value { return d.values[key] }

func (d *Dict) pairs(r *run) []Value {
	r.spend(3 * itemBytes * len(d.keys))
	pairs := make([]Value, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = &list{items: []Value{key, d.values[key]}, tuple: true}
	}
	return pairs
}

// FromJSON reads a value as Python's json.loads does.
func FromJSON(raw []byte) (v Value, err error) {
	defer catch(&err)
	in := json.NewDecoder(bytes.NewReader(raw))
	in.UseNumber()
	return nextValue(in, 0), nil
}

func nextToken(in *json.Decoder) json.Token {
	token, err := in.Token()
	if err != nil {
		panic(fault{err})
	}
	return token
}

func nextValue(in *json.Decoder, depth int) Value {
	switch token := nextToken(in).(type) {
	case string:
		return String(token)
	case bool:
		return Bool(token)
	case json.Number:
		return parseNumber(string(token))
	case json.Delim:
		if depth >= maxDepth {
			panic(fault{errTooDeep})
		}
		var items []Value
		for in.More() {
			items = append(items, nextValue(in, depth+1))
		}
		if nextToken(in) == json.Delim(']') {
			return List(items...)
		}
		d := &Dict{}
		for pair := range slices.Chunk(items, 2) {
			d.Set(pair[0], pair[1])
		}
		return d
	}
	return None{}
}

// parseNumber takes a valid number.
func parseNumber(text string) Value {
	if strings.ContainsAny(text, ".eE") {
		f, _ := strconv.ParseFloat(text, 64) // one out of range is infinite, as in Python
		return float(f)
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return integer(n)
	}
	return long(text)
}

func is[T Value](v Value) bool {
	_, ok := v.(T)
	return ok
}

// as fails unless v is a T.
func as[T Value](v Value) T {
	t, ok := v.(T)
	if !ok {
		fail("it has %s where %s is needed", v.kind(), t.kind())
	}
	return t
}

func truth(v Value) bool {
	switch v := v.(type) {
	case undefined, None:
		return false
	case String:
		return v != ""
	case *list:
		return len(v.items) > 0 || v.lazy
	case *Dict:
		return len(v.keys) > 0
	}
	f, ok := number(v)
	return !ok || f != 0
}

func whole(v Value) (n int64, ok bool) {
	if v == Bool(true) {
		return 1, true
	}
	i, ok := v.(integer)
	return int64(i), ok || is[Bool](v)
}

func number(v Value) (f float64, ok bool) {
	switch v := v.(type) {
	case float:
		return float64(v), true
	case long:
		f, _ = strconv.ParseFloat(string(v), 64)
		return f, true
	}
	n, ok := whole(v)
	return float64(n), ok
}

// items returns what a loop over v visits. The caller must not change it.
func (r *run) items(v Value) []Value {
	switch v := v.(type) {
	case undefined:
		return nil
	case *list:
		r.spend(len(v.items))
		return v.items
	case *Dict:
		r.spend(len(v.keys))
		return v.keys
	case String:
		r.spend(2 * itemBytes * len(v))
		var letters []Value
		for _, letter := range v {
			letters = append(letters, String(letter))
		}
		return letters
	}
	fail("it loops over %s", v.kind())
	return nil
}

func (r *run) equal(a, b Value, depth int) bool {
	depth = r.descend(depth)
	same := func(a, b Value) bool { return b != nil && r.equal(a, b, depth) }
	switch a := a.(type) {
	case undefined:
		return is[undefined](b)
	case *list:
		b, ok := b.(*list)
		return ok && a.tuple == b.tuple && slices.EqualFunc(a.items, b.items, same)
	case *Dict:
		b, ok := b.(*Dict)
		return ok && len(a.keys) == len(b.keys) && !slices.ContainsFunc(a.keys, func(key Value) bool { return !same(a.values[key], b.values[key]) })
	}
	x, isNumber := number(a)
	if y, ok := number(b); ok && isNumber && a.kind() != b.kind() {
		return x == y
	}
	return a == b
}

func (r *run) compare(a, b Value, depth int) int {
	depth = r.descend(depth)
	x, isNumber := number(a)
	y, bothNumbers := number(b)
	switch {
	case isNumber && bothNumbers:
		return cmp.Compare(x, y)
	case is[String](a) && is[String](b):
		return cmp.Compare(as[String](a), as[String](b))
	case !is[*list](a) || !is[*list](b):
		fail("it compares %s with %s", a.kind(), b.kind())
	}
	return slices.CompareFunc(as[*list](a).items, as[*list](b).items, func(a, b Value) int { return r.compare(a, b, depth) })
}

func (r *run) contains(container, v Value) bool {
	switch container := container.(type) {
	case String:
		return strings.Contains(string(container), string(as[String](v)))
	case *Dict:
		return container.values[v] != nil
	}
	return slices.ContainsFunc(r.items(container), func(item Value) bool { return r.equal(item, v, 0) })
}
