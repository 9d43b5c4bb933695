package explain

import (
	"fmt"
	"time"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/profile"
	"github.com/slate/slate/internal/storage"
)

// Fusion is a kernel that did the work of several. Its time counts in [Report.Ops] under the last of its ops.
type Fusion struct {
	// Ops are in the program's order, each once. In a backward's kernel, a forward op is one that it computes again.
	Ops   []Call        `json:"ops"`
	Count int           `json:"count"` // of its launches
	Time  time.Duration `json:"ns"`    // of them all
}

// Traffic is values that were computed again or copied, so that less memory would do.
type Traffic struct {
	Amount
	By Call `json:"by"`
}

// Stretch is deferred work that ran together, and what ended it. No kernel fuses the work of two stretches.
// The counts of all of them are what [tensor.Stats].Stretches rose by.
type Stretch struct {
	// Reason is "read", "sync", "frame", "backward", "param", "immediate", "full", "idle" or "memory".
	Reason string `json:"reason"`
	By     Call   `json:"by"` // with no Op if it was a call such as Stats or Do
	Count  int    `json:"count"`
	Queued int    `json:"queued"` // the kernels and products that were waiting, of all the times
	Why    string `json:"why"`
	Cure   string `json:"cure"` // empty if the stretch was not cut short
}

var endings = map[plan.Reason]Stretch{
	plan.Read: {Reason: "read", Why: "The program read a value.",
		Cure: "If more work follows, read it after that: a loss after its backward, and a loop's results after the loop."},
	plan.Sync: {Reason: "sync", Why: "The program waited for the device, as Sync, Stats and ResetPeak do.",
		Cure: "If more work follows, move the call to the end of the step."},
	plan.Frame: {Reason: "frame", Why: "A Do, a Checkpoint or the recording began or ended.",
		Cure: "Inside a step, use Nest in place of Do, and MemoryBudget in place of Checkpoint."},
	plan.Backward: {Reason: "backward", Why: "The backward began or ended."},
	plan.Param:    {Reason: "param", Why: "A Param or its gradient was written, which cannot wait."},
	plan.Immediate: {Reason: "immediate", Why: "An op that cannot wait needed a result: it checks indices, or hands memory to Go code or to another device.",
		Cure: "If it stands between pointwise ops, move it before or after them."},
	plan.Full: {Reason: "full", Why: "The queue of deferred work reached its limit."},
	plan.Idle: {Reason: "idle", Why: "The device would have had nothing to do."},
	plan.Memory: {Reason: "memory", Why: "Data came in from Go while released tensors were waiting for the queue, which ran to free them.",
		Cure: "Make such tensors before the work that they interrupt, if there is room."},
}

func (a *analysis) stretches() (stretches []Stretch) {
	type key struct {
		reason plan.Reason
		by     Call
	}
	for _, alike := range collect.GroupBy(a.Stretches, func(s profile.Stretch) key { return key{s.Reason, a.call(s.By)} }) {
		s := endings[alike[0].Reason]
		s.By, s.Count, s.Queued = a.call(alike[0].By), len(alike), collect.Sum(alike, func(s profile.Stretch) int { return s.Queued })
		if alike[0].Final {
			s.Why, s.Cure = "The recording ended.", ""
		}
		stretches = append(stretches, s)
	}
	return collect.LargestFirst(stretches, func(s Stretch) int { return s.Count })
}

// ender names what ended a stretch.
func (s Stretch) ender() string {
	if s.By.Op == "" {
		return s.By.Line.String()
	}
	return s.By.String()
}

func (a *analysis) fusions() (fusions []Fusion) {
	var launches []Fusion
	for _, w := range a.Work {
		if w.Fused != nil {
			launches = append(launches, Fusion{collect.Distinct(w.Fused, func(by storage.Actor) Call { return a.call(by) }), 1, w.Duration})
		}
	}
	for _, alike := range collect.GroupBy(launches, func(f Fusion) string { return fmt.Sprintf("%#v", f.Ops) }) {
		fusions = append(fusions, Fusion{alike[0].Ops, len(alike), collect.Sum(alike, func(f Fusion) time.Duration { return f.Time })})
	}
	return collect.LargestFirst(fusions, func(f Fusion) time.Duration { return f.Time })
}

// byLine returns the ops of f, with each run of those from one line in the form "Mul, Add (model.go:41)".
func (f Fusion) byLine() (words string) {
	for i, op := range f.Ops {
		switch words += op.name(); {
		case i == len(f.Ops)-1:
			words += fmt.Sprintf(" (%s)", op.Line)
		case f.Ops[i+1].Line != op.Line:
			words += fmt.Sprintf(" (%s); ", op.Line)
		default:
			words += ", "
		}
	}
	return words
}

func (a *analysis) traffic(events []profile.Traffic) (traffic []Traffic) {
	for _, e := range events {
		traffic = append(traffic, Traffic{once(e.Buffer, e.Buffer.Shape), a.call(e.By)})
	}
	return merge(traffic)
}

// trafficList is one of a report's lists of Traffic, with the words that the text and the page give it.
type trafficList struct {
	ID, Title, About, Role string
	Items                  []Traffic
}

func (r *Report) trafficLists() []trafficList {
	return []trafficList{
		{"recomputed", "Recomputed", "These results gave up their memory, and were computed into memory again.", "made by", r.Recomputed},
		{"offloaded", "Moved to the host", "These values waited in the host's memory, for want of room on the device.", "made by", r.Offloaded},
		{"snapshots", "Copied from under a write", "A result that was not in memory is computed from these values. " +
			"Write to a new tensor, or end the Do that made the result first.", "written by", r.Snapshots},
	}
}
