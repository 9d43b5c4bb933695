package explain

import (
	"fmt"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/profile"
	"github.com/slate/slate/internal/storage"
)

// Amount is how often something happened to buffers of one type.
type Amount struct {
	Type  string `json:"type"` // such as "float32[8 8]"
	Count int    `json:"count"`
	Bytes int64  `json:"bytes"` // of all the times
}

// Reuse is a buffer that an op wrote over, because nothing else could see it.
type Reuse struct {
	Amount
	By    Call `json:"by"`
	Maker Call `json:"maker"` // of the values that were written over
}

// Miss is a buffer that an op would have written over, but could not.
type Miss struct {
	Amount
	By Call `json:"by"`
	// Copied says that Take made a copy, which [tensor.Stats].TakeCopiedBytes counts.
	// Otherwise a built-in op wrote its result to new memory.
	Copied    bool       `json:"copied"`
	Obstacles []Obstacle `json:"obstacles"`
}

// Obstacle is one reason for a [Miss].
type Obstacle struct {
	// Kind is "handle", "leaf", "saved", "retained graph", "gradient", "param", "view", "higher order" or "option".
	Kind string `json:"kind"`
	Line Line   `json:"line"` // of the handle, the op that saved or the backward that retained
	Why  string `json:"why"`
	Cure string `json:"cure"`
}

// Copy is a copy that kept saved values from an in-place write. [tensor.Stats].Copies counts them.
type Copy struct {
	Amount
	Writer Call   `json:"writer"`
	Savers []Call `json:"savers"` // up to eight
}

func (a *Amount) amount() *Amount { return a }

// event points to a Reuse, a Miss, a Copy or a Traffic.
type event[T any] interface {
	*T
	amount() *Amount
}

// merge adds up the events that are alike in all but their amount, and puts the largest first.
func merge[T any, P event[T]](events []T) (merged []T) {
	for _, alike := range collect.GroupBy(events, func(e T) string { return fmt.Sprintf("%#v", e) }) {
		sum := P(&alike[0]).amount()
		sum.Count, sum.Bytes = len(alike), sum.Bytes*int64(len(alike))
		merged = append(merged, alike[0])
	}
	return collect.LargestFirst(merged, func(e T) int64 { return P(&e).amount().Bytes })
}

func once(b *profile.Buffer, shape []int) Amount { return Amount{typeName(b.DType, shape), 1, b.Bytes} }

func (a *analysis) reuses(events []profile.Reuse) (reuses []Reuse) {
	for _, r := range events {
		reuses = append(reuses, Reuse{once(r.To, r.To.Shape), a.call(r.Step.Actor), a.call(r.From.Maker)})
	}
	return merge(reuses)
}

func (a *analysis) copies() (copies []Copy) {
	for _, c := range a.Copies {
		savers := collect.Distinct(c.Savers, func(s storage.Actor) Call { return a.call(s) })
		copies = append(copies, Copy{once(c.To, c.Shape), a.call(c.Writer), savers})
	}
	return merge(copies)
}

func (a *analysis) misses() (misses []Miss) {
	for _, m := range a.Misses {
		var obstacles []Obstacle
		for _, c := range m.Candidates {
			obstacles = append(obstacles, a.obstacles(c, m)...)
		}
		obstacles = collect.Distinct(obstacles, func(o Obstacle) Obstacle { return o })
		misses = append(misses, Miss{once(m.Fallback, m.Shape), a.call(m.Step.Actor), m.Copied, obstacles})
	}
	return merge(misses)
}

func (a *analysis) obstacles(c profile.Candidate, m profile.Miss) (found []Obstacle) {
	maker := a.call(c.Buffer.Maker)
	add := func(present bool, kind, why, cure string) {
		if present {
			found = append(found, Obstacle{kind, maker.Line, why, cure})
		}
	}
	add(c.Disabled, "option", "The scope runs with Reuse(false).", "Remove that option.")
	add(c.Param, "param", "It belongs to a Param, which outlives the step.", "Nothing frees it.")
	add(c.Partial, "view", fmt.Sprintf("It is a broadcast, or only a part, of what %s made.", maker),
		"Only a tensor that covers its whole storage can be reused.")
	add(c.Differentiated, "higher order", "The backward is being recorded, for a higher-order gradient.", "Leave out CreateGraph if that is not needed.")
	for _, holder := range c.Holders {
		found = append(found, a.holder(holder, m))
	}
	add(c.More > 0, "saved", "Yet more handles or ops can see it.", "All of them must let go.")
	add(len(found) == 0, "gradient", "It is the gradient that a leaf keeps.", "ZeroGrad frees it.")
	return found
}

func (a *analysis) holder(s profile.Holder, m profile.Miss) Obstacle {
	by := a.call(s.By)
	switch {
	case s.Retained != nil && s.Retained.CreatesGraph:
		line := a.line(s.Retained.Site)
		return Obstacle{"retained graph", line, fmt.Sprintf("The backward at %s keeps the graph, to differentiate it again.", line),
			"Leave out CreateGraph if that is not needed."}
	case s.Retained != nil:
		line := a.line(s.Retained.Site)
		return Obstacle{"retained graph", line, fmt.Sprintf("The backward at %s retains the graph, and with it what %s saved.", line, by),
			"Leave out RetainGraph on the last backward."}
	case s.Recipe:
		return Obstacle{"saved", by.Line, fmt.Sprintf("It is kept to compute the result of %s again.", by), "It is free once that has been done."}
	case s.Claim:
		return Obstacle{"saved", by.Line, fmt.Sprintf("%s saved it too, and still needs it.", by), "It is free once the backward of that op has run."}
	case s.Waiting:
		return Obstacle{"gradient", by.Line, "It is also the gradient of another tensor, which waits for its op.", "It is free once that op's backward has run."}
	case s.Leaf:
		return Obstacle{"leaf", by.Line, fmt.Sprintf("It is the leaf made at %s, whose handle is open.", by.Line), "A leaf keeps its values: only an intermediate result can be reused."}
	}
	return Obstacle{"handle", by.Line, fmt.Sprintf("The handle made at %s is still open.", by.Line), a.handleCure(s.Hold, m)}
}

func (a *analysis) handleCure(h *profile.Hold, m profile.Miss) string {
	last := a.line(h.LastUse.Site)
	switch {
	case m.Deferred:
		return "The copy is deferred, and is made only if both tensors must be in memory at once."
	case !h.Program:
		return "The op itself has it, or a layer around the op: release it there, or do without the reuse."
	case a.LastUsedBy(h, m.Step) && m.Copied:
		return fmt.Sprintf("Pass it with Donate at %s, its last use.", last)
	case h.LastUse.At > m.At:
		return fmt.Sprintf("It is still used at %s: move that use earlier, and then Release it.", last)
	case h.LastUse.Site == 0:
		return "Release it before the recorded work, if nothing uses it later."
	}
	return fmt.Sprintf("Release it after its last use, at %s, or make it inside Nest.", last)
}
