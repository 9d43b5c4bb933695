package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slate/slate/internal/hint"
)

const (
	// spinTime bridges the gap between two operations, since waking a thread costs tens of microseconds.
	spinTime = 200 * time.Microsecond
	// yieldTime is how long a spinning goroutine may keep another goroutine or thread from its core.
	yieldTime = 25 * time.Microsecond
	// pollsPerClock spaces the readings of the clock.
	pollsPerClock = 32
	cacheLine     = 64
)

// board holds the loops that want help. When it is full the cores are busy enough, and further loops run alone.
var board struct {
	_     [cacheLine]byte
	slots [8]atomic.Pointer[loop]
	_     [cacheLine]byte
}

// helpers are the goroutines that watch the board. They start on demand and sleep when idle.
var helpers struct {
	wanted atomic.Int32 // by all the loops on the board
	awake  atomic.Int32 // changes only under mu

	mu       sync.Mutex
	started  int
	sleepers []chan struct{}
}

// post puts l on the board and returns its slot, or nil if there is no room.
func post(l *loop) *atomic.Pointer[loop] {
	for i := range board.slots {
		if slot := &board.slots[i]; slot.CompareAndSwap(nil, l) {
			if wanted := helpers.wanted.Add(l.helpers()); wanted > helpers.awake.Load() {
				wake(wanted)
			}
			return slot
		}
	}
	return nil
}

func withdraw(slot *atomic.Pointer[loop], l *loop) {
	slot.Store(nil)
	helpers.wanted.Add(-l.helpers())
}

// wake brings the number of helpers awake up to wanted, or to one for each other core.
func wake(wanted int32) {
	wanted = min(wanted, int32(runtime.GOMAXPROCS(0)-1))
	helpers.mu.Lock()
	defer helpers.mu.Unlock()
	for helpers.awake.Load() < wanted {
		helpers.awake.Add(1)
		if last := len(helpers.sleepers) - 1; last >= 0 {
			helpers.sleepers[last] <- struct{}{}
			helpers.sleepers = helpers.sleepers[:last]
		} else {
			go help(helpers.started)
			helpers.started++
		}
	}
}

func help(number int) {
	defer func() { // reached only if a task ends the goroutine
		helpers.mu.Lock()
		defer helpers.mu.Unlock()
		helpers.awake.Add(-1)
	}()
	alarm := make(chan struct{}, 1)
	for {
		if !spin(func() bool { return joinAny(number) }) {
			sleep(alarm)
		}
	}
}

func joinAny(helper int) bool {
	for i := range board.slots {
		if l := board.slots[i].Load(); l != nil && l.join(helper) {
			return true
		}
	}
	return false
}

func sleep(alarm chan struct{}) {
	helpers.mu.Lock()
	helpers.awake.Add(-1)
	helpers.sleepers = append(helpers.sleepers, alarm)
	helpers.mu.Unlock()
	// A loop posted since the last look at the board has counted on this helper.
	for i := range board.slots {
		if l := board.slots[i].Load(); l != nil && l.open() {
			wake(helpers.wanted.Load())
			break
		}
	}
	<-alarm
}

// Await returns once ready does. A task of InOrder may use it to wait for one with a lower number, which has started.
func Await(ready func() bool) {
	for !spin(ready) {
		time.Sleep(spinTime)
	}
}

// spin polls for at most spinTime, and reports whether the poll succeeded.
func spin(poll func() bool) bool {
	if poll() {
		return true
	}
	start := time.Now()
	for waited, yielded := time.Duration(0), time.Duration(0); waited < spinTime; waited = time.Since(start) {
		if waited-yielded > yieldTime {
			runtime.Gosched()
			yieldThread()
			yielded = waited
		}
		for range pollsPerClock {
			if poll() {
				return true
			}
			hint.Pause()
		}
	}
	return false
}
