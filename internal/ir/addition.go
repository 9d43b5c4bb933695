package ir

import "slices"

// FirstNonAddition returns the first instruction that does anything with a tensor but add to it, or nil.
//
// An addition is an atomic add, or a store of the sum of a term and what was loaded from that very element.
// Neither the load nor the sum may have another use. So a program without such an instruction changes the
// tensor by an amount that does not depend on what it held, and shows that to nothing else.
func (p *Program) FirstNonAddition(tensor int) *Instr {
	isLoad := func(v Value) bool { return p.At(v).Op == OpLoad && p.At(v).Ref == tensor }
	// loadIn returns the load that v adds a term to.
	loadIn := func(v Value) *Instr {
		if p.At(v).Op != OpAdd {
			return nil
		}
		if args := p.At(v).Args; isLoad(args[0]) != isLoad(args[1]) {
			return p.At(args[slices.IndexFunc(args, isLoad)])
		}
		return nil
	}
	isSum := func(v Value) bool { return loadIn(v) != nil }
	shows := func(v Value) bool { return isLoad(v) || isSum(v) }
	for v := range p.Instrs {
		in := &p.Instrs[v]
		var adds bool
		switch {
		case slices.ContainsFunc(in.Index, shows), in.Op == OpAtomicMax && in.Ref == tensor:
		case in.Op == OpStore && in.Ref == tensor:
			load := loadIn(in.Args[0])
			adds = load != nil && load.Mask == in.Mask && slices.Equal(load.Index, in.Index)
		case isSum(Value(v)):
			adds = !slices.ContainsFunc(in.Args, isSum)
		default:
			adds = !slices.ContainsFunc(in.Args, shows)
		}
		if !adds {
			return in
		}
	}
	return nil
}
