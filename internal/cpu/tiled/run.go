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

// job is a launch that is divided into units, and those among tasks. With private sums a unit is
// one program, and otherwise the programs that agree along every dimension that is apart.
type job struct {
	*plan
	launch       *device.Launch
	most         []int // the lanes in a tile of each range
	large        bool
	units, tasks int
	private      privateSums
}

// Run runs a launch whose arguments are in the host's memory. It returns a *device.Fault if an index was
// out of range, an *ir.Error if a tile would be too large, or the error from scratch if there is no room for partial sums.
func Run(l *device.Launch, scratch device.Allocator) (err error) {
	if l.Program.Idle(l.Sizes) {
		return nil
	}
	j := &job{plan: planOf(l.Program, isa.Current()), launch: l}
	if err := j.chooseTiles(); err != nil {
		return err
	}
	j.divide()
	if bytes := j.tasks * j.private.bytes; bytes > 0 {
		if j.private.memory, err = scratch.Alloc(bytes); err != nil {
			return err
		}
		defer scratch.Free(j.private.memory, bytes)
	}
	err = j.run()
	j.private.merge(l, j.tasks)
	return err
}

func (j *job) divide() {
	programs := j.programs()
	cost := j.work(j.body) * programs
	j.units, j.large = 1, cost >= grain
	for _, g := range j.grid {
		if g.apart {
			j.units *= layout.CeilDiv(j.launch.Sizes[g.dim], j.stride(g))
		}
	}
	wanted := int(min(cost/grain, programs, maxTasks))
	if j.tasks = max(min(j.units, wanted), 1); j.tasks >= wanted {
		return
	}
	// Clearing and merging the private sums must be a small part of the work.
	if private := privateSumsOf(j.launch); private.bytes > 0 {
		if tasks := min(wanted, maxPrivateTasks, int(min(cost/4, maxPrivateBytes))/private.bytes); tasks > 2*j.tasks {
			j.units, j.tasks, j.private = int(programs), tasks, private
		}
	}
}

// run returns the fault of the earliest task.
func (j *job) run() error {
	units, tasks := j.units, j.tasks
	machines, faults := make([]*machine, parallel.Workers(tasks)), make([]*device.Fault, tasks)
	first := func(task int) int { return task*(units/tasks) + min(task, units%tasks) }
	parallel.For(len(machines), tasks, func(worker, task int) {
		if machines[worker] == nil {
			machines[worker] = j.start(j)
		}
		m := machines[worker]
		m.launch = j.private.open(j.launch, task)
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
	if count := layout.CeilDiv(size, stride); g.apart || j.private.bytes > 0 {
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
