package gemm

import (
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

const (
	// strip is how many contiguous lines of an operand are packed side by side, so that each is read in order.
	strip = 16
	// callRows bounds the time spent in assembly, where the runtime cannot stop a goroutine.
	callRows = 64 * tile.Sliver
)

// run computes p, which has the shape that the job was planned for. While it
// runs, the job's own product is the current stage.
func (j *job) run(p product) {
	for row := 0; row < p.m; row += j.stageRows {
		for step := 0; step < p.k; step += j.stageDepth {
			j.product = p
			j.a, j.b, j.c = p.a.From(row, step), p.b.From(step, 0), p.c.From(row, 0)
			j.m, j.k = min(j.stageRows, p.m-row), min(j.stageDepth, p.k-step)
			if step > 0 {
				j.beta, j.bias = 1, 0
			}
			j.runStage()
		}
	}
}

func (j *job) runStage() {
	packs, tasks := 0, tile.Pieces(j.m, j.taskRows)*tile.Pieces(j.n, j.taskColumns)
	if j.packA {
		packs = tile.Pieces(j.m, j.packRows) * tile.Pieces(j.k, j.depth)
	}
	if j.split {
		tasks *= tile.Pieces(j.k, j.depth)
	}
	if j.packB {
		for worker := range j.workers {
			*j.heldBy(worker) = blockOfB{step: -1}
		}
	}
	if j.workers > 1 {
		shared := *j // only this copy moves to the heap
		parallel.For(j.workers, packs, shared.packTask)
		parallel.For(j.workers, tasks, shared.task)
		if j.split {
			parallel.For(j.workers, tile.Pieces(j.m, tile.Sliver), shared.addCopies)
		}
		return
	}
	for task := range packs {
		j.packTask(0, task)
	}
	for task := range tasks {
		j.task(0, task)
	}
}

// packedA returns where the given element of A is packed. It starts a sliver and a block of k.
func (j *job) packedA(row, step int) tile.Matrix {
	first := j.workspace + device.Ptr(step/j.depth*j.blockBytesA()+row/tile.Sliver*j.sliverBytes())
	if j.dots || j.a.RowMajor() {
		return j.Packed(first, j.depth)
	}
	return j.Packed(first, tile.Sliver).T()
}

// packTask packs some slivers of A for one block of k, each in the order that A has.
func (j *job) packTask(_, task int) {
	down := tile.Pieces(j.m, j.packRows)
	row, step := task%down*j.packRows, task/down*j.depth
	rows, depth := min(j.packRows, j.m-row), min(j.depth, j.k-step)
	if j.dots { // the rows are few, and need no slivers
		j.Copy(j.packedA(0, 0), j.a, rows, depth)
		return
	}

	slivers := tile.Run{DstNext: j.sliverBytes(), SrcNext: tile.Sliver * j.a.Row}
	if j.a.RowMajor() {
		slivers.Count = rows / tile.Sliver
		j.CopyRun(j.packedA(row, step), j.a.From(row, step), tile.Sliver, depth, slivers)
	} else {
		// Eight elements move faster than six, and the next step overwrites the extra two.
		const moved = tile.Sliver + 2
		slivers.Count = min(rows, j.m-row-2) / tile.Sliver
		dst, src := j.packedA(row, step).T(), j.a.From(row, step).T()
		for s := 0; s < depth; s += strip {
			j.CopyRun(dst.From(s, 0), src.From(s, 0), min(strip, depth-s), moved, slivers)
		}
	}
	for i := row + slivers.Count*tile.Sliver; i < row+rows; i += tile.Sliver {
		dst, src, left := j.packedA(i, step), j.a.From(i, step), min(tile.Sliver, j.m-i)
		if j.a.RowMajor() {
			j.Copy(dst, src, left, depth)
		} else {
			j.Copy(dst.T(), src.T(), depth, left)
		}
	}
}

// task computes one rectangle of C.
func (j *job) task(worker, task int) {
	down, across := tile.Pieces(j.m, j.taskRows), tile.Pieces(j.n, j.taskColumns)
	row, column, block := task%down*j.taskRows, task/down%across*j.taskColumns, task/down/across
	p := j.product
	if j.split {
		p.k = min(p.k, (block+1)*j.depth)
	}
	if block > 0 {
		p.c, p.beta, p.bias = j.copyOfC(block), 0, 0
	}
	p.crop(row, column, j.taskRows, j.taskColumns)
	if j.dots {
		j.multiplyByColumns(&p)
		return
	}

	x := tile.Block{Bias: p.bias, N: p.n, CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta}
	for step := block * j.depth; step < p.k; step += j.depth {
		x.K = min(j.depth, p.k-step)
		if j.packB {
			j.packPanels(&x, blockOfB{step, column}, worker)
		} else {
			x.SetB(p.b.From(step, 0), j.Panel)
		}
		for i := 0; i < p.m; i += callRows {
			if j.packA {
				x.SetA(j.packedA(row+i, step))
				x.ASliver = j.sliverBytes()
			} else {
				x.SetA(p.a.From(i, step))
			}
			x.C, x.M = p.c.From(i, 0).First, min(callRows, p.m-i)
			j.Multiply(x)
		}
		x.Beta, x.Bias = 1, 0
	}
}

// copyOfC returns where the sums of a block of k after the first go, if the job is split.
func (j *job) copyOfC(block int) tile.Matrix {
	return j.Packed(j.workspace+device.Ptr(j.copiesOffset()+(block-1)*j.copyBytes()), j.n)
}

// addCopies adds one sliver of each copy to C.
func (j *job) addCopies(_, sliver int) {
	typ := vec.F32
	if j.Size == 8 {
		typ = vec.F64
	}
	add, first := vec.Find(isa.Current(), "add", typ), sliver*tile.Sliver
	rowsOf := func(m tile.Matrix) vec.Operand {
		return vec.Operand{Ptr: m.From(first, 0).First, Row: m.Row, Lane: j.Size}
	}
	x := vec.Block{Rows: min(tile.Sliver, j.m-first), N: j.n, Dst: rowsOf(j.c)}
	x.Src[0], x.Ahead.Ptr = x.Dst, x.Dst.Ptr
	for block := 1; block*j.depth < j.k; block++ {
		x.Src[1] = rowsOf(j.copyOfC(block))
		add(&x)
	}
}

func (j *job) multiplyByColumns(p *product) {
	if j.packA {
		p.a = j.packedA(0, 0)
	}
	j.Dots(&tile.Dots{
		A: p.a.First, B: p.b.First, C: p.c.First, Bias: p.bias,
		M: p.m, N: p.n, K: p.k,
		ARow: p.a.Row, BColumn: p.b.Column, CRow: p.c.Row,
		Alpha: p.alpha, Beta: p.beta,
	}, p.b.DType)
}

// blockOfB names a block of the stage's B by its first element.
type blockOfB struct{ step, column int }

// heldBy returns the name of the block that a worker has packed. Its panels follow in the next cache line.
func (j *job) heldBy(worker int) *blockOfB { return (*blockOfB)(j.roomForB(worker).Host()) }

func (j *job) roomForB(worker int) device.Ptr {
	return j.workspace + device.Ptr(j.stageBytes()+worker*j.blockBytesB())
}

// packPanels points x at the worker's panels, and copies a block of B there unless they hold it already.
func (j *job) packPanels(x *tile.Block, block blockOfB, worker int) {
	panels := j.Packed(j.roomForB(worker)+cacheLine, j.Panel)
	x.B, x.BStep, x.BPanel = panels.First, panels.Row, x.K*panels.Row
	held := j.heldBy(worker)
	if *held == block {
		return
	}
	*held = block

	b := j.b.From(block.step, block.column)
	whole := tile.Run{Count: x.N / j.Panel, DstNext: x.BPanel, SrcNext: j.Panel * b.Column}
	lines := x.K
	if b.RowMajor() {
		lines = strip
	}
	for s := 0; s < x.K; s += lines {
		j.CopyRun(panels.From(s, 0), b.From(s, 0), min(lines, x.K-s), j.Panel, whole)
	}
	j.Copy(panels.From(whole.Count*x.K, 0), b.From(0, whole.Count*j.Panel), x.K, x.N%j.Panel)
}
