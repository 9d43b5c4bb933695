package tensor

import (
	"math"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

type attentionOptions struct {
	causal bool
	scale  float64
}

// AttentionOption changes what [Attention] computes.
type AttentionOption func(*attentionOptions)

// Causal lets each query see only the keys up to its own position. If there are
// fewer queries than keys, as with a KV cache, the queries are the last positions.
func Causal() AttentionOption { return func(o *attentionOptions) { o.causal = true } }

// Scale sets the factor of the scores, which is otherwise 1/√D.
func Scale(factor float64) AttentionOption { return func(o *attentionOptions) { o.scale = factor } }

// Attention returns softmax(q·kᵀ·scale)·v, without ever storing the scores. It is differentiable once.
//
// q is (B, H, L, D), k is (B, G, S, D) and v is (B, G, S, E), where head h of q uses head h/(H/G)
// of the others. The result is (B, H, L, E), with the heads of a position side by side in memory,
// so that merging them copies nothing. The inputs may be views of the result of one joint product:
// their gradients are then written into one buffer like it.
func Attention(q, k, v *Tensor, opts ...AttentionOption) *Tensor {
	c := begin("Attention", q, k, v)
	defer c.end()
	c.checkAttention(q, k, v)
	o := attentionOptions{scale: 1 / math.Sqrt(float64(q.Size(3)))}
	applyOptions(c.opName(), &o, opts)
	if o.causal && q.Size(2) > k.Size(2) {
		c.fail(ErrShape, "causal attention needs at least as many keys as queries")
	}
	batch, heads, queries := q.Size(0), q.Size(1), q.Size(2)
	outLayout := c.byPosition(batch, heads, queries, v.Size(3))
	if outLayout.Len() == 0 || k.Size(2) == 0 {
		d := c.record(func(*backprop) {}, q, k, v)
		return c.yield(d.output(c.allocate(q.dtype, outLayout, -1).fill(0)))
	}

	q, k, v = asHeads(q), asHeads(k), asHeads(v)
	var d draft
	if tile(q, k, v) {
		parts := []*layout.Layout{q.l, k.l, v.l}
		d = c.record(func(b *backprop) { o.jointBackward(b, parts) }, q.wholeStorage())
	} else {
		d = c.record(o.separateBackward, q, k, v)
	}
	out, logSumExp := c.allocate(q.dtype, outLayout, -1), c.empty(wide(q.dtype), batch, heads, queries)
	c.runRoutine(attentionFlops(q, k), func(queue device.Queue, views []device.View) error {
		return queue.Attention(o.problem(views))
	}, reads(q), reads(k), reads(v), writes(out), writes(logSumExp))
	d.differentiableOnce().save(q, k, v, d.output(out), logSumExp)
	return c.yield(out)
}

func (s *Scope) checkAttention(q, k, v *Tensor) {
	if !q.dtype.IsFloat() || k.dtype != q.dtype || v.dtype != q.dtype {
		s.fail(ErrDType, "q, k and v must have one float dtype: convert with To")
	}
	Q, K, V := q.l.Shape(), k.l.Shape(), v.l.Shape()
	if len(Q) != 4 || len(K) != 4 || len(V) != 4 || [3]int(K) != [3]int(V) || Q[0] != K[0] || Q[3] != K[3] {
		s.fail(ErrShape, "it needs q (B, H, L, D), k (B, G, S, D) and v (B, G, S, E)")
	}
	if K[1] == 0 || Q[1]%K[1] != 0 || Q[3] == 0 {
		s.fail(ErrShape, "the heads of q must be a multiple of those of k and v, and no head may be empty")
	}
}

// byPosition returns the layout of (batch, heads, positions, size) in which heads vary faster than positions.
func (s *Scope) byPosition(batch, heads, positions, size int) *layout.Layout {
	return new(s.rowMajor(batch, positions, heads, size).Transpose(1, 2))
}

// asHeads returns t, or a copy with strides that a device's attention accepts.
func asHeads(t *Tensor) *Tensor {
	if t.l.Strides[3] == 1 && !t.l.OverlapsItself() {
		return t
	}
	return t.scope.allocate(t.dtype, t.scope.rowMajor(t.l.Shape()...), -1).CopyFrom(t)
}

func attentionFlops(q, k *Tensor) float64 { return 4 * float64(q.l.Len()) * float64(k.Size(2)) }

func (o attentionOptions) problem(v []device.View) *device.Attention {
	return &device.Attention{Q: v[0], K: v[1], V: v[2], Out: v[3], LogSumExp: v[4], Scale: o.scale, Causal: o.causal}
}

func (o attentionOptions) jointBackward(b *backprop, parts []*layout.Layout) {
	whole := b.allocate(b.inputType(0), b.shapeOf(0), -1)
	o.backward(b, whole.alias(parts[0]), whole.alias(parts[1]), whole.alias(parts[2]))
	b.give(0, whole)
}

func (o attentionOptions) separateBackward(b *backprop) {
	var grads [3]*Tensor
	for i := range grads {
		shape := b.shapeOf(i).Sizes
		grads[i] = b.allocate(b.inputType(i), b.byPosition(shape[0], shape[1], shape[2], shape[3]), -1)
	}
	o.backward(b, grads[0], grads[1], grads[2])
	for i, g := range grads {
		b.give(i, g)
	}
}

func (o attentionOptions) backward(b *backprop, dq, dk, dv *Tensor) {
	q, k, v, out := asHeads(b.saved(0)), asHeads(b.saved(1)), asHeads(b.saved(2)), asHeads(b.saved(3))
	b.runRoutine(2.5*attentionFlops(q, k), func(queue device.Queue, views []device.View) error {
		return queue.AttentionBackward(o.problem(views), &device.AttentionGrads{Out: views[5], Q: views[6], K: views[7], V: views[8]})
	}, reads(q), reads(k), reads(v), reads(out), reads(b.saved(4)), reads(asHeads(b.grad(0))), writes(dq), writes(dk), writes(dv))
}
