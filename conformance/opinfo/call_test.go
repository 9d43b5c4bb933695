package opinfo

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// T shortens the tables.
type T = *tensor.Tensor

// entry is a call of PyTorch's, written with Slate.
type entry struct {
	parameters string // the names of the positional arguments; a last one with "*" takes the rest as a list
	run        func(c *call) []T
	once       bool    // it has no second derivative
	packed     bool    // its operands must be contiguous
	tolerance  float64 // if PyTorch is less accurate than its dtype
}

func op(parameters string, run func(c *call) T) entry {
	return entry{parameters: parameters, run: func(c *call) []T { return []T{run(c)} }}
}

func ops(parameters string, run func(c *call) []T) entry {
	return entry{parameters: parameters, run: run}
}

func (e entry) differentiableOnce() entry      { e.once = true; return e }
func (e entry) contiguous() entry              { e.packed = true; return e }
func (e entry) within(tolerance float64) entry { e.tolerance = tolerance; return e }

// then passes each result of e through f.
func (e entry) then(f func(c *call, y T) T) entry {
	run := e.run
	e.run = func(c *call) (results []T) {
		for _, y := range run(c) {
			results = append(results, f(c, y))
		}
		return results
	}
	return e
}

// argument is a value with its tensors in a scope.
type argument struct {
	value
	tensor T
	items  []argument
}

// call has the arguments of a sample by name. It notes which have been read.
type call struct {
	*sample
	entry
	s      *tensor.Scope
	named  map[string]argument
	unread map[string]bool
	leaves []T
}

func newCall(s *tensor.Scope, e entry, of *sample) *call {
	c := &call{sample: of, entry: e, s: s, named: map[string]argument{}, unread: map[string]bool{}}
	strided, names := !e.packed && of.DType != "float64", strings.Fields(e.parameters)
	args := of.Args
	if last := len(names) - 1; last >= 0 && names[last][0] == '*' {
		names[last], args = names[last][1:], append(args[:last:last], value{Kind: "list", Items: args[last:]})
	}
	for i, v := range args {
		if i == len(names) {
			names = append(names, fmt.Sprint("argument ", i))
		}
		c.named[names[i]], c.unread[names[i]] = c.argument(v, strided), true
	}
	for _, name := range slices.Sorted(maps.Keys(of.Kwargs)) {
		c.named[name], c.unread[name] = c.argument(of.Kwargs[name], strided), true
	}
	c.ignore("device", "layout", "requires_grad", "memory_format") // which choose no value
	return c
}

func (c *call) argument(v value, strided bool) argument {
	a := argument{value: v}
	for _, item := range v.Items {
		a.items = append(a.items, c.argument(item, strided))
	}
	if v.Kind == "tensor" {
		if a.tensor = v.upload(c.s); v.Tracked {
			c.leaves = append(c.leaves, a.tensor.RequireGrad())
			a.tensor = a.tensor.Clone()
		}
		if strided {
			a.tensor = scattered(a.tensor)
		}
	}
	return a
}

// difference ends the replay of a sample for which Slate has no equal. It is a phrase of docs/pytorch.md.
type difference string

// differs leaves the sample out, if the condition holds.
func (c *call) differs(condition bool, phrase string) {
	if condition {
		panic(difference(phrase))
	}
}

func (c *call) ignore(names ...string) {
	for _, name := range names {
		delete(c.unread, name)
	}
}

func (c *call) get(name string) argument {
	c.ignore(name)
	return c.named[name]
}

func (a argument) given() bool { return a.Kind != "" && a.Kind != "NoneType" }

func (a argument) number() float64 {
	switch a.Kind {
	case "tensor":
		return tensor.Item[float64](a.tensor)
	case "bool":
		return float64(strings.Count(a.Text, "True"))
	}
	x, err := strconv.ParseFloat(a.Text, 64)
	if err != nil {
		panic(err)
	}
	return x
}

func (c *call) has(name string) bool { return c.get(name).given() }

// input is the tensor that most ops are a method of.
func (c *call) input() T { return c.tensor("input") }

// tensor returns nil for what is not one.
func (c *call) tensor(name string) T { return c.get(name).tensor }

// operand returns a tensor, or a number as one with the input's dtype.
func (c *call) operand(name string) T {
	if a := c.get(name); a.tensor == nil {
		return tensor.Full(c.s, c.input().DType(), a.number())
	}
	return c.tensor(name)
}

// tensors returns a list of tensors, or one by itself.
func (c *call) tensors(name string) (list []T) {
	if t := c.tensor(name); t != nil {
		return []T{t}
	}
	for _, item := range c.get(name).items {
		list = append(list, item.tensor)
	}
	return list
}

func (c *call) float(name string, otherwise float64) float64 {
	if !c.has(name) {
		return otherwise
	}
	return c.get(name).number()
}

func (c *call) int(name string, otherwise int) int { return int(c.float(name, float64(otherwise))) }

func (c *call) bool(name string, otherwise bool) bool {
	return c.has(name) && c.float(name, 0) != 0 || !c.has(name) && otherwise
}

// ints returns a list of integers, or one by itself.
func (c *call) ints(name string, otherwise ...int) []int {
	if !c.has(name) {
		return otherwise
	}
	return c.get(name).ints()
}

func (a argument) ints() (list []int) {
	if a.Kind != "list" {
		return []int{int(a.number())}
	}
	for _, item := range a.items {
		list = append(list, item.ints()...)
	}
	return list
}

func (c *call) text(name, otherwise string) string {
	if !c.has(name) {
		return otherwise
	}
	return c.get(name).Text
}

func (c *call) dtype(otherwise dtype.DType) dtype.DType {
	return dtypeNamed(c.text("dtype", otherwise.String()))
}

// converted returns the input in the dtype that the call asks for, if it does.
func (c *call) converted() T { return c.input().To(c.dtype(c.input().DType())) }

func choose[V any](condition bool, yes, no V) V {
	if condition {
		return yes
	}
	return no
}
