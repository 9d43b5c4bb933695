package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ardanlabs/jinja"
)

type function = func(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error)

// fromJSON keeps the order of an object's keys, which a template's output shows.
func fromJSON(raw json.RawMessage) (jinja.Value, error) {
	in := json.NewDecoder(bytes.NewReader(raw))
	in.UseNumber()
	return nextValue(in, 0)
}

func nextValue(in *json.Decoder, depth int) (jinja.Value, error) {
	token, err := in.Token()
	if err != nil {
		return jinja.None(), err
	}
	switch token := token.(type) {
	case json.Delim:
		return nextContainer(in, token == '{', depth+1)
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return jinja.NewInt(n), nil
		}
		f, err := token.Float64()
		return jinja.NewFloat(f), err
	}
	return jinja.FromGoValue(token), nil
}

func nextContainer(in *json.Decoder, object bool, depth int) (jinja.Value, error) {
	if depth > maxDepth {
		return jinja.None(), errTooDeep
	}
	var items []jinja.Value
	for in.More() {
		item, err := nextValue(in, depth)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	if _, err := in.Token(); err != nil || !object {
		return jinja.NewList(items), err
	}
	dict := jinja.NewDict()
	for i := 0; i+1 < len(items); i += 2 {
		dict.AsDict().Set(items[i].AsString(), items[i+1])
	}
	return dict, nil
}

var compactJSON = sync.OnceValues(func() (*jinja.Template, error) {
	return jinja.Compile("{{ value|tojson(separators=separators) }}")
})

// toJSON indents the library's compact form, since its own indented form sorts keys and escapes HTML.
func toJSON(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	const maxIndent = 16
	separators, indent := jinja.NewList([]jinja.Value{jinja.NewString(", "), jinja.NewString(": ")}), int64(-1)
	for name, v := range named {
		_, weighErr := weigh(v, smallBytes, 0)
		switch {
		case name == "indent" && v.IsInt() && v.AsInt() <= maxIndent:
			indent = v.AsInt()
		case name == "separators" && weighErr == nil:
			separators = v
		case v.IsTruthy():
			return v, unsupported("this value of tojson's " + name)
		}
	}
	compact, err := compactJSON()
	if err != nil || len(args) != 1 {
		return jinja.None(), errors.Join(err, unsupported("tojson with unnamed arguments"))
	}
	text, err := compact.RenderValues(map[string]jinja.Value{"value": args[0], "separators": separators})
	if err != nil || indent < 0 {
		return jinja.NewString(text), err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, []byte(text), "", strings.Repeat(" ", int(indent)))
	return jinja.NewString(indented.String()), err
}

// dateLayouts are strftime's directives in Go's terms.
var dateLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "B": "January", "b": "Jan", "d": "02", "-d": "2", "A": "Monday", "a": "Mon",
	"H": "15", "I": "03", "M": "04", "S": "05", "p": "PM", "%": "%",
}

func strftime(now time.Time) function {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if len(args) != 1 || !args[0].IsString() {
			return jinja.None(), errors.New("strftime_now takes one string")
		}
		var text strings.Builder
		for rest := args[0].AsString(); ; {
			before, after, found := strings.Cut(rest, "%")
			text.WriteString(before)
			if !found {
				return jinja.NewString(text.String()), nil
			}
			directive := after[:min(len(after), len(after)-len(strings.TrimPrefix(after, "-"))+1)]
			layout, ok := dateLayouts[directive]
			if !ok {
				return jinja.None(), unsupported(fmt.Sprintf("the date format %q", "%"+directive))
			}
			text.WriteString(now.Format(layout))
			rest = after[len(directive):]
		}
	}
}
