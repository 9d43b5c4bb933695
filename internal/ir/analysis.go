package ir

import "slices"

// facts are what launchers and back ends need to know about a program as a whole.
type facts struct {
	// Independent means that the lanes never meet: there is at most one Tiles loop, it is at the
	// top level, and nothing passes between its tiles or out of it. A back end may then split
	// the loop among workers, each of which repeats the uniform instructions.
	Independent bool
	// Checked means that some index is not known to be in range, so a launch can fault.
	Checked bool
	// Bounds lists index tensors that can be checked before a launch.
	Bounds []Bound
}

// Bound says that the program uses elements of a tensor, as they are and with no mask, as indices along a dimension.
type Bound struct{ Tensor, Dim int }

// Operands yields every value that the instruction reads.
func (in *Instr) Operands(yield func(Value) bool) {
	for _, list := range [][]Value{in.Args, in.Index} {
		for _, v := range list {
			if !yield(v) {
				return
			}
		}
	}
	if in.Mask != None {
		yield(in.Mask)
	}
}

// TilesAround returns v or the loop around it that is a Tiles loop, or None.
func (p *Program) TilesAround(v Value) Value {
	for v != None && p.At(v).Op != OpTiles {
		v = p.At(v).Parent
	}
	return v
}

// depth counts the loops around v.
func (p *Program) depth(v Value) (loops int) {
	for v = p.At(v).Parent; v != None; v = p.At(v).Parent {
		loops++
	}
	return loops
}

// InRange reports whether index, used on an axis, is the index of the grid or of a loop
// over that axis's own dimension, and so needs no check.
func (p *Program) InRange(index Value) bool {
	op := p.At(index).Op
	return op == OpGrid || op == OpLoop || op.HasLanes()
}

// MayAlias reports whether the kernel gives the result of reading first when tensor src, which it
// only loads, is the very view that it writes as dst. That holds if each element is touched by one
// lane alone, once in each pass, and all the loads of src come before the first write of dst.
func (p *Program) MayAlias(src, dst int) bool {
	var first *Instr
	written := false
	for v := range p.Instrs {
		in := &p.Instrs[v]
		if !in.Op.IsAccess() || in.Ref != src && in.Ref != dst {
			continue
		}
		if first == nil {
			first = in
		}
		sameIndex := slices.EqualFunc(in.Index, first.Index, func(a, b Value) bool {
			return p.At(a).Op == p.At(b).Op && p.At(a).Ref == p.At(b).Ref && p.depth(a) == p.depth(b)
		})
		if !sameIndex || !p.OwnsElement(in) || in.Ref == src && written {
			return false
		}
		written = written || in.Op.IsWrite()
	}
	return true
}

// OwnsElement reports whether each run of an access touches an element that no other run of it does:
// its indices are all in range, and name every dimension of the grid and every loop around it.
// Of a Tiled program that is never known.
func (p *Program) OwnsElement(in *Instr) bool {
	if p.Tiled {
		return false
	}
	for _, v := range in.Index {
		if !p.InRange(v) {
			return false
		}
	}
	for _, dim := range p.Grid {
		if !slices.ContainsFunc(in.Index, func(v Value) bool { return p.At(v).Op == OpGrid && p.At(v).Ref == dim }) {
			return false
		}
	}
	for loop := in.Parent; loop != None; loop = p.At(loop).Parent {
		if !slices.Contains(in.Index, loop) {
			return false
		}
	}
	return true
}

func (p *Program) analyse() {
	p.facts = facts{Independent: !p.Tiled && p.independent()}
	for v := range p.Instrs {
		in := &p.Instrs[v]
		for axis, index := range in.Index {
			if r, _ := p.Unshifted(index); r != None {
				continue
			}
			p.Checked = true
			if source := p.At(index); in.Mask == None && !p.Tiled && p.loadsWhole(source) {
				p.Bounds = append(p.Bounds, Bound{Tensor: source.Ref, Dim: p.Tensors[in.Ref].Dims[axis]})
			}
		}
	}
}

// loadsWhole reports whether in loads, over a launch, every element of a tensor that does not change.
func (p *Program) loadsWhole(in *Instr) bool {
	if in.Op != OpLoad || in.Mask != None || p.Tensors[in.Ref].Written() {
		return false
	}
	for axis, v := range in.Index {
		if !p.InRange(v) || slices.Contains(in.Index[:axis], v) {
			return false
		}
	}
	return true
}

func (p *Program) independent() bool {
	var tiles []Value
	for v := range p.Instrs {
		if p.Instrs[v].Op == OpTiles {
			tiles = append(tiles, Value(v))
		}
	}
	if len(tiles) == 0 {
		return true
	}
	if len(tiles) > 1 || p.At(tiles[0]).Parent != None {
		return false
	}
	for v := range p.Instrs {
		in, inside := &p.Instrs[v], p.TilesAround(Value(v)) != None
		switch {
		case in.Op.CrossesLanes(),
			in.Op == OpSet && inside && !p.At(in.Args[0]).Lanes(),
			in.Op.IsAccess() && !inside && p.Tensors[in.Ref].Written():
			return false
		}
	}
	return true
}
