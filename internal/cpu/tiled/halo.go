package tiled

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/ir"
)

// maxShift bounds the shifts of the loads that share a halo.
const maxShift = 16

// halo is a tile with a margin, which holds the elements of several loads that differ only by constant shifts.
type halo struct {
	low, high extent // of their shifts
	step      *step
}

// shifts returns the shifts of a load along its rows and columns, and a key that is the same for all that may share its halo.
func shifts(p *ir.Program, in *ir.Instr) (by extent, key string, ok bool) {
	if in.Op != ir.OpLoad || in.Mask != ir.None || len(in.Shape) == 0 || p.Tensors[in.Ref].Written() {
		return by, "", false
	}
	var indices []ir.Value
	for _, index := range in.Index {
		r, shift := p.Unshifted(index)
		if r == ir.None || slices.Contains(indices, r) {
			return by, "", false
		}
		if in.Shape.Has(r) && shift != ir.None {
			n := p.At(shift).Number.Int
			if p.At(shift).Op != ir.OpConst || n < -maxShift || n > maxShift {
				return by, "", false
			}
			*by.along(in.Shape, r), index = int(n), r
		}
		indices = append(indices, index)
	}
	return by, fmt.Sprint(in.Parent, in.Ref, indices), true
}

// along returns the field that goes with one range of a shape.
func (e *extent) along(shape ir.Shape, r ir.Value) *int {
	if r == shape[len(shape)-1] {
		return &e.columns
	}
	return &e.rows
}

// findHalos returns the halo of each load that shares one.
func findHalos(p *ir.Program) map[ir.Value]*halo {
	halos, byKey := map[ir.Value]*halo{}, map[string]*halo{}
	for v := range p.Instrs {
		by, key, ok := shifts(p, &p.Instrs[v])
		if !ok {
			continue
		}
		if byKey[key] == nil {
			byKey[key] = &halo{low: by, high: by}
		}
		h := byKey[key]
		h.low = extent{min(h.low.rows, by.rows), min(h.low.columns, by.columns)}
		h.high = extent{max(h.high.rows, by.rows), max(h.high.columns, by.columns)}
		halos[ir.Value(v)] = h
	}
	for v, h := range halos {
		if h.low == h.high {
			delete(halos, v)
		}
	}
	return halos
}

// window emits the part of a halo that a load gives. The first load becomes the halo's.
func (l *lowerer) window(load *step, h *halo) *step {
	if h.step == nil {
		load.margin = extent{h.high.rows - h.low.rows, h.high.columns - h.low.columns}
		for i, a := range load.access.axes {
			if load.shape.Has(a.along) {
				load.access.axes[i] = axis{along: a.along, shift: *h.low.along(load.shape, a.along)}
			}
		}
		h.step = l.convert(l.emit(load), vec.Computed(load.in.Type))
	}
	by, _, _ := shifts(l.p, load.in)
	corner := extent{by.rows - h.low.rows, by.columns - h.low.columns}
	return l.emit(&step{kind: kindWindow, shape: load.shape, typ: h.step.typ, args: []*step{h.step}, corner: corner})
}
