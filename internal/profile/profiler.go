package profile

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// Limit is how many events a log holds, give or take those of one op.
const Limit = 1 << 19

// Profiler writes a Log. Like its session, it is for one goroutine at a time.
type Profiler struct {
	log     Log
	session *storage.Session
	watch   *storage.Watch
	limit   int
	detach  func() // makes the scope stop calling; nil once it has
	began   time.Time
	timers  []func() time.Duration // one for each of log.Work

	current  map[*storage.Storage]*Buffer
	values   map[*plan.Value]*Buffer // what each that has a recipe looks like
	origins  map[plan.Job]origin
	launches []launch // that are running
	latest   *Step    // whose deferred work ran last, until the program goes on

	live     map[storage.BlockID]*Buffer
	cells    map[*storage.Cell]*Buffer // the latest contents of each
	foreign  map[*storage.Cell]*Buffer
	claims   map[*storage.Claim]*Hold
	storages int
	touches  int
	refused  []Candidate // since the last reuse or miss

	calls    []*Step // the ops that are running; nil for one that is part of the op outside it
	call     int     // counts the program's own calls
	used     []*Hold // by the present one
	pass     *Pass
	passStep *Step  // the call that started it
	passAt   int    // its place in calls
	leaving  bool   // the recorded work has returned
	inHook   bool   // the backward is at a Param, where only hooks call ops
	library  []bool // for each open frame, whether the library opened it

	mu    sync.Mutex
	freed []freed // not yet in the log
}

// Start begins a profile, or returns nil if the session has one. It calls detach when it wants to hear no more.
func Start(s *storage.Session, limit int, detach func()) *Profiler {
	p := &Profiler{
		session: s, limit: limit, detach: detach, began: time.Now(),
		live: map[storage.BlockID]*Buffer{}, claims: map[*storage.Claim]*Hold{},
		cells: map[*storage.Cell]*Buffer{}, foreign: map[*storage.Cell]*Buffer{},
		current: map[*storage.Storage]*Buffer{}, values: map[*plan.Value]*Buffer{}, origins: map[plan.Job]origin{},
	}
	p.log.Moments, p.log.budgeted = []Moment{{}}, s.Budgeted()
	if p.watch = s.Watch(p); p.watch == nil {
		return nil
	}
	for _, block := range p.watch.Cells {
		p.adopt(block)
	}
	return p
}

// Finish ends the profile, waits for the device's times, and returns the log.
func (p *Profiler) Finish() *Log {
	p.stop()
	log := &p.log
	log.Peak = p.watch.End()
	for i, timer := range p.timers {
		log.Work[i].Duration = timer()
	}
	log.Elapsed = time.Since(p.began)
	p.accountForStart()
	log.widenUpdates()
	for _, b := range log.Buffers {
		b.classify()
	}
	return log
}

// widenUpdates counts as part of an update the ops around it that save nothing, such as those that clip gradients.
func (log *Log) widenUpdates() {
	steps := log.Steps
	for from := 1; from < len(steps); from++ {
		until := from
		for until < len(steps) && steps[until].Phase == Forward {
			until++
		}
		run, before := steps[from:until], steps[from-1].Phase
		beside := before == Update || before == Backward && until < len(steps) && steps[until].Phase == Update
		if beside && !slices.ContainsFunc(run, func(s *Step) bool { return s.saves }) {
			for _, s := range run {
				s.Phase = Update
			}
		}
		from = until
	}
	for i, w := range log.Work {
		if w.Phase == Forward {
			log.Work[i].Phase = w.Step.Phase
		}
	}
}

func (p *Profiler) stop() {
	if p.detach == nil {
		return
	}
	p.watch.Mute()
	p.tick()
	p.detach()
	p.detach = nil
	for _, step := range p.calls {
		p.finishStep(step)
	}
	for _, b := range p.log.Buffers {
		for _, h := range b.open {
			p.keep(h, h.Claim || !h.Waiting)
		}
	}
}

func (p *Profiler) stopIfFull() {
	if len(p.log.Moments) >= p.limit {
		p.log.Cut = true
		p.stop()
	}
}

// tick starts an event, after those of the memory that has been freed since the last.
func (p *Profiler) tick() Tick {
	p.logFrees()
	return p.advance()
}

// resume is tick for an event of the program's own, after which the moments are no longer those of deferred work.
func (p *Profiler) resume() Tick {
	p.logFrees()
	p.latest = nil
	return p.advance()
}

func (p *Profiler) logFrees() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.freed {
		p.noteFreed(f, p.advance())
	}
	p.freed = p.freed[:0]
}

func (p *Profiler) advance() Tick {
	p.log.Moments = append(p.log.Moments, Moment{time.Since(p.began), cmp.Or(p.latest, p.step())})
	return p.now()
}

func (p *Profiler) now() Tick { return Tick(len(p.log.Moments) - 1) }

// step returns the step that is running, or nil.
func (p *Profiler) step() *Step {
	for i := len(p.calls) - 1; i >= 0; i-- {
		if p.calls[i] != nil {
			return p.calls[i]
		}
	}
	return nil
}

// actor returns who is at work: the step, so that what a Function does goes by the Function's name.
func (p *Profiler) actor() storage.Actor {
	actor := p.session.Actor
	if step := p.step(); step != nil {
		actor.Op, actor.Backward = step.Op, step.Backward
	}
	return actor
}

func (p *Profiler) newStep(phase Phase) *Step {
	step := &Step{Actor: p.session.Actor, Phase: phase, First: p.now(), Start: time.Since(p.began)}
	p.log.Steps = append(p.log.Steps, step)
	return step
}

func (p *Profiler) finishStep(step *Step) {
	if step == nil {
		return
	}
	step.End = time.Since(p.began)
	for i := range step.Touches {
		t := &step.Touches[i]
		t.After, t.Outlived, t.storage = t.storage.Version(), t.Buffer.Died == Never, nil
	}
}

// Begin notes that the session's actor has started.
func (p *Profiler) Begin() {
	var step *Step
	switch {
	case len(p.calls) == 0:
		p.resume()
		p.call++
		step = p.newStep(Forward)
	case p.inHook && len(p.calls) == p.passAt+1:
		step = p.newStep(Update)
	}
	p.calls = append(p.calls, step)
}

// End notes that the op of the last Begin has ended.
func (p *Profiler) End() {
	now, last := p.resume(), len(p.calls)-1
	p.finishStep(p.calls[last])
	if p.calls = p.calls[:last]; last == p.passAt {
		p.pass, p.passStep, p.inHook = nil, nil, false
	}
	if last == 0 {
		for _, h := range p.used {
			h.LastUse.At = now
		}
		p.used, p.refused = p.used[:0], nil
	}
	p.stopIfFull()
}

// Backward notes that the running op is a backward pass.
func (p *Profiler) Backward(retains, createsGraph, hooked bool) {
	p.pass = &Pass{Site: p.session.Actor.Site, At: p.tick(), Retains: retains, CreatesGraph: createsGraph, Hooked: hooked}
	p.passAt, p.passStep = len(p.calls)-1, p.step()
	p.log.Passes = append(p.log.Passes, p.pass)
	p.step().Phase = Backward
}

// Visit notes that the pass has come to the node of the session's actor.
func (p *Profiler) Visit(isParam bool) {
	p.resume()
	p.finishStep(p.calls[p.passAt])
	p.calls[p.passAt], p.inHook = p.newStep(Backward), isParam
	p.stopIfFull()
}

// Frame notes that its caller opens a frame, which is a Nest or else a Do, until end is called.
func (p *Profiler) Frame(isNest bool) (end func()) {
	const aboveNest = 2
	frame := Frame{Site: site.Here(), Depth: len(p.library), From: p.tick()}
	p.library = append(p.library, site.Library(aboveNest))
	return func() {
		if p.detach == nil {
			return
		}
		p.library, frame.Until = p.library[:frame.Depth], p.tick()
		if isNest && len(p.calls) == 0 {
			p.log.Frames = append(p.log.Frames, frame)
		}
		p.stopIfFull()
	}
}

// Complete notes that the gradient of a Param is complete, so that these cells of it could be emptied.
func (p *Profiler) Complete(cells ...*storage.Cell) {
	now := p.tick()
	for _, c := range cells {
		if b := p.cells[c]; b != nil && b.Died == Never {
			b.complete = now
			b.completions++
		}
	}
}
