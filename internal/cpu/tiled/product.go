package tiled

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

const (
	// nearRow is the most bytes from one row of a right factor to the next with which it is read where it lies.
	nearRow = 512
	// packRows is how many rows are packed side by side, so that each is read straight through.
	packRows = 16
)

// matrix returns the lanes of x with one of its two ranges as the rows.
func (m *machine) matrix(x *step, rows ir.Value) tile.Matrix {
	o := m.registers[x.id]
	if x.shape[0] != rows {
		o = o.Transposed()
	}
	return tile.Matrix{First: o.Ptr, Row: o.Row, Column: o.Lane, DType: dtype.DType(x.typ)}
}

// pack lays a right factor out in panels. The Lane of its register is the bytes from one panel to the next.
func (m *machine) pack(s *step) {
	r, size := tile.For(dtype.DType(s.typ)), m.extent(s)
	src, width := m.matrix(s.args[0], s.shape[0]), r.Panel*r.Size
	if src.DType == r.DType && src.RowMajor() && src.Row <= nearRow {
		m.registers[s.id] = vec.Operand{Ptr: src.First, Row: src.Row, Lane: width}
		return
	}
	panel, whole := size.rows*width, size.columns/r.Panel
	dst := r.Packed(m.room(s, layout.CeilDiv(size.columns, r.Panel)*panel), r.Panel)
	m.registers[s.id] = vec.Operand{Ptr: dst.First, Row: width, Lane: panel}
	rows := size.rows
	if src.RowMajor() {
		rows = packRows
	}
	for top := 0; top < size.rows; top += rows {
		r.CopyRun(dst.From(top, 0), src.From(top, 0), min(rows, size.rows-top), r.Panel, tile.Run{Count: whole, DstNext: panel, SrcNext: r.Panel * src.Column})
	}
	dst.First += device.Ptr(whole * panel)
	r.Copy(dst, src.From(0, whole*r.Panel), size.rows, size.columns%r.Panel)
}

func (m *machine) dot(s *step) {
	size, right := m.extent(s), m.registers[s.args[1].id]
	x := tile.Block{M: size.rows, N: size.columns, K: m.spans[s.in.Along].lanes, B: right.Ptr, BStep: right.Row, BPanel: right.Lane, Alpha: 1}
	switch {
	case s.inPlace:
		m.registers[s.id], x.Beta = m.registers[s.args[2].args[0].id], 1
	case len(s.args) > 2:
		m.assign(s, m.result(s), s.args[2])
		x.Beta = 1
	case x.K == 0:
		zero(m.result(s), size, s.size)
	default:
		m.result(s)
	}
	if x.M > 0 && x.N > 0 && x.K > 0 {
		x.C, x.CRow = m.registers[s.id].Ptr, m.registers[s.id].Row
		x.SetA(m.matrix(s.args[0], s.shape[0]))
		tile.For(dtype.DType(s.typ)).Multiply(x)
	}
}
