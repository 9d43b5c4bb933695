package ir

import "slices"

// tile makes the program Tiled, as every form in this file does.
func (b *Builder) tile() {
	b.mustBeOpen()
	b.p.Tiled = true
}

// GridTiles adds a dimension to the grid, of which each program takes a tile, and returns that range.
func (b *Builder) GridTiles(dim string) Value {
	b.tile()
	return b.grid(OpGridTiles, dim)
}

// Whole returns a range that has a lane for every index of dim.
func (b *Builder) Whole(dim string) Value {
	b.tile()
	if b.loop != None {
		b.Fail("Whole(%q) must be called outside every loop", dim)
	}
	return b.emit(Instr{Op: OpWhole, Ref: b.dim(dim), Mask: None})
}

// Between is Loop over the indices from one bound up to another. The bounds of Tiles may vary along one range.
func (b *Builder) Between(op Op, dim string, from, to Value, body func(index Value)) {
	b.tile()
	b.mustSee(from)
	b.mustSee(to)
	varies := b.p.Union(b.p.At(from).Shape, b.p.At(to).Shape)
	switch {
	case len(varies) == 0:
		b.repeat(op, dim, []Value{from, to}, body)
		return
	case op == OpLoop:
		b.Fail("the bounds of a Loop are one number each, but these have lanes along %s: reduce them, or use TilesBetween", b.p.shapeName(varies))
	case len(varies) > 1:
		b.Fail("the bounds of a pass may vary along one range, but these have lanes along %s", b.p.shapeName(varies))
	}
	extreme := func(op Op, bound Value) Value {
		if len(b.p.At(bound).Shape) == 0 {
			return bound
		}
		return b.emit(Instr{Op: op, Args: []Value{bound}, Along: varies[0], Mask: None}) // of all lanes, whatever the bounds of an outer pass
	}
	bounds := []Value{extreme(OpMinAlong, from), extreme(OpMaxAlong, to), extreme(OpMaxAlong, from), extreme(OpMinAlong, to)}
	b.repeat(op, dim, bounds, func(index Value) {
		b.within = append(b.within, b.emit(Instr{Op: OpWithin, Args: []Value{from, to}, Shape: Shape{index}, Mask: None}))
		body(index)
		b.within = b.within[:len(b.within)-1]
	})
}

// Shift returns the range r moved by a uniform integer.
func (b *Builder) Shift(r, by Value) Value {
	b.tile()
	b.mustSee(r)
	if shape := b.p.At(by).Shape; len(shape) > 0 {
		b.Fail("a range is shifted by one number, but this has lanes along %s: index by Iota plus it", b.p.shapeName(shape))
	}
	if in := b.p.At(r); in.Op == OpShift {
		r, by = in.Args[0], b.Apply(OpAdd, in.Args[1], by)
	}
	return b.Apply(OpShift, r, by)
}

// Broadcast returns v with lanes along more ranges.
func (b *Builder) Broadcast(v Value, ranges ...Value) Value {
	b.tile()
	var shape Shape
	for _, r := range ranges {
		shape = b.p.Union(shape, Shape{b.lanesOf(r)})
	}
	return b.emit(Instr{Op: OpBroadcast, Args: []Value{v}, Shape: shape, Mask: None})
}

// lanesOf returns the range that r is or shifts, which must have lanes.
func (b *Builder) lanesOf(r Value) Value {
	b.mustSee(r)
	r, _ = b.p.Unshifted(r)
	if in := b.p.At(r); !in.Op.HasLanes() {
		b.Fail("the range over %q has one index at a time, and no lanes: make it with GridTiles, Tiles or Whole", b.p.Dims[in.Ref])
	}
	return r
}

// Reduce emits an OpSumAlong, an OpMaxAlong or an OpMinAlong.
func (b *Builder) Reduce(op Op, v, along Value) Value {
	b.tile()
	return b.reduce(op, v, b.lanesOf(along))
}

func (b *Builder) reduce(op Op, v, along Value) Value {
	b.mustSee(v)
	shape, mask := b.p.Union(b.p.At(v).Shape, Shape{along}), None
	for _, within := range b.within {
		if in := b.p.At(within); in.Parent == along || in.Shape.Has(along) && shape.Has(in.Parent) {
			shape, mask = b.p.Union(shape, in.Shape), b.both(mask, within)
		}
	}
	b.mustFit(shape)
	return b.emit(Instr{Op: op, Args: []Value{v}, Along: along, Mask: mask})
}

// both returns the conjunction of a mask, or None, with another.
func (b *Builder) both(mask, other Value) Value {
	if mask == None {
		return other
	}
	return b.Apply(OpAnd, mask, other)
}

// Dot emits the sum of x·y along a range. Unless that is a product of two matrices, it is a plain reduction.
func (b *Builder) Dot(x, y, along Value) Value {
	b.tile()
	along = b.lanesOf(along)
	xs, ys := b.p.At(x).Shape, b.p.At(y).Shape
	for i, shape := range []Shape{xs, ys} {
		if twin := slices.IndexFunc(shape, func(r Value) bool { return b.p.At(r).Ref == b.p.At(along).Ref }); twin >= 0 && !shape.Has(along) {
			b.Fail("Dot sums along the range from %s, but factor %d has another over %s, from %s: index both factors by one range",
				b.p.At(along).Site, i+1, b.p.shapeName(Shape{along}), b.p.At(shape[twin]).Site)
		}
		if !shape.Has(along) {
			b.Fail("Dot sums along %s, but factor %d has the shape %s", b.p.shapeName(Shape{along}), i+1, b.p.shapeName(shape))
		}
	}
	if len(b.p.Union(xs, ys)) <= MaxRank {
		return b.reduce(OpSumAlong, b.Apply(OpMul, x, y), along)
	}
	mask := None
	for _, within := range b.within {
		switch in := b.p.At(within); {
		case !in.Shape.Has(along):
		case xs.Covers(in.Shape) || ys.Covers(in.Shape):
			mask = b.both(mask, within)
		case in.Parent == along:
			b.Fail("the bounds of the pass have the shape %s, which neither factor of Dot has", b.p.shapeName(in.Shape.Without(along)))
		}
	}
	return b.emit(Instr{Op: OpDot, Args: []Value{x, y}, Along: along, Mask: mask})
}

// openRanges returns the Tiles loops around the point being built, and the tiles of the grid.
func (b *Builder) openRanges() (open Shape) {
	for loop := b.p.TilesAround(b.loop); loop != None; loop = b.p.TilesAround(b.p.At(loop).Parent) {
		open = append(open, loop)
	}
	for _, dim := range b.p.Grid {
		if b.p.Tiled && b.p.GridTile(dim) != None {
			open = append(open, b.p.GridTile(dim))
		}
	}
	return open
}

// mustStoreAlike refuses a store whose effect would depend on the size of a tile. Its indices and its mask have lanes along spread.
func (b *Builder) mustStoreAlike(store *Instr, spread Shape) {
	name := b.p.Tensors[store.Ref].Name
	for _, r := range store.Shape {
		switch in := b.p.At(r); {
		case !spread.Has(r) && in.Op == OpGridTiles:
			b.Fail("every program along %q would store to the same element of %q: use AtomicAdd, or pass over that dimension with Tiles", b.p.Dims[in.Ref], name)
		case !spread.Has(r):
			b.Fail("every lane would store to the same element of %q: reduce first, and store after the loop", name)
		case in.Op == OpGridTiles && b.reducedAlong(store.Args[0], r, map[Value]bool{}):
			b.Fail("the value for %q is reduced along one tile of %q, whose size the device chooses: to reduce all of it, use Whole or Tiles in place of GridTiles",
				name, b.p.Dims[in.Ref])
		}
	}
}

// reducedAlong reports whether v is computed from a reduction of the current tile of r. A loop's index is not computed from its bounds.
func (b *Builder) reducedAlong(v, r Value, seen map[Value]bool) bool {
	if v < r || seen[v] || b.p.At(v).Op.IsLoop() {
		return false
	}
	seen[v] = true
	in := b.p.At(v)
	if in.Op >= OpSumAlong && in.Along == r {
		return true
	}
	sources := in.Args
	if in.Op == OpVar {
		for _, set := range b.p.Instrs[v:] {
			if set.Op == OpSet && set.Args[0] == v {
				sources = append(slices.Clip(sources), set.Args[1])
			}
		}
	}
	return slices.ContainsFunc(sources, func(source Value) bool { return b.reducedAlong(source, r, seen) })
}

func (b *Builder) mustFit(shape Shape) {
	if len(shape) > MaxRank {
		b.Fail("a tile has at most %d dimensions, but this would have the shape %s: reduce along one first, or use Dot", MaxRank, b.p.shapeName(shape))
	}
}
