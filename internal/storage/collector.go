package storage

import "time"

// collector rations the collections with which a session looks for handles that the program has lost.
type collector struct {
	findAbandoned func(collect func(), leastBytes int)
	paidAt        time.Time     // when the collections so far will have been within their share
	took          time.Duration // by the last
	lowWater      int64         // the least in use since the last look
}

const (
	// Collections may take one part in collectShare of the time, and run up a debt of collectDebt.
	collectShare  = 25
	fruitfulShare = 5 // for those that find memory, which spares the time of touching more
	collectDebt   = 20 * time.Millisecond
	// The peak must grow by an eighth, and by leastPeakGrowth, to be worth a look.
	leastPeakGrowth = 4 << 20
)

// collect passes over what a step found in memory, if that is less than leastBytes.
func (s *Session) collect(leastBytes int) {
	if s.findAbandoned == nil {
		return
	}
	start, before, share := time.Now(), s.ledger.InUse(), time.Duration(collectShare)
	s.findAbandoned(collect, leastBytes)
	if before-s.ledger.InUse() >= leastPeakGrowth/2 || s.planner.Orphaned() >= leastPeakGrowth/2 {
		share = fruitfulShare
	}
	if s.took = time.Since(start); s.paidAt.Before(start) {
		s.paidAt = start
	}
	s.paidAt = s.paidAt.Add(share * s.took)
}

// affordable reports whether a collection would be within the ration, counting the time
// that has been saved up. One reads about a byte of the heap in a nanosecond.
func (s *Session) affordable() bool {
	cost := max(s.took, time.Duration(scannedBytes()))
	return time.Until(s.paidAt)/collectShare+cost <= collectDebt
}

// collectAsPeakGrows is told what is about to be in use.
func (s *Session) collectAsPeakGrows(inUse int64) {
	s.lowWater = min(s.lowWater, s.ledger.InUse())
	if inUse <= s.ledger.Peak() || inUse <= s.lowWater+max(leastPeakGrowth, s.lowWater/8) {
		return
	}
	(*host)(s).Collect()
	s.lowWater = s.ledger.InUse()
}

func (h *host) Collect() bool {
	s := (*Session)(h)
	if !s.affordable() {
		return false
	}
	s.collect(leastPeakGrowth)
	return true
}
