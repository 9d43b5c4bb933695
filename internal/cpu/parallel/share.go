package parallel

import (
	"math"
	"sync/atomic"
)

// mostTasks is the most that a share can count. A longer loop runs on its caller alone.
const mostTasks = math.MaxUint32

// share is a range of unclaimed tasks, in a cache line of its own.
type share struct {
	tasks atomic.Uint64 // the end in the high half, and the start in the low
	owned atomic.Bool   // by a helper
	_     [cacheLine - 12]byte
}

func (s *share) set(start, end int) { s.tasks.Store(uint64(end)<<32 | uint64(start)) }

func bounds(tasks uint64) (start, end int) { return int(uint32(tasks)), int(tasks >> 32) }

// claim removes the first task or the last, unless none is left.
func (s *share) claim(first bool) (task int, ok bool) {
	for {
		tasks := s.tasks.Load()
		switch start, end := bounds(tasks); {
		case start == end:
			return 0, false
		case first && s.tasks.CompareAndSwap(tasks, tasks+1):
			return start, true
		case !first && s.tasks.CompareAndSwap(tasks, tasks-1<<32):
			return end - 1, true
		}
	}
}

// drop removes all the tasks, and returns how many there were.
func (s *share) drop() int {
	start, end := bounds(s.tasks.Swap(0))
	return end - start
}
