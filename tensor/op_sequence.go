package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// Arange returns the vector start, start+step, and so on, up to but not including stop.
// It is computed in float64, and then converted to d.
func Arange(s *Scope, d dtype.DType, start, stop, step float64) *Tensor {
	c := s.begin("Arange")
	defer c.end()
	steps := (stop/2 - start/2) / step * 2
	if !isFinite(start) || !isFinite(stop) || !isFinite(step) || step == 0 || steps < 0 {
		c.fail(ErrArgument, "steps of %v do not lead from %v to %v", step, start, stop)
	}
	if steps > layout.MaxElements {
		c.fail(ErrShape, "%g steps overflow the limit of %d elements", steps, layout.MaxElements)
	}
	out := c.empty(d, int(math.Ceil(steps)))
	c.ramp(out, start, 0, step)
	return c.yield(out.fresh())
}

// Linspace returns a vector of count evenly spaced values, of which the first is start and the last is end.
func Linspace(s *Scope, d dtype.DType, start, end float64, count int) *Tensor {
	c := s.begin("Linspace")
	defer c.end()
	out := c.empty(d, count)
	// Each half is counted from its own end, so that both ends are exact. Fewer than three values take no step.
	step, half := (end/2-start/2)/float64(max(count-1, 2))*2, (count+1)/2
	c.ramp(out.Slice(0, 0, half), start, 0, step)
	c.ramp(out.Slice(0, half, count), end, half-count+1, step)
	return c.yield(out.fresh())
}

// ramp sets element i of the vector out to origin + (first+i)·step.
func (s *Scope) ramp(out *Tensor, origin float64, first int, step float64) {
	s.launch(kernels.Ramp.WithInt("first", int64(first)).With("step", step), out, s.empty(dtype.Float64).fill(origin))
}

// Eye returns the identity matrix with n rows.
func Eye(s *Scope, d dtype.DType, n int) *Tensor {
	c := s.begin("Eye")
	defer c.end()
	out := c.empty(d, n, n).fill(0)
	out.Diagonal(0, 1, 0).fill(1)
	return c.yield(out.fresh())
}
