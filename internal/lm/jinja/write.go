package jinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// writer makes a string, and pays for it as it grows.
type writer struct {
	strings.Builder
	run       *run
	generated []Span
}

func (w *writer) put(texts ...string) {
	for _, text := range texts {
		if w.run.spend(len(text)); w.Len()+len(text) > w.run.ValueBytes {
			fail("it writes too much text")
		}
		w.WriteString(text)
	}
}

// text is Python's str.
func (r *run) text(v Value) string {
	switch v := v.(type) {
	case String:
		return string(v)
	case undefined:
		return ""
	}
	w := writer{run: r}
	w.repr(v, 0)
	return w.String()
}

// repr is Python's repr.
func (w *writer) repr(v Value, depth int) {
	depth = w.run.descend(depth)
	switch v := v.(type) {
	case undefined:
		w.put("Undefined")
	case None:
		w.put("None")
	case Bool:
		w.put(capitalize(strconv.FormatBool(bool(v))))
	case integer:
		w.put(strconv.FormatInt(int64(v), 10))
	case long:
		w.put(string(v))
	case float:
		w.put(formatFloat(float64(v)))
	case String:
		w.put(quote(string(v)))
	case *list:
		opening, closing := "[", "]"
		if v.tuple {
			opening, closing = "(", ")"
		}
		if v.tuple && len(v.items) == 1 {
			closing = ",)"
		}
		w.join(opening, ", ", closing, v.items, func(item Value) { w.repr(item, depth) })
	case *Dict:
		w.join("{", ", ", "}", v.keys, func(key Value) {
			w.repr(key, depth)
			w.put(": ")
			w.repr(v.values[key], depth)
		})
	default:
		refuse(v.kind() + " as text")
	}
}

func (w *writer) join(opening, separator, closing string, items []Value, write func(Value)) {
	w.put(opening)
	for i, item := range items {
		if i > 0 {
			w.put(separator)
		}
		write(item)
	}
	w.put(closing)
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 0) || math.IsNaN(f):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

var escapes = map[rune]string{'\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

func quote(text string) string {
	mark := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		mark = '"'
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == mark:
			out.WriteString(`\` + string(r))
		case escapes[r] != "":
			out.WriteString(escapes[r])
		case unicode.IsPrint(r):
			out.WriteRune(r)
		case r <= 0xFF:
			fmt.Fprintf(&out, `\x%02x`, r)
		case r <= 0xFFFF:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			fmt.Fprintf(&out, `\U%08x`, r)
		}
	}
	return string(mark) + out.String() + string(mark)
}

// jsonWriter is Python's json.dumps.
type jsonWriter struct {
	writer
	ascii, sorted, indented bool
	indent, comma, colon    string
}

func toJSON(c call) Value {
	a := c.bind("value", "ensure_ascii", "indent", "separators", "sort_keys")
	w := jsonWriter{writer: writer{run: c.run}, ascii: truth(a[1]), sorted: truth(a[4]), comma: ", ", colon: ": "}
	if given(a[2]) {
		w.indented, w.indent, w.comma = true, c.indentation(a[2]), ","
	}
	if given(a[3]) {
		pair := c.unpack(a[3], 2)
		w.comma, w.colon = c.text(pair[0]), c.text(pair[1])
	}
	w.value(a[0], 0)
	return String(w.String())
}

// ToJSON writes a value that came from [FromJSON] as a template's tojson does.
func ToJSON(v Value) (text string, err error) {
	defer catch(&err)
	r := &run{Limits: Limits{ValueBytes: math.MaxInt}, left: math.MaxInt}
	return r.text(toJSON(call{run: r, args: []Value{v}})), nil
}

var jsonWords = strings.NewReplacer("None", "null", "True", "true", "False", "false", "inf", "Infinity", "nan", "NaN")

func (w *jsonWriter) value(v Value, depth int) {
	inner := w.run.descend(depth)
	switch v := v.(type) {
	case String:
		w.quoted(string(v))
	case None, Bool, integer, long, float:
		w.put(jsonWords.Replace(w.run.text(v)))
	case *list:
		w.container("[", "]", v.items, depth, func(item Value) { w.value(item, inner) })
	case *Dict:
		keys := v.keys
		if w.sorted {
			keys = slices.SortedFunc(slices.Values(keys), func(a, b Value) int { return w.run.compare(a, b, 0) })
		}
		w.container("{", "}", keys, depth, func(key Value) {
			name := w.run.text(key)
			if !is[String](key) {
				name = jsonWords.Replace(name)
			}
			w.quoted(name)
			w.put(w.colon)
			w.value(v.values[key], inner)
		})
	default:
		fail("it writes %s as JSON", v.kind())
	}
}

func (w *jsonWriter) container(opening, closing string, items []Value, depth int, write func(Value)) {
	var outer, inner string
	if w.indented && len(items) > 0 {
		w.run.reserve(depth+1, len(w.indent))
		outer = "\n" + strings.Repeat(w.indent, depth)
		inner = outer + w.indent
	}
	w.join(opening+inner, w.comma+inner, outer+closing, items, write)
}

var jsonEscapes = map[rune]string{'"': `\"`, '\b': `\b`, '\f': `\f`}

func (w *jsonWriter) quoted(text string) {
	w.put(`"`)
	for _, r := range text {
		switch {
		case r >= ' ' && r != '"' && r != '\\' && (r <= '~' || !w.ascii):
			w.put(string(r))
		case escapes[r]+jsonEscapes[r] != "":
			w.put(escapes[r], jsonEscapes[r])
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				w.put(fmt.Sprintf(`\u%04x`, unit))
			}
		}
	}
	w.put(`"`)
}
