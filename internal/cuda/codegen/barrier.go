package codegen

import (
	"slices"

	"github.com/slate/slate/internal/ir"
)

// barrierPlacer finds where the threads of a group must wait for each other, for a program to see its
// own accesses in order. Every thread makes a uniform load, and the first makes a uniform write.
type barrierPlacer struct {
	p       *ir.Program
	before  []bool     // for each instruction, whether a barrier precedes it
	pending []ir.Value // the accesses that may have been made since the last barrier
	aliases map[[2]int]bool
}

func barriers(p *ir.Program) []bool {
	o := barrierPlacer{p: p, before: make([]bool, len(p.Instrs)), aliases: map[[2]int]bool{}}
	o.walk(p.Body)
	return o.before
}

func (o *barrierPlacer) walk(body []ir.Value) {
	for _, v := range body {
		in := o.p.At(v)
		accesses := accessesIn(o.p, v)
		if in.Op == ir.OpLoop {
			// The body follows its own last turn, and may not run at all.
			entry := slices.Clone(o.pending)
			o.pending = append(o.pending, accesses...)
			o.walk(in.Body)
			o.pending = append(o.pending, entry...)
			continue
		}
		if slices.ContainsFunc(accesses, func(a ir.Value) bool { return o.meets(a, o.pending) }) {
			o.before[v], o.pending = true, nil
		}
		o.pending = append(o.pending, accesses...)
		if in.Op == ir.OpTiles {
			o.withinPass(accesses)
		}
	}
}

// withinPass orders the accesses of one Tiles loop. Its lanes may not conflict with each other,
// but a uniform load is also made by threads that have no lane.
func (o *barrierPlacer) withinPass(accesses []ir.Value) {
	uniform := slices.DeleteFunc(slices.Clone(accesses), func(v ir.Value) bool { return o.p.At(v).Lanes() })
	for _, v := range accesses {
		if o.p.At(v).Lanes() {
			o.before[v] = o.meets(v, uniform)
		} else {
			o.before[v] = o.meets(v, accesses)
		}
	}
}

func (o *barrierPlacer) meets(v ir.Value, others []ir.Value) bool {
	return slices.ContainsFunc(others, func(w ir.Value) bool { return o.conflict(o.p.At(v), o.p.At(w)) })
}

// conflict reports whether two accesses may touch one element from different threads, in an order that matters.
func (o *barrierPlacer) conflict(a, b *ir.Instr) bool {
	if a.Op == b.Op && a.Op != ir.OpStore || a.Ref != b.Ref && !o.mayAlias(a.Ref, b.Ref) {
		return false
	}
	if a.Op.IsWrite() && b.Op.IsWrite() && !a.Lanes() && !b.Lanes() {
		return false
	}
	for axis := range a.Index {
		// An index of a tiled dimension belongs to the same thread in every pass.
		if o.p.At(a.Index[axis]).Op == ir.OpTiles && o.p.At(b.Index[axis]).Op == ir.OpTiles {
			return false
		}
	}
	return true
}

// mayAlias reports whether a launch may pass the same view for two tensors.
func (o *barrierPlacer) mayAlias(src, dst int) bool {
	if o.p.Tensors[src].Written() {
		src, dst = dst, src
	}
	if o.p.Tensors[src].Written() || !o.p.Tensors[dst].Written() {
		return false
	}
	may, known := o.aliases[[2]int{src, dst}]
	if !known {
		may = o.p.MayAlias(src, dst)
		o.aliases[[2]int{src, dst}] = may
	}
	return may
}

// accessesIn returns v if it is an access, and those at any depth inside it if it is a loop.
func accessesIn(p *ir.Program, v ir.Value) []ir.Value {
	if p.At(v).Op.IsAccess() {
		return []ir.Value{v}
	}
	var found []ir.Value
	for _, inner := range p.At(v).Body {
		found = append(found, accessesIn(p, inner)...)
	}
	return found
}
