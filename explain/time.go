package explain

import (
	"slices"
	"time"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/profile"
)

// Phase is the part of training that some work belongs to.
type Phase string

// The phases. Recompute is forward work that a backward repeats, and Update is the updating of
// Params, with the ops between the backward and that, such as clipping.
const (
	Forward   Phase = "forward"
	Backward  Phase = "backward"
	Recompute Phase = "recompute"
	Update    Phase = "update"
)

var phases = [...]Phase{profile.Forward: Forward, profile.Backward: Backward, profile.Recompute: Recompute, profile.Update: Update}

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

func opTimes(log *profile.Log) []OpTime {
	type key struct {
		op    string
		phase profile.Phase
	}
	var ops []OpTime
	for _, work := range collect.GroupBy(log.Work, func(w profile.Work) key { return key{w.Step.Op, w.Phase} }) {
		op := OpTime{Op: work[0].Step.Op, Phase: phases[work[0].Phase]}
		op.Calls = len(collect.GroupBy(work, func(w profile.Work) *profile.Step { return w.Step }))
		for _, runs := range collect.GroupBy(work, func(w profile.Work) string { return w.Name }) {
			k := KernelTime{runs[0].Name, len(runs), collect.Sum(runs, func(w profile.Work) time.Duration { return w.Duration })}
			op.Kernels, op.Time = append(op.Kernels, k), op.Time+k.Time
		}
		collect.LargestFirst(op.Kernels, func(k KernelTime) time.Duration { return k.Time })
		ops = append(ops, op)
	}
	return collect.LargestFirst(ops, func(op OpTime) time.Duration { return op.Time })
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
