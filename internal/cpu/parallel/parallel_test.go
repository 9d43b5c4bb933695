package parallel

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func useCores(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func TestEveryTaskRunsOnceOnAWorkerOfItsOwn(t *testing.T) {
	for _, cores := range []int{1, 16, 3} {
		useCores(t, cores)
		for tasks := range 70 {
			workers := Workers(tasks)
			if workers != max(1, min(cores, tasks)) {
				t.Fatalf("%d workers for %d tasks on %d cores", workers, tasks, cores)
			}
			runs, busy := make([]int, tasks), make([]atomic.Bool, workers)
			For(workers, tasks, func(worker, task int) {
				if busy[worker].Swap(true) {
					t.Errorf("worker %d runs two tasks at once", worker)
				}
				runs[task]++
				runtime.Gosched()
				busy[worker].Store(false)
			})
			for task, n := range runs {
				if n != 1 {
					t.Fatalf("task %d of %d ran %d times", task, tasks, n)
				}
			}
		}
	}
}

// together runs body on that many workers at once: no task goes on until all have started.
func together(workers int, body func(worker int)) {
	var started sync.WaitGroup
	started.Add(workers)
	For(workers, workers, func(worker, _ int) {
		started.Done()
		started.Wait()
		body(worker)
	})
}

// Worker 1 is held up in its first task, so worker 0 must do all the others.
func TestAWorkerDoesItsShareAndThenTakesFromTheEndOfAnother(t *testing.T) {
	useCores(t, 2)
	var order [2][]int
	started, done := make(chan struct{}), make(chan struct{})
	For(2, 8, func(worker, task int) {
		order[worker] = append(order[worker], task)
		switch task {
		case 0:
			<-started
		case 4:
			close(started)
			<-done
		case 5:
			close(done)
		}
	})
	if !slices.Equal(order[0], []int{0, 1, 2, 3, 7, 6, 5}) || !slices.Equal(order[1], []int{4}) {
		t.Errorf("the workers ran %v", order)
	}
}

func TestAllCoresJoinAndThenSleep(t *testing.T) {
	useCores(t, 16)
	for range 3 {
		together(16, func(int) {})
		for deadline := time.Now().Add(30 * time.Second); helpers.awake.Load() > 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d idle helpers are still awake", helpers.awake.Load())
			}
		}
	}
}

func TestLoopsNestAndRunSideBySide(t *testing.T) {
	useCores(t, 4)
	var total atomic.Int64
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			For(Workers(10), 10, func(_, _ int) {
				For(Workers(10), 10, func(_, task int) { total.Add(int64(task)) })
			})
		})
	}
	callers.Wait()
	if got := total.Load(); got != 20*10*45 {
		t.Errorf("the sum is %d", got)
	}
}

func TestPanicReachesTheCallerAfterOtherTasksEnd(t *testing.T) {
	useCores(t, 2)
	for culprit := range 2 {
		ended := false
		func() {
			defer func() {
				if got := recover(); got != "broken" || !ended {
					t.Errorf("worker %d: recovered %v; the other task ended: %v", culprit, got, ended)
				}
			}()
			together(2, func(worker int) {
				if worker == culprit {
					panic("broken")
				}
				time.Sleep(2 * time.Millisecond)
				ended = true
			})
		}()
	}
}

func TestGoexitEndsTheCaller(t *testing.T) {
	useCores(t, 2)
	for culprit := range 2 {
		var caller sync.WaitGroup
		caller.Go(func() {
			together(2, func(worker int) {
				if worker == culprit {
					runtime.Goexit()
				}
			})
			t.Errorf("For returned though worker %d never finished", culprit)
		})
		caller.Wait()
	}
}

func TestTasksMayAwaitEarlierOnes(t *testing.T) {
	useCores(t, 4)
	var turn atomic.Int64
	var order []int
	InOrder(4, 20, func(_, task int) {
		Await(func() bool { return turn.Load() == int64(task) })
		time.Sleep(2 * spinTime)
		order = append(order, task)
		turn.Add(1)
	})
	if len(order) != 20 || !slices.IsSorted(order) {
		t.Errorf("the tasks ran in the order %v", order)
	}
}
