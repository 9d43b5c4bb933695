package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// reduction is the shape of an op over some dimensions. Such an op computes with them kept, so
// that its result broadcasts against its input, and drops them at the end by a view.
type reduction struct {
	set           dimSet
	dims          []int
	terms         int // elements for each result
	kept, dropped *layout.Layout
}

func (s *Scope) reduction(t *Tensor, dims []int) reduction {
	set := s.dimSet(t, dims)
	r := reduction{set: set, terms: 1, kept: s.reduced(t.l, set, true), dropped: s.reduced(t.l, set, false)}
	for d, size := range t.l.Shape() {
		if set.has(d) {
			r.dims, r.terms = append(r.dims, d), r.terms*size
		}
	}
	return r
}

// shaped returns the packed result out in the shape that the caller asked for.
func (r reduction) shaped(out *Tensor, keep bool) *Tensor {
	if keep {
		return out
	}
	return out.alias(r.dropped)
}

// foldRows returns the result, of type d, of a kernel that gives one value for each of rows.
func (s *Scope) foldRows(k kernels.Family, r reduction, rows *Tensor, d dtype.DType) *Tensor {
	out := s.allocate(d, r.kept, -1)
	s.launchAlong(k, []int{1}, out.at(layout.RowMajor(out.l.Len(), 1)), rows)
	return out
}

// widened returns t in the type that it is summed in. It makes no second handle, which would keep t from being reused.
func widened(t *Tensor) *Tensor {
	if t.dtype == wide(t.dtype) {
		return t
	}
	return t.To(wide(t.dtype))
}

// LogSumExp returns log Σ eᵗ over dims, which it drops, or over everything if none is given. It cannot overflow.
// An element of -∞ gets no gradient, even if all are that.
func (t *Tensor) LogSumExp(dims ...int) *Tensor { return t.logSumExp("LogSumExp", dims, false) }

// LogSumExpKeepDim is LogSumExp that keeps each reduced dimension, with size 1.
func (t *Tensor) LogSumExpKeepDim(dims ...int) *Tensor {
	return t.logSumExp("LogSumExpKeepDim", dims, true)
}

func (t *Tensor) logSumExp(op string, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	if !t.dtype.IsFloat() {
		t = t.To(dtype.Float32)
	}
	r := c.reduction(t, dims)
	d := c.record(func(b *backprop) { logSumExpBackward(b, r) }, t)
	out, shift, sum := c.allocate(t.dtype, r.kept, -1), c.allocate(wide(t.dtype), r.kept, -1), c.allocate(wide(t.dtype), r.kept, -1)
	column := layout.RowMajor(out.l.Len(), 1)
	c.launchAlong(kernels.LogSumExp, []int{1}, out.at(column), shift.at(column), sum.at(column), c.asRows(t.values(), r.set))
	d.save(t, shift, sum)
	return c.yield(r.shaped(d.output(out), keep))
}

// logSumExpBackward shares the gradient out by the softmax.
func logSumExpBackward(b *backprop, r reduction) {
	x, shift, sum := b.saved(0), b.saved(1), b.saved(2)
	exp := func(x ...*Tensor) *Tensor { return widened(x[0]).Sub(shift).Clamp(math.Inf(-1), 0).Exp() }
	if b.recorded() {
		sum = Fuse(exp)(x).SumKeepDim(r.dims...)
	}
	share := Fuse(func(x ...*Tensor) *Tensor { return widened(x[0]).Div(x[1].MaskedFill(x[1].EqScalar(0), 1)) })(b.grad(0), sum)
	b.give(0, b.asOp().fused(func(in ...*Tensor) *Tensor { return exp(in[0]).Mul(share).To(x.dtype) }, x))
}

// Any returns whether some element is true or not zero, over dims, which it drops, or over everything if none is given.
func (t *Tensor) Any(dims ...int) *Tensor { return t.anyOrAll("Any", dims, false, false) }

// AnyKeepDim is Any that keeps each reduced dimension, with size 1.
func (t *Tensor) AnyKeepDim(dims ...int) *Tensor { return t.anyOrAll("AnyKeepDim", dims, true, false) }

// All is [Tensor.Any] for every element. It is true of none.
func (t *Tensor) All(dims ...int) *Tensor { return t.anyOrAll("All", dims, false, true) }

// AllKeepDim is All that keeps each reduced dimension, with size 1.
func (t *Tensor) AllKeepDim(dims ...int) *Tensor { return t.anyOrAll("AllKeepDim", dims, true, true) }

func (t *Tensor) anyOrAll(op string, dims []int, keep, all bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	least := 1
	if all {
		least = c.reduction(t, dims).terms
	}
	return c.yield(t.To(dtype.Bool).sum(op, dims, keep).GeScalar(float64(least)))
}
