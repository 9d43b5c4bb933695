package ir

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/slate/slate/internal/site"
)

// Handle is the representation of the public kernel.Kernel. That type is defined as this one, so
// a launcher can convert it and reach the program, and users cannot.
type Handle struct {
	program *Program
	scalars []Number
	unbound uint64 // a bit for each scalar that has no value yet
	err     error
}

// NewHandle wraps the results of Build.
func NewHandle(p *Program, err error) *Handle {
	if err != nil {
		return &Handle{err: err}
	}
	return &Handle{program: p, scalars: make([]Number, len(p.Scalars)), unbound: 1<<len(p.Scalars) - 1}
}

// Program returns the generic program, or the mistake in its definition.
func (h *Handle) Program() (*Program, error) {
	if h.program == nil && h.err == nil {
		return nil, &Error{Reason: "it was not made by kernel.New"}
	}
	return h.program, h.err
}

// Bind returns a copy of h in which the named scalar has a value.
func (h *Handle) Bind(name string, value Number, isInt bool) *Handle {
	p, err := h.Program()
	if err != nil {
		return h
	}
	i := slices.IndexFunc(p.Scalars, func(s Scalar) bool { return s.Name == name })
	switch {
	case i < 0:
		return &Handle{err: &Error{p.Name, site.Here(), fmt.Sprintf("it has no scalar %q", name)}}
	case p.Scalars[i].Int && !isInt:
		return &Handle{err: &Error{p.Name, site.Here(), fmt.Sprintf("scalar %q is an integer: give it with WithInt", name)}}
	}
	bound := &Handle{program: p, scalars: slices.Clone(h.scalars), unbound: h.unbound &^ (1 << i)}
	bound.scalars[i] = value
	return bound
}

// Scalars returns the value of each of the program's scalars, or an error that names one without.
func (h *Handle) Scalars() ([]Number, error) {
	if h.unbound != 0 {
		name := h.program.Scalars[bits.TrailingZeros64(h.unbound)].Name
		return nil, &Error{h.program.Name, site.Here(), fmt.Sprintf("scalar %q has no value: give it one with With or WithInt", name)}
	}
	return h.scalars, nil
}
