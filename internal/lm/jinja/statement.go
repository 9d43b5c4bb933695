package jinja

import (
	"fmt"
	"slices"
)

// A template is parsed straight into functions.
type (
	statement  func(*scope) flow
	expression func(*scope) Value
)

// flow says how a statement ended.
type flow int

const (
	onward flow = iota
	breaking
	continuing
)

type parser struct {
	pieces  []piece  // that are left
	words   []string // that are left of the tag in hand
	nesting int
}

func (p *parser) peek(i int) string {
	if i < len(p.words) {
		return p.words[i]
	}
	return ""
}

func (p *parser) next() string {
	if len(p.words) == 0 {
		fail("a tag ends too soon")
	}
	word := p.words[0]
	p.words = p.words[1:]
	return word
}

// accept takes the words if they come next.
func (p *parser) accept(words ...string) bool {
	ok := len(p.words) >= len(words) && slices.Equal(p.words[:len(words)], words)
	if ok {
		p.words = p.words[len(words):]
	}
	return ok
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		fail("it has %.40q where %q should be", p.peek(0), word)
	}
}

func (p *parser) name() string {
	if !isName(p.peek(0)) {
		fail("it has %.40q where a name should be", p.peek(0))
	}
	return p.next()
}

// nest returns the function that undoes it.
func (p *parser) nest() func() {
	if p.nesting++; p.nesting > maxNesting {
		fail("it nests over %d deep", maxNesting)
	}
	return func() { p.nesting-- }
}

// block parses up to a statement that is one of ends, and takes that word. With no ends, it parses all that is left.
func (p *parser) block(ends ...string) (body statement, end string) {
	defer p.nest()()
	var parts []statement
	body = func(s *scope) flow {
		for _, part := range parts {
			s.spend(itemBytes)
			if f := part(s); f != onward {
				return f
			}
		}
		return onward
	}
	for {
		if len(p.words) > 0 {
			fail("it has %.40q where a tag should end", p.words[0])
		}
		if len(p.pieces) == 0 {
			if len(ends) > 0 {
				fail("it lacks an %s", ends[len(ends)-1])
			}
			return body, ""
		}
		next := p.pieces[0]
		p.pieces, p.words = p.pieces[1:], next.words
		switch {
		case next.kind == '%' && slices.Contains(ends, p.peek(0)):
			return body, p.next()
		case next.kind == '%':
			parts = append(parts, p.statement())
		case next.kind == '{':
			parts = append(parts, output(p.tuple(p.expression)))
		case next.text != "":
			parts = append(parts, output(constant(String(next.text))))
		}
	}
}

func output(value expression) statement {
	return func(s *scope) flow {
		text := s.text(value(s))
		s.out.put(text)
		return onward
	}
}

func (p *parser) statement() statement {
	switch word := p.next(); word {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "macro":
		return p.macro()
	case "generation":
		return p.generation()
	case "break":
		return func(*scope) flow { return breaking }
	case "continue":
		return func(*scope) flow { return continuing }
	default:
		refuse(fmt.Sprintf("the statement %.40q", word))
		return nil
	}
}

func nothing(*scope) flow { return onward }

func (p *parser) ifStatement() statement {
	condition := p.tuple(p.expression)
	body, end := p.block("elif", "else", "endif")
	otherwise := statement(nothing)
	switch end {
	case "elif":
		otherwise = p.ifStatement()
	case "else":
		otherwise, _ = p.block("endif")
	}
	return func(s *scope) flow {
		if truth(condition(s)) {
			return body(s)
		}
		return otherwise(s)
	}
}

// target parses what is assigned to: a name, an attribute of a namespace, or several to unpack into.
func (p *parser) target() func(*scope, Value) {
	defer p.nest()()
	var parts []func(*scope, Value)
	for more := true; more; more = p.accept(",") {
		if p.accept("(") {
			parts = append(parts, p.target())
			p.expect(")")
			continue
		}
		name := p.name()
		assign := func(s *scope, v Value) { s.vars[name] = v }
		if p.accept(".") {
			key := String(p.name())
			assign = func(s *scope, v Value) { as[*namespace](s.lookUp(name)).Set(key, v) }
		}
		parts = append(parts, assign)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return func(s *scope, v Value) {
		for i, item := range s.unpack(v, len(parts)) {
			parts[i](s, item)
		}
	}
}

func (r *run) unpack(v Value, count int) []Value {
	items := r.items(v)
	if len(items) != count {
		fail("it unpacks %d values into %d", len(items), count)
	}
	return items
}

func (p *parser) forStatement() statement {
	assign := p.target()
	p.expect("in")
	source := p.tuple(p.or)
	var condition expression
	if p.accept("if") {
		condition = p.expression()
	}
	body, end := p.block("else", "endfor")
	otherwise := statement(nothing)
	if end == "else" {
		otherwise, _ = p.block("endfor")
	}
	turn := func(s *scope, item Value) *scope {
		s.spend(itemBytes)
		s = s.inner()
		assign(s, item)
		return s
	}
	return func(s *scope) flow {
		items := s.items(source(s))
		if condition != nil {
			items = s.keep(items, func(item Value) bool { return truth(condition(turn(s, item))) })
		}
		if len(items) == 0 {
			return otherwise(s.inner())
		}
		for i, item := range items {
			inner := turn(s, item)
			inner.vars["loop"] = &loop{items, i}
			if body(inner) == breaking {
				break
			}
		}
		return onward
	}
}

func (p *parser) setStatement() statement {
	assign := p.target()
	var value expression
	if p.accept("=") {
		value = p.tuple(p.expression)
	} else {
		var body statement
		value = p.filters(func(s *scope) Value { return s.inner().capture(body) })
		body, _ = p.block("endset")
	}
	return func(s *scope) flow {
		assign(s, value(s))
		return onward
	}
}

// capture returns what a statement writes.
func (s *scope) capture(body statement) Value {
	outer, w := s.out, &writer{run: s.run}
	s.out = w
	body(s)
	s.out = outer
	return String(w.String())
}

func (p *parser) macro() statement {
	name := p.name()
	var names []string
	var defaults []expression
	p.expect("(")
	p.commas(")", func() {
		names = append(names, p.name())
		value := constant(undefined(names[len(names)-1]))
		if p.accept("=") {
			value = p.expression()
		}
		defaults = append(defaults, value)
	})
	body, _ := p.block("endmacro")
	return func(s *scope) flow {
		f := function(func(c call) Value {
			s.macros = s.descend(s.macros)
			inner := s.inner()
			for i, v := range c.bind(names...) {
				if v == absent {
					v = defaults[i](inner)
				}
				inner.vars[names[i]] = v
			}
			text := inner.capture(body)
			s.macros--
			return text
		})
		s.vars[name] = &f
		return onward
	}
}

func (p *parser) generation() statement {
	body, _ := p.block("endgeneration")
	return func(s *scope) flow {
		start := s.out.Len()
		f := body(s.inner())
		s.out.generated = append(s.out.generated, Span{start, s.out.Len()})
		return f
	}
}
