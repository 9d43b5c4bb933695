package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// Pooling and resizing work on one dimension at a time, and differ only in a table: which elements along that
// dimension each result is made from, with what weights. A derivative is the same work with the table transposed,
// so it needs no atomic adds, and has a derivative in its turn.

// taps is such a table.
type taps struct {
	dim              int
	sources, results int
	width            int // the most taps that one result has
	list             []tap
}

type tap struct {
	result, source int32
	weight         float64
}

// maxTaps bounds a table, which is made on the host.
const maxTaps = 1 << 26

// newTaps returns the table for dimension dim of t. Each result has at most width taps, which fill adds.
func (s *Scope) newTaps(t *Tensor, dim, results, width int, fill func(result int, add func(source int, weight float64))) taps {
	table := taps{dim: dim, sources: t.l.Sizes[dim], results: results}
	if max(table.sources, results) > maxWindowSetting {
		s.fail(ErrShape, "a spatial dimension may have at most %d elements", maxWindowSetting)
	}
	s.mustFitTaps(results, width)
	table.list = make([]tap, 0, results*width)
	result := 0
	add := func(source int, weight float64) {
		if weight != 0 {
			table.list = append(table.list, tap{int32(result), int32(source), weight})
		}
	}
	for ; result < results; result++ {
		before := len(table.list)
		fill(result, add)
		if len(table.list) == before {
			s.fail(ErrShape, "window %d of dimension %d reads nothing but padding", result, dim)
		}
		table.width = max(table.width, len(table.list)-before)
	}
	return table
}

func (s *Scope) mustFitTaps(results, width int) {
	if results > maxTaps/max(width, 1) {
		s.fail(ErrShape, "%d positions along one dimension, with windows of %d, are past the limit of %d for their product", results, width, maxTaps)
	}
}

func (table taps) transposed() taps {
	out := taps{dim: table.dim, sources: table.results, results: table.sources, list: make([]tap, len(table.list))}
	counts := make([]int, out.results)
	for i, t := range table.list {
		out.list[i] = tap{t.source, t.result, t.weight}
		counts[t.source]++
	}
	out.width = slices.Max(counts)
	return out
}

// columns returns the sources and their weights, each [width, results]. A short column repeats its last source, with weight 0.
func (table taps) columns(s *Scope) (index []int64, weight []float64) {
	s.mustFitTaps(table.results, table.width)
	index, weight = make([]int64, table.width*table.results), make([]float64, table.width*table.results)
	filled := make([]int, table.results)
	for _, t := range table.list {
		at := filled[t.result]*table.results + int(t.result)
		index[at], weight[at] = int64(t.source), t.weight
		filled[t.result]++
	}
	for at := table.results; at < len(index); at++ {
		if weight[at] == 0 {
			index[at] = index[at-table.results]
		}
	}
	return index, weight
}

// uploadWeights returns weights in the type that a kernel computes in, when its tensors are of type d.
func uploadWeights(s *Scope, weights []float64, d dtype.DType, shape ...int) *Tensor {
	if d == dtype.Float64 {
		return FromSlice(s, weights, shape...)
	}
	narrow := make([]float32, len(weights))
	for i, w := range weights {
		narrow[i] = float32(w)
	}
	return FromSlice(s, narrow, shape...)
}

// resampling is what the dimensions of one pool or resize share.
type resampling struct{ channelsLast bool }

// resamplingOf is for the last so many dimensions of t.
func resamplingOf(t *Tensor, dims int) resampling {
	return resampling{t.l.IsChannelsLast() && t.l.Rank == dims+2}
}

// lines returns the values of t as [outer, rows, dim, inner].
func (r resampling) lines(t *Tensor, dim int) *Tensor {
	dense := t.scope.denseLayout(r.channelsLast, t.l.Shape()...)
	size, inner := dense.Sizes[dim], dense.Strides[dim]
	outer, rows := dense.Len()/(size*inner), 1
	if t.scope.Device().IsCPU() {
		rows = cpuRows(outer, inner)
	}
	return viewThrough(t, dense, layout.RowMajor(outer/rows, rows, size, inner))
}

// cpuRows returns how many of the outer lines the CPU is to work on together. They share
// the cost of finding their taps, but each is a stream of memory that the cache must follow.
func cpuRows(outer, inner int) int {
	const lanes, streams = 512, 32
	rows := max(min(lanes/inner, streams), 1)
	for outer%rows != 0 {
		rows--
	}
	return rows
}

// result returns a new tensor for what a table makes of t.
func (r resampling) result(t *Tensor, table taps, d dtype.DType) *Tensor {
	shape := t.Shape()
	shape[table.dim] = table.results
	return t.scope.allocate(d, t.scope.denseLayout(r.channelsLast, shape...), -1)
}

// form chooses the kernel for a result y, given as lines.
func (table taps) form(y *Tensor, labels kernels.Labels) kernels.TapForm {
	const enoughLanes, mostUnrolled = 16, 4
	form := kernels.TapForm{Across: y.Size(-1) >= min(enoughLanes, table.results+1), Labels: labels}
	if table.width <= mostUnrolled {
		form.Unrolled = table.width
	}
	return form
}

// sum returns, outside autograd and in type d, the weighted sums of a table. The labels are nil unless at says where they are.
func (r resampling) sum(t *Tensor, table taps, d dtype.DType, at kernels.Labels, labels *Tensor) *Tensor {
	s := t.scope
	out := r.result(t, table, d)
	defer s.temporaries().end()
	index, weight := table.columns(s)
	y := r.lines(out, table.dim)
	args := []*Tensor{y, r.lines(t, table.dim), FromSlice(s, index, table.width, table.results), uploadWeights(s, weight, d, table.width, table.results)}
	if labels != nil {
		args = append(args, r.lines(labels, table.dim))
	}
	s.launch(kernels.TapSum(table.form(y, at)), args...)
	return out
}

// mix applies tables, for dimensions in rising order, and records that. It rounds to t's type once.
func (r resampling) mix(c call, t *Tensor, tables []taps) *Tensor {
	d := c.record(func(b *backprop) {
		back := make([]taps, len(tables))
		for i, table := range tables {
			back[i] = table.transposed()
		}
		b.give(0, r.mix(b.asOp(), b.grad(0), back))
	}, t)
	// The last dimension is the slowest to work along, so it is done while the tensor is smallest.
	if last := tables[len(tables)-1]; last.results > last.sources {
		tables = slices.Clone(tables)
		slices.Reverse(tables)
	}
	out := t
	for i, table := range tables {
		of := wide(t.dtype)
		if i == len(tables)-1 || table.width == 1 && out.dtype == t.dtype {
			of = t.dtype
		}
		before := out
		if out = r.sum(before, table, of, kernels.NoLabels, nil); i > 0 {
			before.discard()
		}
	}
	return d.output(out)
}

// maxima returns the largest source of each result, for tables in rising order of their dimensions, and records that.
// It starts from the last, so that of equal elements the first in row-major order gets the gradient.
func (r resampling) maxima(c call, t *Tensor, tables []taps) *Tensor {
	for i, table := range slices.Backward(tables) {
		before := t
		if t = r.maximum(c, before, table); i < len(tables)-1 {
			before.discard()
		}
	}
	return t
}

func (r resampling) maximum(c call, t *Tensor, table taps) *Tensor {
	d := c.record(func(b *backprop) {
		b.give(0, r.route(b.asOp(), b.grad(0), table.transposed(), kernels.SourceLabels, b.saved(0)))
	}, t)
	out := r.result(t, table, t.dtype)
	defer c.temporaries().end()
	sources, _ := table.columns(c.Scope)
	y, index, at := r.lines(out, table.dim), FromSlice(c.Scope, sources, table.width, table.results), kernels.NoLabels
	args := []*Tensor{y, r.lines(t, table.dim), index}
	var labels *Tensor
	if d.needs(0) {
		labels = r.result(t, table, labelType(sources, table.results))
		args, at = append(args, r.lines(labels, table.dim)), kernels.ResultLabels
	}
	c.launch(kernels.TapMax(table.form(y, at)), args...)
	d.save(labels)
	return d.output(out)
}

// labelType returns the smallest type that tells apart the sources of each result, which are in rising order.
func labelType(index []int64, results int) dtype.DType {
	for r, last := range index[len(index)-results:] {
		if last-index[r] >= 1<<8 {
			return dtype.Int32
		}
	}
	return dtype.Uint8
}

// route moves elements of t as the labels of a maximum say, from its results to its sources or the other way, and records that.
func (r resampling) route(c call, t *Tensor, table taps, at kernels.Labels, labels *Tensor) *Tensor {
	d := c.record(func(b *backprop) {
		other := kernels.ResultLabels + kernels.SourceLabels - at
		b.give(0, r.route(b.asOp(), b.grad(0), table.transposed(), other, b.saved(0)))
	}, t)
	d.save(labels)
	return d.output(r.sum(t, table, t.dtype, at, labels))
}
