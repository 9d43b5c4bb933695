package jinja

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// method returns nil if owner has none of that name. As in transformers, there is none that changes its owner.
func method(owner Value, name string) Value {
	var f function
	switch owner.(type) {
	case String:
		f = stringMethods[name]
	case *Dict:
		f = dictMethods[name]
	}
	if f == nil {
		return nil
	}
	bound := function(func(c call) Value {
		c.args = append([]Value{owner}, c.args...)
		return f(c)
	})
	return &bound
}

var dictMethods = map[string]function{
	"items":  func(c call) Value { return List(as[*Dict](c.args[0]).pairs(c.run)...) },
	"keys":   func(c call) Value { return List(c.items(c.args[0])...) },
	"values": func(c call) Value { return c.each(c.args[0], func(key Value) Value { return c.item(c.args[0], key) }) },
	"get": func(c call) Value {
		a := c.bind("self", "key", "default")
		if v := as[*Dict](a[0]).values[a[1]]; v != nil {
			return v
		}
		if a[2] == absent {
			return None{}
		}
		return a[2]
	},
}

var stringMethods = map[string]function{
	"upper":      recase(strings.ToUpper),
	"lower":      recase(strings.ToLower),
	"capitalize": recase(capitalize),
	"title":      recase(func(text string) string { return title(text, unicode.IsLetter) }),
	"strip":      strip(strings.TrimFunc),
	"lstrip":     strip(strings.TrimLeftFunc),
	"rstrip":     strip(strings.TrimRightFunc),
	"startswith": hasAffix(strings.HasPrefix),
	"endswith":   hasAffix(strings.HasSuffix),
	"find":       find(strings.Index),
	"rfind":      find(strings.LastIndex),
	"split":      func(c call) Value { return split(c, false) },
	"rsplit":     func(c call) Value { return split(c, true) },
	"replace":    replace,
	"format":     format,

	"removeprefix": withPart(func(text, part string) Value { return String(strings.TrimPrefix(text, part)) }),
	"removesuffix": withPart(func(text, part string) Value { return String(strings.TrimSuffix(text, part)) }),
	"count":        withPart(func(text, part string) Value { return integer(strings.Count(text, part)) }),
	"join": func(c call) Value {
		a := c.bind("self", "items")
		return c.join(a[1], a[0])
	},
}

func recase(change func(string) string) function {
	return func(c call) Value {
		text := change(c.text(c.bind("self")[0]))
		c.reserve(len(text), 1)
		return String(text)
	}
}

func capitalize(text string) string { return title(text, func(rune) bool { return true }) }

// title gives a capital to the first letter of each word, and to no other.
func title(text string, inWord func(rune) bool) string {
	within := false
	return strings.Map(func(r rune) rune {
		change := unicode.ToTitle
		if within {
			change = unicode.ToLower
		}
		within = inWord(r)
		return change(r)
	}, text)
}

// isSpace is Python's, which adds the four separators of ASCII to Unicode's.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1C <= r && r <= 0x1F }

func strip(trim func(string, func(rune) bool) string) function {
	return func(c call) Value {
		a := c.bind("self", "chars")
		if !given(a[1]) {
			return String(trim(c.text(a[0]), isSpace))
		}
		chars := string(as[String](a[1]))
		return String(trim(c.text(a[0]), func(r rune) bool {
			c.spend(len(chars))
			return strings.ContainsRune(chars, r)
		}))
	}
}

func withPart(f func(text, part string) Value) function {
	return func(c call) Value {
		a := c.bind("self", "part")
		return f(c.text(a[0]), string(as[String](a[1])))
	}
}

func find(index func(text, part string) int) function {
	return withPart(func(text, part string) Value {
		at := index(text, part)
		if at < 0 {
			return integer(-1)
		}
		return integer(utf8.RuneCountInString(text[:at]))
	})
}

func hasAffix(has func(text, affix string) bool) function {
	return func(c call) Value {
		a := c.bind("self", "affix")
		affixes := a[1:]
		if is[*list](a[1]) {
			affixes = c.items(a[1])
		}
		return Bool(slices.ContainsFunc(affixes, func(affix Value) bool { return has(c.text(a[0]), string(as[String](affix))) }))
	}
}

// limit reads an optional count, where a negative one is no limit.
func limit(v Value) int {
	if !given(v) {
		return -1
	}
	return int(as[integer](v))
}

func split(c call, fromEnd bool) Value {
	a := c.bind("self", "sep", "maxsplit")
	text, most := c.text(a[0]), limit(a[2])
	var parts []string
	switch {
	case given(a[1]) && as[String](a[1]) == "":
		fail("it splits at an empty separator")
	case given(a[1]):
		parts = splitAt(text, c.text(a[1]), most, fromEnd)
	case most >= 0:
		refuse("a limit on splitting at spaces")
	default:
		parts = strings.FieldsFunc(text, isSpace)
	}
	c.spend(2 * itemBytes * len(parts))
	items := make([]Value, len(parts))
	for i, part := range parts {
		items[i] = String(part)
	}
	return List(items...)
}

func splitAt(text, separator string, most int, fromEnd bool) []string {
	parts := strings.Split(text, separator)
	switch {
	case most < 0 || most >= len(parts):
		return parts
	case fromEnd:
		rest := len(parts) - most
		return append([]string{strings.Join(parts[:rest], separator)}, parts[rest:]...)
	}
	return strings.SplitN(text, separator, most+1)
}

func replace(c call) Value {
	a := c.bind("self", "old", "new", "count")
	text, old, replacement := c.text(a[0]), c.text(a[1]), c.text(a[2])
	c.reserve(len(text)+strings.Count(text, old)*max(len(replacement)-len(old), 0), 1)
	return String(strings.Replace(text, old, replacement, limit(a[3])))
}

var placeholder = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

func format(c call) Value {
	text, w := c.text(c.args[0]), writer{run: c.run}
	c.spend(len(text))
	done, unnamed := 0, 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		w.put(text[done:at[0]])
		field := text[at[0]:at[1]]
		name := field[1 : len(field)-1]
		v := c.named.values[String(name)]
		switch index, err := strconv.Atoi(name); {
		case field == "{{" || field == "}}":
			v = String(field[1:])
		case name == "":
			v = element(c.args[1:], integer(unnamed))
			unnamed++
		case err == nil:
			v = element(c.args[1:], integer(index))
		}
		if v == nil {
			refuse(fmt.Sprintf("the placeholder %.40q", field))
		}
		w.put(c.text(v))
		done = at[1]
	}
	w.put(text[done:])
	return String(w.String())
}
