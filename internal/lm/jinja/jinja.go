// Package jinja renders the Jinja of chat templates, with the values and the settings that it has in transformers.
//
// What a template writes becomes a model's tokens, so it must be what Python writes, byte for byte: 2.0 stays 2.0,
// and adding a dictionary to a string is an error. What is not supported is refused by name.
//
// A template is not trusted. It reaches only its variables, and pays from a budget for all that it makes and does.
package jinja

import (
	"errors"
	"fmt"
	"sync/atomic"
)

const (
	// All values and steps together may cost budgetValues times what one value may.
	budgetValues = 128
	itemBytes    = 16  // what a step costs, and an item of a list
	maxDepth     = 32  // of values within values, and of macros within macros
	maxNesting   = 200 // of statements and expressions
)

var (
	errTooLarge = errors.New("it takes too much memory or time")
	errTooDeep  = fmt.Errorf("it nests over %d deep", maxDepth)
)

// Template is safe for use by many goroutines.
type Template struct{ body statement }

// Limits bound one rendering.
type Limits struct {
	ValueBytes int          // of any one string or list
	Stop       *atomic.Bool // fails the rendering once it is set
}

// Span is the bytes from Start up to End.
type Span struct{ Start, End int }

// Output is what a template wrote.
type Output struct {
	Text string
	// Generated are the parts within {% generation %}, with which a template says what a model should learn.
	Generated []Span
}

// fault carries an error out of the parser or a rendering, as a panic.
type fault struct{ error }

func fail(format string, args ...any) { panic(fault{fmt.Errorf(format, args...)}) }

func refuse(what string) { fail("it uses %s, which is not supported", what) }

func catch(err *error) {
	if caught := recover(); caught != nil {
		f, ok := caught.(fault)
		if !ok {
			panic(caught)
		}
		*err = f.error
	}
}

// Compile parses a template.
func Compile(source string) (t *Template, err error) {
	defer catch(&err)
	pieces, err := lex(source)
	if err != nil {
		return nil, err
	}
	p := parser{pieces: pieces}
	body, _ := p.block()
	return &Template{body}, nil
}

// Render runs the template. It does not change the variables.
func (t *Template) Render(vars map[string]Value, limits Limits) (out Output, err error) {
	defer catch(&err)
	r := &run{Limits: limits, left: budgetValues * limits.ValueBytes}
	r.out = &writer{run: r}
	t.body((&scope{run: r, vars: vars}).inner())
	return Output{r.out.String(), r.out.generated}, nil
}

// run is one rendering.
type run struct {
	Limits
	left   int // of the budget
	macros int // being run
	out    *writer
}

func (r *run) spend(bytes int) {
	if r.left -= bytes; r.left < 0 || r.Stop != nil && r.Stop.Load() {
		panic(fault{errTooLarge})
	}
}

// reserve pays for a value of count parts, before it is made.
func (r *run) reserve(count, bytesEach int) {
	if bytesEach > 0 && count > r.ValueBytes/bytesEach {
		panic(fault{errTooLarge})
	}
	r.spend(count * bytesEach)
}

func (r *run) descend(depth int) int {
	if r.spend(itemBytes); depth >= maxDepth {
		panic(fault{errTooDeep})
	}
	return depth + 1
}

// scope holds the variables of the template, of a call of a macro, or of one turn of a loop.
type scope struct {
	*run
	vars  map[string]Value
	outer *scope
}

func (s *scope) inner() *scope { return &scope{run: s.run, vars: map[string]Value{}, outer: s} }

func (s *scope) lookUp(name string) Value {
	for ; s != nil; s = s.outer {
		if v, ok := s.vars[name]; ok {
			return v
		}
	}
	if f, ok := globals[name]; ok {
		return &f
	}
	return undefined(name)
}
