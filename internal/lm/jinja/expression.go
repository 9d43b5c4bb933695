package jinja

import (
	"fmt"
	"slices"
)

// The functions here go from the loosest binding to the tightest.

func constant(v Value) expression { return func(*scope) Value { return v } }

// commas parses a list of things up to its closing bracket.
func (p *parser) commas(closing string, item func()) {
	for !p.accept(closing) {
		if item(); !p.accept(",") {
			p.expect(closing)
			return
		}
	}
}

func sequence(parts []expression, tuple bool) expression {
	return func(s *scope) Value {
		s.reserve(len(parts), itemBytes)
		items := make([]Value, len(parts))
		for i, part := range parts {
			items[i] = part(s)
		}
		return &list{items: items, tuple: tuple}
	}
}

// tuple parses one item, or several with commas between them.
func (p *parser) tuple(item func() expression) expression {
	parts := []expression{item()}
	if p.peek(0) != "," {
		return parts[0]
	}
	for p.accept(",") && p.peek(0) != "" && p.peek(0) != ")" {
		parts = append(parts, item())
	}
	return sequence(parts, true)
}

func (p *parser) expression() expression {
	defer p.nest()()
	value := p.or()
	for p.accept("if") {
		chosen, condition, otherwise := value, p.or(), constant(undefined("else"))
		if p.accept("else") {
			otherwise = p.expression()
		}
		value = func(s *scope) Value {
			if truth(condition(s)) {
				return chosen(s)
			}
			return otherwise(s)
		}
	}
	return value
}

func (p *parser) or() expression  { return p.logical("or", true, p.and) }
func (p *parser) and() expression { return p.logical("and", false, p.not) }

// logical gives the first operand whose truth is decisive, or else the last.
func (p *parser) logical(word string, decisive bool, operand func() expression) expression {
	value := operand()
	for p.accept(word) {
		left, right := value, operand()
		value = func(s *scope) Value {
			if v := left(s); truth(v) == decisive {
				return v
			}
			return right(s)
		}
	}
	return value
}

func negate(value expression) expression {
	return func(s *scope) Value { return Bool(!truth(value(s))) }
}

func (p *parser) not() expression {
	if p.accept("not") {
		defer p.nest()()
		return negate(p.not())
	}
	return p.comparison()
}

// comparison may be a chain, as in a < b < c.
func (p *parser) comparison() expression {
	operands := []expression{p.binary(0)}
	var relations []relation
	for {
		if p.accept("not", "in") {
			relations = append(relations, func(r *run, a, b Value) bool { return !r.contains(b, a) })
		} else if comparisons[p.peek(0)] != nil {
			relations = append(relations, comparisons[p.next()])
		} else {
			break
		}
		operands = append(operands, p.binary(0))
	}
	if len(relations) == 0 {
		return operands[0]
	}
	return func(s *scope) Value {
		left := operands[0](s)
		for i, holds := range relations {
			right := operands[i+1](s)
			if !holds(s.run, left, right) {
				return Bool(false)
			}
			left = right
		}
		return Bool(true)
	}
}

var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) binary(level int) expression {
	if level == len(precedence) {
		return p.filters(p.signed())
	}
	value := p.binary(level + 1)
	for slices.Contains(precedence[level], p.peek(0)) {
		left, operator, right := value, p.next(), p.binary(level+1)
		value = func(s *scope) Value { return s.operate(operator, left(s), right(s)) }
	}
	return value
}

func (p *parser) signed() expression {
	sign := integer(1)
	if p.accept("-") {
		sign = -1
	} else if !p.accept("+") {
		return p.postfix(p.primary())
	}
	defer p.nest()()
	operand := p.signed()
	return func(s *scope) Value { return arithmetic("*", sign, operand(s)) }
}

// filters parses the filters and the tests that follow a value. As in Jinja, one that is unknown fails only if it is reached.
func (p *parser) filters(value expression) expression {
	for {
		operand := value
		switch {
		case p.accept("|"):
			name, args := p.name(), p.arguments()
			value = func(s *scope) Value { return filter(name)(args(s, operand(s))) }
		case p.accept("is"):
			negated, name, args := p.accept("not"), p.name(), p.testArguments()
			value = func(s *scope) Value { return Bool(test(name, args(s, operand(s))) != negated) }
		default:
			return value
		}
	}
}

// testArguments may be one value with no parentheses, as in "is divisibleby 3".
func (p *parser) testArguments() arguments {
	w := p.peek(0)
	startsValue := isName(w) || isString(w) || isNumber(w) || w == "[" || w == "{"
	if !startsValue || slices.Contains([]string{"else", "or", "and", "if"}, w) {
		return p.arguments()
	}
	other := p.postfix(p.primary())
	return func(s *scope, first ...Value) call { return call{run: s.run, args: append(first, other(s))} }
}

// arguments evaluates those of a call, and puts them after first.
type arguments func(s *scope, first ...Value) call

// arguments parses a list in parentheses, if one comes next.
func (p *parser) arguments() arguments {
	var parts []func(*scope, *call)
	if p.accept("(") {
		p.commas(")", func() { parts = append(parts, p.argument()) })
	}
	return func(s *scope, first ...Value) call {
		s.spend(itemBytes * (1 + len(parts)))
		c := call{run: s.run, args: first}
		for _, add := range parts {
			add(s, &c)
		}
		return c
	}
}

func (p *parser) argument() func(*scope, *call) {
	switch {
	case p.accept("**"):
		value := p.expression()
		return func(s *scope, c *call) { s.update(&c.named, as[*Dict](value(s))) }
	case p.peek(1) == "=":
		name, _, value := String(p.name()), p.next(), p.expression()
		return func(s *scope, c *call) { c.named.Set(name, value(s)) }
	}
	value := p.expression()
	return func(s *scope, c *call) { c.args = append(c.args, value(s)) }
}

func (p *parser) postfix(value expression) expression {
	for {
		owner := value
		switch {
		case p.peek(0) == "." && isNumber(p.peek(1)):
			_, index := p.next(), parseNumber(p.next())
			value = func(s *scope) Value { return s.item(owner(s), index) }
		case p.accept("."):
			name := p.name()
			value = func(s *scope) Value { return s.attribute(owner(s), name) }
		case p.accept("["):
			value = p.subscript(owner)
		case p.peek(0) == "(":
			args := p.arguments()
			value = func(s *scope) Value { return (*as[*function](owner(s)))(args(s)) }
		default:
			return value
		}
	}
}

func (p *parser) subscript(owner expression) expression {
	none := constant(None{})
	bounds, colons := [3]expression{none, none, none}, 0
	for {
		if p.peek(0) != ":" && p.peek(0) != "]" {
			bounds[colons] = p.expression()
		}
		if colons == 2 || !p.accept(":") {
			break
		}
		colons++
	}
	p.expect("]")
	if colons == 0 {
		return func(s *scope) Value { return s.item(owner(s), bounds[0](s)) }
	}
	return func(s *scope) Value { return s.slice(owner(s), bounds[0](s), bounds[1](s), bounds[2](s)) }
}

var literals = map[string]Value{
	"true": Bool(true), "True": Bool(true), "false": Bool(false), "False": Bool(false), "none": None{}, "None": None{},
}

func (p *parser) primary() expression {
	var parts []expression
	switch w := p.next(); {
	case literals[w] != nil:
		return constant(literals[w])
	case isName(w):
		return func(s *scope) Value { return s.lookUp(w) }
	case isNumber(w):
		return constant(parseNumber(w))
	case isString(w):
		text := unquote(w)
		for isString(p.peek(0)) {
			text += unquote(p.next())
		}
		return constant(String(text))
	case w == "(" && p.accept(")"):
		return sequence(nil, true)
	case w == "(":
		value := p.tuple(p.expression)
		p.expect(")")
		return value
	case w == "[":
		p.commas("]", func() { parts = append(parts, p.expression()) })
		return sequence(parts, false)
	case w == "{":
		p.commas("}", func() {
			key := p.expression()
			p.expect(":")
			parts = append(parts, sequence([]expression{key, p.expression()}, true))
		})
		pairs := sequence(parts, false)
		return func(s *scope) Value { return s.update(&Dict{}, pairs(s)) }
	default:
		panic(fault{fmt.Errorf("it has %.40q where a value should be", w)})
	}
}
