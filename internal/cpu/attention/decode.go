package attention

import (
	"math"
	"slices"

	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// fewQueries is the most queries in a group that are too few to fill a vector.
	fewQueries = 8
	// chunkKeys is how many keys one task of such a group reads.
	chunkKeys = 128
	// mergeGrain is the fewest chunks that are worth a core to merge.
	mergeGrain = 64
)

// decodeSpace is one worker's memory. Here a query has a row.
type decodeSpace struct {
	vectors
	queries, scores, values tile.Matrix
	top, sum                device.Ptr
}

// suitsDecode reports whether the queries are few, with nothing that needs a query to a column.
func (p *problem[T]) suitsDecode() bool {
	a := p.stated
	return p.queries <= fewQueries && p.k.width >= tile.MinDot && a.Mask.Base == 0 && a.Bias.Base == 0 && a.Dropout.P == 0
}

// decode attends with a few queries, as in generation from a cache. The cores share out
// the keys, and each chunk leaves a part for each query: a weighted mean of the values,
// followed by the largest score and the sum of the weights relative to it.
func (p *problem[T]) decode(scratch device.Allocator) error {
	chunks := 1
	for group := 0; group < p.groups; group += p.keyHeads {
		chunks = max(chunks, layout.CeilDiv(p.visible(group, p.queries-1).end-p.visible(group, 0).first, chunkKeys))
	}
	spaces := make([]decodeSpace, p.workers(p.groups*chunks))
	var parts tile.Matrix
	carve := func(c *bumpAllocator) {
		parts = c.matrix(p.groups*chunks*p.queries, p.v.width+2)
		for i := range spaces {
			spaces[i] = decodeSpace{
				vectors: newVectors(c),
				queries: c.matrix(p.queries, p.k.width), scores: c.matrix(p.queries, chunkKeys),
				values: c.spare(&p.v, chunkKeys), top: c.row(), sum: c.row(),
			}
		}
	}
	return withWorkspace(p.Routines, scratch, carve, func() {
		parallel.For(len(spaces), p.groups*chunks, func(worker, task int) {
			b := p.block(task/chunks, 0)
			p.attendChunk(&b, b.keys.first+task%chunks*chunkKeys, parts.From(task*p.queries, 0), &spaces[worker])
		})
		parallel.For(min(len(spaces), p.groups*chunks/mergeGrain), p.groups, func(_, group int) {
			b, own := p.block(group, 0), parts.From(group*chunks*p.queries, 0)
			for query := range p.queries {
				*p.statistic(group, query) = p.merge(own.From(query, 0), chunks)
			}
			p.scatter(&b, &p.out, own)
		})
	})
}

func (p *problem[T]) attendChunk(b *block, key int, parts tile.Matrix, w *decodeSpace) {
	count, keys := min(chunkKeys, b.keys.end-key), p.ofKeys(&p.k, b.group, key)
	if count <= 0 {
		zero[T](parts, b.count, p.v.width+2)
		for query := range b.count {
			p.part(parts, query)[p.v.width] = lowest[T]()
		}
		return
	}
	p.gather(b, w.queries, &p.q)
	p.Dots(&tile.Dots{
		A: w.queries.First, B: keys.First, C: w.scores.First,
		M: b.count, N: count, K: p.k.width,
		ARow: w.queries.Row, BColumn: keys.Row, CRow: w.scores.Row,
		Alpha: p.dotScale(),
	}, keys.DType)
	p.softCap(&w.vectors, w.scores, w.scores, b.count, count)
	for query, visible := range b.visible[:b.count] {
		seen := keyRange{min(max(visible.first-key, 0), count), min(max(visible.end-key, 0), count)}
		part := p.part(parts, query)
		part[p.v.width], part[p.v.width+1] = p.weigh(w.scores.From(query, 0).First, seen, count, w)
	}
	p.multiply(parts, w.scores, p.widened(&p.v, b.group, key, count, w.values), b.count, p.v.width, count, 1, 0)
}

// weigh turns a row of scores, of which only some are seen, into weights that sum to 1. It folds the row into a narrow matrix.
func (p *problem[T]) weigh(scores device.Ptr, seen keyRange, count int, w *decodeSpace) (top, sum T) {
	const width = tile.ColumnGroup
	folded := tile.Columns{X: scores, U: w.top, V: w.sum, Rows: layout.CeilDiv(count, width), Columns: width, Stride: width * p.Size}
	hideAllBut(tile.Slice[T](scores, folded.Rows*width), seen.first, seen.end)
	tops, sums := tile.Slice[T](w.top, width), tile.Slice[T](w.sum, width)
	fill(tops, lowest[T]())
	p.Maximum(folded)
	top = slices.Max(tops)
	fill(tops, top)
	clear(sums)
	p.Exponentiate(folded)
	for _, s := range sums {
		sum += s
	}
	if sum > 0 {
		fill(tops, 1/sum)
		p.Scale(folded)
	}
	return top, sum
}

func (p *problem[T]) part(parts tile.Matrix, row int) []T {
	return tile.Slice[T](parts.From(row, 0).First, p.v.width+2)
}

// merge combines a query's parts into its output, which replaces the first, and returns its log-sum-exp.
func (p *problem[T]) merge(parts tile.Matrix, chunks int) T {
	width, top := p.v.width, lowest[T]()
	for chunk := range chunks {
		top = max(top, p.part(parts, chunk*p.queries)[width])
	}
	var sum T
	for chunk := range chunks {
		part := p.part(parts, chunk*p.queries)
		part[width] = T(math.Exp(float64(part[width]-top))) * part[width+1]
		sum += part[width]
	}
	for chunk := 0; chunk < chunks && sum != 0; chunk++ {
		p.part(parts, chunk*p.queries)[width] /= sum
	}
	// The factors, now in a column of the parts, weigh the rows. Each output is written after its column is read.
	rows := parts
	rows.Row *= p.queries
	p.multiply(parts, rows.From(0, width).T(), rows, 1, width, chunks, 1, 0)
	return logSumExp(top, sum)
}
