package jinja

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

type function func(call) Value

// call holds the arguments of a function. Those of a filter, a test or a method start with its subject.
type call struct {
	*run
	args  []Value
	named Dict
}

// absent stands for an argument that was left out.
const absent = undefined("argument")

func given(v Value) bool { return v != absent && !is[None](v) }

// bind returns a value for each parameter.
func (c call) bind(parameters ...string) []Value {
	if len(c.args) > len(parameters) {
		fail("it gives %d arguments to a function that takes %d", len(c.args), len(parameters))
	}
	bound := slices.Repeat([]Value{absent}, len(parameters))
	copy(bound, c.args)
	for _, name := range c.named.keys {
		i := slices.Index(parameters, c.text(name))
		if i < len(c.args) {
			refuse(fmt.Sprintf("the argument %.40q here", c.text(name)))
		}
		bound[i] = c.named.values[name]
	}
	return bound
}

// update adds a dictionary's pairs, or a list of pairs, to d.
func (r *run) update(d *Dict, from Value) *Dict {
	if other, ok := from.(*Dict); ok {
		from = List(other.pairs(r)...)
	}
	for _, item := range r.items(from) {
		r.spend(4 * itemBytes)
		pair := r.unpack(item, 2)
		d.Set(pair[0], pair[1])
	}
	return d
}

func (c call) dict() *Dict {
	d := &Dict{}
	for _, from := range append(c.args, &c.named) {
		c.update(d, from)
	}
	return d
}

var globals = map[string]function{
	"dict":      func(c call) Value { return c.dict() },
	"namespace": func(c call) Value { return &namespace{*c.dict()} },
	"range":     numbers,
	"raise_exception": func(c call) Value {
		fail("%.400s", strings.Join(strings.Fields(c.text(c.bind("message")[0])), " "))
		return nil
	},
}

func numbers(c call) Value {
	if len(c.args) == 1 {
		c.args = []Value{integer(0), c.args[0]}
	}
	a := c.bind("start", "stop", "step")
	start, stop, step := as[integer](a[0]), as[integer](a[1]), integer(1)
	if given(a[2]) {
		step = as[integer](a[2])
	}
	count := max(0, -as[integer](arithmetic("//", arithmetic("-", start, stop), step)))
	c.reserve(int(count), itemBytes)
	items := make([]Value, count)
	for i := range items {
		items[i] = start + integer(i)*step
	}
	return List(items...)
}

// dateLayouts are strftime's directives in Go's terms.
var dateLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "B": "January", "b": "Jan", "d": "02", "-d": "2", "A": "Monday", "a": "Mon",
	"H": "15", "I": "03", "M": "04", "S": "05", "p": "PM", "%": "%",
}

// Strftime returns a function that formats a moment, as transformers' strftime_now does the present one.
func Strftime(now time.Time) Value {
	f := function(func(c call) Value {
		w := writer{run: c.run}
		for rest := string(as[String](c.bind("format")[0])); ; {
			before, after, found := strings.Cut(rest, "%")
			if w.put(before); !found {
				return String(w.String())
			}
			directive := after[:min(len(after), len(after)-len(strings.TrimPrefix(after, "-"))+1)]
			layout, ok := dateLayouts[directive]
			if !ok {
				refuse(fmt.Sprintf("the date format %q", "%"+directive))
			}
			w.put(now.Format(layout))
			rest = after[len(directive):]
		}
	})
	return &f
}
