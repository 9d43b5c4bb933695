package kernels

import "github.com/slate/slate/kernel"

// Gather is out[p] = x[index[p]], for each line.
var Gather = newFamily("gather", func(k *batchBuilder) {
	out, x, index := k.item("out", "picks"), k.item("x", "n"), k.item("index", "picks")
	k.Tiles("picks", func(p kernel.Range) { out.Store(x.Load(index.Load(p)), p) })
})

// GatherAcross is Gather for lines that lie side by side, as the columns of a matrix do.
var GatherAcross = newFamily("gather_across", func(k *batchBuilder) {
	out, x, index := k.item("out", "picks", "lines"), k.item("x", "n", "lines"), k.item("index", "picks", "lines")
	p := k.Grid("picks")
	k.Tiles("lines", func(l kernel.Range) { out.Store(x.Load(index.Load(p, l), l), p, l) })
})

// ScatterAdd is sum[index[p]] += x[p], for each line.
var ScatterAdd = newFamily("scatter_add", func(k *batchBuilder) {
	sum, x, index := k.item("sum", "n"), k.item("x", "picks"), k.item("index", "picks")
	k.Tiles("picks", func(p kernel.Range) { sum.AtomicAdd(x.Load(p).CastLike(sum.whole), index.Load(p)) })
})

// ScatterAddAcross is ScatterAdd for lines that lie side by side.
var ScatterAddAcross = newFamily("scatter_add_across", func(k *batchBuilder) {
	sum, x, index := k.item("sum", "n", "lines"), k.item("x", "picks", "lines"), k.item("index", "picks", "lines")
	p := k.Grid("picks")
	k.Tiles("lines", func(l kernel.Range) { sum.AtomicAdd(x.Load(p, l).CastLike(sum.whole), index.Load(p, l), l) })
})
