package attention

import (
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// sumBias adds the gradients of the scores to that of the bias. It is a pass of its own because it divides the work
// differently: blocks that share elements of a bias that is broadcast go to one task, which takes them in order.
func (g *gradients[T]) sumBias(grad *device.View, spaces []backwardSpace) {
	// Blocks may split the heads of a position, but a band of g.share blocks does not.
	sizes := [3]int{g.groups / g.keyHeads, g.keyHeads, layout.CeilDiv(g.blocks(), g.share)}
	tasks, terms := sizes, [3]int{1, 1, 1}
	for d := range sizes {
		if grad.Strides[d] == 0 {
			tasks[d], terms[d] = 1, sizes[d]
		}
	}
	parallel.For(len(spaces), tasks[0]*tasks[1]*tasks[2], func(worker, task int) {
		own := unravel(task, tasks)
		for term := range terms[0] * terms[1] * terms[2] {
			summed := unravel(term, terms)
			group, band := (own[0]+summed[0])*g.keyHeads+own[1]+summed[1], own[2]+summed[2]
			for i := band * g.share; i < min((band+1)*g.share, g.blocks()); i++ {
				b := g.block(group, g.blocks()-1-i)
				g.addToBias(grad, &b, &spaces[worker])
			}
		}
	})
}

func unravel(i int, sizes [3]int) [3]int {
	return [3]int{i / sizes[2] / sizes[1], i / sizes[2] % sizes[1], i % sizes[2]}
}

func (g *gradients[T]) addToBias(grad *device.View, b *block, w *backwardSpace) {
	g.prepare(b, w)
	for key, count := range b.keyBlocks {
		if _, seen := g.reweigh(b, w, key, count); !seen {
			continue
		}
		g.Copy(w.biasRows, w.scoreGrad.T(), b.columns, count)
		w.over(1, count)
		for i := range b.count {
			sum := vec.Operand{Ptr: g.rowOf(grad, b.group, b.first+i, key), Lane: g.Size}
			w.apply("add", g.sums(), sum, sum, operand(w.biasRows).From(i))
		}
	}
}
