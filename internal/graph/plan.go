package graph

import (
	"cmp"
	"slices"
)

// Plan appends to order the nodes that a backward pass from root must visit, in the order to visit
// them. They are the targets under root, and all the nodes between.
//
// Later operations come first. That is what keeps in-place writes cheap: the gradient of a whole
// buffer arrives from the write that came last before any reader of the old contents adds to its
// own region. A leaf comes right after its last user, so its gradient is complete as early as can be.
func (g *Graph[Op]) Plan(order []*Node[Op], root *Node[Op], isTarget func(*Node[Op]) bool) []*Node[Op] {
	g.clock++
	root.plan, root.turn = g.clock, 2*root.sequence
	order = append(order, root)
	for next := 0; next < len(order); next++ {
		user := order[next]
		for _, input := range user.Inputs {
			n := input.Node
			if n == nil {
				continue
			}
			if n.plan != g.clock {
				n.plan, n.turn = g.clock, 2*n.sequence
				if len(n.Inputs) == 0 {
					n.turn = user.turn - 1
				}
				order = append(order, n)
			} else if len(n.Inputs) == 0 {
				n.turn = min(n.turn, user.turn-1)
			}
		}
	}
	slices.SortFunc(order, func(a, b *Node[Op]) int {
		return cmp.Or(cmp.Compare(b.turn, a.turn), cmp.Compare(b.sequence, a.sequence))
	})
	for _, n := range slices.Backward(order) {
		n.needed = n.FeedsTarget() || isTarget(n)
	}
	return slices.DeleteFunc(order, func(n *Node[Op]) bool { return !n.needed })
}

// Needed reports whether the latest plan wants a gradient along e, an input of one of its nodes.
func (e Edge[Op]) Needed() bool { return e.Node != nil && e.Node.needed }

// FeedsTarget reports whether the latest plan wants the gradient of any input of n, one of its nodes.
func (n *Node[Op]) FeedsTarget() bool {
	for _, input := range n.Inputs {
		if input.Needed() {
			return true
		}
	}
	return false
}
