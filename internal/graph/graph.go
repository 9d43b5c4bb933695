// Package graph is the graph that a forward pass leaves behind, and the order in which a
// backward pass runs it. What a node computes is its Op, which this package never looks into.
//
// Nodes are reference-counted, so that a dropped graph lets go of its saved tensors at once.
// Nothing here recurses: a graph may be millions of nodes deep.
package graph

import "github.com/slate/slate/internal/spare"

// Node is one recorded operation. A node with no inputs is a leaf.
type Node[Op any] struct {
	Op     Op
	Inputs []Edge[Op]

	sequence uint64 // rises with time, and so from every node to those that use it
	refs     int
	plan     uint64 // the last plan that reached the node
	turn     uint64 // its place in that plan: larger runs earlier
	needed   bool
	inline   [3]Edge[Op]
}

// Edge names one output of a node. The zero Edge leads nowhere: no gradient is wanted there.
type Edge[Op any] struct {
	Node   *Node[Op]
	Output int
}

// Graph makes the nodes of one root scope. It is for one goroutine at a time.
type Graph[Op any] struct {
	// Free is called on a node when the last reference to it goes. Its memory is reused afterwards.
	Free func(*Node[Op])

	clock uint64
	dying []*Node[Op]
	spare spare.List[Node[Op]]
}

// NewNode returns a node with no inputs, and one reference, which is the caller's.
func (g *Graph[Op]) NewNode() *Node[Op] {
	g.clock += 2 // which leaves room for PlaceAfter
	n := g.spare.New()
	n.sequence, n.refs, n.Inputs = g.clock, 1, n.inline[:0]
	return n
}

// PlaceAfter makes a new node count as made right after other, so that a plan runs it right before.
// Its inputs must be no younger than other, which must not have been placed itself.
func (n *Node[Op]) PlaceAfter(other *Node[Op]) { n.sequence = other.sequence + 1 }

// AddInput appends an input, which must be older than n.
func (n *Node[Op]) AddInput(e Edge[Op]) {
	e.Node.Retain()
	n.Inputs = append(n.Inputs, e)
}

// Retain adds a reference to n, if it is not nil.
func (n *Node[Op]) Retain() {
	if n != nil {
		n.refs++
	}
}

// Release drops a reference to n, if it is not nil, and frees all that only n kept alive.
func (g *Graph[Op]) Release(n *Node[Op]) {
	floor := len(g.dying)
	g.drop(n)
	for len(g.dying) > floor {
		last := len(g.dying) - 1
		n, g.dying[last] = g.dying[last], nil
		g.dying = g.dying[:last]
		g.Free(n)
		for _, input := range n.Inputs {
			g.drop(input.Node)
		}
		g.spare.Put(n)
	}
}

func (g *Graph[Op]) drop(n *Node[Op]) {
	if n != nil {
		if n.refs--; n.refs == 0 {
			g.dying = append(g.dying, n)
		}
	}
}
