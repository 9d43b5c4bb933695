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
	// wholeDepth is the largest k that is taken in one block. A longer one is cut into blocks of at most blockDepth,
	// or half that if A is transposed, since each step of k then lies in another page.
	wholeDepth, blockDepth = 1024, 512
	// pairFetch is about how many multiply-adds of bfloat16 take as long as fetching and packing an element.
	pairFetch = 128
	// taskStrips bounds a task that keeps its block of B, so that the cores finish together.
	taskStrips = 4
)

// pairJob is a batch of products of bfloat16, with the plan for computing it on the processor's instructions for them.
//
// A task packs a block of B, and then strips of A one by one. If k is short, that completes a part of C, and the worker
// keeps the block for its next task. Otherwise the task's sums wait in the worker's cache for the next block of k.
// Every sum runs through k in order, so no choice here changes a result.
type pairJob struct {
	batch
	pairs                        *tile.Pairs
	depth, taskRows, taskColumns int
	workspace                    device.Ptr
}

// suitsPairs reports whether the operands are bfloat16, and C is large enough to repay their packing and to be shared out.
func (b *batch) suitsPairs() bool {
	const longSum = 4096
	return b.a.DType == dtype.BFloat16 && min(b.m, b.n, b.k) >= side/2 && b.m > dotRows && (b.k <= longSum || b.m*b.n >= 16*side*side) &&
		(b.c.RowMajor() || b.bias == 0)
}

func (b *batch) runPairs(routines *tile.Pairs, scratch device.Allocator) error {
	if !b.c.RowMajor() {
		b.transpose()
	}
	j := pairJob{batch: *b, pairs: routines}
	workers := parallel.Workers(b.count * (b.k*(b.m*b.n+pairFetch*(b.m+b.n)) + pairFetch*b.m*b.n) / (4 * grain))
	j.divide(layout.CeilDiv(workers, b.count))
	tasks := b.count * layout.CeilDiv(j.m, j.taskRows) * layout.CeilDiv(j.n, j.taskColumns)
	workers = min(workers, tasks)
	bytes := workers * j.workerBytes()
	var err error
	if j.workspace, err = scratch.Alloc(bytes); err != nil {
		return err
	}
	defer scratch.Free(j.workspace, bytes)
	for worker := range workers {
		*j.spaceOf(worker).held = -1
	}
	if workers > 1 {
		shared := j // only this copy moves to the heap
		parallel.For(workers, tasks, shared.task)
		return nil
	}
	for task := range tasks {
		j.task(0, task)
	}
	return nil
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
	if j.depth = j.k; j.k <= wholeDepth {
		// A is fetched once for each block of B, and a block once for each worker whose share has a part of it.
		for across := min(panels, max(room/tile.PairBytes(j.k), 1)); across > 0; across = across * 7 / 8 {
			blocks := layout.CeilDiv(panels, across)
			across = layout.CeilDiv(panels, blocks)
			if blocks*strips >= workers || across == 1 {
				down := min(taskStrips, max(blocks*strips/(8*workers), 1))
				consider(strips*blocks+across*(blocks+workers-layout.GCD(blocks, workers)), down, across)
			}
		}
		return
	}
	if j.depth = evenly(j.k, blockDepth, side); !j.a.RowMajor() {
		j.depth = evenly(j.k, blockDepth/2, side)
	}
	for across := min(panels, room/2/tile.PairBytes(j.depth)); across > 0; across = across * 15 / 16 {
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
	}
	return cacheLine + (2+j.taskColumns/side)*tile.PairBytes(j.depth) + squares*tile.SquareBytes
}

func (j *pairJob) spaceOf(worker int) pairSpace {
	first, one := j.workspace+device.Ptr(worker*j.workerBytes()), device.Ptr(tile.PairBytes(j.depth))
	strip := first + cacheLine
	return pairSpace{(*int)(first.Host()), strip, strip + one, strip + 2*one, strip + one*device.Ptr(2+j.taskColumns/side)}
}

// task computes a rectangle of C. Neighbours share a block of B.
func (j *pairJob) task(worker, task int) {
	down, across := layout.CeilDiv(j.m, j.taskRows), layout.CeilDiv(j.n, j.taskColumns)
	p, w, block := j.item(task/down/across), j.spaceOf(worker), task/down
	p.crop(task%down*j.taskRows, block%across*j.taskColumns, j.taskRows, j.taskColumns)
	x := tile.PairBlock{A: w.strip, B: w.panels, Bias: p.bias, N: p.n, CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta}
	if j.depth < j.k {
		x.SumsNext, *w.held = tile.SquareBytes, -1
	}
	for step := 0; step < j.k; step += j.depth {
		depth := min(j.depth, j.k-step)
		if step > 0 || *w.held != block {
			j.pairs.PackPanels(w.panels, w.spare, p.b.From(step, 0), depth, p.n)
			*w.held = block
		}
		x.Steps, x.Resume, x.Sums = layout.CeilDiv(depth, side), step, w.sums
		for i := 0; i < p.m; i += side {
			x.M, x.Ahead = min(side, p.m-i), stripRuns(p.a.From(i+side, step), depth)
			if step+depth == j.k {
				x.C = p.c.From(i, 0).First
			} else if i+side >= p.m {
				x.Ahead = stripRuns(p.a.From(0, step+depth), depth)
			}
			j.pairs.PackStrip(w.strip, w.spare, p.a.From(i, step), x.M, depth)
			j.pairs.Multiply(&x, p.c.DType)
			x.Sums += device.Ptr(j.taskColumns / side * x.SumsNext)
		}
	}
}

// stripRuns returns the memory of the strip at the top of a.
func stripRuns(a tile.Matrix, depth int) tile.Runs {
	if a.RowMajor() {
		return tile.Runs{First: a.First, Runs: side, Stride: a.Row, Lines: layout.CeilDiv(2*depth, cacheLine)}
	}
	return tile.Runs{First: a.First, Runs: depth, Stride: a.Column, Lines: 1}
}
