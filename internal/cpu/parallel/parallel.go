// Package parallel spreads numbered tasks over the cores.
//
// The caller always takes part, and never waits for a helper to arrive. So a loop
// finishes however busy the helpers are, and loops may nest or run side by side.
package parallel

import (
	"runtime"
	"sync/atomic"
)

// Workers returns how many workers can usefully share that many tasks now: at least 1, and at most GOMAXPROCS.
func Workers(tasks int) int {
	if tasks <= 1 {
		return 1
	}
	return min(tasks, runtime.GOMAXPROCS(0))
}

// For calls body once for each task in [0, tasks), and returns when all are done. Each call
// gets a worker in [0, workers) that no concurrent call of this loop has, to index scratch
// memory by. Take workers from Workers. Tasks start in rising order, so put the longest first.
//
// If body panics, tasks not yet started are dropped, and For panics with the same value once
// the others have ended.
func For(workers, tasks int, body func(worker, task int)) {
	if workers = min(workers, tasks); workers > 1 {
		l := &loop{body: body, tasks: int64(tasks), workers: int32(workers)}
		l.unfinished.Store(l.tasks)
		if slot := post(l); slot != nil {
			l.lead(slot)
			return
		}
	}
	for task := range tasks {
		body(0, task)
	}
}

// loop is one call of For.
type loop struct {
	body    func(worker, task int)
	tasks   int64
	workers int32

	joined     atomic.Int32 // helpers that asked for a place; the caller is worker 0
	next       atomic.Int64 // the first unclaimed task
	unfinished atomic.Int64
	failure    atomic.Pointer[failure]
	sleeper    atomic.Pointer[chan struct{}] // set by a caller that has stopped spinning
}

// failure is how a task ended early: by a panic, or by runtime.Goexit if the value is nil.
type failure struct{ value any }

// lead is the caller's part of a loop that is posted in slot.
func (l *loop) lead(slot *atomic.Pointer[loop]) {
	defer func() {
		withdraw(slot, l)
		l.wait()
		if f := l.failure.Load(); f != nil {
			if f.value == nil {
				runtime.Goexit()
			}
			panic(f.value)
		}
	}()
	l.work(0)
}

// open reports whether the loop has room and tasks for another helper.
func (l *loop) open() bool { return l.joined.Load() < l.workers-1 && l.next.Load() < l.tasks }

// join works on the loop if it is open, and reports whether it was.
func (l *loop) join() bool {
	if !l.open() {
		return false
	}
	worker := l.joined.Add(1)
	if worker >= l.workers {
		return false
	}
	l.work(int(worker))
	return true
}

// work runs tasks until none is unclaimed.
func (l *loop) work(worker int) {
	var claimed int64
	returned := false
	defer func() {
		if !returned {
			l.failure.CompareAndSwap(nil, &failure{recover()})
			claimed += max(l.tasks-l.next.Swap(l.tasks), 0)
		}
		l.finish(claimed)
	}()
	body, tasks := l.body, l.tasks
	for task := l.next.Add(1) - 1; task < tasks; task = l.next.Add(1) - 1 {
		claimed++
		body(worker, int(task))
	}
	returned = true
}

func (l *loop) finish(tasks int64) {
	if tasks > 0 && l.unfinished.Add(-tasks) == 0 {
		if sleeper := l.sleeper.Load(); sleeper != nil {
			close(*sleeper)
		}
	}
}

func (l *loop) done() bool { return l.unfinished.Load() == 0 }

func (l *loop) wait() {
	if spin(l.done) {
		return
	}
	woken := make(chan struct{})
	l.sleeper.Store(&woken)
	if !l.done() {
		<-woken
	}
}
