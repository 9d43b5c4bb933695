package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// The library has no limits of its own, so a template is rewritten before it is compiled: each value
// that it produces passes through a filter that charges its size to a budget. That bounds memory,
// and the turns of loops, which pay for the list that they walk. These are the names that the rewriting uses.
const (
	reserved      = "_slate_"
	literalsName  = reserved + "literals"
	chargeFilter  = reserved + "charge"
	smallFilter   = reserved + "small"
	formatFilter  = reserved + "format"
	boundFilter   = reserved + "bound"
	toJSONFilter  = reserved + "tojson"
	enterFunction = reserved + "enter"
	leaveFunction = reserved + "leave"
)

var (
	keywords = []string{"and", "or", "not", "in", "is", "if", "else"}
	// amplifiers cost their input's size times that of their arguments, which must therefore be small.
	amplifiers = []string{"replace", "join", "indent", "format", "batch", "round", "map", "select", "reject", "selectattr", "rejectattr"}
	// mutators are refused by transformers too.
	mutators = []string{"append", "insert", "pop", "update"}
	// plainStatements have no expression to guard.
	plainStatements = []string{"else", "endif", "endfor", "endset", "break", "continue", "generation", "endgeneration"}
)

func unsupported(what string) error { return fmt.Errorf("it uses %s, which is not supported", what) }

// guard writes the rewritten template.
type guard struct {
	out strings.Builder
	// Text and strings are passed as data, since the library knows only some of Python's escapes.
	literals []jinja.Value
}

func (g *guard) literal(text string) string {
	g.literals = append(g.literals, jinja.NewString(text))
	return fmt.Sprintf("%s[%d]", literalsName, len(g.literals)-1)
}

func (g *guard) add(p piece) error {
	for _, w := range p.words {
		if strings.HasPrefix(w, reserved) {
			return unsupported("the name " + w)
		}
	}
	switch {
	case p.kind == '{':
		return g.tag("{{", p.words, "}}")
	case p.kind == '%':
		return g.statement(p.words)
	case p.text != "":
		fmt.Fprintf(&g.out, "{{ %s|%s }}", g.literal(p.text), chargeFilter)
	}
	return nil
}

func (g *guard) statement(words []string) error {
	if len(words) == 0 {
		return errors.New("a statement is empty")
	}
	head := 1 // the words before the expression
	switch name := words[0]; {
	case name == "if", name == "elif":
	case name == "for":
		head = slices.Index(words, "in") + 1
	case name == "set":
		head = slices.Index(words, "=") + 1
	case name == "macro":
		return g.macro(words)
	case name == "endmacro":
		fmt.Fprintf(&g.out, "{{ %s() }}{%% endmacro %%}", leaveFunction)
		return nil
	case !slices.Contains(plainStatements, name):
		return unsupported(fmt.Sprintf("the statement %.40q", name))
	}
	if head == 0 {
		head = len(words)
	}
	for _, w := range words[:head] {
		if !isName(w) && !strings.Contains(".,()=", w) {
			return unsupported(fmt.Sprintf("%.40q in the target of %q", w, words[0]))
		}
	}
	opening := strings.ReplaceAll(strings.Join(words[:head], " "), " . ", ".")
	return g.tag("{% "+opening, words[head:], "%}")
}

func (g *guard) tag(opening string, words []string, closing string) error {
	expression, err := g.expression(words)
	fmt.Fprintf(&g.out, "%s %s %s", opening, expression, closing)
	return err
}

// macro accepts only constants as defaults, which need no guard.
func (g *guard) macro(words []string) error {
	g.out.WriteString("{% macro ")
	for i, w := range words[1:] {
		switch {
		case isString(w):
			w = g.literal(unquote(w))
		case w == "(" && i > 1, strings.Contains("|+~**.", w):
			return unsupported("an expression as the default of a macro's parameter")
		}
		g.out.WriteString(w)
	}
	fmt.Fprintf(&g.out, " %%}{{ %s() }}", enterFunction)
	return nil
}

// bracket is an open parenthesis, square bracket or brace.
type bracket struct {
	small  bool // it lies within the arguments of an amplifier
	format bool // and within those of format
	test   bool // it holds the arguments of a test, after which no filter may stand

	square, slice bool // it is a square bracket, and has had a colon
	part          int  // where the output since its opening or its last colon starts
}

// charge returns the filter for a value within the bracket.
func (b bracket) charge() string {
	switch {
	case b.format:
		return formatFilter
	case b.small:
		return smallFilter
	}
	return chargeFilter
}

// endPart puts the bound of a slice that ends the output, if it was not left out, through its filter.
func (b *bracket) endPart(out []string) {
	if b.part < len(out) {
		out[b.part] = "(" + out[b.part]
		out[len(out)-1] += ")|" + boundFilter + "()"
	}
	b.slice, b.part = true, len(out)+1
}

// cursor is a position among the words of an expression.
type cursor struct {
	words []string
	i     int
}

func (c cursor) at(offset int) string {
	if i := c.i + offset; 0 <= i && i < len(c.words) {
		return c.words[i]
	}
	return ""
}

func (c cursor) isKeyword(offset int) bool {
	return slices.Contains(keywords, c.at(offset)) && c.at(offset-1) != "."
}

func (c cursor) isTest(offset int) bool {
	return c.at(offset-1) == "is" && c.isKeyword(offset-1) || c.at(offset-1) == "not" && c.at(offset-2) == "is" && c.isKeyword(offset-2)
}

// endsValue reports whether the word completes an operand.
func (c cursor) endsValue() bool {
	w := c.at(0)
	if isName(w) {
		return !c.isKeyword(0) && !c.isTest(0)
	}
	return isString(w) || '0' <= w[0] && w[0] <= '9' || strings.Contains(")]}", w)
}

// needsCharge is false where the value is only a step to another, or is only measured.
// A loop over the messages would otherwise pay for all of them at each turn.
func (c cursor) needsCharge() bool {
	switch c.at(1) {
	case "(", "=":
		return false
	case ".", "[":
		return c.at(0) == ")" || c.at(0) == "]" && c.endsSlice()
	case "|":
		return !isName(c.at(0)) || c.at(-1) == "|" || c.at(2) != "length"
	case "is":
		return c.at(2) != "defined" && (c.at(2) != "not" || c.at(3) != "defined") || !isName(c.at(0)) || c.at(-1) == "|"
	}
	return true
}

// endsSlice reports whether a colon lies within the square brackets that close here.
func (c cursor) endsSlice() bool {
	for back, depth := 0, 0; c.at(back) != ""; back-- {
		switch c.at(back) {
		case ":":
			return true
		case "]":
			depth++
		case "[":
			if depth--; depth == 0 {
				return false
			}
		}
	}
	return false
}

func (c cursor) check(within bracket) error {
	w := c.at(0)
	switch {
	case w == "*" || w == "**":
		return unsupported("the operator " + w)
	case within.small && (w == "+" || w == "~"):
		return unsupported("the operator " + w + " in the arguments of a filter or method that repeats them")
	case c.at(1) == "(" && !isName(w) && c.endsValue():
		return unsupported("a call of a computed function")
	case c.at(-1) == "." && c.at(1) == "(" && slices.Contains(mutators, w):
		return unsupported("the method " + w)
	}
	return nil
}

func (g *guard) expression(words []string) (string, error) {
	var out []string
	open := []bracket{{}}
	for i, w := range words {
		c, top := cursor{words, i}, open[len(open)-1]
		if err := c.check(top); err != nil {
			return "", err
		}
		charge := c.endsValue() && c.needsCharge()
		if w == ":" && top.square || w == "]" && top.slice {
			open[len(open)-1].endPart(out)
		}
		switch {
		case strings.Contains("([{", w):
			call := w == "("
			open = append(open, bracket{
				small:  top.small || call && slices.Contains(amplifiers, c.at(-1)),
				format: top.format || call && c.at(-1) == "format",
				square: w == "[", part: len(out) + 1,
				test: call && isName(c.at(-1)) && c.isTest(-1) && !c.isKeyword(-1),
			})
		case strings.Contains(")]}", w):
			if open = open[:len(open)-1]; len(open) == 0 {
				return "", fmt.Errorf("a %q closes nothing", w)
			}
			charge, top = charge && !top.test, open[len(open)-1]
		case isString(w):
			w = g.literal(unquote(w))
			if isString(c.at(1)) { // Python joins adjacent strings
				w, charge = w+" ~", false
			}
		case w == "tojson" && c.at(-1) == "|":
			w = toJSONFilter
		}
		out = append(out, w)
		if charge {
			out = append(out, "|"+top.charge()+"()")
		}
	}
	return strings.Join(out, " "), nil
}
