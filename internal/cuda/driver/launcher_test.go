package driver

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

func newTestLauncher(t *testing.T) *launcher {
	old := runtime.GOMAXPROCS(4)
	t.Cleanup(func() { runtime.GOMAXPROCS(old) })
	return &launcher{enter: func() error { return nil }, leave: func() {}}
}

func TestCallsAreMadeInOrderAndBeforeADrainEnds(t *testing.T) {
	l := newTestLauncher(t)
	const goroutines, calls = 3, 3 * backlog
	var made [goroutines][]int
	var total int // the race detector sees two calls that overlap
	var running sync.WaitGroup
	for g := range goroutines {
		running.Go(func() {
			for i := range calls {
				err := l.submit(func(words []uintptr) error {
					made[words[0]], total = append(made[words[0]], int(words[1])), total+1
					return nil
				}, []uintptr{uintptr(g)}, []uintptr{uintptr(i)})
				if i%1100 == 0 {
					time.Sleep(2 * patience) // the thread falls asleep
				}
				if i%700 == 0 || i == calls-1 {
					if err = errors.Join(err, l.drain()); len(made[g]) != i+1 {
						t.Errorf("%d calls of %d were made before a drain ended", len(made[g]), i+1)
					}
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	if total != goroutines*calls || !slices.IsSorted(made[0]) || l.ring == nil {
		t.Errorf("%d calls were made; in order: %v; on the thread: %v", total, slices.IsSorted(made[0]), l.ring != nil)
	}
}

func TestOnlyAFailureOnTheThreadLasts(t *testing.T) {
	l, refusal := newTestLauncher(t), errors.New("refused")
	refuse, succeed := func([]uintptr) error { return refusal }, func([]uintptr) error { return nil }
	if err := errors.Join(l.drain(), l.submit(refuse, nil, nil)); !errors.Is(err, refusal) {
		t.Fatalf("a direct call gave %v", err)
	}
	for range directCalls {
		if err := l.submit(succeed, nil, nil); err != nil {
			t.Fatalf("after a direct call failed: %v", err)
		}
	}
	if err := l.submit(refuse, nil, nil); err != nil {
		t.Fatalf("the call was not left to the thread: %v", err)
	}
	for _, err := range []error{l.drain(), l.submit(succeed, nil, nil), l.drain()} {
		if !errors.Is(err, refusal) {
			t.Errorf("after a call failed on the thread: %v", err)
		}
	}
}
