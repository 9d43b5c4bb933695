package driver

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slate/slate/internal/cuda/replay"
)

func newTestLauncher(t *testing.T) *launcher {
	old := runtime.GOMAXPROCS(4)
	t.Cleanup(func() { runtime.GOMAXPROCS(old) })
	c := newContext(Card{}, 0)
	c.launcher.enter, c.launcher.leave = func() error { return nil }, func() {}
	return &c.launcher
}

func (l *launcher) submitPlain(queue replay.Queue, words ...uintptr) error {
	return l.submit(0, replay.Work{Queue: queue}, nil, words[:len(words)/2], words[len(words)/2:])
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
				err := l.submitPlain(func(_ uintptr, words []uintptr) error {
					made[words[0]], total = append(made[words[0]], int(words[1])), total+1
					return nil
				}, uintptr(g), uintptr(i))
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
	refuse, succeed := func(uintptr, []uintptr) error { return refusal }, func(uintptr, []uintptr) error { return nil }
	if err := errors.Join(l.drain(), l.submitPlain(refuse)); !errors.Is(err, refusal) {
		t.Fatalf("a direct call gave %v", err)
	}
	for range directCalls {
		if err := l.submitPlain(succeed); err != nil {
			t.Fatalf("after a direct call failed: %v", err)
		}
	}
	if err := l.submitPlain(refuse); err != nil {
		t.Fatalf("the call was not left to the thread: %v", err)
	}
	for _, err := range []error{l.drain(), l.submitPlain(succeed), l.drain()} {
		if !errors.Is(err, refusal) {
			t.Errorf("after a call failed on the thread: %v", err)
		}
	}
}

// countingStream counts the calls that reach it, and those in the graphs that it launches.
type countingStream struct {
	made, replayed atomic.Int64
}

type countingGraph struct {
	stream *countingStream
	calls  int
}

func (s *countingStream) Make(*replay.Call) { s.made.Add(1) }

func (s *countingStream) Capture(calls []*replay.Call, _ []replay.Set) (replay.Graph, error) {
	return countingGraph{s, len(calls)}, nil
}

func (countingGraph) Update(int, *replay.Call) error { return nil }
func (g countingGraph) Launch()                      { g.stream.replayed.Add(int64(g.calls)) }
func (countingGraph) Free()                          {}

func TestCallsThatAreHeldForAGraphAreMadeThoughNobodyWaits(t *testing.T) {
	l, stream := newTestLauncher(t), new(countingStream)
	l.stream, l.pending = stream, true
	var submitted int64
	step := func(calls int) {
		for i := range calls {
			work := replay.Work{Queue: func(uintptr, []uintptr) error { return nil }, ID: uintptr(i)}
			if submitted++; l.submit(0, work, nil, nil, nil) != nil {
				t.Fatal("a call failed")
			}
		}
		for start := time.Now(); stream.made.Load()+stream.replayed.Load() != submitted; time.Sleep(nap) {
			if time.Since(start) > time.Minute {
				t.Fatalf("of %d calls, %d were made and %d replayed", submitted, stream.made.Load(), stream.replayed.Load())
			}
		}
	}
	for stream.replayed.Load() == 0 && submitted < 1e6 {
		step(200)
	}
	if step(150); stream.replayed.Load() == 0 {
		t.Error("no call was replayed")
	}
}
