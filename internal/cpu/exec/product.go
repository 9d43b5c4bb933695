package exec

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
)

const (
	// nearRow is the most bytes from one row of a right factor to the next with which it is read where it lies.
	nearRow = 512
	// packRows is how many rows are packed side by side, so that each is read straight through.
	packRows = 16
)

// packing is a right factor, with the ranges of its rows and lanes.
type packing struct {
	factor *step
	shape
}

// product makes s a Dot whose first operand has the rows of the result, and whose second is packed.
func (l *lowerer) product(s *step) {
	left, right := s.args[0], s.args[1]
	if !l.shapeOf(l.p.At(s.in.Args[0]).Shape).has(s.shape.row) {
		left, right = right, left
	}
	s.kind, s.cursor = kindDot, l.cursors[s.in.Along]
	s.args[0], s.args[1] = left, l.pack(packing{right, shape{row: s.cursor, lane: s.shape.lane}})
}

// pack returns the step that lays out a right factor, in the loop where that is defined. It widens as it goes.
func (l *lowerer) pack(p packing) *step {
	if l.packs[p] != nil {
		return l.packs[p]
	}
	x := p.factor
	switch {
	case x.shape.row == noCursor: // it was broadcast
		x = l.emit(&step{name: vec.Copy, shape: p.shape, typ: x.typ, args: []*step{x}})
		return l.emit(&step{kind: kindPack, shape: p.shape, typ: x.typ, args: []*step{x}})
	case x.name == vec.To(vec.F32) && x.args[0].typ.Size() == 2:
		x = x.args[0]
	}
	l.packs[p] = emitIn(x.loop, &step{kind: kindPack, shape: p.shape, typ: p.factor.typ, args: []*step{x}})
	return l.packs[p]
}

func matrixOf(o vec.Operand, t vec.Type) tile.Matrix {
	return tile.Matrix{First: o.Ptr, Row: o.Row, Column: o.Lane, DType: dtype.DType(t)}
}

// pack lays a right factor out in panels. The Lane of its register is the bytes from one panel to the next.
func (m *machine) pack(s *step) {
	r, x := tile.For(dtype.DType(s.typ)), s.args[0]
	width := r.Panel * r.Size
	if o := m.broadcast(x); x.typ == s.typ && o.Lane == s.size && o.Row <= nearRow {
		m.point(s, vec.Operand{Ptr: o.Ptr, Row: o.Row, Lane: width}, m.layerStride(x))
		return
	}
	panel, whole := m.rows*width, m.lanes/r.Panel
	m.point(s, vec.Operand{Ptr: m.places[s.room], Row: width, Lane: panel}, divideUp(m.lanes, r.Panel)*panel)
	for range m.eachLayer {
		src, dst := matrixOf(m.broadcast(x), x.typ), r.Packed(m.panels(s).Ptr, r.Panel)
		rows := m.rows
		if src.RowMajor() {
			rows = packRows
		}
		for top := 0; top < m.rows; top += rows {
			r.CopyRun(dst.From(top, 0), src.From(top, 0), min(rows, m.rows-top), r.Panel, tile.Run{Count: whole, DstNext: panel, SrcNext: r.Panel * src.Column})
		}
		dst.First = offset(m.panels(s), whole*panel).Ptr
		r.Copy(dst, src.From(0, whole*r.Panel), m.rows, m.lanes%r.Panel)
	}
}

// panels returns the present layer of a packed factor.
func (m *machine) panels(pack *step) vec.Operand {
	return offset(m.registers[pack.register].Operand, m.layer*m.layerStride(pack))
}

func (m *machine) dot(s *step) {
	direct := m.direct(s)
	if !direct {
		m.result(s, m.rows)
	}
	x := tile.Block{M: m.rows, N: m.lanes, K: m.extents[s.cursor], Alpha: 1}
	switch {
	case direct && s.into != nil:
		x.Beta = 1
	case len(s.args) > 2:
		m.copyValue(s, s.args[2])
		x.Beta = 1
	case x.K == 0:
		m.zero(s)
	}
	if x.K == 0 {
		return
	}
	for range m.eachLayer {
		sum, right := m.broadcast(s), m.panels(s.args[1])
		x.C, x.CRow, x.B, x.BStep, x.BPanel = sum.Ptr, sum.Row, right.Ptr, right.Row, right.Lane
		x.SetA(matrixOf(m.broadcast(s.args[0]), s.typ))
		tile.For(dtype.DType(s.typ)).Multiply(x)
	}
}
