package cudnn

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/slate/slate/internal/files"
)

// Building a plan compiles its kernels, so plans are kept on disk. The name's number
// must rise when the graphs or their ports change.
const savedPlans files.Cache = "cudnn-1"

// plan is a problem's compiled kernels, or the reason why there are none.
type plan struct {
	builder
	descriptor descriptor
	workspace  int
	ports      []port
	refusal    error
	scalars    [ports - portScale]float32 // where the library reads them during a run
}

// entered returns a function that calls build with the context current.
func (h *Handle) entered(build func() *plan) func() (*plan, error) {
	return func() (p *plan, err error) {
		err = h.ctx.Do(func() error {
			p = build()
			return nil
		})
		return p, err
	}
}

// newPlan never fails: a refusal is kept, since finding it again would be as slow.
func (h *Handle) newPlan(problem *problem) *plan {
	p := &plan{ports: problem.ports()}
	key := fmt.Sprintln(h.info.Version, getCudartVersion.Call(), h.ctx.Name, h.ctx.Multiprocessors, *problem)
	if saved, ok := savedPlans.Get(key); ok {
		if p.finish(h, attribute{planJSON, char(0).attributeType(), len(saved), unsafe.Pointer(unsafe.SliceData(saved))}) == nil {
			return p
		}
	}
	if err := h.compile(p, problem); err != nil {
		p.refusal = fmt.Errorf("%w: %w", ErrNoPlan, err)
	} else if text, err := p.serialize(); err == nil {
		savedPlans.Put(key, text)
	}
	return p
}

// compile finishes p with the first engine that builds, in the order in which the library ranks them.
func (h *Handle) compile(p *plan, problem *problem) error {
	const maxEngines = 8
	g := newAttentionGraph(problem)
	whole := g.build(kindGraph, with(graphHandle, handle(h.handle)), with(graphOperations, g.operations...))
	heuristic := g.build(kindHeuristic, with(heuristicGraph, whole), with(heuristicModeOf, heuristicA))
	configs := make([]descriptor, maxEngines)
	for i := range configs {
		configs[i] = g.blank(kindEngineConfig)
	}
	count, err := 0, g.err
	if err == nil {
		count, err = read(heuristic, heuristicResults, configs)
	}
	if err == nil {
		err = errors.New("no engine matches the graph")
		for _, config := range configs[:min(count, maxEngines)] {
			if err = p.finish(h, with(planEngineConfig, config)); err == nil {
				p.owned = append(g.owned, p.owned...) // the plan refers to them
				return nil
			}
		}
	}
	g.free()
	return err
}

// finish builds p from an engine or from saved text. If that fails, p can be tried again.
func (p *plan) finish(h *Handle, source attribute) error {
	p.descriptor = p.build(kindPlan, with(planHandle, handle(h.handle)), source)
	workspace, err := make([]integer, 1), p.err
	if err == nil {
		_, err = read(p.descriptor, planWorkspace, workspace)
	}
	if err != nil {
		p.free()
	}
	p.workspace = int(workspace[0])
	return err
}

func (p *plan) serialize() ([]byte, error) {
	size, err := read[char](p.descriptor, planJSON, nil)
	if err != nil {
		return nil, err
	}
	text := make([]char, size)
	_, err = read(p.descriptor, planJSON, text)
	return unsafe.Slice((*byte)(unsafe.SliceData(text)), size), err
}

func (h *Handle) free(p *plan) {
	// The plan's kernels go with it, so their launches must be over. A broken GPU runs none.
	_ = h.ctx.Do(func() error {
		defer p.free()
		return h.ctx.Sync()
	})
}
