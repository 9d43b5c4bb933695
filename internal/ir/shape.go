package ir

import (
	"cmp"
	"slices"
)

// MaxRank is the most ranges along which one value has lanes.
const MaxRank = 2

// Shape lists the ranges along which a value has lanes. It is empty for a uniform value.
//
// The order is the same in every shape: tiles of the grid, then Tiles loops, then whole dimensions,
// and within each kind the earlier first. Back ends take the first range of two for a tile's rows.
type Shape []Value

// Lanes reports whether the result differs from lane to lane, or for a write, whether each lane makes one.
func (in *Instr) Lanes() bool { return len(in.Shape) > 0 }

// Has reports whether the shape has lanes along a range.
func (s Shape) Has(r Value) bool { return slices.Contains(s, r) }

// Covers reports whether s has every range of t.
func (s Shape) Covers(t Shape) bool {
	return !slices.ContainsFunc(t, func(r Value) bool { return !s.Has(r) })
}

// Without returns the shape less one range.
func (s Shape) Without(r Value) Shape {
	return slices.DeleteFunc(slices.Clone(s), func(other Value) bool { return other == r })
}

// Union returns the shape to which two are broadcast.
func (p *Program) Union(s, t Shape) Shape {
	if s.Covers(t) {
		return s
	}
	kinds := []Op{OpGridTiles, OpTiles, OpWhole}
	both := slices.Concat(s, t)
	slices.SortFunc(both, func(a, b Value) int {
		return cmp.Or(slices.Index(kinds, p.At(a).Op)-slices.Index(kinds, p.At(b).Op), int(a-b))
	})
	return slices.Compact(both)
}

// shapeOf returns the shape of an instruction: the one that it has, broadcast with those of its operands.
func (p *Program) shapeOf(in *Instr) Shape {
	if in.Op.HasLanes() {
		return Shape{Value(len(p.Instrs))}
	}
	shape := in.Shape
	for v := range in.Operands {
		shape = p.Union(shape, p.At(v).Shape)
	}
	if in.Op.Reduces() {
		return shape.Without(in.Along)
	}
	return shape
}

// Ranges returns every range that has lanes, in the order of the program.
func (p *Program) Ranges() (ranges []Value) {
	for v := range p.Instrs {
		if p.Instrs[v].Op.HasLanes() {
			ranges = append(ranges, Value(v))
		}
	}
	return ranges
}

// GridTile returns the OpGridTiles of a dimension of the grid, or None if programs take its indices one each.
func (p *Program) GridTile(dim int) Value {
	return Value(slices.IndexFunc(p.Instrs, func(in Instr) bool { return in.Op == OpGridTiles && in.Ref == dim }))
}

// Unshifted splits an index into a range and what OpShift adds to it, or None. Of a computed index, both are None.
func (p *Program) Unshifted(index Value) (r, by Value) {
	switch in := p.At(index); {
	case in.Op == OpShift:
		return in.Args[0], in.Args[1]
	case p.InRange(index):
		return index, None
	}
	return None, None
}
