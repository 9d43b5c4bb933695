package driver

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/hint"
)

const (
	// directCalls is how many calls are made by the caller itself after one that waited for the launcher.
	// A program that reads each result would otherwise pay for waking it each time.
	directCalls = 8
	backlog     = 1024
	usualWords  = 48 // the most that a call has, as a rule
	// patience is how long a thread looks for the other's progress before it sleeps. Waking it costs more than a launch.
	patience = time.Millisecond
	nap      = patience / 20
	// lull is how long calls are held back for a graph while no more arrive.
	lull = patience / 4
	// Each look at the count of calls takes it from the cache of the core that submits them. So while
	// calls are held back anyway, the thread looks less often.
	glance, heldGlance = time.Microsecond, 16 * time.Microsecond
)

// launcher makes the calls that queue work on a stream, in order, on a thread of its own. A call into
// NVIDIA's libraries takes about as long as the Go code that leads to it, and so the two overlap.
//
// The calls wait in a ring whose places keep their memory, so that submitting one allocates nothing.
type launcher struct {
	enter  func() error // makes the context current, and pins the thread until leave
	leave  func()
	stream replay.Stream
	recent recentWrites // belongs to the thread while calls are pending

	_       cpu.CacheLinePad
	mu      sync.Mutex
	ring    *[backlog]replay.Call // nil until the thread is started
	wake    chan struct{}
	words   []uintptr // of a call that is made directly
	pending bool      // the thread has been given calls since the last drain
	direct  int
	known   int64 // made, when it was last read

	_       cpu.CacheLinePad
	asleep  atomic.Bool
	failure atomic.Pointer[error]

	_         cpu.CacheLinePad
	submitted atomic.Int64

	_    cpu.CacheLinePad
	made atomic.Int64
}

// submit has work queued on stream, with the words of head and then of tail.
func (l *launcher) submit(stream uintptr, work replay.Work, uses []replay.Use, head, tail []uintptr) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.failed(); err != nil {
		return err
	}
	// With one core, the thread would take its time from the program.
	if !l.pending && (l.direct > 0 || runtime.GOMAXPROCS(0) == 1) {
		if l.direct--; l.direct == directCalls/2 {
			l.rouse() // more work is likely, so the thread should be awake for it
		}
		if err := l.enter(); err != nil {
			return err
		}
		defer l.leave()
		l.words = append(append(l.words[:0], head...), tail...)
		l.recent.admit(uses, l.words)
		return work.Queue(stream, l.words)
	}
	if l.ring == nil {
		l.ring, l.wake = new([backlog]replay.Call), make(chan struct{}, 1)
		go l.serve()
	}
	l.pending = true
	l.push(work, uses, head, tail)
	return nil
}

// push adds a call to the ring. One with no work asks for all before it to be made.
func (l *launcher) push(work replay.Work, uses []replay.Use, head, tail []uintptr) {
	next := l.submitted.Load()
	l.await(next - backlog + 1)
	place := &l.ring[next%backlog]
	place.Work, place.Uses, place.Words = work, append(place.Uses[:0], uses...), append(append(place.Words[:0], head...), tail...)
	l.submitted.Store(next + 1)
	l.rouse()
	// The thread was the last to read the coming places.
	coming := &l.ring[(next+1)%backlog]
	hint.WillWrite(coming.Words[:min(cap(coming.Words), usualWords)])
	hint.WillWrite(coming.Uses[:cap(coming.Uses)])
	hint.WillWrite(l.ring[(next+2)%backlog:][:1])
}

func (l *launcher) rouse() {
	if l.asleep.Load() && l.asleep.Swap(false) {
		l.wake <- struct{}{}
	}
}

// await waits until so many calls have been made.
func (l *launcher) await(count int64) {
	if l.known >= count {
		return
	}
	for start := time.Now(); l.known < count; l.known = l.made.Load() {
		if idle(glance); time.Since(start) > patience {
			time.Sleep(nap)
		}
	}
}

// drain waits until all the calls that were submitted have been made.
func (l *launcher) drain() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending {
		l.push(replay.Work{}, nil, nil, nil)
		l.await(l.submitted.Load())
	}
	l.pending, l.direct = false, directCalls
	return l.failed()
}

// reach waits until so many calls have been made.
func (l *launcher) reach(count int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.await(count)
	return l.failed()
}

// serve lasts as long as the process.
func (l *launcher) serve() {
	l.fail(l.enter())
	ring, replayer := l.ring, replay.New(l.stream)
	for next, end := int64(0), int64(0); ; {
		if next == end && replayer.Held() > 0 && !l.arrives(next, lull, heldGlance) {
			replayer.Release()
			l.made.Store(next)
		}
		if next == end {
			end = l.awaitWork(next)
		}
		if c := &ring[next%backlog]; c.Queue != nil {
			l.recent.admit(c.Uses, c.Words)
			replayer.Add(c)
		} else {
			replayer.Flush()
		}
		next++
		l.made.Store(next - int64(replayer.Held()))
	}
}

// arrives reports whether more than count calls have been submitted within a time.
func (l *launcher) arrives(count int64, within, every time.Duration) bool {
	for start := time.Now(); l.submitted.Load() == count; idle(every) {
		if time.Since(start) > within {
			return false
		}
	}
	return true
}

// idle spins for a time, and leaves most of the core to its other hardware thread, which may be the program's.
func idle(d time.Duration) {
	const pauses = 16
	for start := time.Now(); time.Since(start) < d; {
		for range pauses {
			hint.Pause()
		}
	}
}

// awaitWork returns how many calls have been submitted, once that is more than count.
func (l *launcher) awaitWork(count int64) int64 {
	for !l.arrives(count, patience, glance) {
		// Whoever finds the flag set and clears it sends one signal, unless that is this thread.
		if l.asleep.Store(true); l.submitted.Load() == count || !l.asleep.Swap(false) {
			<-l.wake
		}
	}
	return l.submitted.Load()
}

// fail makes every later call return the first error. Nothing tells whose results have missed the work.
func (l *launcher) fail(err error) {
	if err != nil {
		l.failure.CompareAndSwap(nil, new(fmt.Errorf("earlier work could not be queued on the GPU: %w", err)))
	}
}

func (l *launcher) failed() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}
