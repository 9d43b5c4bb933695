package explain

import (
	"slices"
	"time"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/profile"
)

// Kind is what memory is for.
type Kind string

// The kinds. Weights are Params, their copies in the compute dtype, and leaves. OptimizerState is
// the Params from NewState. Temporaries are all else that no backward needs, workspaces included.
const (
	Weights          Kind = "weights"
	OptimizerState   Kind = "optimizer state"
	SavedActivations Kind = "saved activations"
	Gradients        Kind = "gradients"
	Temporaries      Kind = "temporaries"
)

var kinds = [profile.Kinds]Kind{
	profile.Weights: Weights, profile.State: OptimizerState, profile.Saved: SavedActivations,
	profile.Gradients: Gradients, profile.Temporary: Temporaries,
}

// Sample is the memory in use just after some was allocated, freed or put to another use.
type Sample struct {
	At    time.Duration  `json:"ns"`    // on the host's clock, which runs ahead of a GPU
	Phase Phase          `json:"phase"` // of the latest op
	In    Call           `json:"in"`    // zero between ops
	Bytes map[Kind]int64 `json:"bytes"`
}

// Total returns the bytes of all kinds.
func (s Sample) Total() int64 { return collect.Sum(kinds[:], func(k Kind) int64 { return s.Bytes[k] }) }

// maxSamples is about how long a timeline may be. A longer one keeps the highest sample of each stretch.
const maxSamples = 2000

// level is the bytes of each kind after an event.
type level struct {
	tick  profile.Tick
	phase profile.Phase
	bytes [profile.Kinds]int64
	total int64
}

func (a *analysis) levels() (levels []level) {
	last := profile.Tick(len(a.Moments))
	rises := make([][profile.Kinds]int64, last+1)
	for _, b := range a.Buffers {
		born, died := b.Born, min(b.Died, last)
		turn := died
		if b.Kind == profile.Saved {
			turn = min(b.SavedUntil, died)
		}
		rises[born][b.Kind] += b.Bytes
		rises[turn][b.Kind] -= b.Bytes
		rises[turn][profile.Temporary] += b.Bytes
		rises[died][profile.Temporary] -= b.Bytes
	}
	var now level
	for t, rise := range rises[:last] {
		if step := a.Moments[t].Step; step != nil {
			now.phase = step.Phase
		}
		for k, bytes := range rise {
			now.bytes[k] += bytes
			now.total += bytes
		}
		if now.tick = profile.Tick(t); t == 0 || rise != [profile.Kinds]int64{} {
			levels = append(levels, now)
		}
	}
	return levels
}

// timeline returns the samples, and the index of the one at peak.
func (a *analysis) timeline(peak profile.Tick) (samples []Sample, index int) {
	levels := a.levels()
	kept := levels[:1:1]
	for stretch := range slices.Chunk(levels[1:], 1+len(levels)/maxSamples) {
		kept = append(kept, slices.MaxFunc(stretch, func(a, b level) int { return int(a.total - b.total) }))
	}
	if end := levels[len(levels)-1]; kept[len(kept)-1] != end {
		kept = append(kept, end)
	}
	for i, l := range kept {
		moment := a.Moments[l.tick]
		s := Sample{At: moment.At, Phase: phases[l.phase], Bytes: map[Kind]int64{}}
		if moment.Step != nil {
			s.In = a.call(moment.Step.Actor)
		}
		for k, bytes := range l.bytes {
			s.Bytes[kinds[k]] = bytes
		}
		if samples = append(samples, s); l.tick == peak {
			index = i
		}
	}
	return samples, index
}

// Origin is the memory that one line made, and that is alive at the peak.
type Origin struct {
	Line    Line      `json:"line"`
	Bytes   int64     `json:"bytes"`
	Buffers []Buffers `json:"buffers"` // largest first
}

// Buffers are some that are alike.
type Buffers struct {
	Maker   Call   `json:"maker"`
	Type    string `json:"type"` // such as "float32[8 8]", or "workspace"
	Kind    Kind   `json:"kind"`
	Count   int    `json:"count"`
	Bytes   int64  `json:"bytes"`    // of them all
	SavedBy []Call `json:"saved_by"` // the ops that hold them for the backward
	Handles []Line `json:"handles"`  // where the program's open handles to them were made
}

func (a *analysis) aliveAt(t profile.Tick) (origins []Origin) {
	type likeness struct {
		maker Call
		name  string
		kind  profile.Kind
	}
	alive := slices.DeleteFunc(slices.Clone(a.Buffers), func(b *profile.Buffer) bool { return !b.Alive(t) })
	slices.SortStableFunc(alive, func(a, b *profile.Buffer) int { return int(a.Maker.Site) - int(b.Maker.Site) })
	var all []Buffers
	for _, alike := range collect.GroupBy(alive, func(b *profile.Buffer) likeness { return likeness{a.call(b.Maker), typeOf(b), b.KindAt(t)} }) {
		all = append(all, a.buffers(alike, t))
	}
	size := func(b Buffers) int64 { return b.Bytes }
	for _, buffers := range collect.GroupBy(collect.LargestFirst(all, size), func(b Buffers) Line { return b.Maker.Line }) {
		origins = append(origins, Origin{buffers[0].Maker.Line, collect.Sum(buffers, size), buffers})
	}
	return collect.LargestFirst(origins, func(o Origin) int64 { return o.Bytes })
}

func (a *analysis) buffers(alike []*profile.Buffer, t profile.Tick) Buffers {
	var claims, handles []*profile.Hold
	for _, b := range alike {
		for _, h := range b.Holds {
			switch {
			case t < h.From || t >= h.Until:
			case h.Recipe && (h.By.Backward || b.KindAt(t) != profile.Saved): // work that is waiting, not one that saved
			case h.Claim:
				claims = append(claims, h)
			default:
				handles = append(handles, h)
			}
		}
	}
	first := alike[0]
	return Buffers{
		Maker: a.call(first.Maker), Type: typeOf(first), Kind: kinds[first.KindAt(t)], Count: len(alike),
		Bytes:   collect.Sum(alike, func(b *profile.Buffer) int64 { return b.Bytes }),
		SavedBy: collect.Distinct(claims, func(h *profile.Hold) Call { return a.call(h.By) }),
		Handles: collect.Distinct(handles, func(h *profile.Hold) Line { return a.line(h.By.Site) }),
	}
}
