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

// LastPicks sets last[p] to whether no later pick of its line has the same index. Order is a stable sort of index.
var LastPicks = newFamily("last_picks", func(k *batchBuilder) {
	last, index, order := k.item("last", "picks"), k.item("index", "picks"), k.item("order", "picks")
	k.Tiles("picks", func(i kernel.Range) {
		p, next := order.Load(i), i.Iota().AddScalar(1)
		more := next.Lt(k.Size("picks"))
		last.Store(more.And(index.Load(order.Masked(more).Load(next)).Eq(index.Load(p))).Not(), p)
	})
})

// LatestPick raises latest[index[p]] to p, for each line.
var LatestPick = newFamily("latest_pick", func(k *batchBuilder) {
	latest, index := k.item("latest", "n"), k.item("index", "picks")
	k.Tiles("picks", func(p kernel.Range) { latest.AtomicMax(p.Iota().CastLike(latest.whole), index.Load(p)) })
})

// IsLatestPick is LastPicks, given what LatestPick has left.
var IsLatestPick = newFamily("is_latest_pick", func(k *batchBuilder) {
	last, latest, index := k.item("last", "picks"), k.item("latest", "n"), k.item("index", "picks")
	k.Tiles("picks", func(p kernel.Range) { last.Store(latest.Load(index.Load(p)).Eq(p.Iota()), p) })
})

// Scatter is out[index[p]] = x[p] wherever last[p], for each line.
var Scatter = newFamily("scatter", func(k *batchBuilder) {
	out, x, index, last := k.item("out", "n"), k.item("x", "picks"), k.item("index", "picks"), k.item("last", "picks")
	k.Tiles("picks", func(p kernel.Range) { out.Masked(last.Load(p)).Store(x.Load(p), index.Load(p)) })
})

// ScatterAcross is Scatter for lines that lie side by side.
var ScatterAcross = newFamily("scatter_across", func(k *batchBuilder) {
	out, x := k.item("out", "n", "lines"), k.item("x", "picks", "lines")
	index, last := k.item("index", "picks", "lines"), k.item("last", "picks", "lines")
	p := k.Grid("picks")
	k.Tiles("lines", func(l kernel.Range) { out.Masked(last.Load(p, l)).Store(x.Load(p, l), index.Load(p, l), l) })
})
