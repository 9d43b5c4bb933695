package tensor

import (
	"slices"

	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// RoPE applies rotary position embeddings to t, which is (..., T, D). With lo and hi the two halves
// of the last dimension, the result is [lo·cos - hi·sin, hi·cos + lo·sin]. The tables cos and sin
// are (T, D/2), or any shape that broadcasts to that of a half, and track no gradient.
func (t *Tensor) RoPE(cos, sin *Tensor) *Tensor {
	c := begin("RoPE", t, cos, sin)
	defer c.end()
	return c.yield(c.angles(t, cos, sin).turn(t))
}

// RoPEInPlace is RoPE written to t, which it returns. Its backward works in place too.
func (t *Tensor) RoPEInPlace(cos, sin *Tensor) *Tensor {
	c := beginWrite("RoPEInPlace", t, cos, sin)
	defer c.end()
	a := c.angles(t, cos, sin)
	c.mustBeWritable(t)
	return c.yield(a.turnInPlace(t))
}

// angles is a rotation of the halves of a tensor. Its derivative is the opposite rotation.
type angles struct {
	f        *pointwise.Function
	cos, sin *Tensor
}

func (s *Scope) angles(t, cos, sin *Tensor) angles {
	s.mustBeFloat(t)
	if t.l.Rank == 0 || t.Size(-1)%2 != 0 {
		s.fail(ErrShape, "the last dimension must have an even size")
	}
	half, _ := halves(t.l)
	tables := []*Tensor{cos, sin}
	for i, table := range tables {
		if _, ok := table.l.Expand(half.Shape()); !ok {
			s.fail(ErrShape, "cos and sin must broadcast to %v, the shape of half the input", slices.Clone(half.Shape()))
		}
		if s.mustBeUntracked(table); wide(table.dtype) != wide(t.dtype) {
			tables[i] = table.To(wide(t.dtype))
		}
	}
	return angles{pointwise.Rotate, tables[0], tables[1]}
}

func halves(l *layout.Layout) (lo, hi layout.Layout) {
	last := l.Rank - 1
	size := l.Sizes[last]
	return l.Slice(last, 0, size/2, 1), l.Slice(last, size/2, size, 1)
}

// opposite returns the rotation that undoes f, by the tables that it saved.
func opposite(b *backprop, f *pointwise.Function) angles {
	if f == pointwise.Rotate {
		return angles{pointwise.Unrotate, b.saved(0), b.saved(1)}
	}
	return angles{pointwise.Rotate, b.saved(0), b.saved(1)}
}

func (a angles) write(dst, src *Tensor) {
	s := dst.scope
	defer s.temporaries().end()
	srcLo, srcHi := halves(src.l)
	dstLo, dstHi := halves(dst.l)
	s.evaluate(a.f, nil, []*Tensor{src.at(srcLo), src.at(srcHi), a.cos, a.sin}, dst.at(dstLo), dst.at(dstHi))
}

func (a angles) turn(t *Tensor) *Tensor {
	s, f := t.scope, a.f
	d := s.record(func(b *backprop) {
		back := opposite(b, f)
		if b.recorded() {
			b.give(0, back.turn(b.grad(0)))
			return
		}
		dst, g := b.takeOrAllocate(b.grad(0))
		back.write(dst, g)
		b.give(0, dst)
	}, t)
	d.save(a.cos, a.sin)
	out := s.emptyLike(t, t.dtype)
	a.write(out, t)
	return d.output(out)
}

func (a angles) turnInPlace(t *Tensor) *Tensor {
	s, f, region := t.scope, a.f, t.l
	if !s.recording(t) {
		a.write(t, t)
		return t
	}
	d := s.recordWrite(t, func(b *backprop) {
		whole := b.ownGrad()
		opposite(b, f).turnInPlace(whole.alias(region))
		b.give(0, whole)
	})
	d.save(a.cos, a.sin)
	d.pin(true)
	a.write(t, t)
	d.pin(false)
	d.attachWhole(t)
	return t
}
