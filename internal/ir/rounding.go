package ir

import "slices"

// Where a back end may round otherwise than the instructions say is settled here, for each
// specialised program. Fusion copies the marks, so an op gives the same bits in any company.

// unchanged returns the instruction whose value v is, looking through casts and copies that change nothing.
func (p *Program) unchanged(v Value) Value {
	for p.PassesOn(v) {
		v = p.At(v).Args[0]
	}
	return v
}

// PassesOn reports whether v is a cast or a copy that gives its operand as it is.
func (p *Program) PassesOn(v Value) bool {
	in := p.At(v)
	return in.Op == OpCopy || in.Op == OpCast && in.DType == p.At(in.Args[0]).Type.DType()
}

// Product returns the Contracted product that the operand v of a sum is, or nil.
func (p *Program) Product(v Value) *Instr {
	if in := p.At(p.unchanged(v)); in.Contracted {
		return in
	}
	return nil
}

// markContractions gives each sum the first of its operands that is a product with no other use.
func (p *Program) markContractions() {
	uses := make([]int, len(p.Instrs))
	for v := range p.Instrs {
		if !p.PassesOn(Value(v)) {
			for operand := range p.Instrs[v].Operands {
				uses[p.unchanged(operand)]++
			}
		}
	}
	for v := range p.Instrs {
		sum := &p.Instrs[v]
		if sum.Op != OpAdd && sum.Op != OpSub && sum.Op != OpSum && sum.Op != OpTileSum {
			continue
		}
		for _, arg := range sum.Args {
			arg = p.unchanged(arg)
			if in := p.At(arg); in.Op == OpMul && in.Lanes() && in.Parent == sum.Parent && uses[arg] == 1 {
				in.Contracted = true
				break
			}
		}
	}
}

// markApproximations marks, in a kernel on a half type, the values of lanes from which no
// comparison, floor, remainder or integer is derived.
func (p *Program) markApproximations() {
	half := false
	for ref, t := range p.Tensors {
		half = half || t.DType.Size() == 2 && !p.onlyCopiesTo(ref)
	}
	marks := slices.Repeat([]bool{half}, len(p.Instrs))
	for changed := half; changed; {
		changed = false
		for v := len(p.Instrs) - 1; v >= 0; v-- {
			in := &p.Instrs[v]
			exact := !marks[v] || in.Op == OpFloor || in.Op == OpMod || in.Type == Int || in.Type == Bool
			if !exact && (in.Op != OpSet || marks[in.Args[0]]) {
				continue
			}
			for _, operand := range in.Args {
				changed = changed || marks[operand]
				marks[operand] = false
			}
		}
	}
	for v, mark := range marks {
		p.Instrs[v].Approximate = mark && p.Instrs[v].Lanes()
	}
}

// onlyCopiesTo reports whether the kernel touches a tensor only to store, rounded, what it also stores in a wider one.
// That must leave the bits of the wider one as they are without the copy.
func (p *Program) onlyCopiesTo(ref int) bool {
	source := func(store Instr) Value {
		v := store.Args[0]
		for p.At(v).Op == OpCast {
			v = p.At(v).Args[0]
		}
		return v
	}
	original := func(store Instr) bool {
		return store.Op == OpStore && store.Ref == ref && !slices.ContainsFunc(p.Instrs, func(other Instr) bool {
			return other.Op == OpStore && p.Tensors[other.Ref].DType.Size() > 2 && source(other) == source(store)
		})
	}
	t := &p.Tensors[ref]
	return t.Stored && !t.Loaded && !t.Added && !slices.ContainsFunc(p.Instrs, original)
}
