package storage

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Recipe is a list of the work that filled some new storages, its members. Once it is closed, a
// member that only claims are keeping alive gives up its memory, and the first claim to be opened
// has the work done again.
//
// What is captured is the device's work, not the Go code that asked for it. So a replay has no side
// effects and draws the same random numbers, and since the recipe claims whatever the work read from
// outside, it sees the same values too.
type Recipe struct {
	session *Session
	members []member
	steps   []*step
	present int // members that have not left
	depth   int // how many other recipes a replay may have to run, one inside the next
	closed  bool
}

// maxDepth bounds the nesting of replays, and so the stack: a longer chain keeps a link in memory.
const maxDepth = 16

type member struct {
	storage *Storage // nil once it has left
	dtype   dtype.DType
	length  int
}

type step struct {
	work     work
	actor    Actor
	operands []captured
}

// captured is an operand of a step: a view of a member, or else a claim on something outside.
type captured struct {
	member        int
	layout        *layout.Layout
	claim         *Claim
	reads, writes bool
}

// Capture starts a recipe, of which all new storages become members. It returns nil if one is
// capturing already: that one covers the same work.
func (s *Session) Capture() *Recipe {
	if s.recipe != nil {
		return nil
	}
	s.recipe = &Recipe{session: s}
	return s.recipe
}

// Pause stops the capture until resume is called. No member may be written meanwhile.
func (s *Session) Pause() (resume func()) {
	recipe := s.recipe
	s.recipe = nil
	return func() { s.recipe = recipe }
}

// Close ends the capture. Members that have a handle now are results. If keepResults is set they
// leave the recipe, and keep their memory for good; otherwise they give it up with their last handle.
func (t *Recipe) Close(keepResults bool) {
	if t == nil {
		return
	}
	t.session.recipe, t.closed = nil, true
	for _, m := range t.members {
		switch st := m.storage; {
		case st == nil:
		case keepResults && st.handles > 0:
			st.leaveRecipe()
		default:
			st.settleMemory()
		}
	}
	t.releaseIfIdle()
}

// Keep takes st off its closed recipe, unless it has given up its memory already.
func (st *Storage) Keep() {
	if st.block != nil && st.recipe != nil && st.recipe.closed {
		st.leaveRecipe()
	}
}

func (t *Recipe) enrol(st *Storage) {
	st.recipe, st.member, st.captured = t, len(t.members), true
	t.members = append(t.members, member{st, st.dtype, st.length})
	t.present++
}

func (st *Storage) leaveRecipe() {
	if t := st.recipe; t != nil {
		st.recipe, t.members[st.member].storage = nil, nil
		t.present--
		t.releaseIfIdle()
	}
}

func (t *Recipe) releaseIfIdle() {
	if t.closed && t.present == 0 {
		steps := t.steps
		t.steps = nil
		for _, step := range steps {
			step.release()
		}
	}
}

func (s *step) release() {
	for _, o := range s.operands {
		if o.claim != nil {
			o.claim.Release()
		}
	}
}

// begin returns the step for work that is about to run, or nil if t has no use for it.
func (t *Recipe) begin(w *work, operands []Operand) *step {
	if t == nil {
		return nil
	}
	fillsMember := false
	for _, o := range operands {
		if o.Writes && o.Storage.recipe == t {
			if w.once {
				o.Storage.leaveRecipe()
			}
			fillsMember = !w.once
		}
	}
	if !fillsMember {
		return nil
	}
	s := &step{work: *w, actor: t.session.Actor, operands: make([]captured, len(operands))}
	for i, o := range operands {
		s.operands[i] = captured{member: o.Storage.member, layout: o.Layout, reads: o.Reads, writes: o.Writes}
		if o.Storage.recipe != t {
			t.dependOn(o.Storage)
			s.operands[i].claim = o.Storage.Claim(o.Layout)
			s.operands[i].claim.Always = true
		}
	}
	return s
}

// dependOn notes that a replay will read st, which is no member.
func (t *Recipe) dependOn(st *Storage) {
	switch other := st.recipe; {
	case other == nil:
	case other.depth < maxDepth:
		t.depth = max(t.depth, other.depth+1)
	default:
		st.Keep()
	}
}

// finish keeps a step from begin if its work was done.
func (t *Recipe) finish(s *step, done bool) {
	switch {
	case s == nil:
	case done:
		t.steps = append(t.steps, s)
	default:
		s.release()
	}
}

// replay fills every member that has given up its memory. It skips the steps that none of them needs.
func (t *Recipe) replay() error {
	s := t.session
	defer s.Pause()()
	s.replays++
	defer func(actor Actor) { s.Actor, s.replays = actor, s.replays-1 }(s.Actor)
	steps, lastUse := t.neededSteps()
	twins := make([]*Storage, len(t.members))
	defer func() {
		for _, twin := range twins {
			if twin != nil {
				twin.Release()
			}
		}
	}()
	for _, step := range steps {
		s.Actor = step.actor
		if err := t.repeat(step, twins); err != nil {
			return err
		}
		for _, o := range step.operands {
			if o.claim == nil && lastUse[o.member] == step && twins[o.member] != nil {
				twins[o.member].Release()
				twins[o.member] = nil
			}
		}
	}
	for i, m := range t.members {
		if m.evicted() {
			twin, err := t.twin(twins, i)
			if err != nil {
				return err
			}
			m.storage.block, twin.block = twin.block, nil
			s.RecomputedBytes += int64(twin.Bytes())
			if s.observer != nil {
				s.observer.Refilled(m.storage)
			}
			m.storage.leaveRecipe()
		}
	}
	return nil
}

func (m member) evicted() bool { return m.storage != nil && m.storage.block == nil }

// neededSteps returns the steps that lead to the evicted members, and for each other member
// the last of them that uses it.
func (t *Recipe) neededSteps() (steps, lastUse []*step) {
	lastUse = make([]*step, len(t.members))
	needed := func(o captured) bool {
		return o.claim == nil && (lastUse[o.member] != nil || t.members[o.member].evicted())
	}
	for _, step := range slices.Backward(t.steps) {
		if !slices.ContainsFunc(step.operands, func(o captured) bool { return o.writes && needed(o) }) {
			continue
		}
		steps = append(steps, step)
		for _, o := range step.operands {
			if o.claim == nil && !needed(o) {
				lastUse[o.member] = step
			}
		}
	}
	slices.Reverse(steps)
	return steps, lastUse
}

// twin returns the storage that stands in for member i during a replay.
func (t *Recipe) twin(twins []*Storage, i int) (st *Storage, err error) {
	if twins[i] == nil {
		twins[i], err = t.session.New(t.members[i].dtype, t.members[i].length)
	}
	return twins[i], err
}

// repeat runs a step on the twins. A write to anything outside goes to a scratch copy.
func (t *Recipe) repeat(step *step, twins []*Storage) (err error) {
	operands := make([]Operand, len(step.operands))
	for i, o := range step.operands {
		v := View{Layout: o.layout}
		if o.claim == nil {
			if v.Storage, err = t.twin(twins, o.member); err != nil {
				return err
			}
		} else {
			if v.Storage, v.Layout, err = o.claim.Open(); err != nil {
				return err
			}
			defer v.Storage.Release()
			if o.writes && v.Layout.Len() > 0 {
				if v, err = t.session.stage(v); err != nil {
					return err
				}
				defer v.Storage.Release()
			}
		}
		operands[i] = Operand{v, o.reads, o.writes && v.Layout.Len() > 0}
	}
	return t.session.gate(&step.work, operands)
}
