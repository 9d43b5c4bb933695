package cudnn

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/files"
)

type (
	numericalNote int32
	behaviorNote  int32
)

func (numericalNote) attributeType() uintptr { return 11 }
func (behaviorNote) attributeType() uintptr  { return 19 }

const (
	kindEngine kind = 2

	configEngine    attributeName = 300
	engineNumerics  attributeName = 1303
	engineBehaviors attributeName = 1305

	heuristicFallback heuristicMode = 2

	usesTensorCores  numericalNote = 0
	narrowsInputs    numericalNote = 1
	narrowsSums      numericalNote = 2
	usesFFT          numericalNote = 3
	nondeterministic numericalNote = 4
	usesWinograd     numericalNote = 5

	compilesAtRunTime behaviorNote = 0
)

const (
	// A smaller convolution takes little longer than its launch, whatever the engine.
	minTunedMultiplyAdds = 1 << 26
	maxCandidates        = 10
	// No more timing starts once all of a process's convolutions have taken this long.
	tuningBudget = 15 * time.Second

	// savedEngines holds the place of each choice among the engines that the library offers.
	savedEngines files.Cache = "cudnn-convolution-1"
)

// chooseEngine plans a large convolution with the fastest of the library's first few engines, and a small one with its first.
// It times them on the caller's operands: the result is only written, and the real pass follows.
func (h *Handle) chooseEngine(c *convolution, addresses []address, scratch device.Allocator) *plan {
	var b builder
	configs := h.engines(&b, c)
	key := fmt.Sprintln(h.info.Version, getCudartVersion.Call(), h.ctx.Name, h.ctx.Multiprocessors, *c)
	wanted := 1
	if c.multiplyAdds() >= minTunedMultiplyAdds {
		saved, _ := savedEngines.Get(key)
		if i, err := strconv.Atoi(string(saved)); err == nil && i >= 0 && i < len(configs) {
			configs = configs[i:]
		} else if h.tuning < tuningBudget {
			wanted = maxCandidates
		}
	}
	start := time.Now()
	var candidates []*plan
	var places []int
	for i := 0; i < len(configs) && len(candidates) < wanted; i++ {
		p := &plan{}
		if p.finish(h, with(planEngineConfig, configs[i])) == nil && p.workspace <= c.workspaceLimit() {
			candidates, places = append(candidates, p), append(places, i)
		} else {
			p.free()
		}
	}
	if len(candidates) == 0 {
		b.free()
		return &plan{refusal: ErrNoEngine}
	}
	best := 0
	if len(candidates) > 1 {
		largest := slices.MaxFunc(candidates, func(a, b *plan) int { return a.workspace - b.workspace })
		// Without the memory to time them, the first will do.
		_ = arena.Borrow(scratch, largest.workspace, func(workspace device.Ptr) error {
			var timed bool
			if best, timed = h.fastest(candidates, addresses, workspace); timed {
				savedEngines.Put(key, []byte(strconv.Itoa(places[best])))
			}
			return nil
		})
		h.tuning += time.Since(start)
	}
	p := candidates[best]
	for _, other := range slices.Delete(candidates, best, best+1) {
		h.free(other)
	}
	p.owned = append(b.owned, p.owned...) // the plan refers to them
	return p
}

// engines returns the configurations that keep the device's contract, in the library's order of rank.
// Those that it must compile come last.
func (h *Handle) engines(b *builder, c *convolution) []descriptor {
	const most = 32
	whole := b.build(kindGraph, with(graphHandle, handle(h.handle)), with(graphOperations, c.operation(b)))
	var ready, compiled []descriptor
	for _, mode := range []heuristicMode{heuristicA, heuristicFallback} {
		if b.err != nil || len(ready) >= maxCandidates {
			break
		}
		heuristic := b.build(kindHeuristic, with(heuristicGraph, whole), with(heuristicModeOf, mode))
		configs := make([]descriptor, most)
		for i := range configs {
			configs[i] = b.blank(kindEngineConfig)
		}
		count, err := 0, b.err
		if err == nil {
			count, err = read(heuristic, heuristicResults, configs)
		}
		if b.err = nil; err != nil {
			continue
		}
		for _, config := range configs[:min(count, most)] {
			switch numerics, behaviors, err := notesOf(config); {
			case err != nil || slices.ContainsFunc(numerics, c.refuses):
			case slices.Contains(behaviors, compilesAtRunTime):
				compiled = append(compiled, config)
			default:
				ready = append(ready, config)
			}
		}
	}
	return append(ready, compiled...)
}

// refuses reports whether an engine with the note would lose precision, or could give a pass that is run again other values.
func (c *convolution) refuses(note numericalNote) bool {
	return note == usesTensorCores && c.element == dtype.Float32 ||
		slices.Contains([]numericalNote{narrowsInputs, narrowsSums, usesFFT, nondeterministic, usesWinograd}, note)
}

func notesOf(config descriptor) ([]numericalNote, []behaviorNote, error) {
	const most = 16
	var b builder
	defer b.free()
	engine := []descriptor{b.blank(kindEngine)}
	if b.err != nil {
		return nil, nil, b.err
	}
	if _, err := read(config, configEngine, engine); err != nil {
		return nil, nil, err
	}
	numerics, behaviors := make([]numericalNote, most), make([]behaviorNote, most)
	n, err := read(engine[0], engineNumerics, numerics)
	if err != nil {
		return nil, nil, err
	}
	m, err := read(engine[0], engineBehaviors, behaviors)
	return numerics[:min(n, most)], behaviors[:min(m, most)], err
}

// fastest times candidates in turns, so that all meet the same clocks.
func (h *Handle) fastest(candidates []*plan, addresses []address, workspace device.Ptr) (best int, timed bool) {
	// One displaces another that the library ranks higher only if it is faster by more than noise.
	const rounds, runs, margin, hopeless = 3, 4, 0.98, 2
	times := make([]time.Duration, len(candidates)) // 0 for one that failed
	for round := -1; round < rounds; round++ {      // an engine's first run loads its kernels
		for i, p := range candidates {
			if round >= 0 && times[i] == 0 || round > 0 && times[i] > hopeless*times[best] {
				continue
			}
			if took := h.sample(p, addresses, workspace, runs); round <= 0 || took < times[i] {
				times[i] = took
			}
		}
		best = 0
		for i, t := range times {
			if t > 0 && (times[best] == 0 || float64(t) < margin*float64(times[best])) {
				best = i
			}
		}
	}
	return best, times[best] > 0
}

// sample returns the time of so many runs of a plan, or 0 if one failed.
func (h *Handle) sample(p *plan, addresses []address, workspace device.Ptr, runs int) time.Duration {
	took, _ := h.ctx.Time(func() (err error) {
		for i := 0; i < runs && err == nil; i++ {
			err = h.convolve(p, addresses, workspace)
		}
		return err
	}).Read()
	return took
}
