package tensor

import "github.com/slate/slate/internal/kernels"

// Prod returns the product over dims, which it drops, or over everything if none is given. Bools and integers are
// multiplied as int64, and half types in float32. Its gradient divides by nothing, and so is right at zeros.
func (t *Tensor) Prod(dims ...int) *Tensor { return t.prod("Prod", dims, false) }

// ProdKeepDim is Prod that keeps each reduced dimension, with size 1.
func (t *Tensor) ProdKeepDim(dims ...int) *Tensor { return t.prod("ProdKeepDim", dims, true) }

// prod multiplies the two halves of each row until one element is left, which is parallel work on any device.
func (t *Tensor) prod(op string, dims []int, keep bool) *Tensor {
	c := begin(op, t)
	defer c.end()
	set := c.dimSet(t, dims)
	rows := c.asRows(widened(t), set)
	if n := rows.Size(1); n < 2 || rows.l.Len() == 0 {
		rows = rows.Narrow(1, 0, min(n, 1)).Pad(1, 0, 1-min(n, 1))
	}
	var odd []*Tensor
	for n := rows.Size(1); n > 1; n /= 2 {
		if n%2 == 1 {
			odd = append(odd, rows.Narrow(1, -1, 1))
		}
		rows = rows.Narrow(1, 0, n/2).Mul(rows.Narrow(1, n/2, n/2))
	}
	for _, factor := range odd {
		rows = rows.Mul(factor)
	}
	return c.yield(roundedLike(rows, t).View(c.reduced(t.l, set, keep).Shape()...))
}

// roundedLike returns a result that was computed from widened(t), in the dtype of t if that is a float.
func roundedLike(result, t *Tensor) *Tensor {
	if t.dtype.IsFloat() {
		return result.To(t.dtype)
	}
	return result
}

// CumProd returns the running products along dim, in the types of [Tensor.Prod]. Its gradient too is right at zeros.
func (t *Tensor) CumProd(dim int) *Tensor {
	c := begin("CumProd", t)
	defer c.end()
	dim = c.lineDim(t, dim)
	x := widened(t)
	if x.l.Len() == 0 || atLeastVector(x).Sizes[dim] == 1 {
		return c.yield(roundedLike(x.Clone(), t))
	}
	// The CPU is quickest on lines that lie side by side.
	if c.Device().IsCPU() && dim == x.l.Rank-1 && dim > 0 && sideBySide(x.T().l, dim-1) {
		return c.yield(roundedLike(c.runningProduct(x.T().Contiguous(), dim-1).T().Contiguous(), t))
	}
	return c.yield(roundedLike(c.runningProduct(x, dim), t))
}

func (s *Scope) runningProduct(x *Tensor, dim int) *Tensor {
	n, widths := x.Size(dim), make([]int, 2*(x.l.Rank-dim))
	widths[len(widths)-1] = n - 1
	return s.recurrence(x.Slice(dim, 1, n), x.Narrow(dim, 0, 1).Pad(0, widths...), dim, false)
}

// recurrence returns y[i+1] = carry[i]·y[i] + x[i+1] along dim, from y[0] = x[0]; or y[i] = carry[i]·y[i+1] + x[i], from the end.
// Each is the transpose of the other, which gives derivatives of any order.
func (s *Scope) recurrence(carry, x *Tensor, dim int, fromEnd bool) *Tensor {
	k, first, from, to, steps := kernels.Recurrence, 0, 0, 1, carry.Size(dim)
	if fromEnd {
		k, first, from, to = kernels.RecurrenceFromEnd, steps, 1, 0
	}
	d := s.record(func(b *backprop) {
		g := b.recurrence(b.saved(0), b.grad(0), dim, !fromEnd)
		if b.give(1, g); b.needs(0) {
			b.give(0, g.Narrow(dim, to, steps).Mul(b.saved(1).Narrow(dim, from, steps)))
		}
	}, carry, x)
	y, start := s.emptyLike(x, x.dtype), x.Narrow(dim, first, 1)
	y.Narrow(dim, first, 1).assign(start)
	args := []*Tensor{y.Narrow(dim, to, steps), carry, x.Narrow(dim, to, steps), start.Expand(carry.Shape()...)}
	if s.Device().IsCPU() && sideBySide(x.l, dim) {
		s.launchAlong(k.Across, []int{dim, x.l.Rank - 1}, args...)
	} else {
		s.launchAlong(k.Along, []int{dim}, args...)
	}
	d.save(carry)
	d.saveIf(d.needs(0), d.output(y))
	return y
}
