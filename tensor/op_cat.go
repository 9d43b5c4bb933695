package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Cat joins tensors along dim, in the dtype that they promote to. Their other sizes must be equal,
// except that an empty vector may stand among tensors of any shape.
func Cat(dim int, tensors ...*Tensor) *Tensor {
	c := begin("Cat", tensors...)
	defer c.end()
	of := dtype.Bool
	for _, t := range tensors {
		of = dtype.Promote(of, t.dtype)
	}
	model := tensors[max(slices.IndexFunc(tensors, func(t *Tensor) bool { return !isEmptyVector(t.l) }), 0)].l
	if model.Rank == 0 {
		c.fail(ErrShape, "a scalar has no dimension to be joined along: use Stack")
	}
	dim = c.dim(dim, model.Rank)
	starts := c.joinedStarts(tensors, model, dim)
	shape := slices.Clone(model.Shape())
	shape[dim] = starts[len(tensors)]
	d := c.record(func(b *backprop) {
		for i := range b.results {
			if g := b.grad(0); b.needs(i) && b.shapeOf(i).Len() > 0 {
				b.give(i, g.at(g.l.Slice(dim, starts[i], starts[i+1], 1)))
			}
		}
	}, tensors...)
	out := c.allocate(of, c.arranged(c.rowMajor(shape...), tensors...), -1)
	for i, t := range tensors {
		if t.l.Len() > 0 {
			out.at(out.l.Slice(dim, starts[i], starts[i+1], 1)).assign(t).discard()
		}
	}
	return c.yield(d.output(out))
}

func isEmptyVector(l *layout.Layout) bool { return l.Rank == 1 && l.Sizes[0] == 0 }

// joinedStarts returns the index of dim at which each tensor starts, and then the total size.
func (s *Scope) joinedStarts(tensors []*Tensor, model *layout.Layout, dim int) []int {
	starts := make([]int, len(tensors)+1)
	for i, t := range tensors {
		sizes := t.l.Sizes
		sizes[dim] = model.Sizes[dim]
		if !isEmptyVector(t.l) && (t.l.Rank != model.Rank || sizes != model.Sizes) {
			s.fail(ErrShape, "tensor %d must match shape %v in every dimension but %d", i, model.Shape(), dim)
		}
		if starts[i+1] = starts[i] + t.l.Sizes[dim]; starts[i+1] > layout.MaxElements {
			s.fail(ErrShape, "the joined size overflows the limit of %d elements", layout.MaxElements)
		}
	}
	return starts
}

// Stack joins tensors of one shape along a new dimension at dim.
func Stack(dim int, tensors ...*Tensor) *Tensor {
	c := begin("Stack", tensors...)
	defer c.end()
	slabs := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		if !t.l.SameShape(tensors[0].l) {
			c.fail(ErrShape, "tensor %d must have the shape of the first", i)
		}
		slabs[i] = t.Unsqueeze(dim)
	}
	return c.yield(Cat(dim, slabs...))
}
