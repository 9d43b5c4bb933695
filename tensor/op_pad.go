package tensor

import "github.com/slate/slate/internal/layout"

// Pad returns a copy with margins of value. As in PyTorch the widths come in pairs, before and after,
// starting from the last dimension: Pad(0, left, right, top, bottom). A negative width crops.
func (t *Tensor) Pad(value float64, widths ...int) *Tensor {
	c := begin("Pad", t)
	defer c.end()
	margins, shape := c.margins(t, widths), t.Shape()
	for _, m := range margins {
		shape[m.dim] += m.before + m.after
		t = c.crop(t, m)
	}
	inside := func(whole *Tensor, margins []margin, inner *layout.Layout) *Tensor {
		for _, m := range margins {
			whole = whole.Narrow(m.dim, max(m.before, 0), inner.Sizes[m.dim])
		}
		return whole
	}
	d := c.record(func(b *backprop) { b.give(0, inside(b.grad(0), margins, b.shapeOf(0))) }, t)
	out := c.allocate(t.dtype, c.arrangedLike(t, shape...), -1)
	for i, m := range margins {
		rest, start := inside(out, margins[:i], t.l), max(m.before, 0)
		rest.Slice(m.dim, 0, start).fill(value)
		rest.Slice(m.dim, start+t.Size(m.dim), shape[m.dim]).fill(value)
	}
	inside(out, margins, t.l).assign(t)
	return c.yield(d.output(out))
}

// PadReflect is [Tensor.Pad] with margins that mirror t about its outermost elements, and so are narrower than it.
func (t *Tensor) PadReflect(widths ...int) *Tensor {
	return t.padFromItself("PadReflect", widths, func(c call, t *Tensor, m margin) *Tensor {
		size, wide := t.Size(m.dim), m.positive()
		if max(wide.before, wide.after) >= size {
			c.fail(ErrShape, "the margins of dimension %d must be narrower than its size, %d", m.dim, size)
		}
		before, after := t.Narrow(m.dim, 1, wide.before), t.Narrow(m.dim, size-1-wide.after, wide.after)
		return c.crop(Cat(m.dim, before.Flip(m.dim), t, after.Flip(m.dim)), m)
	})
}

// PadReplicate is [Tensor.Pad] with margins that repeat the outermost elements.
func (t *Tensor) PadReplicate(widths ...int) *Tensor {
	return t.padFromItself("PadReplicate", widths, func(c call, t *Tensor, m margin) *Tensor {
		if t.Size(m.dim) == 0 {
			c.fail(ErrShape, "dimension %d has no element to repeat", m.dim)
		}
		edge := func(index, width int) *Tensor {
			shape := t.Shape()
			shape[m.dim] = max(width, 0)
			return t.Narrow(m.dim, index, 1).Expand(shape...)
		}
		return c.crop(Cat(m.dim, edge(0, m.before), t, edge(-1, m.after)), m)
	})
}

// PadCircular is [Tensor.Pad] with margins that wrap around, at most once. It crops before it wraps.
func (t *Tensor) PadCircular(widths ...int) *Tensor {
	return t.padFromItself("PadCircular", widths, func(c call, t *Tensor, m margin) *Tensor {
		t, m = c.crop(t, m), m.positive()
		size := t.Size(m.dim)
		if max(m.before, m.after) > size {
			c.fail(ErrShape, "the margins of dimension %d must be no wider than its size, %d", m.dim, size)
		}
		return Cat(m.dim, t.Slice(m.dim, size-m.before, size), t, t.Slice(m.dim, 0, m.after))
	})
}

// padFromItself has extend make a padded copy along one dimension after another.
func (t *Tensor) padFromItself(op string, widths []int, extend func(c call, t *Tensor, m margin) *Tensor) *Tensor {
	c := begin(op, t)
	defer c.end()
	margins := c.margins(t, widths)
	for _, m := range margins {
		t = extend(c, t, m)
	}
	if len(margins) == 0 || t.l.Offset != 0 || !t.l.Covers(t.l.Span()) {
		t = t.Clone()
	}
	return c.yield(t)
}

// margin has the widths at both ends of a dimension.
type margin struct{ dim, before, after int }

func (m margin) positive() margin { return margin{m.dim, max(m.before, 0), max(m.after, 0)} }

// margins returns those that are not empty.
func (s *Scope) margins(t *Tensor, widths []int) (margins []margin) {
	if len(widths)%2 != 0 || len(widths) > 2*t.l.Rank {
		s.fail(ErrArgument, "it needs two widths for each of at most %d dimensions, not %d widths", t.l.Rank, len(widths))
	}
	for i := 0; i < len(widths); i += 2 {
		m := margin{t.l.Rank - 1 - i/2, widths[i], widths[i+1]}
		if max(m.before, m.after) > layout.MaxElements || min(m.before, m.after) < -layout.MaxElements {
			s.fail(ErrShape, "a width overflows the limit of %d elements", layout.MaxElements)
		}
		if m.before != 0 || m.after != 0 {
			margins = append(margins, m)
		}
	}
	return margins
}

// crop returns the view of t that the negative widths of m leave.
func (s *Scope) crop(t *Tensor, m margin) *Tensor {
	start, stop := max(-m.before, 0), t.Size(m.dim)+min(m.after, 0)
	if start > stop {
		s.fail(ErrShape, "widths %d and %d crop more than dimension %d has", m.before, m.after, m.dim)
	}
	return t.Slice(m.dim, start, stop)
}
