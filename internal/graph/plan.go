package graph

import (
	"cmp"
	"slices"
)

// Mark is a moment in the life of a graph. The zero Mark is before every node.
type Mark uint64

// Mark returns the present moment.
func (g *Graph[Op]) Mark() Mark { return Mark(g.clock) }

// After reports whether n was made after m.
func (n *Node[Op]) After(m Mark) bool { return n.sequence > uint64(m) }

// Plan appends to order the nodes that a backward pass from root must visit, in the order to visit
// them. They are the targets under root, and all the nodes between. It neither follows nor touches
// a node from before since, so a plan of those stays good while this one runs.
//
// Later operations come first. That is what keeps in-place writes cheap: the gradient of a whole
// buffer arrives from the write that came last before any reader of the old contents adds to its
// own region. A leaf comes right after its last user, so its gradient is complete as early as can be.
func (g *Graph[Op]) Plan(order []*Node[Op], root *Node[Op], since Mark, isTarget func(*Node[Op]) bool) []*Node[Op] {
	g.clock++
	root.plan, root.turn = g.clock, 2*root.sequence
	order = append(order, root)
	for next := 0; next < len(order); next++ {
		user := order[next]
		for _, input := range user.Inputs {
			n := input.Node
			if n == nil || !n.After(since) {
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

// Needs reports whether the latest plan that has n wants the gradient of its input i.
func (n *Node[Op]) Needs(i int) bool {
	input := n.Inputs[i].Node
	return input != nil && input.plan == n.plan && input.needed
}

// FeedsTarget reports whether the latest plan wants the gradient of any input of n, one of its nodes.
func (n *Node[Op]) FeedsTarget() bool {
	for i := range n.Inputs {
		if n.Needs(i) {
			return true
		}
	}
	return false
}
