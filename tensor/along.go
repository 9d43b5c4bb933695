package tensor

import (
	"slices"

	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// lineDim returns d as a dimension of t to work along. As in PyTorch, a scalar counts as a vector of one element.
func (s *Scope) lineDim(t *Tensor, d int) int { return s.dim(d, max(t.l.Rank, 1)) }

// atLeastVector returns the layout of t, with one dimension if it has none.
func atLeastVector(t *Tensor) layout.Layout {
	if t.l.Rank == 0 {
		return t.l.Unsqueeze(0)
	}
	return *t.l
}

// launchAlong runs a family along axes of args, whose other dimensions are the batch and have equal
// sizes. A tensor that the kernel declares without those axes has size 1 in them.
func (s *Scope) launchAlong(f kernels.Family, axes []int, args ...*Tensor) {
	defer s.unwind(s.push())
	var others []int
	for d := range args[0].l.Rank {
		if !slices.Contains(axes, d) {
			others = append(others, d)
		}
	}
	batches := make([]*layout.Layout, len(args))
	for i, t := range args {
		batches[i] = new(t.l.Permute(others))
	}
	layout.Coalesce(batches...)
	k := f(batches[0].Rank)
	declared, views := programOf(k).Tensors, make([]*Tensor, len(args))
	for i, t := range args {
		l, whole := batches[i], atLeastVector(t)
		for _, axis := range axes[:len(declared[i].Dims)-l.Rank] {
			l.Sizes[l.Rank], l.Strides[l.Rank] = whole.Sizes[axis], whole.Strides[axis]
			l.Rank++
		}
		views[i] = t.raw(l, t.access)
	}
	s.launch(k, views...)
}

// launchFlat runs a family over the elements of args, which have one shape, in lines as long as their strides allow.
func (s *Scope) launchFlat(f kernels.Family, args ...*Tensor) {
	defer s.unwind(s.push())
	layouts, views := make([]*layout.Layout, len(args)), make([]*Tensor, len(args))
	for i, t := range args {
		layouts[i] = new(*t.l)
	}
	layout.Coalesce(layouts...)
	for i, t := range args {
		views[i] = t.raw(layouts[i], t.access)
	}
	s.launchAlong(f, []int{layouts[0].Rank - 1}, views...)
}
