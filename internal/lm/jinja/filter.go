package jinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var filters map[string]function

// The table is filled here because map, which is in it, reads it.
func init() {
	filters = map[string]function{
		"upper": stringMethods["upper"], "lower": stringMethods["lower"], "capitalize": stringMethods["capitalize"],
		"trim": stringMethods["strip"], "replace": replace, "indent": indent, "tojson": toJSON,
		"length": length, "count": length, "default": orDefault, "d": orDefault,
		"map": mapItems, "sort": sortItems, "dictsort": sortPairs, "unique": unique, "join": joinItems,
		"select": choose(true, false), "reject": choose(false, false), "selectattr": choose(true, true), "rejectattr": choose(false, true),
		"min": extreme(0), "max": extreme(-1), "int": toInteger, "float": toFloat, "round": round,

		"title": recase(func(text string) string {
			return title(text, func(r rune) bool { return !isSpace(r) && !strings.ContainsRune("-({[<", r) })
		}),
		"string":  unary(func(r *run, v Value) Value { return String(r.text(v)) }),
		"safe":    unary(func(r *run, v Value) Value { return String(r.text(v)) }),
		"list":    unary(func(r *run, v Value) Value { return List(r.items(v)...) }),
		"first":   unary(func(r *run, v Value) Value { return r.item(List(r.items(v)...), integer(0)) }),
		"last":    unary(func(r *run, v Value) Value { return r.item(List(r.items(v)...), integer(-1)) }),
		"reverse": unary(func(r *run, v Value) Value { return r.slice(v, None{}, None{}, integer(-1)) }),
		"abs": unary(func(r *run, v Value) Value {
			return arithmetic("*", v, integer(r.compare(v, integer(0), 0)))
		}),
		"sum": unary(func(r *run, v Value) Value {
			total := Value(integer(0))
			for _, item := range r.items(v) {
				total = arithmetic("+", total, item)
			}
			return total
		}),
		"items": unary(func(r *run, v Value) Value {
			if is[undefined](v) {
				v = &Dict{}
			}
			return &list{items: as[*Dict](v).pairs(r), lazy: true}
		}),
	}
}

func filter(name string) function {
	if filters[name] == nil {
		refuse(fmt.Sprintf("the filter %.40q", name))
	}
	return filters[name]
}

func unary(f func(*run, Value) Value) function {
	return func(c call) Value { return f(c.run, c.bind("value")[0]) }
}

func length(c call) Value {
	switch v := c.bind("value")[0].(type) {
	case String:
		return integer(utf8.RuneCountInString(string(v)))
	case *list:
		return integer(len(v.items))
	default:
		return integer(len(c.items(v)))
	}
}

func orDefault(c call) Value {
	a := c.bind("value", "default_value", "boolean")
	switch {
	case !is[undefined](a[0]) && (truth(a[0]) || !truth(a[2])):
		return a[0]
	case a[1] == absent:
		return String("")
	}
	return a[1]
}

// toFloat gives its default for what is not a number.
func toFloat(c call) Value {
	a := c.bind("value", "default")
	if f, ok := number(a[0]); ok {
		return float(f)
	}
	if f, err := strconv.ParseFloat(strings.TrimSpace(c.text(a[0])), 64); err == nil {
		return float(f)
	}
	if a[1] == absent {
		return float(0)
	}
	return a[1]
}

func toInteger(c call) Value {
	if v := c.args[0]; is[integer](v) || is[long](v) {
		return v
	}
	v := toFloat(c)
	if f, ok := v.(float); ok {
		return exactly(math.Trunc(float64(f)))
	}
	return v
}

func round(c call) Value {
	const mostDigits = 400 // beyond any float's
	a := c.bind("value", "precision")
	digits := 0
	if given(a[1]) {
		digits = int(as[integer](a[1]))
	}
	if digits < 0 {
		refuse("rounding to tens")
	}
	if is[integer](a[0]) {
		return a[0]
	}
	f, _ := strconv.ParseFloat(strconv.FormatFloat(float64(as[float](a[0])), 'f', min(digits, mostDigits), 64), 64)
	return float(f)
}

// indentation is a string, or a number of spaces.
func (r *run) indentation(width Value) string {
	if !is[String](width) {
		width = r.repeat(String(" "), width)
	}
	return r.text(width)
}

func indent(c call) Value {
	a := c.bind("value", "width", "first", "blank")
	margin, w := "    ", writer{run: c.run}
	if given(a[1]) {
		margin = c.indentation(a[1])
	}
	for i, line := range strings.Split(newlines.Replace(string(as[String](a[0]))), "\n") {
		if i > 0 {
			w.put("\n")
		}
		if i == 0 && truth(a[2]) || i > 0 && (line != "" || truth(a[3])) {
			w.put(margin)
		}
		w.put(line)
	}
	return String(w.String())
}

func (r *run) each(v Value, f func(Value) Value) *list {
	items := r.items(v)
	r.spend(itemBytes * len(items))
	results := make([]Value, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return &list{items: results}
}

func (r *run) keep(items []Value, wanted func(Value) bool) []Value {
	r.spend(itemBytes * len(items))
	return slices.DeleteFunc(slices.Clone(items), func(item Value) bool { return !wanted(item) })
}

// follow reads a path such as "function.name", if one is given.
func (r *run) follow(v, path Value) Value {
	if !given(path) {
		return v
	}
	for step := range strings.SplitSeq(r.text(path), ".") {
		if index, err := strconv.Atoi(step); err == nil {
			v = r.item(v, integer(index))
		} else {
			v = r.item(v, String(step))
		}
	}
	return v
}

func (r *run) join(items, separator Value) Value {
	w := writer{run: r}
	w.join("", r.text(separator), "", r.items(items), func(item Value) { w.put(r.text(item)) })
	return String(w.String())
}

func joinItems(c call) Value {
	a := c.bind("value", "d", "attribute")
	return c.join(c.each(a[0], func(item Value) Value { return c.follow(item, a[2]) }), a[1])
}

// subject is what map, select and the like go over. To them, all that is false is empty.
func (c call) subject() Value {
	if !truth(c.args[0]) {
		return List()
	}
	return c.args[0]
}

func mapItems(c call) Value {
	results := c.each(c.subject(), func(item Value) Value {
		if len(c.args) > 1 {
			return filter(c.text(c.args[1]))(call{c.run, append([]Value{item}, c.args[2:]...), c.named})
		}
		a := c.bind("value", "attribute", "default")
		if item = c.follow(item, a[1]); is[undefined](item) && given(a[2]) {
			return a[2]
		}
		return item
	})
	results.lazy = true
	return results
}

func choose(wanted, byAttribute bool) function {
	return func(c call) Value {
		path, rest := Value(absent), c.args[1:]
		if byAttribute && len(rest) > 0 {
			path, rest = rest[0], rest[1:]
		}
		return &list{lazy: true, items: c.keep(c.items(c.subject()), func(item Value) bool {
			if item = c.follow(item, path); len(rest) == 0 {
				return truth(item) == wanted
			}
			return test(c.text(rest[0]), call{run: c.run, args: append([]Value{item}, rest[1:]...)}) == wanted
		})}
	}
}

// sortKey ignores letter case, unless that is asked for.
func (r *run) sortKey(item, path, caseSensitive Value) Value {
	key := r.follow(item, path)
	if text, ok := key.(String); ok && !truth(caseSensitive) {
		r.spend(len(text))
		return String(strings.ToLower(string(text)))
	}
	return key
}

func (r *run) sorted(items []Value, path, caseSensitive, reverse Value) Value {
	r.spend(itemBytes * len(items))
	return List(slices.SortedStableFunc(slices.Values(items), func(a, b Value) int {
		if truth(reverse) {
			a, b = b, a
		}
		return r.compare(r.sortKey(a, path, caseSensitive), r.sortKey(b, path, caseSensitive), 0)
	})...)
}

func sortItems(c call) Value {
	a := c.bind("value", "reverse", "case_sensitive", "attribute")
	return c.sorted(c.items(a[0]), a[3], a[2], a[1])
}

func sortPairs(c call) Value {
	a := c.bind("value", "case_sensitive", "by", "reverse")
	by := integer(0)
	if a[2] == String("value") {
		by = 1
	}
	return c.sorted(as[*Dict](a[0]).pairs(c.run), by, a[1], a[3])
}

func extreme(index integer) function {
	return func(c call) Value {
		a := c.bind("value", "case_sensitive")
		return c.item(c.sorted(c.items(a[0]), absent, a[1], absent), index)
	}
}

func unique(c call) Value {
	a := c.bind("value", "case_sensitive", "attribute")
	seen := map[Value]bool{}
	return &list{lazy: true, items: c.keep(c.items(a[0]), func(item Value) bool {
		key := c.sortKey(item, a[2], a[1])
		first := !seen[key]
		seen[key] = true
		return first
	})}
}
