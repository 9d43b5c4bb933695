package profile

import (
	"cmp"
	"slices"

	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// origin is who asked for a job.
type origin struct {
	step  *Step
	actor storage.Actor
	phase Phase
}

// launch is a job that is running, with those that are fused into it.
type launch struct {
	origin
	fused  []storage.Actor
	kernel string // the name of the one that computes those
	depth  int    // of calls when it started
}

// here returns the origin of work that is asked for now. Between ops its step is nil.
func (p *Profiler) here() origin {
	o := origin{step: p.step(), actor: p.actor()}
	if p.session.Updating() {
		o.phase = Update
	} else if o.step != nil {
		o.phase = o.step.Phase
	}
	return o
}

// running returns who the device is working for. An op that a routine calls works for itself.
func (p *Profiler) running() launch {
	if last := len(p.launches) - 1; last >= 0 && p.launches[last].depth == len(p.calls) {
		return p.launches[last]
	}
	return launch{origin: p.here()}
}

// originOf makes one up from by for a job that is older than the profile.
func (p *Profiler) originOf(job plan.Job, by storage.Actor) origin {
	if o := p.origins[job]; o.step != nil {
		return o
	}
	return origin{step: &Step{Actor: by}, actor: by}
}

// Submitted implements plan.Observer.
func (p *Profiler) Submitted(job plan.Job) { p.origins[job] = p.here() }

// Started implements plan.Observer.
func (p *Profiler) Started(l *plan.Launch, jobs []plan.Job) {
	run := launch{origin: p.originOf(jobs[0], l.By), depth: len(p.calls)}
	if len(jobs) > 1 {
		run.kernel = l.Program.Name
		by := append([]storage.Actor{l.By}, l.Fused...)
		for _, job := range slices.Sorted(slices.Values(jobs)) {
			run.fused = append(run.fused, p.originOf(job, by[slices.Index(jobs, job)]).actor)
		}
	}
	p.logFrees()
	if l.Repeat {
		run.phase = Recompute
	} else {
		p.latest = run.step
	}
	p.launches = append(p.launches, run)
	p.noteOperands(l, run.step, run.phase == Backward || l.Repeat && p.pass != nil)
}

func (p *Profiler) noteOperands(l *plan.Launch, step *Step, forBackward bool) {
	var bytes int64
	for i, arg := range l.Args {
		v := arg.Value
		if b := p.live[storage.BlockOf(v)]; b != nil && arg.Reads {
			b.needed, b.readBack = p.now(), b.readBack || forBackward && !b.Maker.Backward
			if last := len(b.readers) - 1; !b.Param && (last < 0 || b.readers[last] != step) {
				b.readers = append(b.readers, step)
			}
		}
		if p.session.Manages(v) && !slices.ContainsFunc(l.Args[:i], func(other plan.Arg) bool { return other.Value == v }) {
			bytes += int64(v.Length * v.DType.Size())
		}
	}
	p.log.widestLaunch = max(p.log.widestLaunch, bytes)
}

// Ended implements plan.Observer.
func (p *Profiler) Ended() { p.launches = p.launches[:len(p.launches)-1] }

// Stored implements plan.Observer.
func (p *Profiler) Stored(v *plan.Value, job plan.Job, again bool) {
	b, old := p.place(v, storage.BlockOf(v))
	if b == nil {
		return
	}
	b.planned = b.planned || p.evictable(v)
	by := p.originOf(job, b.Maker)
	if v.HasRecipe() && !again {
		by.step.results = append(by.step.results, b)
	}
	if old != nil && old.Storage != b.Storage {
		p.log.PlannedReuses = append(p.log.PlannedReuses, Reuse{by.step, old, b})
	}
	if again {
		p.log.Recomputed = append(p.log.Recomputed, Traffic{by.actor, b})
	}
}

// Snapshotted implements plan.Observer.
func (p *Profiler) Snapshotted(twin, v *plan.Value) {
	b := p.live[storage.BlockOf(twin)]
	if b == nil {
		return
	}
	if of := p.live[storage.BlockOf(v)]; of != nil && of.Bytes == b.Bytes {
		b.Shape = of.Shape
	}
	p.log.Snapshots = append(p.log.Snapshots, Traffic{p.running().actor, b})
}

// Offloaded implements storage.Observer.
func (p *Profiler) Offloaded(v *plan.Value, block storage.Block) {
	b := p.live[block.ID]
	if b == nil {
		b = p.adopt(block)
	}
	p.values[v], p.log.Offloaded = b, append(p.log.Offloaded, Traffic{b.Maker, b})
}

// Cut implements storage.Observer.
func (p *Profiler) Cut(why plan.Reason, queued int) {
	by := storage.Actor{Site: site.Here()}
	if len(p.calls) > 0 {
		by = cmp.Or(p.passStep, p.step()).Actor
	}
	p.log.Stretches = append(p.log.Stretches, Stretch{why, by, queued, p.leaving})
}

// Leave notes that the recorded work has returned.
func (p *Profiler) Leave() { p.leaving = true }
