package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/profile"
)

// Advice is a change to the program, and by how much it would lower the peak. That comes from
// replaying the recording with this one change, so the bytes of several do not add up.
type Advice struct {
	// Kind is "release", "donate", "retained graph", "no grad", "reuse", "write", "checkpoint", "budget" or "update in backward".
	Kind  string `json:"kind"`
	Bytes int64  `json:"bytes"`
	Bound Bound  `json:"bound"`
	Line  Line   `json:"line"` // where to look first
	Title string `json:"title"`
	Text  string `json:"text"`
}

// Bound says how the real saving compares with [Advice.Bytes].
type Bound string

// The bounds.
const (
	Exactly Bound = "exactly"
	AtLeast Bound = "at least"
	AtMost  Bound = "at most"
)

var bounds = [...]Bound{profile.Exactly: Exactly, profile.AtLeast: AtLeast, profile.AtMost: AtMost}

const (
	maxAdvice = 3
	// worthwhile is the part of the peak, as its reciprocal, below which a saving is not mentioned.
	worthwhile = 200
)

func (a *analysis) advice() (advice []Advice) {
	for _, s := range a.Savings() {
		if len(advice) == maxAdvice || s.Bytes < a.Peak/worthwhile {
			break
		}
		item := Advice{Bytes: s.Bytes, Bound: bounds[s.Bound], Line: a.line(s.Site)}
		item.Kind, item.Title, item.Text = a.describe(s, item.Line)
		advice = append(advice, item)
	}
	return advice
}

func (a *analysis) describe(s profile.Saving, line Line) (kind, title, text string) {
	switch s.Remedy {
	case profile.Release:
		title, text = a.describeRelease(s)
		return "release", title, text
	case profile.Donate:
		return "donate", fmt.Sprintf("Donate the input of %s", a.call(s.Miss.Step.Actor)),
			fmt.Sprintf("Its Take has to copy, because the handle made at %s is open. Nothing uses that afterwards, so pass it with Donate.",
				a.line(s.Holds[0].By.Site))
	case profile.DropGraph:
		return "retained graph", fmt.Sprintf("Leave out RetainGraph at %s", line),
			"No backward runs that graph after the last one here. Without the option, that one frees what was saved as it goes, and writes gradients over it."
	case profile.NoGrad:
		return "no grad", "Run this inside NoGrad",
			fmt.Sprintf("Ops such as the one at %s save tensors for a backward that never runs.", line)
	case profile.AllowReuse:
		return "reuse", "Remove Reuse(false)", "With that option of the scope, no backward may write a gradient over a dead buffer."
	case profile.MoveWrite:
		return "write", fmt.Sprintf("Avoid the copy forced by %s", a.call(s.Copy.Writer)), a.describeWrite(s.Copy)
	case profile.Budget:
		return "budget", fmt.Sprintf("Run with tensor.MemoryBudget(%d << 20)", (a.Peak-s.Bytes)>>20),
			fmt.Sprintf("Results that are kept for the backward at %s then give up their memory, the cheapest first, and are computed again. "+
				"That costs time, and changes no line of the model. A lower budget may do too: one that is too low fails, and says what is needed.", line)
	case profile.Checkpoint:
		return "checkpoint", fmt.Sprintf("Checkpoint the block at %s", line),
			fmt.Sprintf("It runs %s. Inside Scope.Checkpoint, what it saves is dropped, and computed again for the backward. That costs its forward time once more.", times(s.Count))
	}
	return "update in backward", fmt.Sprintf("Update during the backward at %s", line),
		"With tensor.OnGrad, update each Param and zero its gradient as soon as that is complete, so that the gradients never all exist at once. " +
			"This rules out clipping by the global norm."
}

func (a *analysis) describeWrite(c *profile.Copy) string {
	if c.Own {
		return "Its own derivative needs the values that it overwrites. Join a chain of pointwise ops with tensor.Fuse, which saves only its inputs, and may save more besides."
	}
	return fmt.Sprintf("It overwrites what %s saved. Make the write after the backward, if it can wait. "+
		"Pointwise ops can be joined with tensor.Fuse, which may save more besides.", a.call(c.Savers[0]))
}

func (a *analysis) describeRelease(s profile.Saving) (title, text string) {
	type handle struct {
		made Call
		last Line
	}
	handles := collect.Distinct(s.Holds, func(h *profile.Hold) handle { return handle{a.call(h.By), a.line(h.LastUse.Site)} })
	var steps []string
	for _, h := range handles {
		what, when := fmt.Sprintf("the result of %s", h.made), fmt.Sprintf("after its last use at %s", h.last)
		if h.made.Op == "" {
			what = fmt.Sprintf("the tensor from %s", h.made.Line)
		}
		if h.last == (Line{}) {
			when = "before the recorded work"
		}
		steps = append(steps, what+" "+when)
	}
	lines := collect.Distinct(handles, func(h handle) Line { return h.made.Line })
	title = fmt.Sprintf("Release the handles made at %s", list(lines))
	if len(handles) == 1 {
		title = fmt.Sprintf("Release the handle made at %s", lines[0])
	}
	text = "An open handle keeps its memory. "
	if s.Miss != nil {
		text = fmt.Sprintf("An open handle keeps %s from reusing the buffer. ", a.call(s.Miss.Step.Actor))
	}
	text += "Release " + strings.Join(steps, "; ")
	if slices.ContainsFunc(s.Holds, func(h *profile.Hold) bool { return h.Until == profile.Never }) {
		return title, text + ", if nothing uses it after the recording."
	}
	return title, text + ", or end a Nest there."
}
