package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// Lines is a kernel that makes passes over each line, in two forms. The lanes of Along run along a line.
// Each lane of Across has a line of its own, which suits lines that lie side by side, as the columns of a matrix do.
type Lines struct{ Along, Across Family }

// newLines takes the names of the tensors, which have one shape.
func newLines(name string, tensors []string, define func(k *lineBuilder, t []batchItem)) Lines {
	declare := func(k *batchBuilder, dims ...string) (items []batchItem) {
		for _, tensor := range tensors {
			items = append(items, k.item(tensor, dims...))
		}
		return items
	}
	return Lines{
		newFamily(name, func(k *batchBuilder) { define(&lineBuilder{Builder: k.Builder}, declare(k, "n")) }),
		newFamily(name+"_across", func(k *batchBuilder) {
			items := declare(k, "n", "lines")
			k.Tiles("lines", func(l kernel.Range) {
				for i := range items {
					items[i].lane = []kernel.Index{l}
				}
				define(&lineBuilder{k.Builder, true}, items)
			})
		}),
	}
}

// lineBuilder defines a kernel as if it had one line.
type lineBuilder struct {
	*kernel.Builder
	across bool
}

func (k *lineBuilder) each(body func(i kernel.Range)) {
	if k.across {
		k.Loop("n", body)
	} else {
		k.Tiles("n", body)
	}
}

// sums makes one pass, and returns the sum of each of its count terms.
func (k *lineBuilder) sums(count int, terms func(i kernel.Range) []kernel.Value) (sums []kernel.Value) {
	if !k.across {
		k.Tiles("n", func(i kernel.Range) {
			for _, term := range terms(i) {
				sums = append(sums, term.Sum())
			}
		})
		return sums
	}
	totals := make([]kernel.Var, count)
	for t := range totals {
		totals[t] = k.Var(k.Number(0).Float())
	}
	k.Loop("n", func(i kernel.Range) {
		for t, term := range terms(i) {
			totals[t].Set(totals[t].Get().Add(term))
		}
	})
	for _, total := range totals {
		sums = append(sums, total.Get())
	}
	return sums
}

func (k *lineBuilder) sum(term func(i kernel.Range) kernel.Value) kernel.Value {
	return k.sums(1, func(i kernel.Range) []kernel.Value { return []kernel.Value{term(i)} })[0]
}

func (k *lineBuilder) peak(x batchItem) kernel.Value {
	if !k.across {
		return k.Max("n", func(i kernel.Range) kernel.Value { return x.Load(i) })
	}
	peak := k.Var(k.Number(math.Inf(-1)).Float())
	k.Loop("n", func(i kernel.Range) { peak.Set(peak.Get().Maximum(x.Load(i))) })
	return peak.Get()
}
