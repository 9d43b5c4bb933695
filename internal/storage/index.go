package storage

import (
	"cmp"
	"slices"

	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// claimIndex finds the claims that a write meets. Most storages are never written once claimed,
// so a claim waits in a list until a write comes. Only then is it filed under its region.
type claimIndex struct {
	waiting *Claim
	tree    *boxTree
}

// region is a set of positions with the claims on it, and a node of a boxTree.
type region struct {
	layout      layout.Layout
	claims      *Claim
	box, bounds box // of the region, and of its whole subtree
	priority    uint64
	left, right *region
}

func (x *claimIndex) add(c *Claim) { c.link(&x.waiting) }

func (x *claimIndex) remove(c *Claim) {
	r := c.region
	if r == nil {
		c.unlink(&x.waiting)
		return
	}
	c.unlink(&r.claims)
	if c.region = nil; r.claims == nil {
		x.tree.root = x.tree.root.without(r)
		x.tree.size--
	}
}

// meeting appends the regions that share a position with l.
func (x *claimIndex) meeting(found []*region, l *layout.Layout) []*region {
	if l.Len() == 0 || x.waiting == nil && x.tree == nil {
		return found
	}
	if x.tree == nil {
		x.tree = &boxTree{}
	}
	for c, next := x.waiting, (*Claim)(nil); c != nil; c = next {
		if next = c.next; c.layout.Len() > 0 {
			c.unlink(&x.waiting)
			c.region = x.tree.file(c.layout.Region())
			c.link(&c.region.claims)
		}
	}
	return x.tree.search(found, l)
}

func (c *Claim) link(head **Claim) {
	c.prev, c.next = nil, *head
	if c.next != nil {
		c.next.prev = c
	}
	*head = c
}

func (c *Claim) unlink(head **Claim) {
	if c.prev != nil {
		head = &c.prev.next
	}
	if *head = c.next; c.next != nil {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
}

// axes is the number of coordinates in which regions are compared.
const axes = 4

// box bounds a region in each coordinate. The first is the position in the buffer. Each other is
// the position modulo some stride: for a matrix and its row length, that is the column.
type box [axes]struct{ low, high int }

func (b *box) meets(other *box) bool {
	for a := range b {
		if b[a].high < other[a].low || other[a].high < b[a].low {
			return false
		}
	}
	return true
}

// boxTree is a treap of regions in order of position, in which each node bounds its subtree.
// It learns its coordinates from the strides of regions that it failed to tell apart, so it
// serves a buffer however that is being viewed.
type boxTree struct {
	root   *region
	size   int
	filed  int64
	moduli [axes - 1]int // 0 where unused
	// wasted counts regions that searches examined in vain, since the coordinates last changed.
	wasted int
}

func (t *boxTree) boxOf(l *layout.Layout) (b box) {
	b[0].low, b[0].high = l.Offset, l.Offset+l.Span()-1
	for a, m := range t.moduli {
		if m > 0 {
			b[a+1].low, b[a+1].high = l.Residues(m)
		}
	}
	return b
}

// file returns the node of a region, adding it if need be.
func (t *boxTree) file(l layout.Layout) *region {
	for r := t.root; r != nil; {
		switch order := compare(&l, &r.layout); {
		case order < 0:
			r = r.left
		case order > 0:
			r = r.right
		default:
			return r
		}
	}
	t.size++
	t.filed++
	r := &region{layout: l, box: t.boxOf(&l), priority: ir.RandomBits(0, t.filed)}
	t.root = t.root.with(r)
	return r
}

func (t *boxTree) search(found []*region, l *layout.Layout) []*region {
	target := t.boxOf(l)
	var missed *region
	var visit func(r *region)
	visit = func(r *region) {
		for ; r != nil && r.bounds.meets(&target); r = r.right {
			visit(r.left)
			switch {
			case !r.box.meets(&target):
			case layout.Overlap(&r.layout, l):
				found = append(found, r)
			default:
				missed = r
				t.wasted++
			}
		}
	}
	visit(t.root)
	// Waiting until the waste has outgrown the tree makes the cost of rebuilding it a constant factor.
	if missed != nil && t.wasted > 2*t.size {
		t.learn(l.Region(), missed.layout)
	}
	return found
}

// learn makes the strides of regions the newest coordinates, and bounds every region again.
func (t *boxTree) learn(regions ...layout.Layout) {
	t.wasted = 0
	before := t.moduli
	for _, l := range regions {
		for _, stride := range slices.Backward(l.Strides[:l.Rank]) {
			if stride > 1 && !slices.Contains(t.moduli[:], stride) {
				copy(t.moduli[1:], t.moduli[:])
				t.moduli[0] = stride
			}
		}
	}
	if t.moduli != before {
		t.rebound(t.root)
	}
}

func (t *boxTree) rebound(r *region) {
	if r != nil {
		t.rebound(r.left)
		t.rebound(r.right)
		r.box = t.boxOf(&r.layout)
		r.bound()
	}
}

func compare(a, b *layout.Layout) int {
	if a.Offset != b.Offset {
		return cmp.Compare(a.Offset, b.Offset)
	}
	return cmp.Or(slices.Compare(a.Sizes[:], b.Sizes[:]), slices.Compare(a.Strides[:], b.Strides[:]))
}

// bound recomputes the bounds of r's subtree from its children's, and returns r.
func (r *region) bound() *region {
	r.bounds = r.box
	for _, child := range [...]*region{r.left, r.right} {
		for a := 0; child != nil && a < axes; a++ {
			r.bounds[a].low = min(r.bounds[a].low, child.bounds[a].low)
			r.bounds[a].high = max(r.bounds[a].high, child.bounds[a].high)
		}
	}
	return r
}

// with returns the tree r with node added.
func (r *region) with(node *region) *region {
	switch {
	case r == nil || node.priority > r.priority:
		node.left, node.right = r.split(node)
		return node.bound()
	case compare(&node.layout, &r.layout) < 0:
		r.left = r.left.with(node)
	default:
		r.right = r.right.with(node)
	}
	return r.bound()
}

// without returns the tree r with node removed.
func (r *region) without(node *region) *region {
	switch {
	case r == node:
		return join(r.left, r.right)
	case compare(&node.layout, &r.layout) < 0:
		r.left = r.left.without(node)
	default:
		r.right = r.right.without(node)
	}
	return r.bound()
}

// split divides the tree r into the nodes before at and those after it.
func (r *region) split(at *region) (before, after *region) {
	switch {
	case r == nil:
		return nil, nil
	case compare(&r.layout, &at.layout) < 0:
		r.right, after = r.right.split(at)
		return r.bound(), after
	}
	before, r.left = r.left.split(at)
	return before, r.bound()
}

func join(before, after *region) *region {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.priority > after.priority:
		before.right = join(before.right, after)
		return before.bound()
	}
	after.left = join(before, after.left)
	return after.bound()
}
