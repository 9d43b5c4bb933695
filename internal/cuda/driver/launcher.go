package driver

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// directCalls is how many calls are made by the caller itself after one that waited for the launcher.
	// A program that reads each result would otherwise pay for waking it each time.
	directCalls = 8
	backlog     = 1024
	// patience is how long the launcher looks for more work before it sleeps. Waking it costs more than a launch.
	patience = time.Millisecond
)

// launcher makes the calls that queue work on a stream, in order, on a thread of its own. A call into
// NVIDIA's libraries takes about as long as the Go code that leads to it, and so the two overlap.
type launcher struct {
	enter func() error // makes the context current, and pins the thread until leave
	leave func()

	mu      sync.Mutex
	calls   chan func() error // nil until the thread is started
	pending bool              // some of those may not have been made
	direct  int
	failure atomic.Pointer[error]
}

func (l *launcher) submit(call func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.failure.Load(); err != nil {
		return *err
	}
	// With two cores or fewer, the thread would take its time from the program.
	if !l.pending && (l.direct > 0 || runtime.GOMAXPROCS(0) <= 2) {
		if l.direct--; l.direct == directCalls/2 && len(l.calls) < cap(l.calls) {
			l.calls <- func() error { return nil } // more work is likely, so the thread should be awake for it
		}
		if err := l.enter(); err != nil {
			return err
		}
		defer l.leave()
		return call()
	}
	if l.calls == nil {
		l.calls = make(chan func() error, backlog)
		go l.serve()
	}
	l.pending = true
	l.calls <- call
	return nil
}

// drain waits until all the calls that were submitted have been made.
func (l *launcher) drain() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending {
		done := make(chan struct{})
		l.calls <- func() error {
			close(done)
			return nil
		}
		<-done
	}
	l.pending, l.direct = false, directCalls
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// serve lasts as long as the process.
func (l *launcher) serve() {
	l.fail(l.enter())
	for {
		for start := time.Now(); len(l.calls) == 0 && time.Since(start) < patience; {
			continue
		}
		l.fail((<-l.calls)())
	}
}

// fail makes every later call return the first error. Nothing tells whose results have missed the work.
func (l *launcher) fail(err error) {
	if err != nil {
		l.failure.CompareAndSwap(nil, new(fmt.Errorf("earlier work could not be queued on the GPU: %w", err)))
	}
}
