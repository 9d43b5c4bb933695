package tensor

import (
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

// beginWrite is begin for an op that writes to its first operand and returns it.
func beginWrite(op string, operands ...*Tensor) call {
	c, dest := begin(op, operands...), operands[0]
	if c.outermost && c.owns(dest) {
		c.move(dest, c.depth-1).state = open // a donated destination lives on as the op's result
	}
	return c
}

// mustBeWritable refuses a write to dest that autograd could not account for.
func (s *Scope) mustBeWritable(dest *Tensor, sources ...*Tensor) {
	switch n := dest.edge().Node; {
	case dest.access != writable:
		s.fail(ErrReadOnly, "%s", readOnlyReasons[dest.access])
	case isLeaf(n) && !s.noGrad:
		s.fail(ErrLeaf, "the destination is a leaf that requires a gradient, or a view of one: write to a Clone, or inside NoGrad")
	case n != nil && !isLeaf(n) && s.noGrad:
		s.fail(ErrReadOnly, "the destination has a history, which a write inside NoGrad would make false: write outside NoGrad, or through Untracked")
	case dest.h == nil && dest.dtype.IsFloat() && s.recording(sources...):
		s.fail(ErrReadOnly, "the destination is outside autograd, so the gradient of the source would be lost: Detach the source, or write to the tracked tensor")
	case dest.l.OverlapsItself():
		s.must(storage.ErrSelfOverlap)
	}
}

// overwrite makes the values just written to dest the node's next output. All views of the storage
// move to the new history. It returns the output, and the view of it that dest is.
func (d draft) overwrite(dest *Tensor) (edge, *layout.Layout) {
	s, length := d.s, dest.st.Len()
	if dest.l.Covers(length) {
		return d.attach(dest), dest.l
	}
	part := s.packed(dest.l)
	written := d.addOutput(part, part.Len(), dest.dtype)
	region := dest.l
	splice := s.recordWrite(dest, func(b *backprop) { spliceBackward(b, region) })
	splice.n.Op.splice = true
	splice.addInput(written, part, dest.dtype)
	splice.attachWhole(dest)
	return written, part
}

// recordWrite starts a node whose first input, and whose output, is the whole of dest's storage.
// Its backward gets the gradient of all that from [backprop.ownGrad], changes just the region
// that was written, and passes it on, so its cost does not grow with the rest.
func (s *Scope) recordWrite(dest *Tensor, backward func(*backprop)) draft {
	d := s.newNode(backward)
	d.n.Op.written = dest.l
	d.addInput(dest.edge(), s.rowMajor(dest.st.Len()), dest.dtype)
	return d
}

// attachWhole finishes a node from recordWrite.
func (d draft) attachWhole(dest *Tensor) {
	d.s.setHistory(dest.h, d.addOutput(d.n.Op.inputs[0].l, dest.st.Len(), dest.dtype))
}

// spliceBackward sends the gradient of a region to what was written there, and the rest to what was there before.
// A recurrence adds to one buffer across many splices, so that is wide.
func spliceBackward(b *backprop, region *layout.Layout) {
	o := &b.n.Op.outputs[0]
	whole := b.drainBufferAs(o, wide(o.dtype))
	part := whole.alias(region)
	if b.needs(1) {
		b.give(1, part.Clone())
	}
	if b.needs(0) {
		part.ZeroInPlace()
		b.give(0, whole)
	}
}
