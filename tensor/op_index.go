package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Index returns a copy of the elements that indices pick from the leading dimensions: it is t[i, j] of PyTorch and NumPy.
//
// An index is a tensor of integers, of which a negative one counts from the end; or nil, which takes a whole dimension as ":" does; or
// a bool mask with the shape of one or more dimensions, which stands for the indices of its true elements and waits for the device.
// They are broadcast to one shape. That replaces the indexed dimensions, or comes first if those are not neighbours.
// Integers are checked as by [Tensor.Gather].
func (t *Tensor) Index(indices ...*Tensor) *Tensor {
	c := begin("Index", t)
	defer c.end()
	s := c.selection(t, indices)
	return c.yield(t.Permute(s.order...).Reshape(s.merged...).IndexSelect(s.dim, s.picks).View(s.shape...))
}

// IndexPut returns a copy of t with values written to the elements that [Tensor.Index] picks. They have the dtype of t, and broadcast
// to the shape of that result. Of several picks of one element the last wins, on every device, and only that gets a gradient.
func (t *Tensor) IndexPut(values *Tensor, indices ...*Tensor) *Tensor {
	return t.indexPut("IndexPut", toNew, scatterFor(indices), values, indices)
}

// IndexPutInPlace is IndexPut written to t, which it returns: t[i, j] = values.
func (t *Tensor) IndexPutInPlace(values *Tensor, indices ...*Tensor) *Tensor {
	return t.indexPut("IndexPutInPlace", overInput, scatterFor(indices), values, indices)
}

// IndexPutAdd is IndexPut that adds the values, however many pick one element. On a GPU the order of those sums is not fixed.
func (t *Tensor) IndexPutAdd(values *Tensor, indices ...*Tensor) *Tensor {
	return t.indexPut("IndexPutAdd", toNew, (*Tensor).scatterAdd, values, indices)
}

// IndexPutAddInPlace is IndexPutAdd written to t, which it returns.
func (t *Tensor) IndexPutAddInPlace(values *Tensor, indices ...*Tensor) *Tensor {
	return t.indexPut("IndexPutAddInPlace", overInput, (*Tensor).scatterAdd, values, indices)
}

type scatterOp func(t *Tensor, op string, p placement, dim int, index, src *Tensor) *Tensor

// scatterFor spares masks the search for repeated picks, which they cannot have.
func scatterFor(indices []*Tensor) scatterOp {
	if slices.ContainsFunc(indices, func(index *Tensor) bool { return index != nil && index.dtype != dtype.Bool }) {
		return (*Tensor).scatter
	}
	return (*Tensor).scatterDistinct
}

func (t *Tensor) indexPut(op string, p placement, scatter scatterOp, values *Tensor, indices []*Tensor) *Tensor {
	c := p.begin(op, t, values)
	defer c.end()
	s := c.selection(t, indices)
	c.mustBeSourceOf(t, values)
	for values.l.Rank > len(s.shape) && values.Size(0) == 1 {
		values = values.Squeeze(0)
	}
	if _, ok := values.l.Expand(s.shape); !ok {
		c.fail(ErrShape, "the values must broadcast to %v, the shape that the indices pick", s.shape)
	}
	if p == overInput {
		c.mustBeWritable(t, values)
	}
	ordered := t.Permute(s.order...)
	merged := ordered.Reshape(s.merged...)
	index := c.sliceIndex(merged, s.dim, s.picks)
	values = values.Expand(s.shape...).Reshape(index.l.Shape()...)
	if p == overInput && merged.SharesStorage(t) {
		scatter(merged, op, p, s.dim, index, values)
		return c.yield(t)
	}
	out := scatter(merged, op, toNew, s.dim, index, values).View(ordered.l.Shape()...).Permute(inverse(s.order)...)
	if p == overInput {
		return c.yield(t.CopyFrom(out))
	}
	return c.yield(out.Contiguous())
}

// inverse returns the permutation that undoes order.
func inverse(order []int) []int {
	back := make([]int, len(order))
	for i, d := range order {
		back[d] = i
	}
	return back
}

// selection is some indices as one, into the dimension that merging the indexed ones gives.
type selection struct {
	order  []int // brings the indexed dimensions together
	merged []int // the shape after merging
	dim    int
	picks  *Tensor // a vector
	shape  []int   // of what is picked
}

// indexed is an index into some neighbouring dimensions that have been merged.
type indexed struct {
	positions *Tensor
	size      int
}

func (c call) selection(t *Tensor, indices []*Tensor) selection {
	c.accept(indices...)
	var parts []indexed
	var dims, others []int
	for _, index := range indices {
		from, span := len(dims)+len(others), 1
		if index != nil && index.dtype == dtype.Bool {
			span = index.l.Rank
		}
		if from+span > t.l.Rank {
			c.fail(ErrShape, "there are indices for more than its %d dimensions", t.l.Rank)
		}
		if index == nil {
			others = append(others, from)
			continue
		}
		parts, dims = append(parts, c.indexed(index, t.l.Sizes[from:from+span])), append(dims, interval(from, from+span)...)
	}
	if len(parts) == 0 {
		c.fail(ErrArgument, "it needs at least one index that is not nil")
	}
	others = append(others, interval(len(dims)+len(others), t.l.Rank)...)
	s := selection{}
	if len(dims) > 0 && dims[len(dims)-1]-dims[0] < len(dims) {
		s.dim = dims[0]
	}
	s.order = slices.Insert(others, s.dim, dims...)
	all, ordered := c.combined(parts), t.l.Permute(s.order)
	before, after := ordered.Sizes[:s.dim], ordered.Sizes[s.dim+len(dims):ordered.Rank]
	s.merged, s.shape = slices.Concat(before, []int{all.size}, after), slices.Concat(before, all.positions.Shape(), after)
	s.picks = all.positions.Reshape(all.positions.l.Len())
	c.rowMajor(s.shape...)
	return s
}

// interval returns the numbers from start up to but not including stop.
func interval(start, stop int) (numbers []int) {
	for i := start; i < stop; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

// indexed returns the row-major positions that an index picks from dimensions of the given sizes.
func (s *Scope) indexed(index *Tensor, sizes []int) indexed {
	size := product(sizes)
	if index.dtype == dtype.Bool {
		if !slices.Equal(index.l.Shape(), sizes) {
			s.fail(ErrShape, "a mask must have the shape of the dimensions that it indexes, %v, not %v", slices.Clone(sizes), index.Shape())
		}
		return indexed{s.positionsOf(index), size}
	}
	if index.dtype == dtype.Uint8 {
		s.fail(ErrDType, "an index of uint8 could be a mask or positions: convert it to bool or int64 with To")
	}
	s.mustBeIndices(index)
	s.mustIndexFromEitherEnd(index, size)
	index = index.To(dtype.Int64)
	return indexed{Where(index.LtScalar(0), index.AddScalar(float64(size)), index), size}
}

// combined merges indices into one. Where any is out of range, which a GPU may not know yet, so is that.
func (s *Scope) combined(parts []indexed) indexed {
	all := parts[0]
	for _, next := range parts[1:] {
		if _, ok := layout.Broadcast(all.positions.l, next.positions.l); !ok {
			s.fail(ErrShape, "indices of shapes %v and %v do not broadcast; a mask counts as a vector of its true elements", all.positions.Shape(), next.positions.Shape())
		}
		stray := all.strays().LogicalOr(next.strays())
		all = indexed{all.positions.MulScalar(float64(next.size)).Add(next.positions).MaskedFill(stray, -1), all.size * next.size}
	}
	return all
}

func (i indexed) strays() *Tensor {
	return i.positions.LtScalar(0).LogicalOr(i.positions.GeScalar(float64(i.size)))
}
