package tiled

import (
	"slices"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

const (
	maxPrivateTasks = 64
	maxPrivateBytes = 16 << 20
)

// privateSums gives each task its own zeroed copy of the tensors that are added to, so that any programs may run at once.
type privateSums struct {
	tensors []int
	offsets []int // of each in a task's part of memory
	bytes   int   // for one task, or 0 if there are none
	memory  device.Ptr
}

// privateSumsOf lays out the sums of a launch, unless it does more with one of them than add.
func privateSumsOf(l *device.Launch) (p privateSums) {
	for _, in := range l.Program.Instrs {
		if in.Op != ir.OpAtomicAdd || slices.Contains(p.tensors, in.Ref) {
			continue
		}
		view := &l.Args[in.Ref]
		if slices.ContainsFunc(l.Program.Instrs, func(other ir.Instr) bool { return other.Op.IsAccess() && other.Ref == in.Ref && other.Op != in.Op }) {
			return privateSums{}
		}
		p.tensors, p.offsets = append(p.tensors, in.Ref), append(p.offsets, p.bytes)
		p.bytes += layout.RoundUp(view.Len()*view.DType.Size()+1, cacheLine)
	}
	return p
}

func (p *privateSums) at(task, i int) device.Ptr {
	return p.memory + device.Ptr(task*p.bytes+p.offsets[i])
}

// open clears the sums of a task, and returns the launch that adds to them.
func (p *privateSums) open(l *device.Launch, task int) *device.Launch {
	if p.bytes == 0 {
		return l
	}
	clear(tile.Slice[byte](p.at(task, 0), p.bytes))
	own := *l
	own.Args = slices.Clone(l.Args)
	for i, ref := range p.tensors {
		view := &own.Args[ref]
		view.Base, view.Layout = p.at(task, i), layout.RowMajor(view.Shape()...)
	}
	return &own
}

// merge adds the tasks' sums, in order, to the launch's tensors.
func (p *privateSums) merge(l *device.Launch, tasks int) {
	for i, ref := range p.tensors {
		view := &l.Args[ref]
		if view.Len() == 0 {
			continue
		}
		size, add := view.DType.Size(), vec.Find(isa.Current(), ir.OpAdd.String(), vec.Type(view.DType))
		total := vec.Operand{Ptr: p.at(0, i), Lane: size}
		add(&vec.Block{Rows: tasks - 1, N: view.Len(), Dst: total, Src: [3]vec.Operand{total, {Ptr: p.at(1, i), Row: p.bytes, Lane: size}}})
		b := vec.Block{Rows: 1, N: 1}
		for position := range view.Positions {
			b.Dst = vec.Operand{Ptr: view.Base + device.Ptr(position*size), Lane: size}
			b.Src[0], b.Src[1], total = b.Dst, total, from(total, 0, 1)
			add(&b)
		}
	}
}
