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
// memory by. Take workers from Workers.
//
// Each worker starts on its own share of neighbouring tasks, and then takes from the far ends of
// the others' shares. So loops that cut the same data alike find most of it in the core's own cache.
//
// If body panics, tasks not yet started are dropped, and For panics with the same value once
// the others have ended.
func For(workers, tasks int, body func(worker, task int)) { spread(workers, tasks, false, body) }

// InOrder is For with tasks that start in rising order, so that one may Await an earlier one.
func InOrder(workers, tasks int, body func(worker, task int)) { spread(workers, tasks, true, body) }

func spread(workers, tasks int, ordered bool, body func(worker, task int)) {
	if workers = min(workers, tasks); workers > 1 && int64(tasks) <= mostTasks {
		l := &loop{body: body, shares: make([]share, workers), ordered: ordered}
		if ordered {
			l.shares[0].set(0, tasks)
		} else {
			for i := range l.shares {
				l.shares[i].set(i*tasks/workers, (i+1)*tasks/workers)
			}
		}
		l.unfinished.Store(int64(tasks))
		if slot := post(l); slot != nil {
			l.lead(slot)
			return
		}
	}
	for task := range tasks {
		body(0, task)
	}
}

// loop is one call of For or InOrder.
type loop struct {
	body    func(worker, task int)
	shares  []share // by worker; the caller is worker 0
	ordered bool    // the first share has all the tasks, and every worker takes from its front

	joined     atomic.Int32 // helpers that asked for a place
	drained    atomic.Bool  // every task is claimed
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

// helpers returns how many helpers the loop has room for.
func (l *loop) helpers() int32 { return int32(len(l.shares) - 1) }

// open reports whether the loop has room and tasks for another helper.
func (l *loop) open() bool { return l.joined.Load() < l.helpers() && !l.drained.Load() }

// join works on the loop if it is open, and reports whether it was. A helper is the same worker in every loop, if it can be.
func (l *loop) join(helper int) bool {
	if !l.open() || l.joined.Add(1) > l.helpers() {
		return false
	}
	for ; ; helper++ {
		if worker := 1 + helper%int(l.helpers()); !l.shares[worker].owned.Swap(true) {
			l.work(worker)
			return true
		}
	}
}

// work runs tasks until none is unclaimed.
func (l *loop) work(worker int) {
	var claimed int64
	returned := false
	defer func() {
		if !returned {
			l.failure.CompareAndSwap(nil, &failure{recover()})
			for i := range l.shares {
				claimed += int64(l.shares[i].drop())
			}
		}
		l.drained.Store(true)
		l.finish(claimed)
	}()
	body, shares := l.body, l.shares
	for i := range shares {
		s, front := &shares[(worker+i)%len(shares)], i == 0 || l.ordered
		for task, ok := s.claim(front); ok; task, ok = s.claim(front) {
			claimed++
			body(worker, task)
		}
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
