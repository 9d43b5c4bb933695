package storage

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// Routine is work that is written for each device, such as a matrix product. It gets one view for
// each operand, and must depend on nothing else that can change: a recipe may run it again.
type Routine func(q device.Queue, views []device.View) error

// work is what the gate runs: a kernel, a pointwise function or a routine.
type work struct {
	program  *ir.Program // specialised
	function *pointwise.Function
	scalars  []ir.Number
	routine  Routine
	// once marks a routine that cannot be run again, such as Go code with a borrowed slice.
	once bool
}

func (w *work) mayAlias(source, destination int) bool {
	return w.function != nil || w.program != nil && w.program.MayAlias(source, destination)
}

// few is the number of operands that need no allocation.
const few = 8

// Launch runs a kernel. The caller has checked that the shapes of args fit it.
func (s *Session) Launch(p *ir.Program, scalars []ir.Number, args []View) error {
	operands, types := make([]Operand, 0, few), make([]dtype.DType, 0, few)
	for i, arg := range args {
		t := &p.Tensors[i]
		operands = append(operands, Operand{arg, t.Loaded || t.Added, t.Written()})
		types = append(types, arg.Storage.dtype)
	}
	typed, err := p.Specialize(types, scalars)
	if err != nil {
		return err
	}
	if err := s.checkBounds(typed, args); err != nil {
		return err
	}
	return s.gate(&work{program: typed, scalars: scalars}, operands)
}

// Map runs a pointwise function. The views are its outputs, of one shape, and then its inputs, which broadcast to it.
func (s *Session) Map(f *pointwise.Function, scalars []ir.Number, views ...View) error {
	p, err := f.Program(1)
	if err != nil {
		return err
	}
	operands := make([]Operand, 0, few)
	for i, v := range views {
		operands = append(operands, Operand{v, p.Tensors[i].Loaded, p.Tensors[i].Stored})
	}
	return s.gate(&work{function: f, scalars: scalars}, operands)
}

// Copy converts and broadcasts src into dst.
func (s *Session) Copy(dst, src View) error { return s.Map(pointwise.Copy, nil, dst, src) }

// Run runs a routine.
func (s *Session) Run(r Routine, operands ...Operand) error {
	return s.gate(&work{routine: r}, operands)
}

// execute gives the work its addresses. It reports whether anything may have been written.
func (s *Session) execute(w *work, operands []Operand) (ran bool, err error) {
	// A routine may call back into the session, which then must not reuse the views.
	views := s.views[:0]
	s.views = nil
	views = slices.Grow(views, len(operands))[:len(operands)]
	for i, o := range operands {
		v := &views[i]
		v.Base, v.DType, v.Layout = o.Storage.address(o.Writes), o.Storage.dtype, *o.Layout
	}
	switch {
	case w.routine != nil:
		err = w.routine(s.queue, views)
		ran = err == nil
	case w.function != nil:
		var p *ir.Program
		if p, err = flatten(w, views); err == nil {
			ran, err = s.start(p, w.scalars, views, operands)
		}
	default:
		ran, err = s.start(w.program, w.scalars, views, operands)
	}
	s.views = views
	return ran, err
}

// flatten gives the views of a pointwise function one shape of as few dimensions as their strides
// allow, in the order of the first output's memory, and returns the kernel for that rank.
func flatten(w *work, views []device.View) (*ir.Program, error) {
	first := &views[0].Layout
	layouts, types := make([]*layout.Layout, 0, few), make([]dtype.DType, 0, few)
	for i := range views {
		l := &views[i].Layout
		if !l.SameShape(first) {
			*l, _ = l.Expand(first.Shape())
		}
		layouts, types = append(layouts, l), append(types, views[i].DType)
	}
	if first.Rank > 1 && !first.Contiguous() {
		order := first.Order()
		for _, l := range layouts {
			*l = l.Permute(order[:l.Rank])
		}
	}
	if first.Rank != 1 || first.Sizes[0] == 1 {
		layout.Coalesce(layouts...)
	}
	p, err := w.function.Program(first.Rank)
	if err != nil {
		return nil, err
	}
	return p.Specialize(types, w.scalars)
}

func (s *Session) start(p *ir.Program, scalars []ir.Number, views []device.View, operands []Operand) (ran bool, err error) {
	l := &s.launch
	l.Program, l.Args, l.Scalars, l.Guarded = p, views, scalars, s.guarded > 0
	l.ID++
	l.Sizes = append(l.Sizes[:0], make([]int, len(p.Dims))...)
	for i := range p.Tensors {
		for axis, dim := range p.Tensors[i].Dims {
			l.Sizes[dim] = views[i].Sizes[axis]
		}
	}
	if !p.Checked {
		err = s.queue.Launch(l)
		return err == nil, err
	}
	return s.startChecked(l, operands)
}
