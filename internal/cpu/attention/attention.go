// Package attention computes scaled dot-product attention on the CPU, without storing the scores.
//
// The query heads that share a head of keys form a group, whose queries are numbered by position
// and then by head. A block of them meets one block of keys at a time, and skips those that are
// hidden from it. Scores are kept with a query to a column, so that keys and values are read
// where they lie, and the softmax needs no sums across a vector.
//
// Blocks depend on the shapes alone and are summed in a fixed order, whatever the number of threads.
package attention

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// A block of scores is keyBlock×queryBlock, which fits the L1 cache in float32.
	queryBlock = 64
	keyBlock   = 16 * tile.Sliver
	// grain is the fewest multiply-adds that are worth waking a core for.
	grain     = 1 << 18
	cacheLine = 64
)

// Forward computes a.Out and a.LogSumExp, with workspace from scratch.
func Forward(a *device.Attention, scratch device.Allocator) error {
	if a.Q.DType == dtype.Float64 {
		return newProblem[float64](a).forward(scratch)
	}
	return newProblem[float32](a).forward(scratch)
}

// Backward computes the gradients, with workspace from scratch.
func Backward(a *device.Attention, g *device.AttentionGrads, scratch device.Allocator) error {
	if a.Q.DType == dtype.Float64 {
		return newProblem[float64](a).backward(g, scratch)
	}
	return newProblem[float32](a).backward(g, scratch)
}

// heads is a tensor of [batch, heads, positions, width].
type heads struct {
	tile.Matrix     // the first head
	batch, head int // strides in bytes
	width       int
}

func headsOf(v *device.View) heads {
	size := v.DType.Size()
	first := tile.Matrix{First: v.First(), Row: v.Strides[2] * size, Column: size, DType: v.DType}
	return heads{first, v.Strides[0] * size, v.Strides[1] * size, v.Sizes[3]}
}

func (h *heads) matrix(batch, head int) tile.Matrix {
	m := h.Matrix
	m.First += device.Ptr(batch*h.batch + head*h.head)
	return m
}

// problem is an attention whose sums have type T.
type problem[T tile.Float] struct {
	*tile.Routines
	stated       *device.Attention
	q, k, v, out heads
	logSumExp    []T

	keyHeads, groups int // groups counts the key heads of the whole batch
	share            int // query heads in a group
	positions, keys  int
	queries          int // in a group
}

func newProblem[T tile.Float](a *device.Attention) *problem[T] {
	p := &problem[T]{
		Routines: tile.For(a.Q.DType),
		stated:   a,
		q:        headsOf(&a.Q), k: headsOf(&a.K), v: headsOf(&a.V), out: headsOf(&a.Out),
		logSumExp: tile.Slice[T](a.LogSumExp.First(), a.LogSumExp.Len()),
		keyHeads:  a.K.Sizes[1], groups: a.K.Sizes[0] * a.K.Sizes[1], share: a.Q.Sizes[1] / a.K.Sizes[1],
		positions: a.Q.Sizes[2], keys: a.K.Sizes[2],
	}
	p.queries = p.positions * p.share
	return p
}

// workers returns how many cores the problem can use, given that many tasks.
func (p *problem[T]) workers(tasks int) int {
	work := p.groups * max(p.queries, tile.ColumnGroup) * p.keys * (p.k.width + p.v.width)
	return parallel.Workers(min(tasks, work/grain))
}

// keyRange is consecutive keys.
type keyRange struct{ first, end int }

// block is consecutive queries of a group.
type block struct {
	group, first, count int
	columns             int                  // count, rounded up for the softmax routines
	visible             [queryBlock]keyRange // to each query
	keys                keyRange             // to any
}

func (p *problem[T]) blocks() int { return layout.CeilDiv(p.queries, queryBlock) }

// block counts from the end of the group, so that its keys start and end no later than those of the one before.
func (p *problem[T]) block(group, index int) block {
	b := block{group: group, first: (p.blocks() - 1 - index) * queryBlock}
	b.count = min(queryBlock, p.queries-b.first)
	b.columns = layout.RoundUp(b.count, tile.ColumnGroup)
	for i := range b.count {
		b.visible[i] = p.visible(group, b.first+i)
	}
	b.keys = keyRange{b.visible[0].first, b.visible[b.count-1].end}
	return b
}

func (p *problem[T]) visible(group, query int) keyRange {
	first, end := p.stated.Visible(group/p.keyHeads, query/p.share)
	return keyRange{first, end}
}

// keyBlocks yields the first key and the number of keys of each block that b meets.
func (b *block) keyBlocks(yield func(key, count int) bool) {
	for key := b.keys.first; key < b.keys.end; key += keyBlock {
		if !yield(key, min(keyBlock, b.keys.end-key)) {
			return
		}
	}
}

// rowOf returns a query's row of v, which is [B, H, L, S], from the given key on.
func (p *problem[T]) rowOf(v *device.View, group, query, key int) device.Ptr {
	batch, head := group/p.keyHeads, group%p.keyHeads*p.share+query%p.share
	return v.First() + device.Ptr((batch*v.Strides[0]+head*v.Strides[1]+query/p.share*v.Strides[2]+key*v.Strides[3])*v.DType.Size())
}

// index returns a query's place in [B, H, L].
func (p *problem[T]) index(group, query int) int {
	return (group*p.share+query%p.share)*p.positions + query/p.share
}

// statistic returns a query's element of LogSumExp.
func (p *problem[T]) statistic(group, query int) *T { return &p.logSumExp[p.index(group, query)] }

// eachHead calls visit with the block's rows of each head of h, and their places in rows.
func (p *problem[T]) eachHead(b *block, h *heads, rows tile.Matrix, visit func(inHeads, inRows tile.Matrix, count int)) {
	for i := range min(p.share, b.count) {
		query := b.first + i
		head := h.matrix(b.group/p.keyHeads, b.group%p.keyHeads*p.share+query%p.share)
		places := rows.From(i, 0)
		places.Row *= p.share
		visit(head.From(query/p.share, 0), places, layout.CeilDiv(b.count-i, p.share))
	}
}

// gather copies the block's rows of h to rows.
func (p *problem[T]) gather(b *block, rows tile.Matrix, h *heads) {
	p.eachHead(b, h, rows, func(src, dst tile.Matrix, count int) { p.Copy(dst, src, count, h.width) })
}

// scatter copies rows to the block's rows of h.
func (p *problem[T]) scatter(b *block, h *heads, rows tile.Matrix) {
	p.eachHead(b, h, rows, func(dst, src tile.Matrix, count int) { p.Copy(dst, src, count, h.width) })
}

// gatherColumns gathers into rows, pads those with zeros, and transposes them into columns.
func (p *problem[T]) gatherColumns(b *block, columns, rows tile.Matrix, h *heads) {
	p.gather(b, rows, h)
	clear(tile.Slice[T](rows.From(b.count, 0).First, (b.columns-b.count)*h.width))
	p.Copy(columns, rows.T(), h.width, b.columns)
}

// scatterColumns transposes columns into rows, and scatters those.
func (p *problem[T]) scatterColumns(b *block, h *heads, rows, columns tile.Matrix) {
	p.Copy(rows, columns.T(), b.columns, h.width)
	p.scatter(b, h, rows)
}

// ofKeys returns a group's rows of h, a tensor with a row for each key, from the given key on.
func (p *problem[T]) ofKeys(h *heads, group, key int) tile.Matrix {
	return h.matrix(group/p.keyHeads, group%p.keyHeads).From(key, 0)
}

// widened returns count rows as ofKeys does, in the sums' type. Rows of a half type are converted into spare.
func (p *problem[T]) widened(h *heads, group, key, count int, spare tile.Matrix) tile.Matrix {
	rows := p.ofKeys(h, group, key)
	if h.DType == p.DType {
		return rows
	}
	p.Copy(spare, rows, count, h.width)
	return spare
}

// multiply sets c = alpha·a·b + beta·c, where a is m×k and b is k×n.
func (p *problem[T]) multiply(c, a, b tile.Matrix, m, n, k int, alpha, beta float64) {
	x := tile.Block{C: c.First, CRow: c.Row, M: m, N: n, K: k, Alpha: alpha, Beta: beta}
	x.SetA(a)
	x.SetB(b, p.Panel)
	p.Multiply(x)
}

// of describes the block's columns of that many rows of x, with u and v as their rows of parameters.
func (b *block) of(x tile.Matrix, rows int, u, v device.Ptr) tile.Columns {
	return tile.Columns{X: x.First, U: u, V: v, Rows: rows, Columns: b.columns, Stride: x.Row}
}

func fill[T tile.Float](s []T, value T) {
	for ; len(s) >= 4; s = s[4:] {
		s[0], s[1], s[2], s[3] = value, value, value, value
	}
	for i := range s {
		s[i] = value
	}
}

// zero clears that many rows of a matrix of sums.
func zero[T tile.Float](m tile.Matrix, rows, columns int) {
	for i := range rows {
		clear(tile.Slice[T](m.From(i, 0).First, columns))
	}
}

// accumulating returns the beta of a product that adds to its destination unless it is the first.
func accumulating(index int) float64 { return float64(min(index, 1)) }
