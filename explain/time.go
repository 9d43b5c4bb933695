package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/slate/slate/internal/record"
)

// Phase is the part of training that some work belongs to.
type Phase string

// The phases. Recompute is forward work that a backward repeats, and Update is work inside an update of a Param.
const (
	Forward   Phase = "forward"
	Backward  Phase = "backward"
	Recompute Phase = "recompute"
	Update    Phase = "update"
)

var phases = [...]Phase{record.Forward: Forward, record.Backward: Backward, record.Recompute: Recompute, record.Update: Update}

// OpTime is the time that the device spent on all calls of one op in one phase.
type OpTime struct {
	Op      string        `json:"op"`
	Phase   Phase         `json:"phase"`
	Calls   int           `json:"calls"`
	Time    time.Duration `json:"ns"`
	Kernels []KernelTime  `json:"kernels"` // slowest first
}

// KernelTime is one kernel's or routine's part of an [OpTime]. A product is named with its sizes m×n×k.
type KernelTime struct {
	Name  string        `json:"name"`
	Calls int           `json:"calls"`
	Time  time.Duration `json:"ns"`
}

func opTimes(log *record.Log) []OpTime {
	type key struct {
		op    string
		phase record.Phase
	}
	var ops []OpTime
	for _, work := range groupBy(log.Work, func(w record.Work) key { return key{w.Step.Op, w.Phase} }) {
		op := OpTime{Op: work[0].Step.Op, Phase: phases[work[0].Phase]}
		op.Calls = len(groupBy(work, func(w record.Work) *record.Step { return w.Step }))
		for _, runs := range groupBy(work, func(w record.Work) string { return w.Name }) {
			k := KernelTime{runs[0].Name, len(runs), total(runs, func(w record.Work) time.Duration { return w.Duration })}
			op.Kernels, op.Time = append(op.Kernels, k), op.Time+k.Time
		}
		largestFirst(op.Kernels, func(k KernelTime) time.Duration { return k.Time })
		ops = append(ops, op)
	}
	return largestFirst(ops, func(op OpTime) time.Duration { return op.Time })
}

// deviceTime returns the time of all work in the given phases, or in all if none is given.
func (r *Report) deviceTime(in ...Phase) (sum time.Duration) {
	for _, op := range r.Ops {
		if in == nil || slices.Contains(in, op.Phase) {
			sum += op.Time
		}
	}
	return sum
}

// groupBy returns the items with equal keys together, in order of first appearance.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := places[k]; !seen {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], item)
	}
	return groups
}

func total[T any, N ~int | ~int64](items []T, amount func(T) N) (sum N) {
	for _, item := range items {
		sum += amount(item)
	}
	return sum
}

func largestFirst[T any, N cmp.Ordered](items []T, size func(T) N) []T {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(size(b), size(a)) })
	return items
}
