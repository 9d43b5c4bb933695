package irtest

import (
	"fmt"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// table is a tensor of the kernel.
type table struct {
	ref      int
	dims     []string
	elements value // describes what a load gives
	written  bool
	pass     int  // in which it is written
	shuffled bool // a lane writes another's element
}

// data describes what datum returns.
func data(d dtype.DType) value {
	if d.IsFloat() {
		return value{typ: ir.TypeOf(d), bound: 4, grain: 0.125}
	}
	return value{typ: ir.TypeOf(d), bound: 20, grain: 1}
}

// datum returns an element that every type of its kind holds exactly.
func (g *generator) datum(d dtype.DType) ir.Number {
	switch {
	case d.IsFloat():
		return ir.Number{Float: float64(g.IntN(65)-32) / 8}
	case d == dtype.Bool:
		return ir.Number{Int: pick[int64](g, 0, 0, 0, 1, 1, 200)}
	case d == dtype.Uint8:
		return ir.Number{Int: g.Int64N(21)}
	}
	return ir.Number{Int: g.Int64N(41) - 20}
}

func (g *generator) dtypeFor(typ ir.Type) dtype.DType {
	switch {
	case typ == ir.Int:
		return pick(g, dtype.Int64, dtype.Int32, dtype.Uint8)
	case typ == ir.F32 && (!g.tidy || g.chance(6)):
		return pick(g, dtype.Float32, dtype.BFloat16, dtype.Float16)
	}
	return typ.DType()
}

// strided returns a layout of the given shape: packed, or else transposed, gapped, misaligned or broadcast.
func (g *generator) strided(shape []int, written bool) layout.Layout {
	l := layout.RowMajor(shape...)
	if g.tidy && !g.chance(8) {
		return l
	}
	order := []int{0, 1, 2, 3, 4, 5, 6, 7}[:len(shape)]
	if g.chance(3) {
		order = g.Perm(len(shape))
	}
	l.Offset = pick(g, 0, 0, 1, 3, 8, 16)
	stride := pick(g, 1, 1, 1, 1, 2, 3)
	for _, d := range slices.Backward(order) {
		if l.Strides[d] = stride; !written && g.chance(8) {
			l.Strides[d] = 0
			continue
		}
		stride = stride*max(shape[d], 1) + pick(g, 0, 0, 1, 8)
	}
	return l
}

// declare adds a tensor. With no fill, it holds what datum gives.
func (g *generator) declare(d dtype.DType, dims []string, written bool, fill func(int) ir.Number) table {
	if fill == nil {
		fill = func(int) ir.Number { return g.datum(d) }
	}
	ref := g.b.Tensor(fmt.Sprint("t", len(g.args)), dims...)
	g.add(device.View{DType: d, Layout: g.strided(g.shape(dims), written)}, fill)
	return table{ref: ref, dims: dims, elements: data(d), written: written, pass: g.pass}
}

// dims returns the dimensions in scope, dropping each once in drop times, and sometimes in another order.
func (g *generator) dims(drop int) []string {
	var dims []string
	for _, a := range g.scope {
		if drop == 0 || !g.chance(drop) {
			dims = append(dims, a.dim)
		}
	}
	if !g.tidy && g.chance(4) {
		g.Shuffle(len(dims), func(i, j int) { dims[i], dims[j] = dims[j], dims[i] })
	}
	return dims
}

// withTable sometimes inserts an axis that only a computed index can reach.
func (g *generator) withTable(dims []string) []string {
	if g.chance(4) && (g.sizes["table"] > 0 || g.faulty) {
		return slices.Insert(dims, g.IntN(len(dims)+1), "table")
	}
	return dims
}

// place returns an index for each of dims, and a mask or None.
func (g *generator) place(dims []string) (index []ir.Value, mask ir.Value) {
	mask = ir.None
	for _, dim := range dims {
		if at := slices.IndexFunc(g.scope, func(a axis) bool { return a.dim == dim }); at >= 0 {
			index = append(index, g.scope[at].index)
			continue
		}
		computed, guard := g.lookUp(dim)
		index, mask = append(index, computed), guard
	}
	return index, mask
}

// lookUp computes an index into dim, and the mask that it needs or None.
func (g *generator) lookUp(dim string) (index, mask ir.Value) {
	size, stray := int64(g.sizes[dim]), g.chance(3)
	if g.chance(2) && !g.full() {
		ids := g.declare(pick(g, dtype.Int64, dtype.Int32), g.dims(2), false, func(int) ir.Number {
			if size == 0 || stray && g.chance(5) {
				return ir.Number{Int: pick(g, -1, -100, size, 1<<30)}
			}
			return ir.Number{Int: g.Int64N(size)}
		})
		at, _ := g.place(ids.dims)
		index = g.b.Access(ir.OpLoad, ids.ref, at, ir.None)
	} else if index = g.operand(ir.Int).v; !stray {
		index = g.b.Apply(ir.OpMod, g.b.Apply(ir.OpAbs, index), g.b.Size(dim))
	}
	if !stray || g.faulty {
		return index, ir.None
	}
	return index, g.b.Apply(ir.OpAnd, g.b.Apply(ir.OpLe, g.b.Int(0), index), g.b.Apply(ir.OpLt, index, g.b.Size(dim)))
}

// maybeMask sometimes adds a condition to mask.
func (g *generator) maybeMask(mask ir.Value) ir.Value {
	switch {
	case !g.chance(6):
		return mask
	case mask == ir.None:
		return g.operand(ir.Bool).v
	}
	return g.b.Apply(ir.OpAnd, mask, g.operand(ir.Bool).v)
}

// mirror reverses the index along the innermost dimension in scope, if dims has it.
func (g *generator) mirror(dims []string, index []ir.Value) {
	if len(g.scope) == 0 {
		return
	}
	if at := slices.Index(dims, g.scope[len(g.scope)-1].dim); at >= 0 {
		index[at] = g.b.Apply(ir.OpSub, g.b.Apply(ir.OpSub, g.b.Size(dims[at]), g.b.Int(1)), index[at])
	}
}

func (g *generator) load(typ ir.Type) value {
	at := slices.IndexFunc(g.readable, func(t table) bool {
		return t.elements.typ == typ && (!t.shuffled || t.pass != g.pass) && g.chance(2) &&
			!slices.ContainsFunc(t.dims, func(dim string) bool { return dim != "table" && !g.inScope(dim) })
	})
	if at < 0 {
		at = len(g.readable)
		g.readable = append(g.readable, g.declare(g.dtypeFor(typ), g.withTable(g.dims(5)), false, nil))
	}
	t := g.readable[at]
	index, mask := g.place(t.dims)
	if laterPass := g.pass != 0 && g.pass != t.pass; (!t.written || laterPass) && g.chance(8) {
		g.mirror(t.dims, index)
	}
	return t.elements.at(g.b.Access(ir.OpLoad, t.ref, index, g.maybeMask(mask)))
}

// write puts the latest value in a new tensor.
func (g *generator) write() {
	if len(g.args) > ir.MaxTensors-6 {
		return
	}
	if len(g.values) == 0 {
		g.compute(1)
	}
	x := g.values[len(g.values)-1]
	if x.bound > 1e4 {
		x = g.clamp(x)
	}
	if x.typ == ir.F64 && g.float != ir.F64 {
		x = g.cast(x, dtype.Float32)
	}
	if x.typ != ir.Bool && g.chance(4) {
		g.atomicAdd(x)
	} else {
		g.store(x)
	}
}

func (g *generator) store(x value) {
	d := g.dtypeFor(x.typ)
	t := g.declare(d, g.dims(0), true, nil)
	index, _ := g.place(t.dims)
	if g.chance(3) { // in place, with the old value still in use afterwards
		source := t
		if g.chance(2) {
			source = g.declare(d, t.dims, false, nil)
			g.aliases = append(g.aliases, [2]int{source.ref, t.ref})
		}
		old := source.elements.at(g.b.Access(ir.OpLoad, source.ref, index, ir.None))
		if g.values = append(g.values, old); x.typ != ir.Bool && g.chance(2) {
			x = g.multiply(old, x)
		}
	} else if t.shuffled = g.pass != 0 && g.chance(6); t.shuffled {
		g.mirror(t.dims, index)
	}
	g.b.Access(ir.OpStore, t.ref, slices.Clone(index), g.maybeMask(ir.None), x.v)
	t.elements = t.elements.either(x.stored(d))
	g.args[t.ref].absolute = t.elements.err
	g.readable = append(g.readable, t)
	if g.chance(2) {
		g.compute(1)
	}
}

func (g *generator) atomicAdd(x value) {
	d := x.typ.DType()
	if x.typ == ir.Int {
		d = pick(g, dtype.Int64, dtype.Int32)
	}
	t := g.declare(d, g.withTable(g.dims(2)), true, nil)
	index, mask := g.place(t.dims)
	count := 1
	for _, a := range g.scope {
		if !slices.Contains(t.dims, a.dim) {
			count *= g.sizes[a.dim]
		}
	}
	for range pick(g, 1, 1, 2) {
		g.b.Access(ir.OpAtomicAdd, t.ref, index, g.maybeMask(mask), x.v)
	}
	// Terms may be added one by one, and then the roundings of equal terms do not cancel.
	g.args[t.ref].absolute = t.elements.either(x).summed(2*count + 1).rounded(float64(count) / 4).err
}
