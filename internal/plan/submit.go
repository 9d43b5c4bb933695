package plan

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/fusion"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// Routine is work that is written for each device, such as a matrix product. It gets one view for
// each operand, and must depend on nothing else that can change: it may run late, and again.
type Routine func(q device.Queue, views []device.View) error

// Work is a kernel, a pointwise function or a routine.
type Work struct {
	Program  *ir.Program // specialised
	Function *pointwise.Function
	Scalars  []ir.Number
	Routine  Routine
	// Flops counts the arithmetic of a routine.
	Flops float64
	Role  Role
	// Multiplies marks a routine that makes one call, to MatMul.
	Multiplies bool
	// Once marks a routine that must run now and cannot run again, such as Go code with a borrowed slice.
	Once bool
	// Guarded marks work that runs now, and does nothing after a fault that has not been reported.
	// So it writes over the old values of its destinations, and stores no other result.
	Guarded bool
}

// Operand is a view of a variable, with what a piece of work does to it. The layout must not change.
type Operand struct {
	Variable      *Variable
	Layout        *layout.Layout
	Reads, Writes bool
}

// value returns that of the variable, or a blank one like it for an argument that the work never touches.
func (o Operand) value() *Value {
	v := o.Variable.value
	if !o.Reads && !o.Writes {
		return &Value{DType: v.DType, Length: v.Length, blank: true}
	}
	return v
}

// maxTrifles is how many small pieces of work in a row may wait for their operands. They are
// the statistics of a row between two large ops, or else a part of the program that gains nothing by waiting.
const maxTrifles = 16

// survey is what decides how work is run.
type survey struct {
	large  bool // it moves enough memory to be worth planning
	absent bool // an operand is not in memory
	picks  bool // one of those is a large value, of which it may touch only a little
	shared bool // it writes to a cell
	read   bool // a recipe reads what it writes to
}

func (p *Planner) touchesLittle(o Operand) bool {
	return o.Layout.Len()*o.Variable.value.DType.Size() < p.Large
}

// maxPatches is how many small writes a large value may take and still have a recipe. More are the steps of filling a buffer.
const maxPatches = 64

// patches reports whether a small write, such as of a margin or a boundary, is planned for the sake of the value that it goes to.
func (p *Planner) patches(o Operand) bool {
	v := o.Variable.value
	return o.Writes && (v.blank || v.node != nil) && v.patches < maxPatches && o.Variable.born >= p.floor
}

func (p *Planner) survey(w *Work, operands []Operand) (s survey) {
	for _, o := range operands {
		v := o.Variable.value
		large := p.Manages(v)
		// A routine gains nothing by waiting to read what outlasts the step, such as a cache of keys.
		atHand := w.Routine != nil && !o.Writes && v.Buffer != nil && o.Variable.born < p.floor
		s.large = s.large || large && !atHand && (!p.touchesLittle(o) || p.patches(o))
		if v.Buffer == nil && !v.blank {
			s.absent, s.picks = true, s.picks || large
		}
		if o.Writes {
			s.shared, s.read = s.shared || v.shared, s.read || v.users != nil
		}
	}
	return s
}

// Submit runs work that has passed the gate, now or later. It reports whether the destinations count as written.
func (p *Planner) Submit(w *Work, by Actor, operands []Operand) (written bool, err error) {
	p.progress++
	if waits, err := p.postpone(w, by, operands); waits || err != nil {
		return waits, err
	}
	if written, err = p.submit(w, by, operands); !written && p.flushedFor(err) {
		return p.submit(w, by, operands)
	}
	return written, err
}

// flushedFor runs the queued work after an error, if that is for want of the memory which such work may be keeping.
func (p *Planner) flushedFor(err error) bool {
	return wantsMemory(err) && (len(p.queue) > 0 || p.Waiting()) && p.Flush(Memory) == nil
}

func (p *Planner) submit(w *Work, by Actor, operands []Operand) (written bool, err error) {
	s := p.survey(w, operands)
	if s.large || s.absent {
		if err := p.catchUp(w, operands, s); err != nil {
			return false, err
		}
		s = p.survey(w, operands)
	}
	urgent, planned := s.shared || w.Once || w.Guarded, p.Defer && (s.large || s.absent)
	remembered := !urgent && (s.large || planned || p.region != nil)
	if !s.absent && !s.read && !remembered {
		return p.runDirectly(w, by, operands)
	}
	n, err := p.newNode(w, by, operands, planned && w.Routine == nil)
	if err != nil {
		return false, err
	}
	n.inPlace, n.lastTime = urgent, n.lastTime || !remembered
	if planned && !urgent && (n.Program == nil || !n.Program.Checked) {
		return true, p.enqueue(n, operands)
	}
	return p.runNow(n, operands)
}

// catchUp runs the deferred work that new work is better off without.
func (p *Planner) catchUp(w *Work, operands []Operand, s survey) error {
	if s.large {
		if p.trifles = 0; w.Once && p.orphaned > 0 {
			p.orphaned = 0
			return p.Flush(Memory)
		}
		return nil
	}
	if p.trifles++; !s.picks && p.trifles <= maxTrifles {
		return nil
	}
	p.trifles = 0
	for _, o := range operands {
		if !o.Variable.value.blank {
			if err := p.Force(o.Variable, Small); err != nil {
				return err
			}
		}
	}
	return nil
}

// runDirectly is for work that needs no node: all its operands are at hand, and no recipe reads what it overwrites.
func (p *Planner) runDirectly(w *Work, by Actor, operands []Operand) (ran bool, err error) {
	l := p.newLaunch(w, by)
	for _, o := range operands {
		o.Variable.value.locks++
		l.Args = append(l.Args, Arg{o.Variable.value, o.Layout, o.Reads, o.Writes})
	}
	for i := 0; i < len(operands) && err == nil; i++ {
		if v := l.Args[i].Value; v.Buffer == nil {
			v.Buffer, err = p.allocate(v, by)
		}
	}
	if err == nil {
		ran, err = p.host.Execute(l)
	}
	for _, o := range operands {
		v := o.Variable.value
		v.locks, v.used = v.locks-1, p.clock
		if v.blank = v.blank && (!ran || !o.Writes); v.planned && ran && o.Writes {
			p.dropRecipe(v)
		} else if v.planned = v.planned || p.Offload && p.Manages(v); v.planned {
			p.dirty = append(p.dirty, v)
		}
	}
	l.Work = Work{}
	p.tidy()
	return ran, err
}

// partOfAJoin is the share of a value that cheap work must write at least. Less is a step in filling a buffer.
const partOfAJoin = 4

// newNode returns the node for some work, which is not linked to any value yet.
func (p *Planner) newNode(w *Work, by Actor, operands []Operand, fusable bool) (*node, error) {
	n := &node{Work: *w, by: by, seq: p.tick(), operands: make([]operand, len(operands))}
	for i, o := range operands {
		n.operands[i] = operand{node: n, in: o.value(), layout: o.Layout, reads: o.Reads}
	}
	if n.inPass = p.inPass; p.Observer != nil {
		p.Observer.Submitted(Job(n.seq))
	}
	if fusable {
		if err := p.findForm(n); err != nil {
			return nil, err
		}
		n.cheap = n.form.Inlinable()
	}
	// Where the order of atomic adds is not fixed, a second run could give other values.
	n.lastTime = !p.OnHost && n.Program != nil && slices.ContainsFunc(n.Program.Tensors, func(t ir.Tensor) bool { return t.Added })
	for i, o := range operands {
		if !o.Writes {
			continue
		}
		old, made := o.Variable.value, &n.operands[i]
		if j := slices.IndexFunc(operands[:i], func(other Operand) bool { return other.Writes && other.Variable == o.Variable }); j >= 0 {
			made.out = n.operands[j].out
		} else {
			made.out = &Value{DType: old.DType, Length: old.Length, node: n, planned: true, born: n.seq, kept: o.Variable.born < p.floor}
			if n.results++; p.touchesLittle(o) {
				made.out.patches = old.patches + 1
			}
		}
		n.cheap = n.cheap && o.Layout.Len()*partOfAJoin >= old.Length
	}
	if !n.cheap {
		p.demand.note(n)
	}
	return n, nil
}

func (p *Planner) findForm(n *node) (err error) {
	n.form, err = p.formOf(&n.Work, len(n.operands), func(i int) (*Value, *layout.Layout) { return n.operands[i].in, n.operands[i].layout })
	if err != nil {
		return err
	}
	n.Function, n.Program = nil, n.form.Program
	for i := range n.operands {
		n.operands[i].layout = &n.form.Layouts[i]
	}
	return nil
}

// formOf returns the form of a kernel or a pointwise function on so many operands.
func (p *Planner) formOf(w *Work, count int, operand func(i int) (*Value, *layout.Layout)) (_ *fusion.Form, err error) {
	program, layouts, types := w.Program, p.layouts[:0], make([]dtype.DType, 0, few)
	for i := range count {
		v, l := operand(i)
		layouts, types = append(layouts, *l), append(types, v.DType)
	}
	if p.layouts = layouts; w.Function != nil {
		fitted := make([]*layout.Layout, 0, few)
		for i := range layouts {
			fitted = append(fitted, &layouts[i])
		}
		if program, err = w.Function.Fit(fitted, types, w.Scalars); err != nil {
			return nil, err
		}
	}
	return fusion.FormOf(program, layouts), nil
}

// overwrites reports whether nothing is left or read of what operand i showed.
func (n *node) overwrites(i int) bool {
	o := &n.operands[i]
	if o.out == nil || o.reads || o.layout.Len() != o.out.Length {
		return false
	}
	if n.form != nil {
		return n.form.Overwrites(i)
	}
	return n.Program == nil
}

// link makes n the user of its inputs, and its results the values of their variables.
func (p *Planner) link(n *node, operands []Operand, now bool) {
	for i := range n.operands {
		o := &n.operands[i]
		if n.overwrites(i) && !n.Guarded && (!now || o.in.Buffer == nil) {
			o.in = nil
			continue
		}
		o.link()
		p.region.read(o.in)
	}
	for i, o := range operands {
		if x, out := o.Variable, n.operands[i].out; out != nil && x.value != out {
			old := x.value
			old.variable, out.variable, x.value = nil, x, out
			p.propagate(out)
			p.propagate(old)
			p.region.made(out)
		}
	}
	for in := range n.inputs {
		p.noteUse(in)
	}
}

// runNow runs n at its own line. If that fails before anything is written, the variables keep their values.
func (p *Planner) runNow(n *node, operands []Operand) (ran bool, err error) {
	ready, why := p.ready(n), Immediate
	olds := make([]*Value, len(operands))
	for i, o := range operands {
		if olds[i] = o.Variable.value; o.Writes && olds[i].shared {
			ready, why = ready && !olds[i].hasQueuedUser(), Param
		}
	}
	p.link(n, operands, true)
	// An old value that n does not read would otherwise end before it is known not to be needed back.
	var unread []*Value
	for i := range n.operands {
		if n.operands[i].in == nil {
			unread = append(unread, olds[i])
		}
	}
	pin := func(delta int32) {
		for i := range n.operands {
			if o := &n.operands[i]; o.out != nil {
				p.hold(o.out, firmly, delta)
			}
		}
		for _, old := range unread {
			p.hold(old, atAll, delta)
		}
	}
	pin(1)
	if !ready {
		err = p.drain(why, len(p.queue))
	}
	if err == nil {
		err = p.compute(n)
	}
	for i, o := range operands {
		if out := n.operands[i].out; out != nil && !n.done {
			out.variable, olds[i].variable, o.Variable.value = nil, o.Variable, olds[i]
			p.propagate(olds[i])
		}
	}
	pin(-1)
	p.tidy()
	return n.done, err
}

// ready reports whether n can run with no other work.
func (p *Planner) ready(n *node) bool {
	for in := range n.inputs {
		if in.Buffer == nil && !in.blank {
			return false
		}
	}
	return true
}
