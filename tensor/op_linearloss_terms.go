package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/kernel"
)

// groupMembers returns how many classes share a shift if the layer's softmax is best left unnormalised, and else 0.
// That spares passes over memory, unless a row stays in a GPU's registers or a CPU's cache, or all of them in a GPU's cache.
func (l outputLayer) groupMembers(ce *classification) int {
	const shortRow, fewLogits = 1 << 14, 1 << 24
	classes := l.weight.Size(0)
	if classes <= shortRow || l.x.Size(0)*classes <= fewLogits || l.x.scope.Device().IsCPU() || l.x.dtype != dtype.BFloat16 || ce.smoothing > 0 {
		return 0
	}
	for _, members := range []int{256, 128} {
		if classes%members == 0 {
			return members
		}
	}
	return 0
}

// unnormalisedGradients fills loss and, unless that is nil, the gradient of the weight. It returns that of x if it is wanted.
// Each chunk's part of that is made last, in the memory that its sums and its scaled x have had.
func (l outputLayer) unnormalisedGradients(ce *classification, members int, loss, rowGrads, ofWeight *Tensor, wantsX bool) *Tensor {
	s := l.x.scope
	defer s.setNoGrad(s.setNoGrad(true))
	frame := s.temporaries()
	defer frame.end()
	factors, most := ce.perRow(), l.chunkRows()
	var parts []*Tensor
	for start := 0; wantsX && start < l.x.Size(0); start += most {
		parts = append(parts, s.empty(l.x.dtype, min(most, l.x.Size(0)-start), l.x.Size(1)))
	}
	l.eachChunk(ce, func(c *chunk) {
		terms := s.take(c.logits)
		c.storeTerms(terms, members, c.of(loss), c.of(factors), c.of(rowGrads))
		if ofWeight != nil {
			s.multiply(ofWeight, terms.T(), c.x.Clone().MulInPlace(c.of(factors).Unsqueeze(1)), nil, c.start == 0)
		}
		if wantsX {
			s.multiply(parts[c.start/most], terms, l.weight, nil, true)
		}
	})
	if !wantsX {
		return nil
	}
	return frame.keep(Cat(0, parts...).MulInPlace(factors.Unsqueeze(1)))
}

// storeTerms fills loss and factors, and stores over the logits their gradient but for the factor of each row.
func (c *chunk) storeTerms(logits *Tensor, members int, loss, factors, rowGrads *Tensor) {
	s, rows, groups := logits.scope, logits.Size(0), logits.Size(1)/members
	defer s.temporaries().end()
	sums, levels, grouped := s.empty(c.dtype, rows, groups), s.empty(logits.dtype, rows, groups), logits.View(rows, groups, members)
	s.launch(kernels.Exponentiate, sums, levels, grouped)
	s.launch(kernels.Reshift, levels, grouped)
	c.launch(func(form kernels.LossForm) *kernel.Kernel {
		return kernels.LossOfTerms(kernels.LayerLossForm{LossForm: form, Biased: c.bias != nil})
	}, loss, factors, rowGrads, sums, levels, c.x, c.weight, c.bias, logits)
}
