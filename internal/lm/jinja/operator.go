package jinja

import (
	"math"
	"slices"
	"strings"
)

type relation func(r *run, a, b Value) bool

var comparisons = map[string]relation{
	"==": func(r *run, a, b Value) bool { return r.equal(a, b, 0) },
	"!=": func(r *run, a, b Value) bool { return !r.equal(a, b, 0) },
	"<":  func(r *run, a, b Value) bool { return r.compare(a, b, 0) < 0 },
	"<=": func(r *run, a, b Value) bool { return r.compare(a, b, 0) <= 0 },
	">":  func(r *run, a, b Value) bool { return r.compare(a, b, 0) > 0 },
	">=": func(r *run, a, b Value) bool { return r.compare(a, b, 0) >= 0 },
	"in": func(r *run, a, b Value) bool { return r.contains(b, a) },
}

func (r *run) operate(operator string, a, b Value) Value {
	switch {
	case operator == "~", operator == "+" && is[String](a) && is[String](b):
		x, y := r.text(a), r.text(b)
		r.reserve(len(x)+len(y), 1)
		return String(x + y)
	case operator == "+" && is[*list](a) && is[*list](b):
		x, y := as[*list](a), as[*list](b)
		r.reserve(len(x.items)+len(y.items), itemBytes)
		return &list{items: slices.Concat(x.items, y.items), tuple: x.tuple}
	case operator == "*" && is[integer](a) && (is[String](b) || is[*list](b)):
		return r.repeat(b, a)
	case operator == "*" && (is[String](a) || is[*list](a)):
		return r.repeat(a, b)
	}
	return arithmetic(operator, a, b)
}

func (r *run) repeat(v, times Value) Value {
	count := max(int(as[integer](times)), 0)
	if text, ok := v.(String); ok {
		r.reserve(count, max(len(text), 1))
		return String(strings.Repeat(string(text), count))
	}
	items := as[*list](v).items
	r.reserve(count, max(len(items), 1)*itemBytes)
	return List(slices.Repeat(items, count)...)
}

// arithmetic computes in floats, and so refuses integers that those cannot hold.
func arithmetic(operator string, a, b Value) Value {
	x, isNumber := number(a)
	y, bothNumbers := number(b)
	if !isNumber || !bothNumbers {
		fail("it applies %s to %s and %s", operator, a.kind(), b.kind())
	}
	if y == 0 && strings.ContainsAny(operator, "/%") {
		fail("it divides by zero")
	}
	var result float64
	switch operator {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		return float(x / y)
	case "//":
		result = math.Floor(x / y)
	case "%":
		if result = math.Mod(x, y); result*y < 0 {
			result += y
		}
	case "**":
		result = math.Pow(x, y)
	}
	if is[float](a) || is[float](b) || operator == "**" && y < 0 {
		return float(result)
	}
	return exactly(result, x, y)
}

func exactly(result float64, operands ...float64) Value {
	if slices.ContainsFunc(append(operands, result), func(f float64) bool { return math.IsNaN(f) || math.Abs(f) >= 1<<53 }) {
		refuse("arithmetic on integers of over 53 bits")
	}
	return integer(result)
}

// attribute is owner.name, in which a method hides a key.
func (r *run) attribute(owner Value, name string) Value {
	if m := method(owner, name); m != nil {
		return m
	}
	return r.item(owner, String(name))
}

// item is owner[key].
func (r *run) item(owner, key Value) Value {
	r.spend(itemBytes)
	var found Value
	switch owner := owner.(type) {
	case undefined:
		fail("it reads a part of %s", owner.kind())
	case *Dict:
		found = owner.values[key]
	case *namespace:
		found = owner.values[key]
	case *loop:
		found = owner.field(r.text(key))
	case *list:
		found = element(owner.items, key)
	case String:
		if is[integer](key) {
			found = element(r.items(owner), key)
		}
	}
	if found == nil {
		return undefined(r.text(key))
	}
	return found
}

// element returns nil if there is none.
func element(items []Value, index Value) Value {
	i, ok := whole(index)
	if i < 0 {
		i += int64(len(items))
	}
	if !ok || i < 0 || i >= int64(len(items)) {
		return nil
	}
	return items[i]
}

func (l *loop) field(name string) Value {
	left := len(l.items) - l.at
	switch name {
	case "index0":
		return integer(l.at)
	case "index":
		return integer(l.at + 1)
	case "revindex":
		return integer(left)
	case "revindex0":
		return integer(left - 1)
	case "length":
		return integer(len(l.items))
	case "first":
		return Bool(l.at == 0)
	case "last":
		return Bool(left == 1)
	case "previtem":
		return element(l.items[:l.at], integer(-1))
	case "nextitem":
		return element(l.items, integer(l.at+1))
	}
	refuse("this attribute of a loop: " + quote(name[:min(len(name), 40)]))
	return nil
}

func (r *run) slice(owner, start, stop, step Value) Value {
	if text, ok := owner.(String); ok {
		r.spend(len(text))
		return String(cut([]rune(text), start, stop, step))
	}
	l := as[*list](owner)
	items := cut(l.items, start, stop, step)
	r.reserve(len(items), itemBytes)
	return &list{items: items, tuple: l.tuple}
}

func cut[T comparable](items []T, start, stop, step Value) (part []T) {
	n, stride := len(items), 1
	if given(step) {
		if stride = max(-n-1, min(int(as[integer](step)), n+1)); stride == 0 {
			fail("a slice has a step of 0")
		}
	}
	bound := func(v Value, otherwise int) int {
		if !given(v) {
			return otherwise
		}
		i := int(as[integer](v))
		if i < 0 {
			i += n
		}
		if stride < 0 {
			return max(-1, min(i, n-1))
		}
		return max(0, min(i, n))
	}
	from, to := bound(start, 0), bound(stop, n)
	if stride < 0 {
		from, to = bound(start, n-1), bound(stop, -1)
	}
	for i := from; (to-i)*stride > 0; i += stride {
		part = append(part, items[i])
	}
	return part
}
