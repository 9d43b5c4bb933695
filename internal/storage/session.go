package storage

import (
	"math/rand/v2"
	"time"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/spare"
)

// Actor is the operation on whose behalf something is done.
type Actor = plan.Actor

// Session is the state of one root scope on its device.
type Session struct {
	// Actor is set by the caller before it claims or writes.
	Actor Actor
	// Strict makes a write break the claims that it meets, in place of preserving them.
	Strict bool
	// Copies and CopiedBytes count what was copied to preserve claimed values.
	Copies, CopiedBytes int64
	// StagedBytes counts sources that were copied because they overlapped a destination.
	StagedBytes int64

	device  device.Device
	queue   device.Queue
	planner *plan.Planner
	ledger  *Ledger
	budget
	collector

	windows
	ahead   map[*Cell]struct{} // see SetAhead
	awaited *Cell              // the one whose lock it is waiting for
	unsure  []checkedLaunch    // launches that may have faulted since the last sync

	claimed  int    // how many storages have claims
	waitLast func() // of the latest request

	waiting waitingProduct

	observer Observer // nil unless the session is being watched

	// Reused from call to call, since what is passed to a device escapes to the heap.
	launch device.Launch
	views  []device.View

	spareStorages spare.List[Storage]
	spareBlocks   spare.List[block]
	spareClaims   spare.List[Claim]
	clock         int // counts new storages and writes
}

// Options set how a session uses memory.
type Options struct {
	// Limit, if it is positive, refuses any allocation past so many bytes. Budget first evicts what it can.
	Limit, Budget int64
	// Defer lets work wait, and KeepBuffers forbids storing its results over its operands.
	Defer, KeepBuffers bool
	// FindAbandoned runs collect, a collection of Go's, and calls Abandon for the handles that it finds lost.
	// It leaves those from before the running step alone, if they hold less than leastBytes.
	FindAbandoned func(collect func(), leastBytes int)
}

// The sizes in bytes below which deferring work costs more time than it could save.
const largeOnHost, largeOnCard = 128 << 10, 1 << 20

// Open starts a session.
func Open(d device.Device, o Options) (*Session, error) {
	s := &Session{device: d, ledger: &Ledger{device: d, limit: o.Limit}}
	s.allowed, s.findAbandoned, s.paidAt = o.Budget, o.FindAbandoned, time.Now()
	options := plan.Options{
		Defer: o.Defer, Remember: o.Defer || o.Budget > 0, Large: largeOnCard,
		OnHost: d.OnHost(), Offload: !d.OnHost(), KeepBuffers: o.KeepBuffers,
	}
	if d.OnHost() {
		options.Large = largeOnHost
	}
	if o.Budget > 0 {
		const share = 1024 // of the budget, which a value must have to be worth evicting
		options.Large = int(min(int64(options.Large), max(o.Budget/share, 1)))
	}
	s.planner = plan.New((*host)(s), options)
	var err error
	s.queue, err = d.Open((*allocator)(s))
	return s, err
}

// Misbehave is for a test. From now on work of any size is deferred, or for some seeds all but the smallest,
// and stretches are cut and values evicted at random.
func (s *Session) Misbehave(seed uint64) {
	s.planner.Large, s.planner.Chaos = []int{0, 0, 0, 32}[seed%4], rand.New(rand.NewPCG(seed, 0))
}

// Close ends the session, and reports a fault that no sync has reported yet.
func (s *Session) Close() error {
	defer s.queue.Close()
	// A cell's block keeps the session alive.
	s.planner.Close()
	s.CloseWindows()
	s.ahead = nil
	s.spareStorages, s.spareBlocks, s.spareClaims = spare.List[Storage]{}, spare.List[block]{}, spare.List[Claim]{}
	if len(s.unsure) == 0 {
		return nil
	}
	return s.Sync()
}

func (s *Session) tick() int {
	s.clock++
	return s.clock
}

// Clock returns a number that [Storage.Changed] exceeds after any later write.
func (s *Session) Clock() int { return s.clock }

// Ledger returns the count of the memory that the session has allocated.
func (s *Session) Ledger() *Ledger { return s.ledger }

// Counters returns what the planner has done.
func (s *Session) Counters() plan.Counters { return s.planner.Counters }

// Flush starts all deferred work whose results can be read.
func (s *Session) Flush(why plan.Reason) error { return s.planner.Flush(why) }

// Sync waits for the device, and reports the first fault since the last sync.
func (s *Session) Sync() error {
	if err := s.Flush(plan.Sync); err != nil {
		return err
	}
	s.waitAll()
	return s.synced(s.queue.Sync())
}

// Enter starts a step of the program. It returns what Leave needs to end it.
func (s *Session) Enter() (outer int64) {
	s.highWater = s.ledger.InUse()
	return s.planner.Enter()
}

// Leave ends a step, whose handles have been released, and starts the deferred work that outlives it.
func (s *Session) Leave(outer int64) error {
	err := s.Flush(plan.Frame)
	s.planner.Leave(outer)
	s.CloseWindows()
	return err
}

// Capture starts a region whose results are recomputed in place of being kept. It returns nil inside another.
func (s *Session) Capture() *plan.Region { return s.planner.Begin() }

// Pause leaves what is done until resume is called out of the region.
func (s *Session) Pause() (resume func()) { return s.planner.Pause() }
