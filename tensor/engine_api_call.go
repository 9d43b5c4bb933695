package tensor

import (
	"cmp"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// call is one run of an op. Every op has this form:
//
//	c := begin("Name", operands...)
//	defer c.end()
//	...
//	return c.yield(result)
//
// It runs in a frame of its own, so its temporaries and its unfinished nodes go when it ends,
// however that happens. An op that calls other ops lends them its name, for errors and claims.
type call struct {
	*Scope
	depth     int
	drafted   int
	outermost bool
}

// begin checks the operands and starts an op in their scope. The first operand must be given;
// a later one that may be nil is passed through [Scope.accept] instead.
func begin(op string, operands ...*Tensor) call {
	if len(operands) == 0 || operands[0] == nil || operands[0].scope == nil {
		panic(NewError(ErrArgument, op, "%s", nilReason))
	}
	s := operands[0].scope
	s.inspect(op, operands...)
	c := s.begin(op)
	c.accept(operands...)
	return c
}

const nilReason = "a tensor is nil or missing; Grad gives nil until a backward has reached the tensor"

// begin starts an op that has no tensor operands.
func (s *Scope) begin(op string) call {
	s.mustBeOpen(op)
	c := call{Scope: s, depth: s.push(), drafted: len(s.drafts), outermost: !s.busy}
	if c.outermost {
		s.busy, s.operands, s.opFrame = true, s.operands[:0], cmp.Or(s.opFrame, c.depth)
		s.mem.Actor = storage.Actor{Op: op, Site: site.Here()}
		if s.profiler != nil {
			s.profiler.Begin()
		}
	}
	return c
}

// accept takes in operands, skipping nil ones. One that was donated moves to the op's frame.
func (c call) accept(operands ...*Tensor) {
	for _, t := range operands {
		if t == nil {
			continue
		}
		if !c.usable(t) {
			c.inspect(c.mem.Actor.Op, t)
		}
		if c.profiler != nil {
			c.profiler.used(t)
		}
		if c.outermost {
			c.operands = append(c.operands, t)
			if t.state == offered {
				c.move(t, c.depth)
			}
		}
	}
}

// owns reports whether t ends with the op: it was donated to it, or is one of its temporaries.
func (c call) owns(t *Tensor) bool { return int(t.frame) == c.depth }

func (c call) end() {
	for last := len(c.drafts) - 1; last >= c.drafted; last-- {
		n := c.drafts[last]
		c.drafts[last] = nil
		c.drafts = c.drafts[:last]
		c.graph.Release(n)
	}
	c.unwind(c.depth)
	if c.outermost {
		if c.busy = false; c.opFrame == c.depth {
			c.opFrame = 0
			c.dropAbandoned()
		}
		if c.profiler != nil {
			c.profiler.End()
		}
	}
}

// yield hands a result that the op computed to its caller.
func (c call) yield(t *Tensor) *Tensor {
	if c.anomaly && c.outermost {
		c.mustBeFinite(t, nil)
	}
	return c.lift(t, c.depth)
}

// callback runs the user's code in the middle of an op. What it calls are ops in their own right.
func (s *Scope) callback(body func()) {
	actor, busy, operands := s.mem.Actor, s.busy, slices.Grow(s.operands, 2*few)
	s.busy, s.operands, s.unseen = false, operands[len(operands):], false
	defer func() { s.mem.Actor, s.busy, s.operands = actor, busy, operands }()
	body()
}

func (s *Scope) usable(t *Tensor) bool {
	return t != nil && t.scope == s && t.st != nil && int(t.frame) >= s.fence
}

// inspect refuses op unless every operand is a handle that may be used here and now.
func (s *Scope) inspect(op string, operands ...*Tensor) {
	for _, t := range operands {
		if !s.usable(t) {
			reason, kind := s.unusable(t)
			panic(NewError(kind, op, "%s", reason).with(operands...))
		}
		if s.profiler != nil {
			s.profiler.used(t)
		}
	}
}

func (s *Scope) unusable(t *Tensor) (reason string, kind error) {
	switch {
	case t == nil || t.scope == nil:
		return nilReason, ErrArgument
	case t.scope.device != s.device:
		return "tensors on " + s.device.String() + " and " + t.scope.device.String() + " are mixed: copy one across with Transfer", ErrDevice
	case t.scope != s:
		return "tensors of two root scopes are mixed: share a Param, or copy one across with Transfer", ErrScope
	}
	at := t.site.String()
	switch t.state {
	case released:
		return "the tensor was released at " + at, ErrReleased
	case expired:
		return "the tensor from " + at + " was released when its frame ended: return it from Nest, or make it outside", ErrReleased
	case donated:
		return "the tensor was given away by Donate at " + at + ": use the op's result, or do not donate it", ErrDonated
	case taken:
		return "the tensor was consumed by Take at " + at + ": use what Take returned", ErrDonated
	case symbolic:
		return "inside Fuse a tensor has no values, and allows only pointwise ops that make a new tensor", ErrArgument
	}
	return "a Function uses the tensor from " + at + ", which it captured from outside: pass it as an input, and Save it for the backward", ErrScope
}

// dim returns d as a dimension of a tensor of the given rank.
func (s *Scope) dim(d, rank int) int {
	if d < -rank || d >= rank {
		s.fail(ErrIndex, "dimension %d is out of range for %d dimensions", d, rank)
	}
	return (d + rank) % rank
}

// dims returns distinct dimensions of a tensor of the given rank.
func (s *Scope) dims(dims []int, rank int) []int {
	resolved := make([]int, len(dims))
	for i, d := range dims {
		if resolved[i] = s.dim(d, rank); slices.Contains(resolved[:i], resolved[i]) {
			s.fail(ErrIndex, "dimension %d is given twice", resolved[i])
		}
	}
	return resolved
}

// fail refuses the op that is running.
func (s *Scope) fail(kind error, format string, args ...any) { panic(s.errorf(kind, format, args...)) }

// temporaries opens a frame, for a helper whose handles should end before its op does:
//
//	defer s.temporaries().end()
func (s *Scope) temporaries() frame { return frame{s, s.push()} }

type frame struct {
	s     *Scope
	depth int
}

// keep makes t outlive the frame.
func (f frame) keep(t *Tensor) *Tensor { return f.s.lift(t, f.depth) }

func (f frame) end() { f.s.unwind(f.depth) }

// yieldAsIs is yield for a result whose values the op did not compute, and so does not check for anomalies.
func (c call) yieldAsIs(t *Tensor) *Tensor { return c.lift(t, c.depth) }

// computeType returns the compute dtype, or 0 without mixed precision.
func (s *Scope) computeType() dtype.DType { return s.compute }

func (s *Scope) setNoGrad(on bool) (before bool) {
	before, s.noGrad = s.noGrad, on
	return before
}

// opName returns the name of the op that the user called.
func (s *Scope) opName() string { return s.mem.Actor.Op }

// refuseNil refuses op if the callback, reader or writer that it names is nil.
func refuseNil(op, what string, isNil bool) {
	if isNil {
		panic(NewError(ErrArgument, op, "%s is nil", what))
	}
}

func applyOptions[Settings any, Option ~func(*Settings)](op string, settings *Settings, opts []Option) {
	for _, set := range opts {
		refuseNil(op, "an option", set == nil)
		set(settings)
	}
}
