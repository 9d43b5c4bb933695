package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
)

// Order is the direction of a sort.
type Order bool

// In either order equal elements stay as they came, and NaN counts as the largest value.
const (
	Ascending  Order = false
	Descending Order = true
)

// Sort returns the elements in order along dim, and the int64 indices that they had. Gradient passes through the values.
func (t *Tensor) Sort(dim int, order Order) (values, indices *Tensor) {
	c := begin("Sort", t)
	defer c.end()
	return c.withValues(t, dim, t.ArgSort(dim, order))
}

// ArgSort returns the indices of Sort alone.
func (t *Tensor) ArgSort(dim int, order Order) *Tensor {
	c := begin("ArgSort", t)
	defer c.end()
	dim = c.lineDim(t, dim)
	return c.yield(c.firstInOrder(t, dim, atLeastVector(t).Sizes[dim], order))
}

// TopK returns the first k of a descending [Tensor.Sort].
func (t *Tensor) TopK(dim, k int) (values, indices *Tensor) {
	c := begin("TopK", t)
	defer c.end()
	dim = c.lineDim(t, dim)
	if size := atLeastVector(t).Sizes[dim]; k < 0 || k > size {
		c.fail(ErrIndex, "k must be from 0 to the size, %d, but is %d", size, k)
	}
	return c.withValues(t, dim, c.firstInOrder(t, dim, k, Descending))
}

// withValues hands the caller the elements of t that indices picks along dim, and indices.
func (c call) withValues(t *Tensor, dim int, indices *Tensor) (_, _ *Tensor) {
	return c.yield(t.Gather(dim, indices)), c.yield(indices)
}

// firstInOrder returns the indices of the first k elements of each line along dim.
func (s *Scope) firstInOrder(t *Tensor, dim, k int, order Order) *Tensor {
	if t.l.Rank == 0 {
		return s.empty(dtype.Int64).fill(0).fresh()
	}
	last := t.l.Rank - 1
	lines := s.packedAs(t.values().alias(new(t.l.Transpose(dim, last))), t.dtype)
	batch := lines.Shape()[:last]
	indices, rows := s.empty(dtype.Int64, append(batch, k)...), product(batch)
	if indices.l.Len() > 0 {
		s.runRoutine(sortFlops*float64(lines.l.Len()), func(q device.Queue, v []device.View) error {
			return q.Sort(&device.Sort{Indices: v[0], In: v[1], Descending: order == Descending})
		}, writes(indices.View(rows, k)), reads(lines.View(rows, -1)))
	}
	return indices.Transpose(dim, last).Contiguous().fresh()
}

// sortFlops is about how much arithmetic the sorting of one element is worth.
const sortFlops = 200
