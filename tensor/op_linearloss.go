package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
)

// LinearCrossEntropy returns [CrossEntropy] of x.Linear(weight, bias), where bias may be nil. It works
// on some rows at a time, so the logits never exist whole, and sums the weight's gradient in float32
// or wider. It is differentiable once.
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
		return c.yield(ce.reduce(d, layer.run(ce, nil, outputLayer{}), target))
	}
	d := c.record(earlyLinearLossBackward, layer.x, layer.weight, layer.bias).differentiableOnce()
	grads := layer.gradients(d.needs)
	loss := layer.run(ce, ce.rowGrads(Ones(c.Scope, ce.dtype)), grads)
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
	grads := layer.gradients(b.needs)
	layer.run(ce, ce.rowGrads(b.grad(0)), grads)
	b.give(0, grads.x)
	b.give(1, grads.weight)
	b.give(2, grads.bias)
}

// outputLayer holds the operands of a linear layer, or their gradients, of which any may be nil.
type outputLayer struct{ x, weight, bias *Tensor }

// gradients allocates the gradients that are needed.
func (l outputLayer) gradients(needs func(input int) bool) (grads outputLayer) {
	s := l.x.scope
	if needs(0) {
		grads.x = s.emptyLike(l.x, l.x.dtype)
	}
	if needs(1) {
		if grads.weight = s.emptyLike(l.weight, wide(l.x.dtype)); l.x.Size(0) == 0 {
			grads.weight.fill(0)
		}
	}
	if needs(2) {
		grads.bias = s.emptyLike(l.bias, wide(l.x.dtype)).fill(0)
	}
	return grads
}

// chunkRows returns how many rows to take at a time. Each chunk reads the weight twice and
// rewrites its gradient, so it needs enough rows for the arithmetic to outweigh that.
func (l outputLayer) chunkRows() int {
	least, bytes := 2048, 384<<20
	if l.x.scope.Device().IsCPU() {
		least, bytes = 256, 96<<20
	}
	const tile = 128
	rows := max(l.x.Size(0), 1)
	most := max(least, bytes/max(l.weight.Size(0)*l.x.dtype.Size(), 1))
	chunks := layout.CeilDiv(rows, most)
	return min(rows, layout.CeilDiv(rows, chunks*tile)*tile)
}

// run returns the loss of each row. Given the gradient of those, it fills grads too.
func (l outputLayer) run(ce *classification, rowGrads *Tensor, grads outputLayer) *Tensor {
	s := l.x.scope
	defer s.setNoGrad(s.setNoGrad(true))
	loss := ce.perRow()
	defer s.temporaries().end()
	var factors *Tensor // of each row, if the gradient of the logits lacks them
	if rowGrads != nil && grads.bias == nil && l.groupMembers(ce) > 0 {
		factors = ce.perRow()
	}
	rows, chunk := l.x.Size(0), l.chunkRows()
	for start := 0; start < rows; start += chunk {
		chunkFrame := s.temporaries()
		part := func(t *Tensor) *Tensor { return t.Slice(0, start, min(start+chunk, rows)) }
		piece := *ce
		piece.target = part(ce.target)
		x := part(l.x)
		logits := s.empty(l.x.dtype, x.Size(0), l.weight.Size(0))
		s.multiply(logits, x, l.weight.T(), l.bias, true)
		switch {
		case rowGrads == nil:
			piece.launch(kernels.CrossEntropy, part(loss), piece.perRow(), piece.perRow(), logits)
		case factors == nil:
			logits = s.take(logits)
			piece.launch(kernels.CrossEntropyOver, part(loss), part(rowGrads), logits)
		default:
			logits = s.take(logits)
			outputLayer{x, l.weight, l.bias}.unnormalised(&piece, part(loss), part(factors), part(rowGrads), logits)
		}
		if grads.x != nil {
			s.multiply(part(grads.x), logits, l.weight, nil, true)
		}
		if grads.weight != nil {
			if factors != nil {
				x = x.Clone().MulInPlace(part(factors).Unsqueeze(1))
			}
			s.multiply(grads.weight, logits.T(), x, nil, start == 0)
		}
		if grads.bias != nil {
			grads.bias.AddInPlace(s.columnSums(logits))
		}
		chunkFrame.end()
	}
	if grads.x != nil && factors != nil {
		grads.x.MulInPlace(factors.Unsqueeze(1))
	}
	return loss
}

// groupMembers returns how many classes share a shift if the gradient of the logits is best left unnormalised, and else 0.
// That spares a pass over each row, unless it stays in a GPU's registers or a CPU's cache.
func (l outputLayer) groupMembers(ce *classification) int {
	const shortRow = 16384
	if classes := l.weight.Size(0); classes > shortRow && !l.x.scope.Device().IsCPU() && l.x.dtype == dtype.BFloat16 && ce.smoothing == 0 {
		for _, members := range []int{256, 128} {
			if classes%members == 0 {
				return members
			}
		}
	}
	return 0
}

// unnormalised fills loss and factors, and stores over the layer's logits their gradient but for the factor of each row.
func (l outputLayer) unnormalised(ce *classification, loss, factors, rowGrads, logits *Tensor) {
	s, members := l.x.scope, l.groupMembers(ce)
	rows, groups := logits.Size(0), logits.Size(1)/members
	defer s.temporaries().end()
	sums, shifts, grouped := s.empty(ce.dtype, rows, groups), s.empty(ce.dtype, rows, groups), logits.View(rows, groups, members)
	s.launch(kernels.Exponentiate, sums, shifts, grouped)
	s.launch(kernels.Reshift, shifts, grouped)
	ce.launch(func(form kernels.LossForm) *kernel.Kernel {
		return kernels.LossOfTerms(kernels.LayerLossForm{LossForm: form, Biased: l.bias != nil})
	}, loss, factors, rowGrads, sums, shifts, l.x, l.weight, l.bias, logits)
}
