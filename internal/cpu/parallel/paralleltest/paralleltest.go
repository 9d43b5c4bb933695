// Package paralleltest stages the least favourable schedule of a parallel loop.
package paralleltest

import (
	"runtime"
	"sync"
	"testing"

	"github.com/slate/slate/internal/cpu/parallel"
)

// OccupyHelper leaves two cores until the test ends, and keeps the second busy.
// A loop is then cut for two workers, and its caller has to do both shares.
func OccupyHelper(t *testing.T) {
	before := runtime.GOMAXPROCS(2)
	var started, ended sync.WaitGroup
	started.Add(2)
	ended.Go(func() {
		parallel.For(2, 2, func(_, _ int) {
			started.Done()
			<-t.Context().Done()
		})
	})
	started.Wait()
	t.Cleanup(func() {
		ended.Wait()
		runtime.GOMAXPROCS(before)
	})
}
