package kernels

import "github.com/slate/slate/kernel"

// These kernels pool and resize along one dimension. The source is [outer, rows, sources, inner], and the result
// [outer, rows, results, inner]. A table, [taps, results], says which sources each result is made from.
// Neighbouring programs are neighbouring rows, which have the same taps.
//
// A maximum leaves a label beside each result: the index of its source, wrapped to the label's type.

// TapForm selects a variant of [TapSum] or [TapMax].
type TapForm struct {
	Across   bool // the lanes run along the inner dimension, and not along the results
	Unrolled int  // the number of taps, if they are to be unrolled; otherwise 0
	Labels   Labels
}

// Labels says which tensor of a launch has labels beside it. They are then its last argument.
type Labels uint8

// The places of labels.
const (
	NoLabels     Labels = iota
	ResultLabels        // a result takes only the source that its label names
	SourceLabels        // a source goes only to the result that its label names
)

// tapKernel is what the two kernels share.
type tapKernel struct {
	TapForm
	k                           *kernel.Builder
	y, x, index, weight, labels kernel.Tensor
	outer, row, result, inner   kernel.Range
}

// tap is an entry of the table, and what it leads to.
type tap struct{ source, weight, x, label kernel.Value }

func newTapKernel(k *kernel.Builder, form TapForm, weighted bool) *tapKernel {
	lines := func(name, along string) kernel.Tensor { return k.Tensor(name, "outer", "rows", along, "inner") }
	t := &tapKernel{TapForm: form, k: k, y: lines("y", "results"), x: lines("x", "sources"), index: k.Tensor("index", "taps", "results")}
	if weighted {
		t.weight = k.Tensor("weight", "taps", "results")
	}
	switch form.Labels {
	case ResultLabels:
		t.labels = lines("labels", "results")
	case SourceLabels:
		t.labels = lines("labels", "sources")
	}
	return t
}

// fold has combine take in the taps of each result, in order, starting from what start makes of the first tap. It gives the outcome to end.
// What is known of the taps is loaded before their sources, so that on the CPU the arithmetic is one chain.
func (t *tapKernel) fold(start func(first tap) []kernel.Value, combine func([]kernel.Value, tap) []kernel.Value, end func([]kernel.Value)) {
	k, weighted := t.k, t.weight != kernel.Tensor{}
	entry := func(number kernel.Index) (e tap) {
		if e.source = t.index.Load(number, t.result); weighted {
			e.weight = t.weight.Load(number, t.result)
		}
		return e
	}
	follow := func(taps ...tap) []tap {
		for i := 0; i < len(taps) && t.Labels == SourceLabels; i++ {
			taps[i].label = t.at(t.labels, taps[i].source).Float()
		}
		for i := range taps {
			taps[i].x = t.at(t.x, taps[i].source)
		}
		return taps
	}
	leading := func() (taps []tap) {
		for number := range max(t.Unrolled, 1) {
			taps = append(taps, entry(k.Int(int64(number))))
		}
		return taps
	}
	run := func(taps []tap) {
		state := start(follow(taps...)[0])
		if t.Unrolled == 0 {
			state = loop(k, "taps", state, func(state []kernel.Value, number kernel.Range) []kernel.Value {
				return combine(state, follow(entry(number))[0])
			})
		}
		for _, e := range taps[:t.Unrolled] {
			state = combine(state, e)
		}
		end(state)
	}
	if t.outer = k.Grid("outer"); t.Across {
		t.result, t.row = k.Grid("results"), k.Grid("rows")
		taps := leading()
		k.Tiles("inner", func(i kernel.Range) {
			t.inner = i
			run(taps)
		})
		return
	}
	t.inner, t.row = k.Grid("inner"), k.Grid("rows")
	k.Tiles("results", func(r kernel.Range) {
		t.result = r
		run(leading())
	})
}

// loop carries values through a Loop over dim.
func loop(k *kernel.Builder, dim string, state []kernel.Value, step func([]kernel.Value, kernel.Range) []kernel.Value) []kernel.Value {
	vars := make([]kernel.Var, len(state))
	for i, v := range state {
		vars[i] = k.Var(v)
	}
	get := func() (values []kernel.Value) {
		for _, v := range vars {
			values = append(values, v.Get())
		}
		return values
	}
	k.Loop(dim, func(r kernel.Range) {
		for i, v := range step(get(), r) {
			vars[i].Set(v)
		}
	})
	return get()
}

func (t *tapKernel) at(lines kernel.Tensor, position kernel.Index) kernel.Value {
	return lines.Load(t.outer, t.row, position, t.inner)
}

func (t *tapKernel) store(lines kernel.Tensor, v kernel.Value) {
	lines.Store(v, t.outer, t.row, t.result, t.inner)
}

// labelOf returns the label of an index below 2²⁴. It is a float, since lanes of those are half as wide as lanes of integers.
func (t *tapKernel) labelOf(index kernel.Value) kernel.Value { return index.CastLike(t.labels).Float() }

// TapSum takes y, x, and the tables index and weight. Each result is the weighted sum of its taps or, with labels, the sum of
// those that they name. A tap of weight 0 only fills the table, and adds nothing even if its source is infinite.
var TapSum = variants("tap_sum", func(k *kernel.Builder, form TapForm) {
	t := newTapKernel(k, form, true)
	t.fold(func(tap) []kernel.Value { return []kernel.Value{k.Number(0).Float()} }, func(sum []kernel.Value, e tap) []kernel.Value {
		term, counts := e.x, e.weight.NeScalar(0)
		names := func(label, index kernel.Value) kernel.Value {
			return label.Eq(k.Where(counts, t.labelOf(index), k.Number(-1)))
		}
		switch form.Labels {
		case ResultLabels:
			counts = names(t.at(t.labels, t.result).Float(), e.source)
		case SourceLabels:
			counts = names(e.label, t.result.Iota())
		default:
			term = term.Mul(e.weight)
		}
		return []kernel.Value{sum[0].Add(k.Where(counts, term, k.Number(0)))}
	}, func(sum []kernel.Value) { t.store(t.y, sum[0]) })
})

// TapMax takes y, x and the table index. Each result is the first of its largest taps, or the last that is NaN.
var TapMax = variants("tap_max", func(k *kernel.Builder, form TapForm) {
	t := newTapKernel(k, form, false)
	candidate := func(e tap) []kernel.Value {
		if form.Labels == NoLabels {
			return []kernel.Value{e.x}
		}
		return []kernel.Value{e.x, t.labelOf(e.source)}
	}
	t.fold(candidate, func(best []kernel.Value, e tap) []kernel.Value {
		if e.x == best[0] { // the first tap
			return best
		}
		next, wins := candidate(e), e.x.Gt(best[0]).Or(e.x.IsNaN())
		for i := range next {
			next[i] = k.Where(wins, next[i], best[i])
		}
		return next
	}, func(best []kernel.Value) {
		if t.store(t.y, best[0]); form.Labels == ResultLabels {
			t.store(t.labels, best[1].CastLike(t.labels))
		}
	})
})
