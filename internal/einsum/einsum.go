// Package einsum reads equations in Einstein's notation, and orders their products.
package einsum

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
)

// Labels name the dimensions of a tensor. A label is a letter or, for a dimension under "...", how many of those come after it.
type Labels []byte

// ellipsis stands for "..." until the ranks are known.
const ellipsis = '.'

// Among returns the labels that others has too.
func (l Labels) Among(others Labels) Labels { return l.Without(l.Without(others)) }

// Without returns the labels that others lacks.
func (l Labels) Without(others Labels) Labels {
	return slices.DeleteFunc(slices.Clone(l), func(label byte) bool { return slices.Contains(others, label) })
}

// Places returns where each of some is in l.
func (l Labels) Places(some Labels) (places []int) {
	for _, label := range some {
		places = append(places, slices.Index(l, label))
	}
	return places
}

// Sizes has the size of each label.
type Sizes [unicode.MaxASCII]int

// Of returns the shape that labels name.
func (s *Sizes) Of(labels Labels) (shape []int) {
	for _, label := range labels {
		shape = append(shape, s[label])
	}
	return shape
}

// Equation has the labels of the operands and of the result.
type Equation struct {
	Operands []Labels
	Result   Labels
	Sizes    Sizes // set by Bind
}

// Parse reads an equation. Spaces in it mean nothing.
func Parse(text string) (*Equation, error) {
	left, right, explicit := strings.Cut(text, "->")
	e := &Equation{}
	for term := range strings.SplitSeq(left, ",") {
		labels, err := parseTerm(term)
		if err != nil {
			return nil, err
		}
		e.Operands = append(e.Operands, labels)
	}
	var uses [unicode.MaxASCII]int
	for _, label := range slices.Concat(e.Operands...) {
		uses[label]++
	}
	if !explicit {
		e.Result = Labels{ellipsis}
		for label := byte('A'); label <= 'z'; label++ {
			if uses[label] == 1 {
				e.Result = append(e.Result, label)
			}
		}
		return e, nil
	}
	var err error
	e.Result, err = parseTerm(right)
	for i, label := range e.Result {
		if label != ellipsis && uses[label] == 0 {
			return nil, fmt.Errorf("the result has %c, which no operand has", label)
		}
		if slices.Index(e.Result, label) < i {
			return nil, fmt.Errorf("the result has %c twice", label)
		}
	}
	return e, err
}

func parseTerm(term string) (labels Labels, err error) {
	before, after, broadcasts := strings.Cut(term, "...")
	for i, part := range []string{before, after} {
		for _, r := range strings.ReplaceAll(part, " ", "") {
			if r > unicode.MaxASCII || !unicode.IsLetter(r) {
				return nil, fmt.Errorf("a term of the equation has %q, but is made of letters and at most one \"...\"", r)
			}
			labels = append(labels, byte(r))
		}
		if i == 0 && broadcasts {
			labels = append(labels, ellipsis)
		}
	}
	return labels, nil
}

// Bind returns the equation for operands of the given shapes: with a label for each dimension, and their sizes.
func (e *Equation) Bind(shapes [][]int) (*Equation, error) {
	if len(shapes) != len(e.Operands) {
		return nil, fmt.Errorf("the equation has %d operands, but %d are given", len(e.Operands), len(shapes))
	}
	bound, widest := &Equation{}, 0
	for label := range bound.Sizes {
		bound.Sizes[label] = 1
	}
	for i, shape := range shapes {
		letters := len(e.Operands[i].Without(Labels{ellipsis}))
		labels := e.Operands[i].spelled(max(len(shape)-letters, 0))
		if len(labels) != len(shape) {
			return nil, fmt.Errorf("operand %d has %d dimensions, but the equation names %d", i, len(shape), letters)
		}
		for d, label := range labels {
			size, known := shape[d], bound.Sizes[label]
			if size != shape[slices.Index(labels, label)] {
				return nil, fmt.Errorf("operand %d repeats %c for dimensions of different sizes", i, label)
			}
			if size != known && size != 1 && known != 1 {
				return nil, fmt.Errorf("dimension %d of operand %d has size %d, where an earlier operand has %d", d, i, size, known)
			}
			if size != 1 {
				bound.Sizes[label] = size
			}
		}
		bound.Operands, widest = append(bound.Operands, labels), max(widest, len(shape)-letters)
	}
	bound.Result = e.Result.spelled(widest)
	return bound, nil
}

// spelled replaces an ellipsis by the labels of so many dimensions.
func (l Labels) spelled(dims int) Labels {
	at := slices.Index(l, ellipsis)
	if at < 0 {
		return l
	}
	under := make(Labels, dims)
	for d := range under {
		under[d] = byte(dims - 1 - d)
	}
	return slices.Concat(l[:at], under, l[at+1:])
}

// NextPair returns the i < j of the factors whose product is smallest, and the labels that it must keep.
func (e *Equation) NextPair(factors []Labels) (i, j int, kept Labels) {
	least := math.Inf(1)
	for a := range factors {
		for b := a + 1; b < len(factors); b++ {
			needed := slices.Concat(e.Result, slices.Concat(factors[:a]...), slices.Concat(factors[a+1:b]...), slices.Concat(factors[b+1:]...))
			labels, elements := slices.Concat(factors[a], factors[b].Without(factors[a])).Among(needed), 1.0
			for _, size := range e.Sizes.Of(labels) {
				elements *= float64(size)
			}
			if elements < least {
				i, j, kept, least = a, b, labels, elements
			}
		}
	}
	return i, j, kept
}
