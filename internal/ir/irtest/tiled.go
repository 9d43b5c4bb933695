package irtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// tiler draws a Tiled kernel. It has the generator compute inside frames: one or two ranges, which
// are then the only ones with lanes in its scope. Nothing that a kernel writes depends on the size of a tile.
type tiler struct {
	*generator
	open, whole []axis              // the tiles of the grid and the open Tiles loops; the whole dimensions
	shapes      map[ir.Value][]axis // the frame in which each value was made
	varies      *axis               // the range along which the bounds of the innermost loop vary
	half        dtype.DType
	product     bool // it starts with a plain product of aligned halves, as real kernels do
}

// RandomTiled returns the Tiled kernel and the arguments that seed selects.
func RandomTiled(seed uint64) *Case {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 2)), Case: new(Case), float: ir.F32}
	t := &tiler{generator: g, shapes: map[ir.Value][]axis{}, half: pick(g, dtype.BFloat16, dtype.Float16)}
	if g.tidy = g.chance(2); g.chance(6) {
		g.float = ir.F64
	}
	g.faulty = g.chance(10)
	if t.product = seed%6 == 5; t.product {
		g.tidy, g.float = true, ir.F32
	}
	dims := []string{"g0", "m", "n", "d", "e", "c0", "c1", "l0"}
	t.drawSizes(dims)
	g.define(fmt.Sprintf("tiled %d", seed), func(b *ir.Builder) {
		g.b = b
		for i, dims := range [][]string{dims, {"table"}} {
			view := device.View{DType: g.float.DType(), Layout: layout.RowMajor(g.shape(dims)...)}
			clear(view.Strides[:])
			b.Tensor(fmt.Sprint("anchor", i), dims...)
			g.add(view, func(int) ir.Number { return ir.Number{} })
		}
		if g.chance(2) {
			g.scope = []axis{{"g0", b.Grid("g0")}}
		}
		tiles := pick(g, 0, 1, 1, 1, 2, 2)
		if t.product {
			tiles = 2
		}
		for _, dim := range []string{"m", "n"}[:tiles] {
			t.open = append(t.open, axis{dim, b.GridTiles(dim)})
		}
		for _, dim := range []string{"d", "e"}[:max(2-len(t.open), pick(g, 0, 1, 2))] {
			t.whole = append(t.whole, axis{dim, b.Whole(dim)})
		}
		if t.product {
			x := t.keep(t.pass(t.open), t.open)
			t.write(t.open, func([]axis) value { return x })
			t.product = false
		}
		for range 1 + g.IntN(3) {
			t.act()
		}
		t.write(t.open, t.anyValue)
	})
	return g.Case
}

func (t *tiler) drawSizes(dims []string) {
	g := t.generator
	g.sizes = map[string]int{"g0": pick(g, 1, 2, 2, 3), "l0": 1 + g.IntN(3), "table": 1 + g.IntN(9)}
	for _, dim := range dims[1:7] {
		g.sizes[dim] = pick(g, 1, 3, 8, 8, 16, 17, 24)
	}
	g.sizes[pick(g, "d", "e")] = pick(g, 7, 16, 40, 64, 72)
	g.sizes[pick(g, "m", "m", "n", "c0", "c0")] = pick(g, 33, 72, 136, 150, 264, 300)
	if t.product {
		g.sizes["c0"] = pick(g, 72, 200, 330)
	}
	if t.product || g.tidy && !g.chance(4) { // rows are whole vectors
		for _, dim := range dims[1:7] {
			g.sizes[dim] = layout.RoundUp(g.sizes[dim], 8)
		}
	}
	if g.chance(12) {
		g.sizes[pick(g, dims...)] = 0
	}
}

func (t *tiler) ranges() []axis { return slices.Concat(t.open, t.whole) }

// some returns up to n different ranges of those given, other than the ones to avoid.
func (t *tiler) some(n int, from []axis, avoid ...axis) []axis {
	from = slices.DeleteFunc(slices.Clone(from), func(a axis) bool { return slices.Contains(avoid, a) })
	t.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
	return from[:min(n, len(from))]
}

// in returns what body makes in a frame, and keeps the values that it made for later frames.
func (t *tiler) in(frame []axis, body func() value) value {
	scope, all := t.scope, t.values
	t.scope = slices.Concat(scope, frame)
	t.values = slices.DeleteFunc(slices.Clone(all), func(x value) bool {
		return slices.ContainsFunc(t.shapes[x.v], func(a axis) bool { return !slices.Contains(frame, a) })
	})
	before := len(t.values)
	x := body()
	for _, made := range t.values[before:] {
		if _, known := t.shapes[made.v]; !known {
			t.shapes[made.v] = frame
		}
	}
	t.scope, t.values = scope, slices.Concat(all, t.values[before:])
	return x
}

func (t *tiler) keep(x value, frame []axis) value {
	t.shapes[x.v], t.values = frame, append(t.values, x)
	return x
}

func indices(frame []axis) (ranges []ir.Value) {
	for _, a := range frame {
		ranges = append(ranges, a.index)
	}
	return ranges
}

// anyValue returns a recent number, or one computed from such, with all the lanes of a frame.
func (t *tiler) anyValue(frame []axis) value {
	return t.valueOf(pick(t.generator, t.float, t.float, t.float, ir.Int), frame)
}

func (t *tiler) valueOf(typ ir.Type, frame []axis) value {
	x := t.in(frame, func() value {
		t.compute(t.IntN(3))
		if typ.IsFloat() && t.chance(4) && !t.full() {
			return t.multiply(t.operand(typ), t.tile(typ.DType(), frame))
		}
		return t.operand(typ)
	})
	return x.at(t.b.Broadcast(x.v, indices(frame)...))
}

// tile loads a new tensor along the ranges of the frame in scope, sometimes shifted, and twice if so.
func (t *tiler) tile(d dtype.DType, frame []axis) value {
	dims := t.withTable(t.dims(0))
	if len(frame) == 2 && t.chance(2) {
		a, b := slices.Index(dims, frame[0].dim), slices.Index(dims, frame[1].dim)
		dims[a], dims[b] = dims[b], dims[a]
	}
	table := t.declare(d, dims, false, nil)
	index, mask := t.place(dims)
	if len(dims) == 0 || !t.chance(3) {
		return table.elements.at(t.b.Access(ir.OpLoad, table.ref, index, mask))
	}
	load := func() value {
		shifted := slices.Clone(index)
		for i, dim := range dims {
			if dim != "table" && t.chance(2) {
				shifted[i] = t.b.Shift(index[i], t.shift())
			}
		}
		return table.elements.at(t.b.Access(ir.OpLoad, table.ref, shifted, mask))
	}
	x := load()
	if t.chance(2) {
		x = t.multiply(x, load())
	}
	return x
}

// shift draws what to shift a range by: a constant, or sometimes that plus the index of the grid or of a Loop.
func (t *tiler) shift() ir.Value {
	by := t.b.Int(pick[int64](t.generator, -1, 1, 2, -3, 1, -1, 70, -1<<40))
	for _, a := range t.scope {
		if (a.dim == "g0" || a.dim == "l0") && t.chance(6) {
			by = t.b.Apply(ir.OpAdd, by, t.b.Apply(ir.OpCopy, a.index))
		}
	}
	return by
}

// factor returns an operand of a Dot that a dtype holds exactly.
func (t *tiler) factor(d dtype.DType, frame []axis) value {
	if t.product || !t.full() && !t.chance(3) {
		return t.in(frame, func() value { return t.tile(d, frame) })
	}
	x := t.valueOf(t.float, frame)
	return t.cast(t.small(x), d)
}

var reductions = map[ir.Op]ir.Op{ir.OpAdd: ir.OpSumAlong, ir.OpMaximum: ir.OpMaxAlong, ir.OpMinimum: ir.OpMinAlong}

// reduced combines the current tile of a range by op, leaving a frame. Its bounds are those over the whole dimension.
func (t *tiler) reduced(op ir.Op, typ ir.Type, frame []axis, along axis) value {
	n := t.sizes[along.dim]
	if len(frame) == 2 {
		d := pick(t.generator, t.half, t.half, t.half, dtype.Float32)
		if t.float == ir.F64 {
			d = dtype.Float64
		}
		x, y := t.factor(d, []axis{frame[0], along}), t.factor(d, []axis{along, frame[1]})
		product := value{0, typ, x.bound * y.bound, x.err*y.bound + y.err*x.bound + x.err*y.err, x.grain * y.grain}
		// The tensor cores truncate where others round.
		return product.rounded(1).summed(n).rounded(float64(n) / 4).at(t.b.Dot(x.v, y.v, along.index))
	}
	x := t.valueOf(typ, append(slices.Clip(frame), along))
	if op == ir.OpAdd {
		x = x.summed(n)
	}
	return x.at(t.b.Reduce(reductions[op], x.v, along.index))
}

// reduction draws how to reduce to a frame.
func (t *tiler) reduction(frame []axis) (ir.Op, ir.Type) {
	if len(frame) == 2 {
		return ir.OpAdd, t.float
	}
	return pick(t.generator, ir.OpAdd, ir.OpAdd, ir.OpMaximum, ir.OpMinimum), pick(t.generator, t.float, t.float, ir.Int)
}

// finite limits the extreme of what may be no lanes.
func (t *tiler) finite(x value, op ir.Op) value {
	if op == ir.OpAdd {
		return x
	}
	return t.clamp(x)
}

// act adds a value, and often writes it.
func (t *tiler) act() {
	if t.full() {
		return
	}
	frame := t.some(pick(t.generator, 0, 1, 1, 2, 2, 2), t.ranges())
	if len(t.open) <= 2 && t.chance(2) {
		frame = slices.Concat(t.some(2, t.open), t.some(pick(t.generator, 1, 2, 2)-min(len(t.open), 1), t.whole))
		frame = frame[:min(len(frame), 2)]
	}
	if len(frame) == 0 && len(t.open) > 0 && t.passes > 0 { // inside Tiles, a variable has lanes
		frame = t.open[len(t.open)-1:]
	}
	var x value
	switch along := t.some(1, t.whole, frame...); {
	case len(along) > 0 && t.chance(2):
		op, typ := t.reduction(frame)
		x = t.finite(t.reduced(op, typ, frame, along[0]), op)
		if len(frame) == 2 && t.chance(2) { // a second product runs beside the first, or takes it as its addend
			y := t.reduced(op, typ, frame, along[0])
			if t.chance(2) {
				y = t.multiply(t.clamp(x), y)
			}
			x = x.either(y).summed(2).rounded(float64(t.sizes[along[0].dim])).at(t.b.Apply(pick(t.generator, ir.OpAdd, ir.OpAdd, ir.OpSub), x.v, y.v))
		}
	case t.varies != nil || t.passes > 3:
		x = t.anyValue(frame)
	case t.chance(6):
		t.steps()
		return
	default:
		x = t.pass(frame)
	}
	t.keep(x, frame)
	if !t.chance(4) {
		t.write(frame, func([]axis) value { return x })
	}
}

// bound draws a bound of a loop over dim, near a share of its size, that may vary along a range.
func (t *tiler) bound(dim string, share float64, along *axis) ir.Value {
	x := t.b.Int(int64(share*float64(t.sizes[dim])) + pick[int64](t.generator, 0, 0, -3, 1, 5))
	if along != nil {
		return t.b.Apply(ir.OpAdd, x, t.b.Apply(ir.OpCopy, along.index))
	}
	if t.chance(2) {
		return t.b.Apply(ir.OpAdd, x, t.in(nil, func() value { return t.small(t.operand(ir.Int)) }).v)
	}
	return x
}

// steps makes a Loop with bounds.
func (t *tiler) steps() {
	if t.inScope("l0") {
		return
	}
	scope, values := t.scope, t.values
	t.b.Between(ir.OpLoop, "l0", t.bound("l0", 0, nil), t.bound("l0", 1, nil), func(index ir.Value) {
		t.scope = append(slices.Clip(scope), axis{"l0", index})
		t.act()
	})
	t.scope, t.values = scope, slices.Clip(values)
}

// pass reduces a whole dimension to a frame, in a variable or by a fold.
func (t *tiler) pass(frame []axis) (result value) {
	t.passes++
	dim := "c0"
	if slices.ContainsFunc(t.open, func(a axis) bool { return a.dim == dim }) {
		dim = "c1"
	}
	if slices.ContainsFunc(t.open, func(a axis) bool { return a.dim == dim }) {
		return t.anyValue(frame)
	}
	op, typ := t.reduction(frame)
	initial := t.valueOf(typ, frame)
	variable, folds := t.b.Var(initial.v), len(frame) < 2 && t.chance(2)
	open, values := t.open, t.values
	body := func(index ir.Value) {
		along := axis{dim, index}
		t.open = append(slices.Clip(open), along)
		for i := t.IntN(3); i > 0 && !t.product; i-- {
			t.act()
		}
		if folds {
			result = t.in(append(slices.Clip(frame), along), func() value { return t.fold(t.sizes[dim]) })
			return
		}
		x := t.reduced(op, typ, frame, along)
		sofar := t.b.Apply(ir.OpGet, variable)
		if !t.product && t.chance(3) { // as an attention rescales its sums
			sofar = t.b.Apply(ir.OpMul, sofar, t.b.Literal(1))
		}
		t.b.Set(variable, t.b.Apply(op, sofar, x.v))
		if result = initial.either(x); op == ir.OpAdd {
			result = result.summed(2).rounded(float64(t.sizes[dim]) / 4)
		}
	}
	switch t.IntN(4) {
	case 0:
		t.b.Between(ir.OpTiles, dim, t.bound(dim, pick(t.generator, 0, 0.25), nil), t.bound(dim, pick(t.generator, 0.75, 1), nil), body)
	case 1:
		if len(frame) > 0 && !t.faulty { // which lanes of other rows would fault depends on the tile
			t.varies = &frame[t.IntN(len(frame))]
		}
		from, to := t.bound(dim, pick(t.generator, 0, -0.5), pick(t.generator, t.varies, nil)), t.bound(dim, pick(t.generator, 0, 0.5), t.varies)
		t.b.Between(ir.OpTiles, dim, from, to, body)
	default:
		t.b.Loop(ir.OpTiles, dim, body)
	}
	t.open, t.values, t.varies = open, slices.Clip(values), nil
	if !folds {
		return result.at(t.b.Apply(ir.OpGet, variable))
	}
	// The extreme of no lanes is infinite. The limits are wide, to leave an index as it is.
	limit := float64(int(result.bound) + 1)
	result.v = t.b.Apply(ir.OpMinimum, t.b.Apply(ir.OpMaximum, result.v, t.b.Literal(-limit)), t.b.Literal(limit))
	result.bound, result.grain = limit, min(result.grain, 1)
	return result
}

// write puts a value of a frame in a new tensor, if that can be done without a race.
func (t *tiler) write(frame []axis, draw func([]axis) value) {
	missing := t.some(len(t.open), t.open, frame...)
	if len(t.args) > ir.MaxTensors-4 || len(frame)+len(missing) > 2 || t.varies != nil && !slices.Contains(slices.Concat(frame, missing), *t.varies) {
		return
	}
	x := draw(frame)
	if frame = slices.Concat(frame, missing); x.bound > 1e4 {
		x = t.clamp(x)
	}
	x.v = t.b.Broadcast(x.v, indices(frame)...)
	if len(frame) > 0 && t.chance(3) {
		t.atomic(x, frame)
		return
	}
	t.in(frame, func() value {
		d := t.dtypeFor(x.typ)
		table := t.declare(d, t.dims(0), true, nil)
		index, _ := t.place(table.dims)
		if t.chance(4) { // in place
			x = t.multiply(table.elements.at(t.b.Access(ir.OpLoad, table.ref, index, ir.None)), t.small(x))
		} else if len(index) > 0 && t.chance(6) {
			index[len(index)-1] = t.b.Shift(index[len(index)-1], t.b.Int(pick[int64](t.generator, -2, 1)))
		} else if t.chance(6) {
			t.mirror(table.dims, index)
		}
		t.b.Access(ir.OpStore, table.ref, index, t.maybeMask(ir.None), x.v)
		t.args[table.ref].absolute = x.stored(d).err
		return x
	})
}

// atomic adds or raises a tensor that lacks the first range of a frame, along which x may be reduced first.
func (t *tiler) atomic(x value, frame []axis) {
	op, along := pick(t.generator, ir.OpAtomicAdd, ir.OpAtomicMax), ir.OpMaxAlong
	if op == ir.OpAtomicAdd {
		along = ir.OpSumAlong
	}
	if t.varies == nil && t.sizes[frame[0].dim] > 0 && t.chance(2) {
		x.v = t.b.Reduce(along, x.v, frame[0].index)
	}
	count := t.sizes[frame[0].dim] * t.sizes["g0"] * t.sizes["l0"]
	t.in(frame[1:], func() value {
		dims := slices.DeleteFunc(t.dims(0), func(dim string) bool { return (dim == "g0" || dim == "l0") && t.chance(2) })
		table := t.declare(pick(t.generator, x.typ.DType(), map[bool]dtype.DType{true: dtype.Int32, false: x.typ.DType()}[x.typ == ir.Int]), dims, true, nil)
		index, _ := t.place(dims)
		t.b.Access(op, table.ref, index, ir.None, x.v)
		t.args[table.ref].absolute = table.elements.either(x).summed(count + 1).rounded(float64(count) / 4).err
		return x
	})
}
