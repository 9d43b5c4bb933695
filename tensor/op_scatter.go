package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
)

// Scatter returns a copy of t with src written along dim: for dim 0, out[index[i, j], j] = src[i, j]. Index is as for
// [Tensor.Gather]. Src has the dtype of t, and at least the sizes of index; one with no dimensions is written everywhere.
//
// Of several picks of one element the last wins, on every device, and only that gets a gradient.
func (t *Tensor) Scatter(dim int, index, src *Tensor) *Tensor {
	return t.scatter("Scatter", toNew, dim, index, src)
}

// ScatterInPlace is Scatter written to t, which it returns.
func (t *Tensor) ScatterInPlace(dim int, index, src *Tensor) *Tensor {
	return t.scatter("ScatterInPlace", overInput, dim, index, src)
}

func (t *Tensor) scatter(op string, p placement, dim int, index, src *Tensor) *Tensor {
	c := p.begin(op, t, index, src)
	defer c.end()
	dim = c.lineDim(t, dim)
	src = c.scatterSource(p, t, dim, index, src)
	size := atLeastVector(t).Sizes[dim]
	c.mustIndex(index, size)
	return c.yield(c.scatterLast(p, t, dim, index, c.lastPicks(index, dim, size), src))
}

// scatterDistinct is scatter for sound operands, of whose picks no two are the same.
func (t *Tensor) scatterDistinct(op string, p placement, dim int, index, src *Tensor) *Tensor {
	c := p.begin(op, t, index, src)
	defer c.end()
	return c.yield(c.scatterLast(p, t, dim, index, c.everyPick(index), src))
}

func (s *Scope) everyPick(index *Tensor) *Tensor {
	return Ones(s, dtype.Bool).Expand(index.l.Shape()...)
}

// scatterSource checks the operands of a scatter, and returns the part of src that it reads.
func (s *Scope) scatterSource(p placement, t *Tensor, dim int, index, src *Tensor) *Tensor {
	s.mustBeIndices(index)
	s.mustBeSourceOf(t, src)
	s.reachOf(index, t, dim).discard()
	if p == overInput {
		s.mustBeWritable(t, src)
	}
	if src.l.Rank == 0 {
		return src.Expand(index.l.Shape()...)
	}
	return s.reachOf(index, src, -1)
}

func (s *Scope) mustBeSourceOf(t, src *Tensor) {
	if src.dtype != t.dtype {
		s.fail(ErrDType, "the source must have the dtype of the destination: convert it with To")
	}
}

// lastPicks returns whether each pick is the last along dim with its index. Writing only those is free of races.
func (s *Scope) lastPicks(index *Tensor, dim, size int) *Tensor {
	lines := index.l.Unexpand()
	lines.Sizes[dim] = index.l.Sizes[dim]
	distinct := index.at(lines)
	picks := atLeastVector(index).Sizes[dim]
	if index.l.Len() == 0 || picks == 1 {
		return s.everyPick(index)
	}
	last := s.emptyLike(distinct, dtype.Bool)
	all := last.Expand(index.l.Shape()...)
	defer s.temporaries().end()
	const sparsest = 8 // beyond which a sort of the picks is quicker than a table of all the elements
	if s.Device().IsCPU() && picks >= size/sparsest {
		// The table has its lines contiguous, since they are read and written at random.
		end := distinct.l.Rank - 1
		latest := Zeros(s, dtype.Int64, append(distinct.Transpose(dim, end).Shape()[:end], size)...).Transpose(dim, end)
		s.launchAlong(kernels.LatestPick, []int{dim}, latest, distinct)
		s.launchAlong(kernels.IsLatestPick, []int{dim}, last, latest, distinct)
	} else {
		s.launchAlong(kernels.LastPicks, []int{dim}, last, distinct, distinct.ArgSort(dim, Ascending))
	}
	return all
}

func (c call) scatterLast(p placement, t *Tensor, dim int, index, last, src *Tensor) *Tensor {
	d := c.record(func(b *backprop) { scatterBackward(b, dim) }, t, src)
	d.save(index, last)
	out := t
	if p == toNew {
		out = c.emptyLike(t, t.dtype).assign(t)
	}
	c.launchIndexed(kernels.Scatter, kernels.ScatterAcross, dim, c.reachOf(index, out, dim), src, index, last)
	return d.result(p, out, false)
}

// scatterBackward clears the written elements in the gradient's own buffer, so that filling a tensor step by step costs no more backward.
func scatterBackward(b *backprop, dim int) {
	g, index, last := b.grad(0), b.saved(0), b.saved(1)
	if b.needs(1) {
		b.give(1, g.Gather(dim, index).MaskedFill(last.LogicalNot(), 0))
	}
	if !b.needs(0) {
		return
	}
	p, zeros := toNew, Zeros(b.Scope, g.dtype).Expand(index.l.Shape()...)
	if !b.recorded() {
		p, g = overInput, b.take(g)
	}
	b.give(0, b.asOp().scatterLast(p, g, dim, index, last, zeros))
}

// ScatterAdd returns a copy of t with src added along dim: for dim 0, out[index[i, j], j] += src[i, j].
// The operands are as for [Tensor.Scatter].
// On a GPU, the order in which floats are added to one element is not fixed.
func (t *Tensor) ScatterAdd(dim int, index, src *Tensor) *Tensor {
	return t.scatterAdd("ScatterAdd", toNew, dim, index, src)
}

// ScatterAddInPlace is ScatterAdd written to t, which it returns.
func (t *Tensor) ScatterAddInPlace(dim int, index, src *Tensor) *Tensor {
	return t.scatterAdd("ScatterAddInPlace", overInput, dim, index, src)
}

func (t *Tensor) scatterAdd(op string, p placement, dim int, index, src *Tensor) *Tensor {
	c := p.begin(op, t, index, src)
	defer c.end()
	dim = c.lineDim(t, dim)
	src = c.scatterSource(p, t, dim, index, src)
	d := c.record(func(b *backprop) {
		b.give(0, b.grad(0))
		if b.needs(1) {
			b.give(1, b.grad(0).Gather(dim, b.saved(0)))
		}
	}, t, src)
	d.saveIf(d.needs(1), index)
	// Atomic adds need 32 bits, so a narrower type is summed in a copy and rounded once.
	sum := t
	if narrow := t.dtype.Size() < 4; narrow || p == toNew {
		of := t.dtype
		if narrow {
			of = wide(of)
		}
		sum = c.emptyLike(t, of).assign(t)
	}
	c.launchIndexed(kernels.ScatterAdd, kernels.ScatterAddAcross, dim, c.reachOf(index, sum, dim), src, index)
	if sum.dtype != t.dtype {
		sum = c.destination(p, t).assign(sum)
	}
	return c.yield(d.result(p, sum, false))
}

// IndexAdd returns a copy of t with each slice of src along dim added to the slice that the vector index names.
// It is the transpose of [Tensor.IndexSelect], whose result has the shape that src must have.
func (t *Tensor) IndexAdd(dim int, index, src *Tensor) *Tensor {
	return t.indexAdd("IndexAdd", toNew, dim, index, src)
}

// IndexAddInPlace is IndexAdd written to t, which it returns.
func (t *Tensor) IndexAddInPlace(dim int, index, src *Tensor) *Tensor {
	return t.indexAdd("IndexAddInPlace", overInput, dim, index, src)
}

func (t *Tensor) indexAdd(op string, p placement, dim int, index, src *Tensor) *Tensor {
	c := p.begin(op, t, index, src)
	defer c.end()
	index = c.sliceIndex(t, c.lineDim(t, dim), index)
	if !src.l.SameShape(index.l) {
		c.fail(ErrShape, "the source must have shape %v: a slice of the destination for each index", index.Shape())
	}
	return c.yield(t.scatterAdd(op, p, dim, index, src))
}
