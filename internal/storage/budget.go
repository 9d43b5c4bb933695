package storage

import (
	"errors"
	"fmt"
	"math"

	"github.com/slate/slate/internal/device"
)

// budget is what a session knows about how much memory it may use.
type budget struct {
	allowed   int64 // 0 for all that the device has
	capacity  int64 // of the device, once a large allocation has asked
	highWater int64 // the most in use during the present step
}

// BudgetError says that a session cannot keep to its budget.
type BudgetError struct {
	device.MemoryError
	Least int64 // what the work needs, with all else that cannot be evicted
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("%d bytes are needed, over the budget of %d", e.Least, e.Capacity)
}

func (e *BudgetError) Unwrap() error { return &e.MemoryError }

// ResetPeak lowers the peak to what is in use now. Values that are guessed to be dead go first, or their memory would hide what comes next.
func (s *Session) ResetPeak() {
	s.planner.Reclaim(math.MaxInt64)
	s.highWater = s.ledger.InUse()
	s.ledger.peak.Store(s.highWater)
}

func (h *host) Crowded(bytes int) bool { return (*Session)(h).planned()+int64(bytes) > h.highWater }

// planned returns the bytes in use, but for those that the planner has freed and a waiting product still reads.
func (s *Session) planned() int64 { return s.ledger.InUse() - s.waiting.kept() }

// mustFit refuses a size that no plan could hold, at its own line.
func (s *Session) mustFit(bytes int) error {
	const fitsAnywhere = 64 << 20
	if bytes <= fitsAnywhere {
		return nil
	}
	if s.capacity == 0 {
		s.capacity = s.device.Usage().Capacity
	}
	if s.capacity > 0 && int64(bytes) > s.capacity && s.planner.Defer { // else it is allocated, and refused, at once
		return &device.MemoryError{Requested: int64(bytes), InUse: s.ledger.InUse(), Capacity: s.capacity}
	}
	return nil
}

// allocator is a session as the source of all its memory, workspaces included. It is a device.Allocator.
type allocator Session

func (a *allocator) Free(p device.Ptr, bytes int) { a.ledger.free(p, bytes) }

// Alloc makes room in three ways. Values that are guessed to be dead go before the step would use
// more than it has so far. Go's collector looks for lost handles as the peak grows. And past
// the budget, or when the device is full, values that are still needed are evicted.
func (a *allocator) Alloc(bytes int) (device.Ptr, error) {
	s := (*Session)(a)
	after := func() int64 { return s.ledger.InUse() + int64(bytes) }
	excess := s.planned() + int64(bytes) - s.highWater
	crowded := excess > 0 && s.planner.Remember
	if crowded && bytes >= s.planner.Large {
		s.planner.Reclaim(excess)
	}
	if s.waiting.held && after() > s.ledger.Peak() {
		if _, err := s.waiting.run(nil); err != nil {
			return 0, err
		}
	}
	if len(s.ahead) > 0 && after() > s.ledger.Peak() {
		s.clearAhead()
	}
	if crowded {
		s.collectAsPeakGrows(int64(bytes))
	}
	if s.allowed > 0 && after() > s.allowed {
		if err := s.makeRoom(after() - s.allowed); err != nil {
			return 0, err
		}
		if after() > s.allowed {
			return 0, &BudgetError{device.MemoryError{Requested: int64(bytes), InUse: s.ledger.InUse(), Capacity: s.allowed}, after()}
		}
	}
	collectBefore(s.device, bytes)
	p, err := s.ledger.alloc(bytes)
	if err != nil && s.waiting.held {
		if _, err = s.waiting.run(nil); err == nil {
			p, err = s.ledger.alloc(bytes)
		}
	}
	if err != nil && collectAfter(err) {
		p, err = s.ledger.alloc(bytes)
	}
	for err != nil && s.planner.Remember && s.ledger.limit == 0 && mayFit(err) {
		before := s.ledger.InUse()
		if failure := s.makeRoom(int64(bytes)); failure != nil || s.ledger.InUse() >= before {
			return 0, errors.Join(failure, err)
		}
		p, err = s.ledger.alloc(bytes)
	}
	s.highWater = max(s.highWater, s.planned())
	return p, err
}

// mayFit reports whether err is a want of memory that freeing some could cure.
func mayFit(err error) bool {
	full, ok := errors.AsType[*device.MemoryError](err)
	return ok && (full.Capacity == 0 || full.Requested <= full.Capacity)
}

// makeRoom frees so many bytes if it can. Only if evicting is not enough, and no kernel can be split, does it pay for a collection, whatever that costs.
func (s *Session) makeRoom(bytes int64) error {
	target := s.ledger.InUse() - bytes
	if _, err := s.waiting.run(nil); err != nil {
		return err
	}
	s.clearAhead()
	s.full = true
	for try := range 2 {
		if _, err := s.planner.Evict(s.ledger.InUse() - target); err != nil || s.ledger.InUse() <= target || s.planner.MayFuseLess() {
			return err
		}
		if try == 0 {
			s.collect(0)
		}
	}
	return nil
}

// Needed estimates the budget for a step that has failed at a point where it wanted least bytes,
// and that has yet to make so many bytes of gradients and state.
func (s *Session) Needed(least, toCome int64, trains bool) int64 {
	fixed, working := s.ledger.InUse()-s.planner.Evictable(), s.planner.WorkingSet(trains || s.claimed > 0)
	// What the program does next is not known. With a margin, a few corrections reach any size.
	margin := least / 8
	if working == 0 { // it is still making its weights or its data
		margin = max(margin, fixed)
	}
	return max(least+margin, fixed+working) + toCome
}
