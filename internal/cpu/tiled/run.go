package tiled

import (
	"slices"
	"sync"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

const maxTasks = 256

// grain is the least work that is worth a task, or generated code. Tests lower it.
var grain = 128e3

// plans holds a program's plan for each level.
type plans [isa.Levels]func() *plan

func planOf(p *ir.Program, level isa.Level) *plan {
	return ir.Cached(&p.Compiled, func() *plans {
		var all plans
		for level := range all {
			all[level] = sync.OnceValue(func() *plan { return compile(p, isa.Level(level)) })
		}
		return &all
	})[level]()
}

// job is a launch that is divided into units: the programs that agree along every dimension that is apart.
type job struct {
	*plan
	launch *device.Launch
	most   []int // the lanes in a tile of each range
	large  bool
}

// Run runs a launch whose arguments are in the host's memory. It returns a *device.Fault
// if an index was out of range, or an *ir.Error if a tile would be too large.
func Run(l *device.Launch) error {
	if l.Program.Idle(l.Sizes) {
		return nil
	}
	j := &job{plan: planOf(l.Program, isa.Current()), launch: l}
	if err := j.chooseTiles(); err != nil {
		return err
	}
	units, cost := 1, j.work(j.body)*j.programs()
	for _, g := range j.grid {
		if g.apart {
			units *= layout.CeilDiv(l.Sizes[g.dim], j.stride(g))
		}
	}
	tasks := max(min(units, int(min(cost/grain, maxTasks))), 1)
	j.large = cost >= grain
	machines, faults := make([]*machine, parallel.Workers(tasks)), make([]*device.Fault, tasks)
	first := func(task int) int { return task*(units/tasks) + min(task, units%tasks) }
	parallel.For(len(machines), tasks, func(worker, task int) {
		if machines[worker] == nil {
			machines[worker] = j.start(j)
		}
		m := machines[worker]
		for unit := first(task); unit < first(task+1); unit++ {
			j.runUnit(m, len(j.grid)-1, unit)
		}
		faults[task], m.fault = m.fault, nil
	})
	for _, m := range machines {
		if m != nil {
			m.stop()
		}
	}
	if at := slices.IndexFunc(faults, func(f *device.Fault) bool { return f != nil }); at >= 0 {
		return faults[at]
	}
	return nil
}

// stride returns how many indices of a dimension of the grid one program takes.
func (j *job) stride(g gridDim) int {
	if g.tile == ir.None {
		return 1
	}
	return j.most[g.tile]
}

// runUnit runs the programs of a unit, given their position along the dimensions after the ith.
func (j *job) runUnit(m *machine, i, unit int) {
	if i < 0 {
		m.run(j.body)
		return
	}
	g := j.grid[i]
	size, stride := j.launch.Sizes[g.dim], j.stride(g)
	from, to := 0, size
	if count := layout.CeilDiv(size, stride); g.apart {
		from, unit = unit%count*stride, unit/count
		to = from + 1
	}
	for ; from < to; from += stride {
		if m.position[i] = from; g.source != ir.None {
			m.spans[g.source] = span{from, min(stride, size-from)}
		}
		j.runUnit(m, i-1, unit)
	}
}

// work estimates the cost of running some steps once, in operations on one element.
func (j *job) work(body []*step) (total float64) {
	const overhead, perProduct = 32, 1.0 / 8
	for _, s := range body {
		lanes := 1.0
		for _, r := range s.shape {
			lanes *= float64(j.most[r])
		}
		switch s.kind {
		case kindLoop:
			lanes = float64(layout.CeilDiv(j.launch.Sizes[s.in.Ref], max(j.most[s.source], 1))) * j.work(s.body)
		case kindChain:
			lanes = j.work(s.chain.joined)
		case kindDot:
			lanes *= float64(j.most[s.in.Along]) * perProduct
		}
		total += overhead + lanes
	}
	return total
}
