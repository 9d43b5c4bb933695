package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
)

// LinearCrossEntropy returns [CrossEntropy] of x.Linear(weight, bias), where bias may be nil. It works
// on some rows at a time, and sums the weight's gradient in float32 or wider. Their logits take about 96 MiB on the CPU and
// 320 MiB on a GPU, whatever the budget, or what 256 and 2,048 rows take if that is more. It is differentiable once.
//
// To spare a product, a mean or a sum computes its gradients during the forward, while each piece
// of the logits is at hand. So evaluate it inside NoGrad when no backward will follow.
func LinearCrossEntropy(x, weight, bias, target *Tensor, opts ...LossOption) *Tensor {
	c := begin("LinearCrossEntropy", x, weight, target)
	defer c.end()
	c.accept(bias)
	var layer outputLayer
	layer.x, layer.weight, layer.bias = c.linearOperands(x, weight, bias)
	layer.x = c.asRows(layer.x, 1<<(x.l.Rank-1))
	ce := c.classification(append(x.Shape()[:x.l.Rank-1], weight.Size(0)), layer.x.dtype, target, opts)

	// A gradient in float16 underflows unless it is scaled by the incoming one, which comes too late.
	if ce.reduction == ReduceNone || layer.x.dtype == dtype.Float16 || !c.recording(x, weight, bias) {
		options := ce.lossOptions
		d := c.record(func(b *backprop) { lateLinearLossBackward(b, options) }, layer.x, layer.weight, layer.bias)
		ce.save(d.differentiableOnce(), layer.x, layer.weight, layer.bias)
		return c.yield(ce.reduce(d, layer.losses(ce), target))
	}
	d := c.record(earlyLinearLossBackward, layer.x, layer.weight, layer.bias).differentiableOnce()
	loss, grads := layer.gradients(ce, ce.rowGrads(Ones(c.Scope, ce.dtype)), d.needs)
	d.save(grads.x, grads.weight, grads.bias)
	return c.yield(ce.reduce(d, loss, target))
}

// earlyLinearLossBackward scales the gradients that the forward left.
func earlyLinearLossBackward(b *backprop) {
	g := b.grad(0)
	for i := range b.results {
		if !b.needs(i) {
			continue
		}
		grad := b.saved(i)
		if !b.isOne(g) {
			grad = b.take(grad).MulInPlace(g)
		}
		b.give(i, grad)
	}
}

// lateLinearLossBackward computes the logits again.
func lateLinearLossBackward(b *backprop, o lossOptions) {
	ce := savedClassification(b, o)
	layer := outputLayer{b.saved(ownSaved), b.saved(ownSaved + 1), b.saved(ownSaved + 2)}
	_, grads := layer.gradients(ce, ce.rowGrads(b.grad(0)), b.needs)
	b.give(0, grads.x)
	b.give(1, grads.weight)
	b.give(2, grads.bias)
}

// outputLayer holds the operands of a linear layer, or their gradients, of which any may be nil.
type outputLayer struct{ x, weight, bias *Tensor }

// chunkRows returns how many rows to take at a time.
func (l outputLayer) chunkRows() int {
	least, bytes := kernels.LogitsChunk(l.x.scope.Device().IsCPU())
	const tile = 128
	rows := max(l.x.Size(0), 1)
	most := max(least, bytes/max(l.weight.Size(0)*l.x.dtype.Size(), 1))
	chunks := layout.CeilDiv(rows, most)
	return min(rows, layout.CeilDiv(rows, chunks*tile)*tile)
}

// chunk is some rows of a layer and of its loss.
type chunk struct {
	*classification
	outputLayer
	logits     *Tensor
	start, end int
}

// of returns the chunk's rows of t.
func (c *chunk) of(t *Tensor) *Tensor { return t.Slice(0, c.start, c.end) }

// eachChunk computes the logits of one chunk after another. What use makes ends with the chunk.
func (l outputLayer) eachChunk(ce *classification, use func(c *chunk)) {
	s, rows, most := l.x.scope, l.x.Size(0), l.chunkRows()
	defer s.setNoGrad(s.setNoGrad(true))
	defer s.temporaries().end()
	for start := 0; start < rows; start += most {
		frame := s.temporaries()
		c := &chunk{classification: new(*ce), outputLayer: l, start: start, end: min(start+most, rows)}
		c.target, c.x = c.of(ce.target), c.of(l.x)
		c.logits = s.empty(l.x.dtype, c.x.Size(0), l.weight.Size(0))
		s.multiply(c.logits, c.x, l.weight.T(), l.bias, true)
		use(c)
		frame.end()
	}
}

// losses returns the loss of each row.
func (l outputLayer) losses(ce *classification) *Tensor {
	loss := ce.perRow()
	l.eachChunk(ce, func(c *chunk) { c.launch(kernels.CrossEntropy, c.of(loss), c.perRow(), c.perRow(), c.logits) })
	return loss
}

// gradients returns the loss of each row and, given the gradient of those, the layer's gradients that are needed.
func (l outputLayer) gradients(ce *classification, rowGrads *Tensor, needs func(input int) bool) (loss *Tensor, grads outputLayer) {
	s := l.x.scope
	loss = ce.perRow()
	if needs(1) {
		if grads.weight = s.emptyLike(l.weight, wide(l.x.dtype)); l.x.Size(0) == 0 {
			grads.weight.fill(0)
		}
	}
	if members := l.groupMembers(ce); members > 0 && !needs(2) {
		grads.x = l.unnormalisedGradients(ce, members, loss, rowGrads, grads.weight, needs(0))
		return loss, grads
	}
	if needs(0) {
		grads.x = s.emptyLike(l.x, l.x.dtype)
	}
	if needs(2) {
		grads.bias = s.emptyLike(l.bias, wide(l.x.dtype)).fill(0)
	}
	l.eachChunk(ce, func(c *chunk) {
		logits := s.take(c.logits)
		c.launch(kernels.CrossEntropyOver, c.of(loss), c.of(rowGrads), logits)
		if grads.x != nil {
			s.multiply(c.of(grads.x), logits, l.weight, nil, true)
		}
		if grads.weight != nil {
			s.multiply(grads.weight, logits.T(), c.x, nil, c.start == 0)
		}
		if grads.bias != nil {
			grads.bias.AddInPlace(s.columnSums(logits))
		}
	})
	return loss, grads
}
