package gemm

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	side = tile.PairSide
	// These are sizes of a packed strip or panel. One of at most wholeBytes is taken in one block of k, and a longer one in blocks of blockBytes.
	// Both are less if A is transposed, since each step of k then lies in another page.
	wholeBytes, blockBytes, transposedWholeBytes, transposedBlockBytes = 96 << 10, 32 << 10, 64 << 10, 16 << 10
	// stripBytes bounds the part of a strip that is packed at once, which stays in the first cache.
	stripBytes = 36 << 10
	// splitDepth bounds a sum of float32 before it is added to C, so that it is rounded no more often than a sum on vectors.
	splitDepth = 2048
	// pairFetch is about how many multiply-adds of bfloat16 take as long as fetching and packing an element.
	pairFetch = 128
	// taskStrips bounds a task that keeps its block of B, so that the cores finish together.
	taskStrips = 4
)

// pairJob is a batch of products, with the plan for computing it on the processor's instructions for bfloat16.
//
// A task packs a block of B, and then strips of A one by one. If k is short, that completes a part of C, and the worker
// keeps the block for its next task. Otherwise the task's sums wait in the worker's cache for the next block of k.
// Every sum runs through k in order, and the squares of C lie alike however it is cut, so no choice here changes a result.
type pairJob struct {
	batch
	pairs                                    *tile.Pairs
	depth, stripDepth, taskRows, taskColumns int
	workspace                                device.Ptr
}

// suitsPairs reports whether C is large enough to repay the packing of the operands, and to be shared out.
func (b *batch) suitsPairs() bool {
	const longSum, splitSide = 4096, 8 * side
	if b.a.DType == dtype.Float32 && (min(b.m, b.n) < splitSide || b.k < 2*side) {
		return false
	}
	return min(b.m, b.n, b.k) >= side/2 && b.m > dotRows && (b.k <= longSum || b.m*b.n >= 16*side*side) && (b.c.RowMajor() || b.bias == 0)
}

func (b *batch) runPairs(routines *tile.Pairs, scratch device.Allocator) error {
	if !b.c.RowMajor() {
		b.transpose()
	}
	j, k := pairJob{batch: *b, pairs: routines}, b.k
	if b.a.DType == dtype.Float32 {
		j.k = evenly(k, splitDepth, side)
	}
	workers := parallel.Workers(b.count * (j.k*(b.m*b.n+pairFetch*(b.m+b.n)) + pairFetch*b.m*b.n) / (4 * grain))
	j.divide(layout.CeilDiv(workers, b.count))
	tasks := b.count * layout.CeilDiv(j.m, j.taskRows) * layout.CeilDiv(j.n, j.taskColumns)
	workers = min(workers, tasks)
	bytes := workers * j.workerBytes()
	var err error
	if j.workspace, err = scratch.Alloc(bytes); err != nil {
		return err
	}
	defer scratch.Free(j.workspace, bytes)
	for step := 0; step < k; step += j.k {
		j.a, j.b, j.k = b.a.From(0, step), b.b.From(step, 0), min(j.k, k-step)
		j.run(workers, tasks)
		j.beta, j.bias = 1, 0
	}
	return nil
}

func (j *pairJob) run(workers, tasks int) {
	for worker := range workers {
		*j.spaceOf(worker).held = -1
	}
	if workers > 1 {
		shared := *j // only this copy moves to the heap
		parallel.For(workers, tasks, shared.task)
		return
	}
	for task := range tasks {
		j.task(0, task)
	}
}

// cutDepth cuts k into blocks, and those into the parts of a strip.
func (j *pairJob) cutDepth() {
	whole, block := wholeBytes, blockBytes
	if !j.a.RowMajor() {
		whole, block = transposedWholeBytes, transposedBlockBytes
	}
	const fewestSteps = 4 // that repay loading and storing the sums
	steps := func(bytes int) int { return side * max(bytes/j.pairs.Bytes(side), fewestSteps) }
	if j.depth = j.k; j.pairs.Bytes(j.k) > whole {
		j.depth = evenly(j.k, steps(block), side)
	}
	j.stripDepth = evenly(j.depth, steps(stripBytes), side)
}

// divide cuts each product into tasks for that many workers.
func (j *pairJob) divide(workers int) {
	room := min(max(isa.Cache().L2/2, 256<<10), 2<<20)
	strips, panels := layout.CeilDiv(j.m, side), layout.CeilDiv(j.n, side)
	least := math.MaxInt
	consider := func(cost, down, across int) {
		if cost < least {
			least, j.taskRows, j.taskColumns = cost, down*side, across*side
		}
	}
	if j.cutDepth(); j.depth == j.k {
		// A is fetched once for each block of B, and a block once for each worker whose share has a part of it.
		for across := min(panels, max(room/j.pairs.Bytes(j.k), 1)); across > 0; across = across * 7 / 8 {
			blocks := layout.CeilDiv(panels, across)
			across = layout.CeilDiv(panels, blocks)
			if blocks*strips >= workers || across == 1 {
				down := min(taskStrips, max(blocks*strips/(8*workers), 1))
				consider(strips*blocks+across*(blocks+workers-layout.GCD(blocks, workers)), down, across)
			}
		}
		return
	}
	for across := min(panels, room/2/j.pairs.Bytes(j.depth)); across > 0; across = across * 15 / 16 {
		for down := min(strips, room/tile.SquareBytes/across); down > 0; down = down * 15 / 16 {
			turns := layout.CeilDiv(layout.CeilDiv(strips, down)*layout.CeilDiv(panels, across), workers)
			consider(turns*(down*across*side+pairFetch*(down+across)), down, across)
		}
	}
}

// pairSpace is a worker's share of the workspace.
type pairSpace struct {
	held                       *int // the number of the block of B in panels, if k is whole
	strip, spare, panels, sums device.Ptr
}

func (j *pairJob) workerBytes() int {
	squares := 1
	if j.depth < j.k {
		squares = j.taskRows / side * j.taskColumns / side
	} else if j.stripDepth < j.k {
		squares = j.taskColumns / side
	}
	return cacheLine + (2+j.taskColumns/side)*j.pairs.Bytes(j.depth) + squares*tile.SquareBytes
}

func (j *pairJob) spaceOf(worker int) pairSpace {
	first, one := j.workspace+device.Ptr(worker*j.workerBytes()), device.Ptr(j.pairs.Bytes(j.depth))
	strip := first + cacheLine
	return pairSpace{(*int)(first.Host()), strip, strip + one, strip + 2*one, strip + one*device.Ptr(2+j.taskColumns/side)}
}

// task computes a rectangle of C. Neighbours share a block of B.
func (j *pairJob) task(worker, task int) {
	down, across := layout.CeilDiv(j.m, j.taskRows), layout.CeilDiv(j.n, j.taskColumns)
	p, w, block := j.item(task/down/across), j.spaceOf(worker), task/down
	p.crop(task%down*j.taskRows, block%across*j.taskColumns, j.taskRows, j.taskColumns)
	for step := 0; step < j.k; step += j.depth {
		if j.depth < j.k || *w.held != block {
			j.pairs.PackPanels(w.panels, w.spare, p.b.From(step, 0), min(j.depth, j.k-step), p.n)
			*w.held = block
		}
		for row := 0; row < p.m; row += side {
			j.strip(&p, w, row, step)
		}
	}
}

// strip multiplies the strip of p at a row by the worker's block of B, which starts at a step of k.
func (j *pairJob) strip(p *product, w pairSpace, row, step int) {
	end := min(step+j.depth, j.k)
	x := tile.PairBlock{
		A: w.strip, Sums: w.sums, Bias: p.bias, M: min(side, p.m-row), N: p.n,
		BNext: j.pairs.Bytes(end - step), CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta,
	}
	if j.stripDepth < j.k {
		x.SumsNext = tile.SquareBytes
	}
	if j.depth < j.k {
		x.Sums += device.Ptr(row / side * j.taskColumns / side * x.SumsNext)
	}
	for at := step; at < end; at += j.stripDepth {
		depth, next := min(j.stripDepth, end-at), p.a.From(row+side, step)
		if at+depth < end {
			next = p.a.From(row, at+depth)
		} else if row+side >= p.m && end < j.k {
			next = p.a.From(0, end)
		}
		if at+depth == j.k {
			x.C = p.c.From(row, 0).First
		}
		x.B, x.Steps, x.Resume = w.panels+device.Ptr(j.pairs.Bytes(at-step)), layout.CeilDiv(depth, side), at
		x.Ahead = stripRuns(next, j.stripDepth)
		j.pairs.PackStrip(w.strip, w.spare, p.a.From(row, at), x.M, depth)
		j.multiply(x, p, row, w.spare)
	}
}

// multiply computes x, which is the strip of p that starts at a row. Where split operands overflow, vectors do the square again.
func (j *pairJob) multiply(x tile.PairBlock, p *product, row int, spare device.Ptr) {
	for x.N > 0 {
		left := j.pairs.Multiply(&x, p.c.DType)
		if left == 0 {
			return
		}
		square := *p
		square.crop(row, p.n-left, side, side)
		square.multiplyPlainly(spare, j.depth)
		x.Skip((x.N-left)/side + 1)
	}
}

// multiplyPlainly computes a product of one panel on vectors. Spare has room for that depth of B.
func (p *product) multiplyPlainly(spare device.Ptr, depth int) {
	x, b := tile.Block{C: p.c.First, Bias: p.bias, M: p.m, N: p.n, CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta}, p.Packed(spare, p.n)
	x.SetB(b, p.Panel)
	for step := 0; step < p.k; step += depth {
		x.K = min(depth, p.k-step)
		x.SetA(p.a.From(0, step))
		p.Copy(b, p.b.From(step, 0), x.K, p.n)
		p.Multiply(x)
		x.Beta, x.Bias = 1, 0
	}
}

// stripRuns returns the memory of the strip at the top of a.
func stripRuns(a tile.Matrix, depth int) tile.Runs {
	if a.RowMajor() {
		return tile.Runs{First: a.First, Runs: side, Stride: a.Row, Lines: layout.CeilDiv(depth*a.Column, cacheLine)}
	}
	return tile.Runs{First: a.First, Runs: depth, Stride: a.Column, Lines: side * a.Row / cacheLine}
}
