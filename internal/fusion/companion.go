package fusion

import (
	"slices"

	"github.com/slate/slate/internal/ir"
)

// A kernel can compute a Companion for nothing but the store, if it loads all the large operands of that anyway.
// So the backward of an activation gives the activation too, for the gradient of the next layer's weight.

// companion returns the graph's Companion, or None.
func (g *Graph) companion() int {
	return slices.IndexFunc(g.Values, func(v Value) bool { return v.is(Companion) })
}

// Accompanies reports whether the launch may be the root of a graph that has a Companion. Exact is the graph's.
func (f *Form) Accompanies(exact bool) bool { return f.replaceable() && (!f.adds || !exact) }

// accompany traces the companion at an address, after all that the root needs. It gives up unless the kernel can store it with no more large loads.
func (t *tracer) accompany(v int, a affine) *term {
	largeLoads := func() (count int) {
		for leaf, elements := range t.elements {
			if t.isLeaf(leaf) && t.Values[leaf].Length*statistic > t.Values[v].Length {
				count += len(elements)
			}
		}
		return count
	}
	if t.isLeaf(v) || t.points() != t.Values[v].Length {
		panic(restart{giveUp: true})
	}
	before := largeLoads()
	x := t.element(v, a)
	if largeLoads() > before || !t.storable(v) {
		panic(restart{giveUp: true})
	}
	return x
}

// lastWholeStore returns the root's last store that writes each element of a value once, from every point of the space, or None.
func (t *tracer) lastWholeStore() ir.Value {
	form := t.Ops[0].Form
	for i := range slices.Backward(form.Program.Instrs) {
		in := &form.Program.Instrs[i]
		if in.Op == ir.OpStore && in.Mask == ir.None && form.Program.OwnsElement(in) && form.Layouts[in.Ref].Covers(t.points()) {
			return ir.Value(i)
		}
	}
	return ir.None
}
