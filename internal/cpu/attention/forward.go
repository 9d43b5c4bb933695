package attention

import (
	"math"
	"unsafe"

	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
)

// forwardSpace is one worker's memory.
type forwardSpace struct {
	queries, scores, out tile.Matrix // a query to a column
	queryRows, outRows   tile.Matrix
	keys, values         tile.Matrix // widened
	// For each query: the largest score so far, the sum of the weights relative to it, and a factor.
	top, sum, factor device.Ptr
}

func (p *problem[T]) forward(scratch device.Allocator) error {
	if p.queries <= fewQueries && p.k.width >= tile.MinDot {
		return p.decode(scratch)
	}
	blocks := p.blocks()
	spaces := make([]forwardSpace, p.workers(p.groups*blocks))
	carve := func(c *bumpAllocator) {
		for i := range spaces {
			spaces[i] = forwardSpace{
				queries: c.matrix(p.k.width, queryBlock), queryRows: c.matrix(queryBlock, p.k.width),
				out: c.matrix(p.v.width, queryBlock), outRows: c.matrix(queryBlock, p.v.width),
				scores: c.matrix(keyBlock, queryBlock),
				keys:   c.spare(&p.k, keyBlock), values: c.spare(&p.v, keyBlock),
				top: c.row(), sum: c.row(), factor: c.row(),
			}
		}
	}
	return withWorkspace(p.Routines, scratch, carve, func() {
		parallel.For(len(spaces), p.groups*blocks, func(worker, task int) {
			b := p.block(task/blocks, task%blocks)
			p.attend(&b, &spaces[worker])
		})
	})
}

// attend computes a block's output in one pass over the keys. Whenever a query's
// largest score rises, what it has summed so far is scaled down to match.
func (p *problem[T]) attend(b *block, w *forwardSpace) {
	top, sum, factor := tile.Slice[T](w.top, b.columns), tile.Slice[T](w.sum, b.columns), tile.Slice[T](w.factor, b.columns)
	fill(top, lowest[T]())
	clear(sum)
	p.gatherColumns(b, w.queries, w.queryRows, &p.q)
	for key := 0; key < b.keys; key += keyBlock {
		count := min(keyBlock, b.keys-key)
		p.score(b, w.scores, p.widened(&p.k, b.group, key, count, w.keys), w.queries, key, count)
		copy(factor, top)
		p.Maximum(b.of(w.scores, count, w.top, 0))
		if key > 0 {
			// The rows of the queries are free by now, and take the unwanted sums.
			p.Exponentiate(b.of(p.Packed(w.factor, 0), 1, w.top, w.queryRows.First))
			p.Scale(b.of(p.Packed(w.sum, 0), 1, w.factor, 0))
			p.Scale(b.of(w.out, p.v.width, w.factor, 0))
		}
		p.Exponentiate(b.of(w.scores, count, w.top, w.sum))
		values := p.widened(&p.v, b.group, key, count, w.values)
		p.multiply(w.out, values.T(), w.scores, p.v.width, b.columns, count, 1, accumulating(key))
	}
	for i := range b.count {
		factor[i] = 1 / sum[i]
		*p.statistic(b.group, b.first+i) = logSumExp(top[i], sum[i])
	}
	p.Scale(b.of(w.out, p.v.width, w.factor, 0))
	p.scatterColumns(b, &p.out, w.outRows, w.out)
}

// lowest is where a running maximum starts. Being finite, it gives a score of -∞ the weight 0 and not NaN.
func lowest[T tile.Float]() T {
	limit := math.MaxFloat32
	if unsafe.Sizeof(T(0)) == 8 {
		limit = math.MaxFloat64
	}
	return T(-limit)
}

func logSumExp[T tile.Float](top, sum T) T { return T(float64(top) + math.Log(float64(sum))) }
