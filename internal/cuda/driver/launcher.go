package driver

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

const (
	// directCalls is how many calls are made by the caller itself after one that waited for the launcher.
	// A program that reads each result would otherwise pay for waking it each time.
	directCalls = 8
	backlog     = 1024
	// patience is how long a thread looks for the other's progress before it sleeps. Waking it costs more than a launch.
	patience = time.Millisecond
	nap      = patience / 20
)

// Call queues work on a stream. The words are a copy of those that it was submitted with. It may change them,
// and pass their addresses to C, but must not keep them.
type Call func(words []uintptr) error

// launcher makes the calls that queue work on a stream, in order, on a thread of its own. A call into
// NVIDIA's libraries takes about as long as the Go code that leads to it, and so the two overlap.
//
// The calls wait in a ring whose places keep their memory, so that submitting one allocates nothing.
type launcher struct {
	enter func() error // makes the context current, and pins the thread until leave
	leave func()

	mu      sync.Mutex
	ring    *[backlog]pendingCall // nil until the thread is started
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

type pendingCall struct {
	call  Call
	words []uintptr
}

// submit has call made on the words of head and then of tail.
func (l *launcher) submit(call Call, head, tail []uintptr) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.failure.Load(); err != nil {
		return *err
	}
	// With two cores or fewer, the thread would take its time from the program.
	if !l.pending && (l.direct > 0 || runtime.GOMAXPROCS(0) <= 2) {
		if l.direct--; l.direct == directCalls/2 {
			l.rouse() // more work is likely, so the thread should be awake for it
		}
		if err := l.enter(); err != nil {
			return err
		}
		defer l.leave()
		l.words = append(append(l.words[:0], head...), tail...)
		return call(l.words)
	}
	if l.ring == nil {
		l.ring, l.wake = new([backlog]pendingCall), make(chan struct{}, 1)
		go l.serve()
	}
	next := l.submitted.Load()
	l.await(next - backlog + 1)
	place := &l.ring[next%backlog]
	place.call, place.words, l.pending = call, append(append(place.words[:0], head...), tail...), true
	l.submitted.Store(next + 1)
	l.rouse()
	return nil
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
		if time.Since(start) > patience {
			time.Sleep(nap)
		}
	}
}

// drain waits until all the calls that were submitted have been made.
func (l *launcher) drain() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.await(l.submitted.Load())
	l.pending, l.direct = false, directCalls
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// serve lasts as long as the process.
func (l *launcher) serve() {
	l.fail(l.enter())
	for next := int64(0); ; {
		for end := l.awaitWork(next); next < end; next++ {
			place := &l.ring[next%backlog]
			l.fail(place.call(place.words))
			l.made.Store(next + 1)
		}
	}
}

// awaitWork returns how many calls have been submitted, once that is more than made.
func (l *launcher) awaitWork(made int64) int64 {
	for start := time.Now(); l.submitted.Load() == made; {
		if time.Since(start) < patience {
			continue
		}
		// Whoever finds the flag set and clears it sends one signal, unless that is this thread.
		if l.asleep.Store(true); l.submitted.Load() == made || !l.asleep.Swap(false) {
			<-l.wake
		}
		start = time.Now()
	}
	return l.submitted.Load()
}

// fail makes every later call return the first error. Nothing tells whose results have missed the work.
func (l *launcher) fail(err error) {
	if err != nil {
		l.failure.CompareAndSwap(nil, new(fmt.Errorf("earlier work could not be queued on the GPU: %w", err)))
	}
}
