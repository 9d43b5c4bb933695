package profile

import (
	"slices"
	"sync"
	"time"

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

	live     map[storage.BlockID]*Buffer
	cells    map[*storage.Cell]*Buffer // the latest contents of each
	foreign  map[*storage.Cell]*Buffer
	claims   map[*storage.Claim]*Hold
	storages int
	touches  int
	refused  []Candidate // since the last reuse or miss

	calls   []*Step // the ops that are running; nil for one that is part of the op outside it
	call    int     // counts the program's own calls
	used    []*Hold // by the present one
	pass    *Pass
	passAt  int    // its place in calls
	inHook  bool   // the backward is at a Param, where only hooks call ops
	library []bool // for each open frame, whether the library opened it

	mu    sync.Mutex
	freed []freed // not yet in the log
}

// Start begins a recording, or returns nil if the session has one. It calls detach when it wants to hear no more.
func Start(s *storage.Session, limit int, detach func()) *Profiler {
	r := &Profiler{
		session: s, limit: limit, detach: detach, began: time.Now(),
		live: map[storage.BlockID]*Buffer{}, claims: map[*storage.Claim]*Hold{},
		cells: map[*storage.Cell]*Buffer{}, foreign: map[*storage.Cell]*Buffer{},
	}
	r.log.Moments = []Moment{{}}
	if r.watch = s.Watch(r); r.watch == nil {
		return nil
	}
	for _, block := range r.watch.Cells {
		r.adopt(block)
	}
	return r
}

// Finish ends the recording, waits for the device's times, and returns the log.
func (r *Profiler) Finish() *Log {
	r.stop()
	log := &r.log
	log.Peak = r.watch.End()
	for i, timer := range r.timers {
		log.Work[i].Duration = timer()
	}
	log.Elapsed = time.Since(r.began)
	r.accountForStart()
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

func (r *Profiler) stop() {
	if r.detach == nil {
		return
	}
	r.watch.Mute()
	r.tick()
	r.detach()
	r.detach = nil
	for _, step := range r.calls {
		r.finishStep(step)
	}
	for _, b := range r.log.Buffers {
		for _, h := range b.open {
			r.keep(h, h.Claim || !h.Waiting)
		}
	}
}

func (r *Profiler) stopIfFull() {
	if len(r.log.Moments) >= r.limit {
		r.log.Cut = true
		r.stop()
	}
}

// tick starts an event, after those of the memory that has been freed since the last.
func (r *Profiler) tick() Tick {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.freed {
		r.bury(f, r.advance())
	}
	r.freed = r.freed[:0]
	return r.advance()
}

func (r *Profiler) advance() Tick {
	r.log.Moments = append(r.log.Moments, Moment{time.Since(r.began), r.step()})
	return r.now()
}

func (r *Profiler) now() Tick { return Tick(len(r.log.Moments) - 1) }

// step returns the step that is running, or nil.
func (r *Profiler) step() *Step {
	for i := len(r.calls) - 1; i >= 0; i-- {
		if r.calls[i] != nil {
			return r.calls[i]
		}
	}
	return nil
}

// actor returns who is at work: the step, so that what a Function does goes by the Function's name.
func (r *Profiler) actor() storage.Actor {
	actor := r.session.Actor
	if step := r.step(); step != nil && !r.session.Replaying() {
		actor.Op, actor.Backward = step.Op, step.Backward
	}
	return actor
}

func (r *Profiler) newStep(phase Phase) *Step {
	step := &Step{Actor: r.session.Actor, Phase: phase, First: r.now(), Start: time.Since(r.began)}
	r.log.Steps = append(r.log.Steps, step)
	return step
}

func (r *Profiler) finishStep(step *Step) {
	if step == nil {
		return
	}
	step.End = time.Since(r.began)
	for i := range step.Touches {
		t := &step.Touches[i]
		t.After, t.Outlived, t.storage = t.storage.Version(), t.Buffer.Died == Never, nil
	}
}

// Begin notes that the session's actor has started.
func (r *Profiler) Begin() {
	var step *Step
	switch {
	case len(r.calls) == 0:
		r.tick()
		r.call++
		step = r.newStep(Forward)
	case r.inHook && len(r.calls) == r.passAt+1:
		step = r.newStep(Update)
	}
	r.calls = append(r.calls, step)
}

// End notes that the op of the last Begin has ended.
func (r *Profiler) End() {
	now, last := r.tick(), len(r.calls)-1
	r.finishStep(r.calls[last])
	if r.calls = r.calls[:last]; last == r.passAt {
		r.pass, r.inHook = nil, false
	}
	if last == 0 {
		for _, h := range r.used {
			h.LastUse.At = now
		}
		r.used, r.refused = r.used[:0], nil
	}
	r.stopIfFull()
}

// Backward notes that the running op is a backward pass.
func (r *Profiler) Backward(retains, recorded, hooked bool) {
	r.pass = &Pass{Site: r.session.Actor.Site, At: r.tick(), Retains: retains, Recorded: recorded, Hooked: hooked}
	r.passAt = len(r.calls) - 1
	r.log.Passes = append(r.log.Passes, r.pass)
	r.step().Phase = Backward
}

// Visit notes that the pass has come to the node of the session's actor.
func (r *Profiler) Visit(isParam bool) {
	r.tick()
	r.finishStep(r.calls[r.passAt])
	r.calls[r.passAt], r.inHook = r.newStep(Backward), isParam
	r.stopIfFull()
}

// Frame notes that its caller opens a frame, which is a Nest or else a Do, until end is called.
func (r *Profiler) Frame(isNest bool) (end func()) {
	const aboveNest = 2
	frame := Frame{Site: site.Here(), Depth: len(r.library), From: r.tick()}
	r.library = append(r.library, site.Library(aboveNest))
	return func() {
		if r.detach == nil {
			return
		}
		r.library, frame.Until = r.library[:frame.Depth], r.tick()
		if isNest && len(r.calls) == 0 {
			r.log.Frames = append(r.log.Frames, frame)
		}
		r.stopIfFull()
	}
}

// Complete notes that the gradient of a Param is complete, so that these cells of it could be emptied.
func (r *Profiler) Complete(cells ...*storage.Cell) {
	now := r.tick()
	for _, c := range cells {
		if b := r.cells[c]; b != nil && b.Died == Never {
			b.complete = now
			b.completions++
		}
	}
}
