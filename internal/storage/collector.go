package storage

import "time"

// collector rations the collections with which a session looks for handles that the program has lost.
type collector struct {
	findAbandoned func(collect func(), leastBytes int)
	paidAt        time.Time     // when the collections so far will have been within their share
	took          time.Duration // by the last
	lowWater      int64         // the least held since the last look
	full          bool          // values have been evicted, so the peak can grow no more
	mostFixed     int64         // the most that a look has since left in values with no recipe
}

const (
	// Collections may take one part in collectShare of the time, and run up a debt of collectDebt.
	collectShare  = 25
	fruitfulShare = 5 // for those that find memory
	collectDebt   = 20 * time.Millisecond
	// collectOverhead is more than a collection of an empty heap takes.
	collectOverhead = 3 * time.Millisecond
	// What a collection finds spares the time of touching as much fresh memory, and that time is not charged.
	freshBytesPerNanosecond = 3
	// The peak must grow by an eighth, and by leastPeakGrowth, to be worth a look.
	leastPeakGrowth = 4 << 20
)

// collect passes over what a step found in memory, if that is less than leastBytes.
func (s *Session) collect(leastBytes int) {
	if s.findAbandoned == nil {
		return
	}
	live := func() int64 { return s.held() - int64(s.planner.Orphaned()) }
	start, before, share := time.Now(), live(), time.Duration(collectShare)
	s.findAbandoned(collect, leastBytes)
	found := before - live()
	if found >= leastPeakGrowth/2 {
		share = fruitfulShare
	}
	// One that takes much longer than its heap explains has waited for a busy machine, which says nothing of the next.
	if s.took = min(time.Since(start), 2*time.Duration(scannedBytes())+collectOverhead); s.paidAt.Before(start) {
		s.paidAt = start
	}
	s.paidAt = s.paidAt.Add(share * max(s.took-time.Duration(found/freshBytesPerNanosecond), 0))
}

// affordable reports whether a collection would be within the ration, counting the time
// that has been saved up. One reads about a byte of the heap in a nanosecond.
func (s *Session) affordable() bool {
	cost := max(s.took, time.Duration(scannedBytes()))
	return time.Until(s.paidAt)/collectShare+cost <= collectDebt
}

// held counts the values on the host too, or lost ones would move there without end.
func (s *Session) held() int64 { return s.planned() + s.planner.Away() }

// fixed returns the bytes held that cannot be computed again.
func (s *Session) fixed() int64 { return s.held() - s.planner.Recomputable() }

func grown(from, to int64) bool { return to > from+max(leastPeakGrowth, from/8) }

// collectAsPeakGrows is told the size of an allocation that is about to be made. Once memory is full,
// every step presses on the peak, and only growth of the fixed bytes is a sign of lost handles.
func (s *Session) collectAsPeakGrows(bytes int64) {
	s.lowWater = min(s.lowWater, s.held())
	excess := s.ledger.InUse() + bytes - s.ledger.Peak()
	if excess <= 0 || !grown(s.lowWater, s.held()+bytes) || s.full && !grown(s.mostFixed, s.fixed()) {
		return
	}
	// A collection would find what is guessed to be dead, and so keep the peak where the next step presses on it again.
	if s.planner.Reclaim(excess) >= excess {
		return
	}
	if (*host)(s).Collect() && s.full {
		s.mostFixed = max(s.mostFixed, s.fixed())
	}
	s.lowWater = s.held()
}

func (h *host) Collect() bool {
	s := (*Session)(h)
	if !s.affordable() {
		return false
	}
	s.collect(leastPeakGrowth)
	return true
}
