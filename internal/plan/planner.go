package plan

import (
	"math/rand/v2"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/fusion"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/site"
)

// Actor is the operation on whose behalf something is done.
type Actor struct {
	Op       string
	Site     site.Site
	Backward bool // it is the backward of Op that acts
}

// Buffer is memory that a Host has allocated.
type Buffer interface{ Bytes() int }

// Host is the session that a planner works for.
type Host interface {
	// Allocate returns memory for v. It may call Reclaim and Evict first.
	Allocate(v *Value, by Actor) (Buffer, error)
	// Free takes back the buffer of v.
	Free(v *Value)
	// Crowded reports whether allocating so many bytes would use more memory than has lately been in use.
	Crowded(bytes int) bool
	// Execute runs a launch, whose values all have buffers. It reports whether anything may have been written.
	Execute(l *Launch) (ran bool, err error)
	// ProductWaits reports whether the latest launch, which MayWait, has been held back for the next. RunProduct then runs it alone.
	ProductWaits() bool
	RunProduct() error
	// BackUp starts to copy a buffer to the host's memory. The copy lasts until the buffer is written or freed.
	BackUp(v *Value) error
	BackedUp(v *Value) bool
	// Offload gives up that copy, which it makes if there is none. Reload starts to fill a new buffer from it, and takes it back.
	Offload(v *Value) (device.Offloaded, error)
	Reload(v *Value, from device.Offloaded) error
	// Collect finds the variables that the program can no longer reach, if that is cheap just now, and reports whether it did.
	Collect() bool
	// Cut notes that queued work is about to run.
	Cut(why Reason, queued int)
}

// Reason is why a stretch of deferred work ended.
type Reason uint8

// The reasons.
const (
	Read      Reason = iota + 1 // the program read a value
	Sync                        // it called Sync, or asked for Stats
	Frame                       // a Do or a Checkpoint began or ended
	Backward                    // a backward began or ended
	Param                       // a Param or its gradient was written
	Immediate                   // work that cannot wait needed a result: it checks indices, or leaves the device
	Full                        // the queue reached its limit
	Idle                        // the device would have had nothing to do
	Small                       // small work, which runs at once, needed a result
	Memory                      // released tensors were waiting for the queue
)

// Options set how a Planner works. With the zero Options it runs all work at once, and remembers only what a Region asks for.
type Options struct {
	Defer bool
	// Remember keeps the recipes of results, so that they can be evicted.
	Remember bool
	// Large is the size in bytes from which work is worth deferring or remembering.
	Large int
	// OnHost means that work is done when its launch returns, and that no result may depend on a plan, even in its last bit.
	OnHost bool
	// Offload lets values move to the host's memory.
	Offload bool
	// KeepBuffers forbids storing a result over an operand that nothing else needs.
	KeepBuffers bool
	// Chaos, in a test, cuts stretches and evicts values at random.
	Chaos *rand.Rand
}

// Counters count what a planner has done.
type Counters struct {
	// Fused counts launches that became part of another, and Stretches how often queued work was run.
	Fused, Stretches int64
	// RecomputedBytes were computed into memory for a second time, and OffloadedBytes moved to the host.
	RecomputedBytes, OffloadedBytes int64
	// SnapshotBytes were copied from under a write, for a recipe that reads them.
	SnapshotBytes int64
}

// Planner holds the deferred work of one session. It is for one goroutine at a time.
type Planner struct {
	Options
	Counters
	// Observer is nil unless the session is being watched.
	Observer Observer
	host     Host

	clock    int64 // counts variables, nodes and launches
	floor    int64 // when the innermost Do began
	guard    int64 // when the innermost update of Params began, or 0
	progress int64 // counts the program's requests, the launches that are no repeat, the tries with fewer ops, and the outermost steps
	epoch    int64 // of the latest walk over nodes

	queue     []*node  // in program order
	dear      int      // how many of those are not cheap
	lastDear  *node    // the latest of those that is no part of a backward
	passed    []*Value // results that left the queue without being computed, and have handles
	reserved  []*Value // blank values to allocate at the end of the stretch
	orphaned  int      // bytes that lost their last handle during the stretch, and wait for its work
	away      int64    // bytes that wait on the host
	trifles   int      // small pieces of work that have been deferred since the last large one
	dirty     []*Value // whose needs have changed since tidy last ran
	guesses   list     // resident values that only a guessed handle needs, oldest first
	residents list     // the other large ones, least recently used first
	habits    map[Actor]habit
	region    *Region
	parking   parking
	inPass    bool
	inStretch bool
	pairing   pairing
	demand    demand
	chain     chain
	maxOps    int  // in one kernel
	fusing    bool // some computation that is running has more than one
	stepwise  bool // no node is inlined
	retrying  bool // a computation that did not fit is being tried stepwise

	dispensable []*Value // that have yet to leave memory, oldest first

	// Reused from call to call.
	layouts    []layout.Layout
	results    []result
	locked     []*Value // by the computations that are running, the innermost last
	lockedFrom int      // where the innermost computation's begin
	graph      graph
	launch     Launch
	spare      []*Value
}

// graph is a fusion.Graph with the nodes and values that its numbers stand for.
type graph struct {
	fusion.Graph
	nodes    []*node
	values   []*Value
	operands []fusion.Operand
}

// New returns a planner for a host.
func New(host Host, o Options) *Planner {
	p := &Planner{Options: o, host: host, habits: map[Actor]habit{}, maxOps: fusion.MaxOps}
	p.graph.Exact = o.OnHost
	p.guesses.init()
	p.residents.init()
	return p
}

// Close lets go of what the planner keeps for reuse.
func (p *Planner) Close() {
	if p.Waiting() {
		p.unchain(0) // no handle is left to read its results
	}
	p.dispensable, p.lastDear = nil, nil
	p.queue, p.passed, p.reserved, p.results, p.graph, p.launch, p.spare = nil, nil, nil, nil, graph{}, Launch{}, nil
}

func (p *Planner) tick() int64 {
	p.clock++
	return p.clock
}

// Enter starts a step of the program, such as a Do. What was made before it is taken to outlive it.
func (p *Planner) Enter() (outer int64) {
	if outer, p.floor = p.floor, p.tick(); outer == 0 {
		p.demand.results, p.demand.count = 0, 0
	}
	return outer
}

// Leave ends the step that Enter began.
func (p *Planner) Leave(outer int64) { p.floor = outer }

// Guard begins an update of Params, which lasts until end is called.
func (p *Planner) Guard() (end func()) {
	outer := p.guard
	p.guard = p.tick()
	return func() { p.guard = outer }
}

// Updating reports whether an update is running.
func (p *Planner) Updating() bool { return p.guard > 0 }

// Guards reports whether x outlasts a running update. Its own temporaries are planned like any others.
func (p *Planner) Guards(x *Variable) bool {
	return p.Updating() && (x.born < p.guard || x.value.shared)
}

// Failure is the error of deferred work.
type Failure struct {
	By  Actor
	Err error
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// Orphaned returns the bytes that have lost their last handle during this stretch, and will be freed by its work.
func (p *Planner) Orphaned() int { return p.orphaned }

// Away returns the bytes of the values that have left the device for the host.
func (p *Planner) Away() int64 { return p.away }
