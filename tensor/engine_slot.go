package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// slot is the gradient of a storage, while a backward is summing it.
//
// The first gradient to arrive is kept as it came, shared or broadcast as that may be. Only when
// another must be added does the slot need a buffer of its own, laid out like the storage.
type slot struct {
	grad  *Tensor        // nil while the gradient is zero
	at    *layout.Layout // the view of the storage that grad is the gradient of; it covers the storage
	terms int            // the weight of the gradients that have been summed
}

// A sum in a half type stalls, so it moves to float32 after three whole gradients or twelve parts.
const wholeTerm, partTerm, halfTerms = 4, 1, 12

func (o *output) weigh(at *layout.Layout) int {
	if at.Len() == o.length {
		return wholeTerm
	}
	return partTerm
}

// sumType returns the type in which to add a gradient of the view at. A sum that is wide stays so.
func (o *output) sumType(at *layout.Layout) dtype.DType {
	if o.terms+o.weigh(at) > halfTerms || o.grad != nil && o.grad.dtype == wide(o.dtype) {
		return wide(o.dtype)
	}
	return o.dtype
}

// mirrors reports whether g's storage is laid out like the one whose view at it is the gradient of.
func mirrors(g *Tensor, at *layout.Layout, length int) bool {
	return g.st.Len() == length && g.l.Same(at)
}

// ownsBuffer reports whether the gradient so far can be added to in place.
func (o *output) ownsBuffer() bool {
	return o.grad != nil && mirrors(o.grad, o.at, o.length) && o.grad.exclusive()
}

// makeWritable makes an exclusive handle writable, whatever it was lent as.
func (s *Scope) makeWritable(t *Tensor) *Tensor {
	if t.access = writable; t.h == nil {
		t.h = &history{refs: 1}
	}
	return t
}

// hold makes g, the gradient of the view at, the slot's content.
func (p *pass) hold(o *output, g *Tensor, at *layout.Layout) {
	if o.grad != nil {
		o.grad.discard()
	}
	o.grad, o.at = p.move(g, p.depth), at
	if p.profiler != nil {
		p.profiler.Waiting(p.profiler.holds[g])
	}
}

// buffer gives the slot a buffer of its own, of type d, if it has none yet.
func (p *pass) buffer(o *output, d dtype.DType) *Tensor {
	switch {
	case o.grad == nil:
		p.hold(o, p.allocate(d, o.l, o.length).fill(0), o.l)
	case !o.ownsBuffer() || o.grad.dtype != d:
		p.hold(o, p.allocate(d, o.at, o.length).CopyFrom(o.grad), o.at)
	}
	return p.makeWritable(o.grad)
}

// accumulate adds g, the gradient of the view at, to the slot, and consumes the handle.
func (p *pass) accumulate(o *output, g *Tensor, at *layout.Layout) {
	defer p.unwind(p.push())
	p.move(g, len(p.frames)-1)
	if at.OverlapsItself() {
		at = new(at.Unexpand())
		g = p.sumTo(g, at)
	}
	sumType, covers := o.sumType(at), at.Len() == o.length
	o.terms += o.weigh(at)
	switch {
	case o.grad == nil && covers:
		p.hold(o, g, at)
	case covers && !o.ownsBuffer() && at.Same(o.at):
		sum := g
		if !mirrors(g, at, o.length) || !g.exclusive() || g.dtype != sumType {
			sum = p.allocate(sumType, at, o.length).CopyFrom(g)
		}
		p.hold(o, p.makeWritable(sum).AddInPlace(o.grad), at)
	default:
		p.buffer(o, sumType).alias(at).AddInPlace(g)
	}
}

// gradientAt returns a new handle to the slot's gradient of the view l, as type d, or nil if that is zero.
func (p *pass) gradientAt(o *output, l *layout.Layout, d dtype.DType) *Tensor {
	if o.grad == nil {
		return nil
	}
	if o.grad.dtype != d {
		p.buffer(o, d)
	}
	if l == o.at || l.Same(o.at) {
		return o.grad.alias(o.grad.l)
	}
	if l.Len() == o.length && l.Contiguous() && o.at.Contiguous() {
		if reshaped, ok := o.grad.l.Reshape(l.Shape()); ok {
			return o.grad.at(reshaped)
		}
	}
	if !mirrors(o.grad, o.at, o.length) {
		p.buffer(o, d)
	}
	return o.grad.alias(l)
}

// drain empties the slot, and returns its gradient as the op's backward expects it, or nil.
func (p *pass) drain(o *output) *Tensor {
	g := p.gradientAt(o, o.l, o.dtype)
	o.clear()
	return g
}

// drainBuffer empties the slot, and returns its gradient in a buffer that nothing else can see.
func (p *pass) drainBuffer(o *output) *Tensor { return p.drainBufferAs(o, o.dtype) }

func (p *pass) drainBufferAs(o *output, d dtype.DType) *Tensor {
	if g := p.gradientAt(o, o.l, d); g != nil {
		p.hold(o, g, o.l)
	}
	g := p.buffer(o, d).alias(o.l)
	o.clear()
	return g
}

func (o *output) clear() {
	if o.grad != nil {
		o.grad.discard()
	}
	o.slot = slot{}
}

var addition = pointwise.Single(pointwise.Add, [3]pointwise.Operand{pointwise.TensorOperand, pointwise.TensorOperand})

// addTo adds a gradient to a sum that is outside autograd.
func (s *Scope) addTo(sum, g *Tensor) {
	if wide(g.dtype) != wide(sum.dtype) {
		g = g.To(sum.dtype)
	}
	s.evaluate(addition, nil, []*Tensor{sum, g}, sum)
}
