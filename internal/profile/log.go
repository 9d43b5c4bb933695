// Package profile keeps a log of what a scope does with memory and time, and replays that log
// with changes to see what they would save. Package explain turns a log into a report.
//
// Time in a log is a count of events. Tick 0 is the start, and what was allocated earlier is born then.
package profile

import (
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// Tick is the number of an event.
type Tick int32

// Never is the end of what outlived the log.
const Never Tick = 1<<31 - 1

// Log is a finished profile.
type Log struct {
	// Peak is the most bytes in use at once, even if that came after the log was cut.
	Peak    int64
	Foreign int64 // bytes of the Params used that other scopes count
	Cut     bool  // the limit was reached, and the rest is missing
	Elapsed time.Duration
	Moments []Moment // one for each tick

	Buffers []*Buffer // in order of birth, but for those born at 0
	Steps   []*Step
	Work    []Work
	Reuses  []Reuse
	Misses  []Miss
	Copies  []Copy
	Frames  []Frame
	Passes  []*Pass

	// What the planner chose.
	PlannedReuses                    []Reuse
	Recomputed, Offloaded, Snapshots []Traffic
	Stretches                        []Stretch

	secondChoices []Miss // reuses that an op would rather have made of other buffers
	budgeted      bool
	widestLaunch  int64 // the most bytes of deferred tensors that one launch had in memory
}

// Traffic is a buffer that was computed again or copied, and the op that it is put down to.
type Traffic struct {
	By     storage.Actor
	Buffer *Buffer
}

// Stretch is deferred work that ran together.
type Stretch struct {
	Reason plan.Reason
	By     storage.Actor // who ended it; only a line if that was no op
	Queued int
	Final  bool // the end of the profile ended it
}

// Moment is when an event happened.
type Moment struct {
	At   time.Duration // on the host's clock
	Step *Step         // nil between ops
}

// Phase is the part of training that some work belongs to.
type Phase uint8

// The phases.
const (
	Forward Phase = iota
	Backward
	Recompute
	Update
)

// Step is one op that the program called, or the backward of one.
type Step struct {
	storage.Actor
	Phase      Phase
	First      Tick
	Start, End time.Duration
	Touches    []Touch // kept for the first MaxTouches only

	saves   bool
	results []*Buffer // that have recipes
}

// MaxTouches is how many reads, writes and saves a log keeps.
const MaxTouches = 4096

// Touch is what a step did to one buffer.
type Touch struct {
	Buffer             *Buffer
	Read, Wrote, Saved bool
	Before, After      int  // versions
	Outlived           bool // the memory was still there when the step ended

	storage *storage.Storage // until the step ends
}

// Work is one kernel or routine that the device ran.
type Work struct {
	Step     *Step
	Phase    Phase
	Name     string
	Fused    []storage.Actor // the ops that it computes, in their order, if they are several
	Start    time.Duration   // when the host asked for it
	Duration time.Duration   // on the device
}

// Kind is what memory is for.
type Kind uint8

// The kinds.
const (
	Weights Kind = iota
	State
	Saved
	Gradients
	Temporary
	Kinds // how many there are
)

// Buffer is one use of an allocation. A reuse ends one Buffer and starts the next.
type Buffer struct {
	Storage    int // the same for all the buffers that stand for one storage
	Bytes      int64
	DType      dtype.DType // 0 for a workspace
	Shape      []int
	Maker      storage.Actor
	Born, Died Tick
	Kind       Kind // a Saved buffer is Temporary from SavedUntil on
	SavedUntil Tick
	Holds      []*Hold // the claims, and the handles that the program had
	Param      bool
	Reused     bool    // it took over the memory of another
	Next       *Buffer // that stood for its storage after it

	needed       Tick // the last use that no change to Holds could move
	complete     Tick // when a backward had finished with its Param's gradient
	completions  int
	pinned       bool // it lives for a reason that Holds does not list
	shaped       bool
	recomputable bool
	absent       bool             // it stands for a storage that has no memory
	planned      bool             // the planner may drop its values, so its holds do not decide how long it lives
	named        bool             // it is known whose values it has
	readBack     bool             // the forward made it, and work for a backward read it
	owner        *storage.Storage // that it stands for now, unless that is a cell's
	recipe       *Hold
	cell         *storage.Cell
	open         []*Hold
	readers      []*Step // whose recipes read it
	armed        bool    // the hold of recipes would outlast a write
	touchedBy    *Step
	touch        int // its place in that step's touches
}

// KindAt returns what b is for at a moment of its life.
func (b *Buffer) KindAt(t Tick) Kind {
	if b.Kind == Saved && t >= b.SavedUntil {
		return Temporary
	}
	return b.Kind
}

// Alive reports whether b is in use just after event t.
func (b *Buffer) Alive(t Tick) bool { return b.Born <= t && t < b.Died }

// Hold is a handle or a claim, which keeps a buffer from being freed or reused.
type Hold struct {
	Buffer      *Buffer
	By          storage.Actor
	From, Until Tick
	Claim       bool
	Recipe      bool // a claim of the recipes that compute something else from it
	Waiting     bool // a handle to a gradient that waits for its op
	Leaf        bool // a handle to a tensor with RequireGrad
	Program     bool // a handle that the program had, and could have released
	LastUse     Use

	earlierUse Use // before a look at the handle from outside any op, which may be its Release
	madeIn     int // the call of the program's in which it was made
	usedIn     int
	pass       *Pass // the last backward to be done with a claim
	passed     Tick  // when that was
	firstRead  Tick
	moved      bool  // a claim that went on in other memory
	original   *Hold // that went on in other memory, if this is the part of it that ended
	slot       int
	claim      *storage.Claim
}

// Use is the moment after which a handle could have been released.
type Use struct {
	At   Tick
	Site site.Site
}

// Reuse is memory that was handed over with no copy.
type Reuse struct {
	Step     *Step
	From, To *Buffer
}

// Miss is memory that was allocated because none of the candidates could be reused.
type Miss struct {
	Step       *Step
	At         Tick
	Copied     bool // by Take; otherwise a result was written to the new memory
	Deferred   bool // the planner decides whether the fallback ever has memory of its own
	Fallback   *Buffer
	Shape      []int
	Candidates []Candidate
}

// Candidate is a buffer that could not be reused, and why.
type Candidate struct {
	Buffer *Buffer
	Obstacles
	Holders []Holder // at most MaxHolders
	More    int      // how many are left out
}

// MaxHolders is how many of the holders of a buffer are named.
const MaxHolders = 8

// Obstacles are what stands in the way of a reuse, apart from handles and claims.
type Obstacles struct {
	Disabled       bool // by the scope's option
	Partial        bool // the view does not cover its storage
	Differentiated bool // the backward is being recorded
	Param          bool
}

// Holder is a hold that stood in the way of a reuse, as it was at that Miss.
type Holder struct {
	*Hold
	Retained *Pass // the backward that would have ended the claim by then, had it not kept the graph
}

// Copy is a copy that was made to preserve claimed values from a write.
type Copy struct {
	Writer   storage.Actor
	Savers   []storage.Actor // at most MaxHolders, all different
	Own      bool            // the writer's own derivative needs the values
	Deferred bool            // the planner decides whether the copy ever has memory of its own
	From, To *Buffer
	Shape    []int
}

// Frame is one call of Nest.
type Frame struct {
	Site        site.Site
	Depth       int
	From, Until Tick
}

// Pass is one backward.
type Pass struct {
	Site                          site.Site
	At                            Tick
	Retains, CreatesGraph, Hooked bool

	repeated bool // a later backward ran part of the same graph
}
