package codegen

import (
	"slices"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// An epilogue has few registers, so these bound its tensors and its instructions for each lane.
const maxEpilogueTensors, maxEpilogueWork = 10, 64

// Epilogue is all that the source of a product depends on, beside the program that is its epilogue. It is comparable.
//
// The epilogue has as many points in each row of the result. A point takes one element of that, or two parts: a gate and
// what it scales, one from each half of the row, or the two coordinates that RoPE turns, which alternate in short runs.
// A program may also fold its lanes, if they are a half or the whole of a tile's width.
type Epilogue struct {
	element           dtype.DType
	rightDown, biased bool // the first: neighbours in the right factor are of one step of the sum
	parts, run        int  // a run is 0 if each part is one
	vectors           int  // of a thread at a time
	folds             bool // a group of threads shares each program
	// part is, for each tensor that is a view of the result, its part from 1.
	part    [ir.MaxTensors]uint8
	tensors [ir.MaxTensors]strides
	// manyFinishers gives the epilogue seven warps in place of three. The product then needs narrower instructions, which are a little slower.
	manyFinishers bool
}

// TakesEpilogue reports whether a product is of the kind that [MatchEpilogue] may accept.
func TakesEpilogue(m *device.MatMul) bool {
	byRows := func(v *device.View, along int) bool {
		return v.Strides[along] == 1 && v.Span() <= narrowLimit && (int(v.First())|v.Strides[3-along]*v.DType.Size())%vectorBytes == 0
	}
	return m.C.Sizes[0] == 1 && m.C.DType.Size() == 2 && m.Alpha == 1 && m.Beta == 0 &&
		m.C.Sizes[1] >= productRows && m.C.Sizes[2] >= 2*productHalf && m.A.Sizes[2] >= productStep && m.C.Sizes[2]%maxVector == 0 &&
		byRows(&m.C, 2) && byRows(&m.A, 2) && (byRows(&m.B, 1) || byRows(&m.B, 2)) && m.Bias.First()%4 == 0
}

// MatchEpilogue reports whether one kernel can do a product that [TakesEpilogue], and then l.
func MatchEpilogue(m *device.MatMul, l *device.Launch) (e Epilogue, ok bool) {
	if l.Guarded || !fitsEpilogue(l.Program) {
		return e, false
	}
	lane, class, rows := infoOf(l.Program).tiled[0], Classify(l), m.C.Sizes[1]
	lanes := l.Sizes[lane]
	folds := class.mapping == byGroup && (lanes == productHalf || lanes == 2*productHalf) && Programs(l)%rows == 0
	if cut := class.dims[lane]; class.mapping != flat && !folds || class.wide || cut.vector != maxVector || cut.ragged ||
		Programs(l) == 0 || Programs(l)*lanes%(rows*maxVector) != 0 {
		return e, false
	}
	e = Epilogue{element: m.C.DType, rightDown: m.B.Strides[2] == 1, biased: m.Bias.Base != 0, vectors: 1, folds: folds, tensors: class.tensors}
	for i := range l.Args {
		arg := &l.Args[i]
		if l.Program.Tensors[i].Written() && (arg.Meets(&m.A) || arg.Meets(&m.B) || arg.Meets(&m.Bias)) {
			return e, false
		}
		if arg.Meets(&m.C) && !e.addPart(m, l, i) {
			return e, false
		}
	}
	switch {
	case e.parts == 0 || folds && e.parts > 1:
		return e, false
	case folds:
		e.vectors = lanes / productHalf
	case e.run == 0 && lanes%pointsOf(m, l) == 0:
		e.vectors = 2
	}
	e.manyFinishers = e.needsManyFinishers(m, l)
	return e, true
}

// fitsEpilogue reports whether a program is short, has lanes along one dimension, and neither calls a function, can fault nor needs a barrier.
func fitsEpilogue(p *ir.Program) bool {
	if s := infoOf(p); p.Tiled || p.Checked || len(p.Tensors) > maxEpilogueTensors || len(s.tiled) != 1 || s.scans || s.laneWork > maxEpilogueWork ||
		!p.Independent && slices.Contains(barriers(p), true) {
		return false
	}
	speller := &emitter{plan: &plan{p: p}}
	for v := range p.Instrs {
		in := &p.Instrs[v]
		if _, spelled := spellings[in.Op]; in.Op == ir.OpAtomicAdd || in.Op == ir.OpLoop || in.Type == ir.F64 ||
			spelled && strings.Contains(speller.spell(ir.Value(v)), "call_") {
			return false
		}
	}
	return true
}

// pointsOf returns how many points l has for each row of the result.
func pointsOf(m *device.MatMul, l *device.Launch) int {
	return Programs(l) * l.Sizes[infoOf(l.Program).tiled[0]] / m.C.Sizes[1]
}

// addPart notes which part of the result a tensor is, and reports false if it is none.
func (e *Epilogue) addPart(m *device.MatMul, l *device.Launch, tensor int) bool {
	p, arg, points, columns := l.Program, &l.Args[tensor], pointsOf(m, l), m.C.Sizes[2]
	if arg.DType != m.C.DType || !slices.Equal(p.Tensors[tensor].Dims, append(slices.Clone(p.Grid), infoOf(p).tiled[0])) || !readsFirst(p, tensor) {
		return false
	}
	view := arg.Layout
	layout.Coalesce(&view)
	run, offset := min(view.Sizes[view.Rank-1], points), int(arg.First()-m.C.First())/arg.DType.Size()
	want := layout.RowMajor(m.C.Sizes[1], points/run, run)
	want.Strides[0], want.Strides[1], want.Offset = m.C.Strides[1], 2*run, view.Offset
	if layout.Coalesce(&want); !view.Same(&want) || offset != 0 && offset != run {
		return false
	}
	parts, fits := 2, 2*points <= columns && run >= maxVector && productHalf%run == 0
	if run == points {
		parts, fits, run = 1+offset/points, points <= columns && (offset == 0 || 2*points == columns), 0
	}
	fits = fits && (e.parts == 0 || e.run == run)
	e.parts, e.run, e.part[tensor] = max(e.parts, parts), run, uint8(1+min(offset, 1))
	return fits
}

// readsFirst reports whether each point touches its own element of a tensor, with no mask, and loads it before any store.
func readsFirst(p *ir.Program, tensor int) bool {
	stored := false
	for i := range p.Instrs {
		if in := &p.Instrs[i]; in.Op.IsAccess() && in.Ref == tensor {
			if in.Mask != ir.None || !p.OwnsElement(in) || rowAxis(p, in) < 0 || stored && in.Op == ir.OpLoad {
				return false
			}
			stored = stored || in.Op == ir.OpStore
		}
	}
	return true
}
