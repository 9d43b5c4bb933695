package profile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// Remedy is a kind of change to a program.
type Remedy uint8

// The remedies.
const (
	Release Remedy = iota
	Donate
	DropGraph
	NoGrad
	AllowReuse
	MoveWrite
	Checkpoint
	UpdateEarly
	Budget
)

// Bound says how a real saving compares with the one that a replay gives.
type Bound uint8

// The bounds.
const (
	Exactly Bound = iota
	AtLeast
	AtMost
)

// Saving is a change to a program, and by how much it would lower the peak.
type Saving struct {
	Remedy Remedy
	Bytes  int64
	Bound  Bound
	Site   site.Site // where to make the change
	Count  int       // of the blocks to checkpoint
	Holds  []*Hold   // to release or donate
	Miss   *Miss     // a reuse that they defeat, if there is one
	Copy   *Copy     // that a write forces

	change change
}

// maxTrials is how many changes of one kind are replayed: those that concern the most memory.
const maxTrials = 48

// Savings returns the changes that would lower the peak, largest first. Each is measured alone.
// A log that was cut has none, since the peak may lie beyond it.
func (log *Log) Savings() []Saving {
	if log.Cut {
		return nil
	}
	r := newReplayer(log)
	recompute := r.budget()
	if recompute == nil && !log.budgeted {
		recompute = r.checkpoint()
	}
	all := slices.Concat(r.releases(), r.donations(), r.graphs(), r.reuseOption(), r.writes(), recompute, r.earlyUpdate())
	all = slices.DeleteFunc(all, func(s Saving) bool { return s.Bytes <= 0 })
	// The planner fills the room below a peak with values that it would drop for a lower one. Small
	// allocations then come on top of those, so a part of each saving is held back.
	const heldBack = 8
	if slices.ContainsFunc(log.Buffers, func(b *Buffer) bool { return b.planned }) {
		for i := range all {
			if all[i].Bound == Exactly {
				all[i].Bound, all[i].Bytes = AtLeast, all[i].Bytes-all[i].Bytes/heldBack
			}
		}
	}
	return collect.LargestFirst(all, func(s Saving) int64 { return s.Bytes })
}

func (r *replayer) measure(s Saving) Saving {
	_, before := highest(r.deltas)
	s.Bytes = before - r.peakWith(s.change)
	return s
}

// measureLargest measures the trials that could save most.
func (r *replayer) measureLargest(trials []Saving) []Saving {
	for i := range trials {
		s := &trials[i]
		for h := range s.change.until {
			s.Bytes += h.Buffer.Bytes
		}
		for b := range s.change.absent {
			s.Bytes += b.Bytes
		}
	}
	trials = collect.LargestFirst(trials, func(s Saving) int64 { return s.Bytes })[:min(len(trials), maxTrials)]
	for i, s := range trials {
		trials[i] = r.measure(s)
	}
	return trials
}

// claims returns the claims that ops made for their backward during the profile, or earlier.
func (r *replayer) claims() (claims []*Hold) {
	for _, b := range r.Buffers {
		for _, h := range b.Holds {
			if h.Claim && !h.Recipe {
				claims = append(claims, h)
			}
		}
	}
	return claims
}

// blockedReuses returns, for each hold, the first reuse that it stood in the way of.
func (r *replayer) blockedReuses() map[*Hold]*Miss {
	first := map[*Hold]*Miss{}
	for i, miss := range slices.Backward(r.Misses) {
		for _, candidate := range miss.Candidates {
			for _, holder := range candidate.Holders {
				first[holder.Hold] = &r.Misses[i]
			}
		}
	}
	return first
}

// releases tries ending handles at their last use: those of each line alone, and then several together.
func (r *replayer) releases() []Saving {
	blockedReuses := r.blockedReuses()
	var idle [][]*Hold // of each buffer, since all its views must go for it to be free
	for _, b := range r.Buffers {
		holds := slices.DeleteFunc(slices.Clone(b.Holds), func(h *Hold) bool {
			// A handle from before the profile may well be used after it.
			return !h.Program || h.Leaf || h.LastUse.At >= h.Until || h.From == 0 && h.Until == Never && blockedReuses[h] == nil
		})
		if len(holds) > 0 && !b.fixed() {
			slices.SortFunc(holds, func(a, b *Hold) int { return cmp.Compare(a.From, b.From) })
			idle = append(idle, holds)
		}
	}
	// A handle keeps its graph too. If a backward frees all graphs anyway, that makes no difference.
	bound := Exactly
	if slices.ContainsFunc(r.claims(), func(h *Hold) bool { return !h.moved && (h.pass == nil || h.pass.Retains) }) {
		bound = AtLeast
	}
	var trials []Saving
	for _, line := range collect.GroupBy(idle, func(holds []*Hold) storage.Actor { return holds[0].By }) {
		trials = append(trials, release(slices.Concat(line...), bound, blockedReuses))
	}
	trials = r.measureLargest(trials)
	joint := r.together(trials, func(holds []*Hold) Saving { return release(holds, bound, blockedReuses) })
	if !slices.ContainsFunc(trials, func(s Saving) bool { return s.Bytes+s.Bytes/4 >= joint.Bytes }) {
		isPart := func(s Saving) bool { return s.Miss == nil && slices.Contains(joint.Holds, s.Holds[0]) }
		trials = append(slices.DeleteFunc(trials, isPart), joint)
	}
	return trials
}

func release(holds []*Hold, bound Bound, blockedReuses map[*Hold]*Miss) Saving {
	s := Saving{Remedy: Release, Bound: bound, Holds: holds, change: newChange()}
	for _, h := range holds {
		s.change.until[h] = h.LastUse.At
		if miss := blockedReuses[h]; s.Miss == nil && miss != nil && miss.At > h.LastUse.At {
			s.Miss = miss
		}
		s.Site = cmp.Or(s.Site, h.By.Site)
	}
	for _, h := range holds {
		if b := h.Buffer; b.recomputable {
			gap := span{b.Born, b.firstRead()}
			for _, other := range b.Holds {
				if !other.Claim {
					gap.from = max(gap.from, s.change.end(other))
				}
			}
			if s.change.absent[b] = gap; gap.until != Never {
				s.Bound = AtMost // it would be computed again, which takes memory too
			}
		}
	}
	return s
}

// together returns the saving of all the releases at once, without those that add nothing to it.
func (r *replayer) together(parts []Saving, join func([]*Hold) Saving) Saving {
	measure := func(parts []Saving) Saving {
		var holds []*Hold
		for _, part := range parts {
			holds = append(holds, part.Holds...)
		}
		slices.SortStableFunc(holds, func(a, b *Hold) int { return cmp.Compare(a.From, b.From) })
		return r.measure(join(holds))
	}
	best := measure(parts)
	enough := best.Bytes - best.Bytes/100
	for i := len(parts) - 1; i >= 0 && best.Bytes > 0; i-- {
		fewer := slices.Delete(slices.Clone(parts), i, i+1)
		if s := measure(fewer); s.Bytes >= enough {
			parts, best = fewer, s
		}
	}
	return best
}

// firstRead returns when a backward first opened a claim on b.
func (b *Buffer) firstRead() Tick {
	first := Never
	for _, h := range b.Holds {
		first = min(first, h.firstRead)
	}
	return first
}

// LastUsedBy reports whether step is the last op to use the program's handle h.
func (log *Log) LastUsedBy(h *Hold, step *Step) bool {
	return h.Program && !h.Leaf && h.LastUse.At != Never && log.Moments[h.LastUse.At].Step == step
}

// donations tries giving a Function the input that it would have liked to take.
func (r *replayer) donations() []Saving {
	var trials []Saving
	for _, misses := range collect.GroupBy(r.Misses, func(m Miss) storage.Actor { return m.Step.Actor }) {
		s := Saving{Remedy: Donate, Site: misses[0].Step.Site, Miss: &misses[0], change: newChange()}
		for _, miss := range misses {
			c := miss.Candidates[0]
			if miss.Copied && len(c.Holders) == 1 && r.LastUsedBy(c.Holders[0].Hold, miss.Step) && c.Obstacles == (Obstacles{}) {
				h := c.Holders[0].Hold
				s.Holds, s.change.until[h] = append(s.Holds, h), miss.Step.First
			}
		}
		if s.Holds != nil {
			trials = append(trials, s)
		}
	}
	return r.measureLargest(trials)
}

// graphs tries not keeping a graph past its last backward, or not making one that has none.
func (r *replayer) graphs() []Saving {
	var trials []Saving
	retained := slices.DeleteFunc(r.claims(), func(h *Hold) bool {
		return h.pass == nil || !h.pass.Retains || h.pass.CreatesGraph || h.pass.repeated
	})
	for _, holds := range collect.GroupBy(retained, func(h *Hold) site.Site { return h.pass.Site }) {
		s := Saving{Remedy: DropGraph, Site: holds[0].pass.Site, change: newChange()}
		for _, h := range holds {
			s.change.until[h] = h.passed
		}
		trials = append(trials, s)
	}
	if len(r.Passes) == 0 {
		s := Saving{Remedy: NoGrad, Bound: AtLeast, change: newChange()}
		for _, h := range r.claims() {
			if h.From > 0 && h.Until != Never {
				s.Site, s.change.until[h] = cmp.Or(s.Site, h.By.Site), h.From
			}
		}
		if planned, found := r.plannedGraph(); found {
			s = planned
		}
		trials = append(trials, s)
	}
	return r.measureLargest(trials)
}

// reuseOption tries the scope without Reuse(false).
func (r *replayer) reuseOption() []Saving {
	i := slices.IndexFunc(r.Misses, func(m Miss) bool { return m.Candidates[0].Disabled })
	if i < 0 {
		return nil
	}
	return []Saving{r.measure(Saving{Remedy: AllowReuse, Site: r.Misses[i].Step.Site, change: change{reuse: true}})}
}

// writes tries doing without the copies that each line's writes force. The values that those
// preserve may have to be kept some other way, so this is the most that could be saved.
func (r *replayer) writes() []Saving {
	var trials []Saving
	for _, copies := range collect.GroupBy(r.Copies, func(c Copy) storage.Actor { return c.Writer }) {
		s := Saving{Remedy: MoveWrite, Bound: AtMost, Site: copies[0].Writer.Site, Copy: &copies[0], change: newChange()}
		for _, c := range copies {
			if !c.Deferred {
				s.change.absent[c.To] = span{0, Never}
			}
		}
		trials = append(trials, s)
	}
	return r.measureLargest(trials)
}

// checkpoint returns the best of making each Nest a Checkpoint. It leaves out the inputs that
// the block would keep and the temporaries of its second run, so this is the most that could be saved.
func (r *replayer) checkpoint() []Saving {
	saved := slices.DeleteFunc(slices.Clone(r.Buffers), func(b *Buffer) bool { return b.Born == 0 || b.Kind != Saved || b.planned })
	type nest struct {
		site  site.Site
		depth int
	}
	var trials []Saving
	for _, frames := range collect.GroupBy(r.Frames, func(f Frame) nest { return nest{f.Site, f.Depth} }) {
		s := Saving{Remedy: Checkpoint, Bound: AtMost, Site: frames[0].Site, Count: len(frames), change: newChange()}
		for _, f := range frames {
			maps.Copy(s.change.absent, dropped(f, saved))
		}
		trials = append(trials, s)
	}
	trials = collect.LargestFirst(r.measureLargest(trials), func(s Saving) int64 { return s.Bytes })
	return trials[:min(len(trials), 1)]
}

// dropped returns the buffers among saved that f would give up as a checkpoint, and for how long.
func dropped(f Frame, saved []*Buffer) map[*Buffer]span {
	bornAt := func(b *Buffer, t Tick) int { return cmp.Compare(b.Born, t) }
	first, _ := slices.BinarySearchFunc(saved, f.From, bornAt)
	end, _ := slices.BinarySearchFunc(saved, f.Until, bornAt)
	gaps, back := map[*Buffer]span{}, Never
	for _, b := range saved[first:end] {
		isResult := slices.ContainsFunc(b.Holds, func(h *Hold) bool { return !h.Claim && h.Until > f.Until })
		if b.Alive(f.Until) && !isResult {
			gaps[b], back = span{}, min(back, b.firstRead())
		}
	}
	if back == Never {
		return nil // no backward wants them
	}
	for b := range gaps {
		gaps[b] = span{f.Until, back}
	}
	return gaps
}

// earlyUpdate tries updating each Param, and dropping its gradient, as soon as that is complete.
// It leaves out what the updates themselves would need, so this is the most that could be saved.
func (r *replayer) earlyUpdate() []Saving {
	if len(r.Passes) != 1 || r.Passes[0].Hooked {
		return nil
	}
	pass := r.Passes[0]
	if !slices.ContainsFunc(r.Steps, func(s *Step) bool { return s.Phase == Update && s.First > pass.At }) {
		return nil
	}
	s := Saving{Remedy: UpdateEarly, Bound: AtMost, Site: pass.Site, change: newChange()}
	for _, b := range r.Buffers {
		if b.completions == 1 && (b.Kind == Gradients || b.Died != Never) {
			s.change.absent[b] = span{b.complete, Never}
		}
	}
	return []Saving{r.measure(s)}
}
