package attention

import (
	"math"
	"sync/atomic"

	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
)

// gradients is the backward pass of a problem.
//
// A block of queries owns its rows of Q's gradient, but all the blocks of a group add to those
// of K and V. They do so in order: each follows the one before along the keys, and never passes it.
type gradients[T tile.Float] struct {
	*problem[T]
	outGrad, qGrad, kGrad, vGrad heads
	kSum, vSum                   heads          // kGrad and vGrad in the sums' type
	progress                     []atomic.Int64 // for each block, the key up to which it has added
}

// backwardSpace is one worker's memory.
type backwardSpace struct {
	scoreSpace
	queries, outGrad, queryGrad, weights, scoreGrad tile.Matrix // a query to a column
	queryRows, outGradRows, outRows                 tile.Matrix
	keys, values                                    tile.Matrix // widened
	// For each query: what to subtract from its scores, what to multiply their exponentials
	// by if the block is measured again, and the weighted mean of the gradients of its weights.
	shift, inverse, mean device.Ptr
	measured             bool
}

func (p *problem[T]) backward(views *device.AttentionGrads, scratch device.Allocator) error {
	g := &gradients[T]{
		problem: p,
		outGrad: headsOf(&views.Out), qGrad: headsOf(&views.Q), kGrad: headsOf(&views.K), vGrad: headsOf(&views.V),
		progress: make([]atomic.Int64, p.groups*p.blocks()),
	}
	spaces := make([]backwardSpace, p.workers(len(g.progress)))
	carve := func(c *bumpAllocator) {
		g.kSum, g.vSum = g.sumsFor(g.kGrad, c), g.sumsFor(g.vGrad, c)
		d, e := p.k.width, p.v.width
		for i := range spaces {
			spaces[i] = backwardSpace{
				scoreSpace: p.newScoreSpace(c),
				queries:    c.matrix(d, queryBlock), queryGrad: c.matrix(d, queryBlock), queryRows: c.matrix(queryBlock, d),
				outGrad: c.matrix(e, queryBlock), outGradRows: c.matrix(queryBlock, e), outRows: c.matrix(queryBlock, e),
				weights: c.matrix(keyBlock, queryBlock), scoreGrad: c.matrix(keyBlock, queryBlock),
				keys: c.spare(&p.k, keyBlock), values: c.spare(&p.v, keyBlock),
				shift: c.row(), inverse: c.row(), mean: c.row(),
			}
		}
	}
	return withWorkspace(p.Routines, scratch, carve, func() {
		g.run(spaces)
		if views.Bias.Base != 0 {
			g.sumBias(&views.Bias, spaces)
		}
		if p.k.DType != p.DType {
			parallel.For(len(spaces), p.groups, g.narrow)
		}
	})
}

// sumsFor returns h itself, or room for its sums if it has a half type.
func (g *gradients[T]) sumsFor(h heads, c *bumpAllocator) heads {
	if h.DType == g.DType {
		return h
	}
	sums := c.matrix(g.groups*g.keys, h.width)
	return heads{Matrix: sums, batch: g.keyHeads * g.keys * sums.Row, head: g.keys * sums.Row, width: h.width}
}

func (g *gradients[T]) narrow(_, group int) {
	g.Copy(g.ofKeys(&g.kGrad, group, 0), g.ofKeys(&g.kSum, group, 0), g.keys, g.k.width)
	g.Copy(g.ofKeys(&g.vGrad, group, 0), g.ofKeys(&g.vSum, group, 0), g.keys, g.v.width)
}

// run gives out whole groups while there is one for every worker, which keeps each in
// one core's cache. The blocks of the rest are dealt out in turn.
func (g *gradients[T]) run(spaces []backwardSpace) {
	blocks, rest := g.blocks(), g.groups%len(spaces)
	whole := g.groups - rest
	parallel.For(len(spaces), whole, func(worker, group int) {
		for index := range blocks {
			g.differentiate(group, index, &spaces[worker])
		}
	})
	parallel.InOrder(len(spaces), rest*blocks, func(worker, task int) {
		g.differentiate(whole+task%rest, task/rest, &spaces[worker])
	})
}

// differentiate recomputes a block's weights, and passes the gradient back through them.
func (g *gradients[T]) differentiate(group, index int, w *backwardSpace) {
	b := g.block(group, index)
	shared := g.clearSums(&b, index)
	g.prepare(&b, w)
	d, e, at, scale, met := g.k.width, g.v.width, group*g.blocks()+index, g.stated.Scale, 0
	for key, count := range b.keyBlocks {
		keys, seen := g.reweigh(&b, w, key, count)
		if seen {
			g.undoSoftCap(&b, &w.scoreSpace, w.scoreGrad, count)
			g.drop(&b, &w.scoreSpace, w.weights, count)
			g.multiply(w.queryGrad, keys.T(), w.scoreGrad, d, b.columns, count, scale, accumulating(met))
			met++
		}
		// The block before has started, as tasks do in order, and it goes at least this far.
		parallel.Await(func() bool { return key+count <= shared || g.progress[at-1].Load() >= int64(key+count) })
		if seen {
			g.multiply(g.ofKeys(&g.kSum, group, key), w.scoreGrad, w.queryRows, count, d, b.count, scale, 1)
			g.multiply(g.ofKeys(&g.vSum, group, key), w.weights, w.outGradRows, count, e, b.count, 1, 1)
		}
		g.progress[at].Store(int64(key + count))
	}
	if met == 0 {
		zero[T](w.queryGrad, d, b.columns)
	}
	g.scatterColumns(&b, &g.qGrad, w.queryRows, w.queryGrad)
}

// clearSums zeroes the sums of the keys that come before those of the earlier blocks, and returns where theirs start.
func (g *gradients[T]) clearSums(b *block, index int) (shared int) {
	first, shared := b.keys.first, g.keys
	if index > 0 {
		shared = g.visible(b.group, b.first+queryBlock).first
	}
	if b.first == 0 {
		first = 0
	}
	zero[T](g.ofKeys(&g.kSum, b.group, first), shared-first, g.k.width)
	zero[T](g.ofKeys(&g.vSum, b.group, first), shared-first, g.v.width)
	return shared
}

// reweigh fills weights and scoreGrad for count keys from the given one on, and returns those keys, unless the block sees none.
func (g *gradients[T]) reweigh(b *block, w *backwardSpace, key, count int) (keys tile.Matrix, seen bool) {
	if !g.sees(b, &w.scoreSpace, key, count) {
		return keys, false
	}
	keys = g.widened(&g.k, b.group, key, count, w.keys)
	g.score(b, &w.scoreSpace, w.weights, keys, w.queries, key, count)
	g.multiply(w.scoreGrad, g.widened(&g.v, b.group, key, count, w.values), w.outGrad, count, b.columns, g.v.width, 1, 0)
	g.drawDropout(b, &w.scoreSpace, key, count)
	g.drop(b, &w.scoreSpace, w.scoreGrad, count)
	softmax := b.of(w.weights, count, w.shift, w.mean)
	softmax.Y = w.scoreGrad.First
	g.Differentiate(softmax)
	if w.measured {
		g.Scale(b.of(w.weights, count, w.inverse, 0))
		g.Scale(b.of(w.scoreGrad, count, w.inverse, 0))
	}
	return keys, true
}

// measure finds shift, inverse and mean from the very scores and gradients that reweigh computes.
func (g *gradients[T]) measure(b *block, w *backwardSpace) {
	row := func(m tile.Matrix, i int) []T { return tile.Slice[T](m.From(i, 0).First, b.columns) }
	inverse, mean := tile.Slice[T](w.inverse, b.columns), tile.Slice[T](w.mean, b.columns)
	fill(tile.Slice[T](w.shift, b.columns), lowest[T]())
	clear(mean)
	for key, count := range b.keyBlocks {
		if g.sees(b, &w.scoreSpace, key, count) {
			g.score(b, &w.scoreSpace, w.weights, g.widened(&g.k, b.group, key, count, w.keys), w.queries, key, count)
			g.Maximum(b.of(w.weights, count, w.shift, 0))
		}
	}
	var sums, dots [queryBlock]T
	for key, count := range b.keyBlocks {
		if _, seen := g.reweigh(b, w, key, count); !seen {
			continue
		}
		for j := range count {
			grads := row(w.scoreGrad, j)
			for i, weight := range row(w.weights, j) {
				sums[i] += weight
				dots[i] += grads[i]
			}
		}
	}
	for i := range inverse {
		if inverse[i] = 0; sums[i] != 0 {
			inverse[i] = 1 / sums[i]
		}
		mean[i] = dots[i] * inverse[i]
	}
	w.measured = true
}

// prepare gathers what the block needs of each query, and measures it again if a log-sum-exp is too coarse to use.
func (g *gradients[T]) prepare(b *block, w *backwardSpace) {
	g.gatherColumns(b, w.queries, w.queryRows, &g.q)
	g.gatherColumns(b, w.outGrad, w.outGradRows, &g.outGrad)
	g.gather(b, w.outRows, &g.out)
	shift, mean := tile.Slice[T](w.shift, b.columns), tile.Slice[T](w.mean, b.columns)
	clear(shift[b.count:])
	clear(mean[b.count:])
	coarse := false
	for i := range b.count {
		if shift[i] = *g.statistic(b.group, b.first+i); math.IsInf(float64(shift[i]), -1) {
			shift[i] = 0 // its scores are -∞, and so their weights 0
		}
		out, outGrad := w.outRows.From(i, 0).First, w.outGradRows.From(i, 0).First
		mean[i] = tile.Dot(tile.Slice[T](out, g.v.width), tile.Slice[T](outGrad, g.v.width))
		coarse = coarse || max(shift[i], -shift[i]) > device.CoarseLogSumExp
	}
	if w.measured = false; coarse {
		g.measure(b, w)
	}
}
