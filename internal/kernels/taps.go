package kernels

import "github.com/slate/slate/kernel"

// These kernels pool and resize along one dimension. The source is [outer, sources, inner], and the result
// [outer, results, inner]. A table, [taps, results], says which sources each result is made from.
//
// A maximum leaves a label beside each result: the index of its source, wrapped to the label's type.

// TapForm selects a variant of [TapSum] or [TapMax].
type TapForm struct {
	Across bool // the lanes run along the inner dimension, and not along the results
	Labels Labels
}

// Labels says which tensor of a launch has labels beside it. They are then its last argument.
type Labels uint8

// The places of labels.
const (
	NoLabels     Labels = iota
	ResultLabels        // a result takes only the source that its label names
	SourceLabels        // a source goes only to the result that its label names
)

func (f TapForm) eachResult(k *kernel.Builder, visit func(o, r, i kernel.Range)) {
	o := k.Grid("outer")
	if f.Across {
		r := k.Grid("results")
		k.Tiles("inner", func(i kernel.Range) { visit(o, r, i) })
		return
	}
	i := k.Grid("inner")
	k.Tiles("results", func(r kernel.Range) { visit(o, r, i) })
}

// TapSum takes y, x, and the tables index and weight. Each result is the weighted sum of its taps.
// A tap of weight 0 only fills the table, and adds nothing even if its source is infinite.
var TapSum = variants("tap_sum", func(k *kernel.Builder, form TapForm) {
	y, x := k.Tensor("y", "outer", "results", "inner"), k.Tensor("x", "outer", "sources", "inner")
	index, weight := k.Tensor("index", "taps", "results"), k.Tensor("weight", "taps", "results")
	var labels kernel.Tensor
	switch form.Labels {
	case ResultLabels:
		labels = k.Tensor("labels", "outer", "results", "inner")
	case SourceLabels:
		labels = k.Tensor("labels", "outer", "sources", "inner")
	}
	form.eachResult(k, func(o, r, i kernel.Range) {
		sum := k.Var(k.Number(0))
		k.Loop("taps", func(t kernel.Range) {
			source, w := index.Load(t, r), weight.Load(t, r)
			term, counts := x.Load(o, source, i), w.NeScalar(0)
			switch form.Labels {
			case ResultLabels:
				counts = counts.And(labels.Load(o, r, i).Eq(source.CastLike(labels)))
			case SourceLabels:
				counts = counts.And(labels.Load(o, source, i).Eq(r.Iota().CastLike(labels)))
			default:
				term = term.Mul(w)
			}
			sum.Set(sum.Get().Add(k.Where(counts, term, k.Number(0))))
		})
		y.Store(sum.Get(), o, r, i)
	})
})

// TapMax takes y, x, the first row of the table of indices, and its other rows.
// Each result is the first of its largest taps, or the last that is NaN.
var TapMax = variants("tap_max", func(k *kernel.Builder, form TapForm) {
	y, x := k.Tensor("y", "outer", "results", "inner"), k.Tensor("x", "outer", "sources", "inner")
	first, index := k.Tensor("first", "results"), k.Tensor("index", "taps", "results")
	form.eachResult(k, func(o, r, i kernel.Range) {
		start := first.Load(r)
		best := k.Var(x.Load(o, start, i))
		var chosen kernel.Var
		if form.Labels == ResultLabels {
			chosen = k.Var(start)
		}
		k.Loop("taps", func(t kernel.Range) {
			source := index.Load(t, r)
			v := x.Load(o, source, i)
			wins := v.Gt(best.Get()).Or(v.IsNaN())
			if best.Set(k.Where(wins, v, best.Get())); form.Labels == ResultLabels {
				chosen.Set(k.Where(wins, source, chosen.Get()))
			}
		})
		if y.Store(best.Get(), o, r, i); form.Labels == ResultLabels {
			labels := k.Tensor("labels", "outer", "results", "inner")
			labels.Store(chosen.Get().CastLike(labels), o, r, i)
		}
	})
})
