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
	wholeBytes, blockBytes, transposedWholeBytes, transposedBlockBytes = 128 << 10, 32 << 10, 64 << 10, 16 << 10
	// stripBytes bounds the part of a strip that is packed at once, which stays in the first cache.
	stripBytes = 36 << 10
	// splitSide is the fewest rows and columns of C that repay the splitting of float32.
	splitSide = 8 * side
	// splitDepth bounds a sum of float32 before it is added to C. A longer one would round away the products of the smaller parts.
	splitDepth = 1024
	// pairFetch is about how many multiply-adds of bfloat16 take as long as fetching and packing an element.
	pairFetch = 128
	// taskStrips bounds a task that keeps its block of B, so that the cores finish together.
	taskStrips = 4
)

// pairJob is a batch of products, with the plan for computing it on the processor's instructions for bfloat16.
//
// A task multiplies a few strips of A by a block of B, which the worker packs and keeps for its next task. If k is short, that completes
// a part of C. Otherwise a round of tasks, whose sums fit the workers' caches, runs once for each block of k. Tasks are small either way,
// since a core that shares its tiles with another thread may be three times as slow as the rest.
// Every sum runs through k in order, and the squares of C lie alike however it is cut, so no choice here changes a result.
type pairJob struct {
	batch
	pairs                                    *tile.Pairs
	depth, stripDepth, taskRows, taskColumns int
	workers, tasks, perRound                 int
	first, step                              int // of the current round, and of the current block of k
	workspace                                device.Ptr
}

// repaysSplitting reports whether the sides of a product of float32 are long enough to split its operands.
func repaysSplitting(m, n, k int) bool { return min(m, n) >= splitSide && k >= 2*side }

// suitsPairs reports whether C is large enough to repay the packing of the operands, and to be shared out.
func (b *batch) suitsPairs() bool {
	const longSum, splitSquares = 4096, 128
	if b.a.DType == dtype.Float32 && (!repaysSplitting(b.m, b.n, b.k) || b.m*b.n < splitSquares*side*side) {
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
	j.workers = parallel.Workers(b.count * (j.k*(b.m*b.n+pairFetch*(b.m+b.n)) + pairFetch*b.m*b.n) / (4 * grain))
	j.cutDepth()
	j.divide()
	bytes := j.workers*j.workerBytes() + j.sumsBytes()
	var err error
	if j.workspace, err = scratch.Alloc(bytes); err != nil {
		return err
	}
	defer scratch.Free(j.workspace, bytes)
	for step := 0; step < k; step += j.k {
		j.a, j.b, j.k = b.a.From(0, step), b.b.From(step, 0), min(j.k, k-step)
		for j.first = 0; j.first < j.tasks; j.first += j.perRound {
			for j.step = 0; j.step < j.k; j.step += j.depth {
				j.runBlock()
			}
		}
		j.beta, j.bias = 1, 0
	}
	return nil
}

// runBlock runs the current round over the current block of k.
func (j *pairJob) runBlock() {
	for worker := range j.workers {
		*j.spaceOf(worker).held = -1
	}
	tasks := min(j.perRound, j.tasks-j.first)
	if j.workers > 1 {
		shared := *j // only this copy moves to the heap
		parallel.For(j.workers, tasks, shared.task)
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

// divide cuts the batch into tasks and rounds.
func (j *pairJob) divide() {
	room := min(max(isa.Cache().L2/2, 256<<10), 2<<20)
	strips, panels, workers := layout.CeilDiv(j.m, side), layout.CeilDiv(j.n, side), layout.CeilDiv(j.workers, j.count)
	ofB, rounds := room, 1
	if j.depth < j.k {
		ofB, rounds = room/2, layout.CeilDiv(strips*panels*tile.SquareBytes, workers*room)
	}
	least := math.MaxInt
	for across := min(panels, max(ofB/j.pairs.Bytes(j.depth), 1)); across > 0; across = across * 7 / 8 {
		// A is fetched once for each block of B, and a block once for each share of a round that has a part of it.
		blocks, shares := layout.CeilDiv(panels, across), workers*rounds
		across = layout.CeilDiv(panels, blocks)
		if cost := strips*blocks + across*(blocks+shares-layout.GCD(blocks, shares)); cost < least && (blocks*strips >= workers || across == 1) {
			least, j.taskRows, j.taskColumns = cost, side*min(taskStrips, max(blocks*strips/(8*shares), 1)), side*across
		}
	}
	j.tasks = j.count * layout.CeilDiv(j.m, j.taskRows) * layout.CeilDiv(j.n, j.taskColumns)
	j.workers, j.perRound = min(j.workers, j.tasks), j.tasks
	if j.depth < j.k {
		j.perRound = layout.CeilDiv(j.tasks, layout.CeilDiv(j.tasks*j.taskSumsBytes(), j.workers*room))
	}
}

// pairSpace is a worker's share of the workspace.
type pairSpace struct {
	held                       *int // the number of the block of B in panels
	strip, spare, panels, sums device.Ptr
}

// spares is how many panels a worker's spare holds. A task's rows of a transposed A are packed there together, so that memory is read in longer runs.
func (j *pairJob) spares() int {
	if j.a.RowMajor() {
		return 1
	}
	return j.taskRows / side
}

func (j *pairJob) stripSumsBytes() int { return j.taskColumns / side * tile.SquareBytes }

func (j *pairJob) taskSumsBytes() int { return j.taskRows / side * j.stripSumsBytes() }

// sumsBytes is the room for the sums that wait between blocks of k. They follow the workers' shares.
func (j *pairJob) sumsBytes() int {
	if j.depth < j.k {
		return j.perRound * j.taskSumsBytes()
	}
	return 0
}

func (j *pairJob) workerBytes() int {
	return cacheLine + (1+j.spares()+j.taskColumns/side)*j.pairs.Bytes(j.depth) + j.stripSumsBytes()
}

func (j *pairJob) spaceOf(worker int) pairSpace {
	first, one := j.workspace+device.Ptr(worker*j.workerBytes()), device.Ptr(j.pairs.Bytes(j.depth))
	strip := first + cacheLine
	panels := strip + one*device.Ptr(1+j.spares())
	return pairSpace{(*int)(first.Host()), strip, strip + one, panels, panels + one*device.Ptr(j.taskColumns/side)}
}

// task takes a rectangle of C through the current block of k. Neighbours share a block of B.
func (j *pairJob) task(worker, inRound int) {
	task, down, across := j.first+inRound, layout.CeilDiv(j.m, j.taskRows), layout.CeilDiv(j.n, j.taskColumns)
	p, w, block := j.item(task/down/across), j.spaceOf(worker), task/down
	p.crop(task%down*j.taskRows, block%across*j.taskColumns, j.taskRows, j.taskColumns)
	depth := min(j.depth, j.k-j.step)
	if *w.held != block {
		j.pairs.PackPanels(w.panels, w.spare, p.b.From(j.step, 0), depth, p.n)
		*w.held = block
	}
	if !p.a.RowMajor() {
		j.pairs.PackPanels(w.spare, 0, p.a.From(0, j.step).T(), depth, p.m)
	}
	for row := 0; row < p.m; row += side {
		if j.depth < j.k {
			w.sums = j.workspace + device.Ptr(j.workers*j.workerBytes()+inRound*j.taskSumsBytes()+row/side*j.stripSumsBytes())
		}
		j.strip(&p, w, row)
	}
}

// strip multiplies the strip of p at a row by the worker's block of B.
func (j *pairJob) strip(p *product, w pairSpace, row int) {
	end := min(j.step+j.depth, j.k)
	x := tile.PairBlock{
		A: w.strip, Sums: w.sums, Bias: p.bias, M: min(side, p.m-row), N: p.n,
		BNext: j.pairs.Bytes(end - j.step), CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta,
	}
	if j.stripDepth < j.k {
		x.SumsNext = tile.SquareBytes
	}
	for step := j.step; step < end; step += j.stripDepth {
		depth, offset := min(j.stripDepth, end-step), device.Ptr(j.pairs.Bytes(step-j.step))
		if step+depth == j.k {
			x.C = p.c.From(row, 0).First
		}
		x.B, x.Steps, x.Resume, x.Ahead = w.panels+offset, layout.CeilDiv(depth, side), step, j.ahead(p.a, row, step, depth)
		if p.a.RowMajor() {
			j.pairs.PackStrip(w.strip, p.a.From(row, step), x.M, depth)
		} else {
			j.pairs.Transpose(w.strip, w.spare+device.Ptr(row/side*x.BNext)+offset, depth)
		}
		j.multiply(x, p, row)
	}
}

// ahead returns what to fetch during a part of a strip: the next part or, if A is transposed, a share of the next task's rows.
func (j *pairJob) ahead(a tile.Matrix, row, step, depth int) tile.Runs {
	if !a.RowMajor() {
		runs := layout.CeilDiv(depth*side, j.taskRows)
		return tile.Runs{First: a.From(j.taskRows, step+row/side*runs).First, Runs: runs, Stride: a.Column, Lines: j.taskRows * a.Row / cacheLine}
	}
	if step += depth; step == min(j.step+j.depth, j.k) {
		row, step = row+side, j.step
	}
	return tile.Runs{First: a.From(row, step).First, Runs: side, Stride: a.Row, Lines: layout.CeilDiv(j.stripDepth*a.Column, cacheLine)}
}

// multiply computes x, which is the strip of p that starts at a row. Where split operands overflow, vectors do the square again.
func (j *pairJob) multiply(x tile.PairBlock, p *product, row int) {
	for x.N > 0 {
		left := j.pairs.Multiply(&x, p.c.DType)
		if left == 0 {
			return
		}
		square, done := *p, (x.N-left)/side
		square.crop(row, p.n-left, side, side)
		square.multiplyPlainly(x.Sums + device.Ptr(done*x.SumsNext))
		x.Skip(done + 1)
	}
}

// multiplyPlainly computes a product of one square on vectors. Its steps of B take turns in the room of its sums.
func (p *product) multiplyPlainly(spare device.Ptr) {
	x, b := tile.Block{C: p.c.First, Bias: p.bias, M: p.m, N: p.n, CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta}, p.Packed(spare, p.n)
	x.SetB(b, p.Panel)
	for step := 0; step < p.k; step += side {
		x.K = min(side, p.k-step)
		x.SetA(p.a.From(0, step))
		p.Copy(b, p.b.From(step, 0), x.K, p.n)
		p.Multiply(x)
		x.Beta, x.Bias = 1, 0
	}
}
