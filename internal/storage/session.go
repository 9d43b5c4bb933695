package storage

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/spare"
)

// Actor is the operation on whose behalf something is done.
type Actor struct {
	Op       string
	Site     site.Site
	Backward bool // it is the backward of Op that acts
}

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
	// RecomputedBytes counts what recipes filled again.
	RecomputedBytes int64

	device  device.Device
	queue   device.Queue
	ledger  *Ledger
	recipe  *Recipe             // the one that is capturing
	windows map[*block]*Storage // this session's storage over each block that it shares with a cell
	awaited *Cell               // the one whose lock it is waiting for
	guarded int                 // how many updates of Params are running
	unsure  []checkedLaunch     // launches that may have faulted since the last sync

	waitLast func() // of the latest request
	replays  int    // how many recipes are filling their members

	observer Observer // nil unless the session is being watched

	// Reused from call to call, since what is passed to a device escapes to the heap.
	launch device.Launch
	views  []device.View

	spareStorages spare.List[Storage]
	spareClaims   spare.List[Claim]
	clock         int // counts new storages and writes
}

// Open starts a session. If limit is positive, its memory may not grow past that many bytes.
func Open(d device.Device, limit int64) (*Session, error) {
	s := &Session{device: d, ledger: &Ledger{device: d, limit: limit}}
	var err error
	s.queue, err = d.Open(s.ledger)
	return s, err
}

// Close ends the session, and reports a fault that no sync has reported yet.
func (s *Session) Close() error {
	defer s.queue.Close()
	s.spareStorages, s.spareClaims = spare.List[Storage]{}, spare.List[Claim]{} // a cell's block keeps the session alive
	if len(s.unsure) == 0 {
		return nil
	}
	return s.Sync()
}

func (s *Session) tick() int {
	s.clock++
	return s.clock
}

// Ledger returns the count of the memory that the session has allocated.
func (s *Session) Ledger() *Ledger { return s.ledger }

// Sync waits for the device, and reports the first fault since the last sync.
func (s *Session) Sync() error {
	s.waitAll()
	return s.synced(s.queue.Sync())
}
