package attention

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
)

// drawRows is how many keys draw their numbers at once, so that the counters stay in the L1 cache.
const drawRows = 16

// dropoutSpace is one worker's memory for dropping a block of weights.
type dropoutSpace struct {
	factors           tile.Matrix // 0 or 1/(1-P) for each weight
	counters, dropped vec.Operand // for drawRows keys
}

func (p *problem[T]) newDropoutSpace(c *bumpAllocator) dropoutSpace {
	drops := p.stated.Dropout.P != 0
	rows := func(t vec.Type) vec.Operand {
		m := c.matrixIf(drops, drawRows, queryBlock*t.Size()/c.Size)
		return vec.Operand{Ptr: m.First, Row: m.Row, Lane: t.Size()}
	}
	return dropoutSpace{c.matrixIf(drops, keyBlock, queryBlock), rows(vec.I64), rows(vec.Mask)}
}

// drawDropout decides which weights of count keys drop will zero.
func (p *problem[T]) drawDropout(b *block, w *scoreSpace, key, count int) {
	d, v := p.stated.Dropout, &w.vectors
	if d.P == 0 {
		return
	}
	for i := range b.columns {
		*vec.At[int64](w.counters, i) = d.First + int64(p.index(b.group, b.first+i)*p.keys+key)
	}
	v.over(drawRows-1, b.columns)
	v.apply("add", vec.I64, w.counters.From(1), w.counters, constant(v, 1, int64(1))) // rows are done in order
	for row := 0; row < count; row += drawRows {
		factors := operand(w.factors).From(row)
		v.over(min(drawRows, count-row), b.columns)
		v.apply("random", p.sums(), factors, constant(v, 0, d.Seed), w.counters)
		v.apply("lt", p.sums(), w.dropped, factors, constant(v, 1, T(d.P)))
		v.apply("where", p.sums(), factors, w.dropped, constant(v, 1, T(0)), constant(v, 2, T(1/(1-d.P))))
		v.apply("add", vec.I64, w.counters, w.counters, constant(v, 1, int64(drawRows)))
	}
}

// drop applies the last draw to x, which holds the weights or their gradients.
func (p *problem[T]) drop(b *block, w *scoreSpace, x tile.Matrix, count int) {
	if p.stated.Dropout.P != 0 {
		w.over(count, b.columns)
		w.apply("mul", p.sums(), operand(x), operand(x), operand(w.factors))
	}
}
