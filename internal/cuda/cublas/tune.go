package cublas

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/files"
)

const (
	// A smaller product takes little longer than its launch, whatever the algorithm.
	minTunedOperations = 1 << 32
	maxCandidates      = 8

	// Each candidate is timed in several rounds, over enough runs to hide the launches.
	rounds     = 3
	sampleTime = 300 * time.Microsecond
	// A candidate displaces one that the library ranks higher only if it is faster by more than noise.
	margin = 0.98
	// Long products of half types hold Hopper at its limit of power, which a trial is too short to reach. Large tiles
	// read their factors the fewest times, and there take about this share of the time that a trial makes out.
	largeTileShare, longOperations = 0.92, 1 << 36

	// No more timing starts once a problem, or all of a process's problems, have taken this long.
	problemBudget = 250 * time.Millisecond
	processBudget = 5 * time.Second
	// A product that accumulates is timed with so small a factor that the real one, which follows, rounds all trace of it away.
	negligible = 0x1p-100

	choices files.Cache = "cublaslt"
)

var pauses atomic.Int32

// PauseTuning gives each new product the library's first algorithm, until resume is called. It is for work whose shapes
// keep changing, where timing the candidates would stall every step and never repay it.
func PauseTuning() (resume func()) {
	pauses.Add(1)
	return func() { pauses.Add(-1) }
}

// choose sets p's algorithm: for a large product the fastest, and else the library's first.
func (h *Handle) choose(p *plan, args arguments, scratch device.Allocator) error {
	limit, key := 1, ""
	repeatable := !p.accumulates || args.bias == 0
	if p.operations() >= minTunedOperations && repeatable && pauses.Load() == 0 {
		key = fmt.Sprintf("%s%+v, rivals: %t", h.identity, p.problem, h.ctx.Rivals.Load() > 0)
		if h.recall(p, key) {
			return nil
		}
		if h.tuning < processBudget {
			limit = maxCandidates
		}
	}
	candidates, err := h.candidates(p, limit)
	if err != nil {
		return err
	}
	p.choice = candidates[0]
	room := max(h.room(), p.choice.workspace)
	if candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.workspace > room }); len(candidates) == 1 {
		return nil
	}
	if best, ok := h.tune(p, candidates, args, scratch); ok {
		p.choice = best
		encoded, _ := binary.Append(nil, binary.LittleEndian, kept{best.algorithm, int64(best.workspace)}) // a fixed size cannot fail
		choices.Put(key, encoded)
	}
	return nil
}

// kept is a choice as it lies on disk.
type kept struct {
	Algorithm [8]uint64
	Workspace int64
}

// recall sets p's algorithm to the one on disk, if the library still accepts it.
func (h *Handle) recall(p *plan, key string) bool {
	encoded, _ := choices.Get(key)
	var choice kept
	if _, err := binary.Decode(encoded, binary.LittleEndian, &choice); err != nil {
		return false
	}
	err := call(&checkAlgorithm, h.handle, p.operation, p.layouts[0], p.layouts[1], p.layouts[2], p.layouts[2],
		uintptr(unsafe.Pointer(&choice.Algorithm)), uintptr(unsafe.Pointer(&p.choice)))
	if p.choice.algorithm = choice.Algorithm; choice.Workspace == 0 {
		p.choice.workspace = 0 // the library counts what it would like
	}
	return err == nil
}

// tune times the candidates on the caller's operands, and gives up if their workspace is not to be had.
// A result that is only written is its own scratch, since the real product follows.
func (h *Handle) tune(p *plan, candidates []candidate, args arguments, scratch device.Allocator) (best candidate, ok bool) {
	if p.accumulates {
		args.alpha, args.beta = args.alpha*negligible, 1
	}
	largest := slices.MaxFunc(candidates, func(a, b candidate) int { return a.workspace - b.workspace })
	var i int
	err := arena.Borrow(scratch, largest.workspace, func(workspace device.Ptr) error {
		if err := h.ctx.Sync(); err != nil {
			return err
		}
		start := time.Now()
		i, ok = fastest(h.sustained(p, candidates, h.race(p, candidates, args, workspace, start.Add(problemBudget))))
		h.tuning += time.Since(start)
		return nil
	})
	return candidates[i], ok && err == nil
}

// untimed is the time of a candidate that failed or had no turn.
const untimed = time.Duration(math.MaxInt64)

// race returns the best time of each candidate. They take turns, so that all meet the same clocks.
func (h *Handle) race(p *plan, candidates []candidate, args arguments, workspace device.Ptr, deadline time.Time) []time.Duration {
	sample := func(i, runs int) *driver.Stopwatch {
		return h.ctx.Time(func() error {
			words := new(p.words(&candidates[i], args, workspace))
			for range runs {
				if err := p.multiply(h.ctx.Stream(), words[:]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	times := make([]time.Duration, len(candidates))
	for i := range times {
		times[i] = untimed
	}
	// The first run of an algorithm loads its kernel, and is not timed.
	entrants := 0
	for ; entrants < len(candidates) && (entrants < 2 || time.Now().Before(deadline)); entrants++ {
		_, _ = sample(entrants, 1).Read()
	}
	once, err := sample(0, 1).Read()
	if err != nil {
		return times
	}
	runs := 1 + int(sampleTime/max(once, 10*time.Microsecond))
	for round := 0; round < rounds && (round == 0 || time.Now().Before(deadline)); round++ {
		watches := make([]*driver.Stopwatch, entrants)
		for i := range watches {
			watches[i] = sample(i, runs)
		}
		for i, watch := range watches {
			if elapsed, err := watch.Read(); err == nil {
				times[i] = min(times[i], elapsed)
			}
		}
	}
	return times
}

// sustained turns the times of a trial into those to be expected of a long run.
func (h *Handle) sustained(p *plan, candidates []candidate, times []time.Duration) []time.Duration {
	if h.ctx.Capability() != 90 || p.a.dtype.Size() != 2 || p.operations() < longOperations {
		return times
	}
	for i := range times {
		if times[i] != untimed && candidates[i].hasLargeTiles() {
			times[i] = time.Duration(float64(times[i]) * largeTileShare)
		}
	}
	return times
}

// fastest picks from times that are in the library's order of rank.
func fastest(times []time.Duration) (best int, ok bool) {
	for i, t := range times {
		if float64(t) < margin*float64(times[best]) {
			best = i
		}
	}
	return best, times[best] != untimed
}
