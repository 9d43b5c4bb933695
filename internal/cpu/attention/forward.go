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
	scoreSpace
	queries, scores, out tile.Matrix // a query to a column
	queryRows, outRows   tile.Matrix
	keys, values         tile.Matrix // widened
	// For each query: the largest score so far, the sum of the weights relative to it, the
	// inverse of that, and the share of the earlier keys in it.
	top, sum, inverse, earlier device.Ptr
}

func (p *problem[T]) forward(scratch device.Allocator) error {
	if p.suitsDecode() {
		return p.decode(scratch)
	}
	blocks := p.blocks()
	spaces := make([]forwardSpace, p.workers(p.groups*blocks))
	carve := func(c *bumpAllocator) {
		for i := range spaces {
			spaces[i] = forwardSpace{
				scoreSpace: p.newScoreSpace(c),
				queries:    c.matrix(p.k.width, queryBlock), queryRows: c.matrix(queryBlock, p.k.width),
				out: c.matrix(p.v.width, queryBlock), outRows: c.matrix(queryBlock, p.v.width),
				scores: c.matrix(keyBlock, queryBlock),
				keys:   c.spare(&p.k, keyBlock), values: c.spare(&p.v, keyBlock),
				top: c.row(), sum: c.row(), inverse: c.row(), earlier: c.row(),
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

// attend computes a block's output in one pass over the keys. That is always a weighted mean of
// the values so far, and so cannot overflow as a sum would: each block of keys scales down what came before.
func (p *problem[T]) attend(b *block, w *forwardSpace) {
	row := func(at device.Ptr) []T { return tile.Slice[T](at, b.columns) }
	top, sum, earlier, inverse := row(w.top), row(w.sum), row(w.earlier), row(w.inverse)
	fill(top, lowest[T]())
	clear(sum)
	p.gatherColumns(b, w.queries, w.queryRows, &p.q)
	met := 0
	for key, count := range b.keyBlocks {
		if !p.sees(b, &w.scoreSpace, key, count) {
			continue
		}
		p.score(b, &w.scoreSpace, w.scores, p.widened(&p.k, b.group, key, count, w.keys), w.queries, key, count)
		copy(earlier, top)
		p.Maximum(b.of(w.scores, count, w.top, 0))
		// The rows of the queries are free by now, and take the unwanted sums.
		p.Exponentiate(b.of(p.Packed(w.earlier, 0), 1, w.top, w.queryRows.First))
		p.Scale(b.of(p.Packed(w.sum, 0), 1, w.earlier, 0))
		copy(earlier, sum)
		p.Exponentiate(b.of(w.scores, count, w.top, w.sum))
		for i, s := range sum {
			if inverse[i] = 1 / s; s == 0 {
				inverse[i] = 0 // every score has been -∞
			}
			earlier[i] *= inverse[i]
		}
		if p.Scale(b.of(w.scores, count, w.inverse, 0)); met > 0 {
			p.Scale(b.of(w.out, p.v.width, w.earlier, 0))
		}
		p.drawDropout(b, &w.scoreSpace, key, count)
		p.drop(b, &w.scoreSpace, w.scores, count)
		values := p.widened(&p.v, b.group, key, count, w.values)
		p.multiply(w.out, values.T(), w.scores, p.v.width, b.columns, count, 1, accumulating(met))
		met++
	}
	if met == 0 {
		zero[T](w.out, p.v.width, b.columns)
	}
	for i := range b.count {
		*p.statistic(b.group, b.first+i) = logSumExp(top[i], sum[i])
	}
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
