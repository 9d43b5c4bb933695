package gemm

import (
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/layout"
)

// run computes p, which has the shape that the job was planned for.
func (j *job) run(p product) {
	j.product = p
	j.clearPackBuffers()
	for j.stage = 0; j.stage < j.k; j.stage += j.stageDepth {
		tasks := layout.CeilDiv(j.m, j.taskRows) * layout.CeilDiv(j.n, j.taskColumns)
		if j.split {
			tasks *= j.blocks()
		}
		if j.workers == 1 {
			for task := range tasks {
				j.task(0, task)
			}
			continue
		}
		shared := *j // only this copy moves to the heap
		parallel.For(j.workers, tasks, shared.task)
		if j.split && j.blocks() > 1 {
			parallel.For(j.workers, layout.CeilDiv(j.m, tile.Sliver), shared.addCopies)
		}
	}
}

// stageEnd returns the step of k after the last of the current stage.
func (j *job) stageEnd() int { return min(j.stage+j.stageDepth, j.k) }

// blocks returns how many blocks of k the current stage has.
func (j *job) blocks() int { return layout.CeilDiv(j.stageEnd()-j.stage, j.depth) }

// locate returns where a task starts. Neighbours share a block of B, and the task after a stage's last is the next stage's first.
func (j *job) locate(task int) (a part, column int) {
	down, across := layout.CeilDiv(j.m, j.taskRows), layout.CeilDiv(j.n, j.taskColumns)
	return part{j.stage + task/down/across*j.depth, task % down * j.taskRows}, task / down % across * j.taskColumns
}

// task computes a rectangle of C over the current stage, or over one block of it if the job is split.
func (j *job) task(worker, task int) {
	a, column := j.locate(task)
	p, end := j.product, j.stageEnd()
	if j.split {
		end = min(end, a.step+j.depth)
	}
	if a.step > j.stage {
		p.c, p.beta, p.bias = j.copyOfC((a.step-j.stage)/j.depth), 0, 0
	} else if j.stage > 0 {
		p.beta, p.bias = 1, 0
	}
	p.crop(a.first, column, j.taskRows, j.taskColumns)
	if j.dots {
		p.a = j.partOfA(worker, a)
		p.multiplyByColumns()
		return
	}

	x := tile.Block{C: p.c.First, Bias: p.bias, M: p.m, N: p.n, CRow: p.c.Row, Alpha: p.alpha, Beta: p.beta}
	for ; a.step < end; a.step += j.depth {
		x.K = min(j.depth, j.k-a.step)
		j.setB(&x, worker, part{a.step, column})
		if j.readA == asSlivers { // which has one block to a task
			next, _ := j.locate(task + 1)
			j.setSlivers(&x, worker, a, next)
		} else {
			x.SetA(j.partOfA(worker, a))
		}
		j.Multiply(x)
		x.Beta, x.Bias = 1, 0
	}
}

func (p *product) multiplyByColumns() {
	p.Dots(&tile.Dots{
		A: p.a.First, B: p.b.First, C: p.c.First, Bias: p.bias,
		M: p.m, N: p.n, K: p.k,
		ARow: p.a.Row, BColumn: p.b.Column, CRow: p.c.Row,
		Alpha: p.alpha, Beta: p.beta,
	}, p.b.DType)
}

// addCopies adds one sliver of each copy to C.
func (j *job) addCopies(_, sliver int) {
	add, first := vec.Find(isa.Current(), "add", vec.Type(j.DType)), sliver*tile.Sliver
	rowsOf := func(m tile.Matrix) vec.Operand {
		return vec.Operand{Ptr: m.From(first, 0).First, Row: m.Row, Lane: j.Size}
	}
	x := vec.Block{Rows: min(tile.Sliver, j.m-first), N: j.n, Dst: rowsOf(j.c)}
	x.Src[0], x.Ahead.Ptr = x.Dst, x.Dst.Ptr
	for block := 1; block < j.blocks(); block++ {
		x.Src[1] = rowsOf(j.copyOfC(block))
		add(&x)
	}
}
