package storage

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Tape is a record of the work that filled some new storages, its members. Once it is closed, a
// member that only claims are keeping alive gives up its memory, and the first claim to be opened
// has the work done again.
//
// What is recorded is the device's work, not the Go code that asked for it. So a replay has no side
// effects and draws the same random numbers, and since the tape claims whatever the work read from
// outside, it sees the same values too.
type Tape struct {
	session *Session
	members []member
	steps   []*step
	present int // members that have not left
	depth   int // how many other tapes a replay may have to run, one inside the next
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
	operands []taped
}

// taped is an operand of a step: a view of a member, or else a claim on something outside.
type taped struct {
	member        int
	layout        *layout.Layout
	claim         *Claim
	reads, writes bool
}

// Record starts a tape, of which all new storages become members. It returns nil if one is
// recording already: that one covers the same work.
func (s *Session) Record() *Tape {
	if s.tape != nil {
		return nil
	}
	s.tape = &Tape{session: s}
	return s.tape
}

// Pause stops the recording until resume is called. No member may be written meanwhile.
func (s *Session) Pause() (resume func()) {
	tape := s.tape
	s.tape = nil
	return func() { s.tape = tape }
}

// Close ends the recording. Members that have a handle now are results. If keepResults is set they
// leave the tape, and keep their memory for good; otherwise they give it up with their last handle.
func (t *Tape) Close(keepResults bool) {
	if t == nil {
		return
	}
	t.session.tape, t.closed = nil, true
	for _, m := range t.members {
		switch st := m.storage; {
		case st == nil:
		case keepResults && st.handles > 0:
			st.leaveTape()
		default:
			st.settleMemory()
		}
	}
	t.releaseIfIdle()
}

// Keep takes st off its closed tape, unless it has given up its memory already.
func (st *Storage) Keep() {
	if st.block != nil && st.tape != nil && st.tape.closed {
		st.leaveTape()
	}
}

func (t *Tape) enrol(st *Storage) {
	st.tape, st.member, st.taped = t, len(t.members), true
	t.members = append(t.members, member{st, st.dtype, st.length})
	t.present++
}

func (st *Storage) leaveTape() {
	if t := st.tape; t != nil {
		st.tape, t.members[st.member].storage = nil, nil
		t.present--
		t.releaseIfIdle()
	}
}

func (t *Tape) releaseIfIdle() {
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
func (t *Tape) begin(w *work, operands []Operand) *step {
	if t == nil {
		return nil
	}
	fillsMember := false
	for _, o := range operands {
		if o.Writes && o.Storage.tape == t {
			if w.once {
				o.Storage.leaveTape()
			}
			fillsMember = !w.once
		}
	}
	if !fillsMember {
		return nil
	}
	s := &step{work: *w, actor: t.session.Actor, operands: make([]taped, len(operands))}
	for i, o := range operands {
		s.operands[i] = taped{member: o.Storage.member, layout: o.Layout, reads: o.Reads, writes: o.Writes}
		if o.Storage.tape != t {
			t.dependOn(o.Storage)
			s.operands[i].claim = o.Storage.Claim(o.Layout)
			s.operands[i].claim.Always = true
		}
	}
	return s
}

// dependOn notes that a replay will read st, which is no member.
func (t *Tape) dependOn(st *Storage) {
	switch other := st.tape; {
	case other == nil:
	case other.depth < maxDepth:
		t.depth = max(t.depth, other.depth+1)
	default:
		st.Keep()
	}
}

// finish keeps a step from begin if its work was done.
func (t *Tape) finish(s *step, done bool) {
	switch {
	case s == nil:
	case done:
		t.steps = append(t.steps, s)
	default:
		s.release()
	}
}

// replay fills every member that has given up its memory. It skips the steps that none of them needs.
func (t *Tape) replay() error {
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
			m.storage.leaveTape()
		}
	}
	return nil
}

func (m member) evicted() bool { return m.storage != nil && m.storage.block == nil }

// neededSteps returns the steps that lead to the evicted members, and for each other member
// the last of them that uses it.
func (t *Tape) neededSteps() (steps, lastUse []*step) {
	lastUse = make([]*step, len(t.members))
	needed := func(o taped) bool {
		return o.claim == nil && (lastUse[o.member] != nil || t.members[o.member].evicted())
	}
	for _, step := range slices.Backward(t.steps) {
		if !slices.ContainsFunc(step.operands, func(o taped) bool { return o.writes && needed(o) }) {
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
func (t *Tape) twin(twins []*Storage, i int) (st *Storage, err error) {
	if twins[i] == nil {
		twins[i], err = t.session.New(t.members[i].dtype, t.members[i].length)
	}
	return twins[i], err
}

// repeat runs a step on the twins. A write to anything outside goes to a scratch copy.
func (t *Tape) repeat(step *step, twins []*Storage) (err error) {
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
