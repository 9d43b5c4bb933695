package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
)

// Multinomial draws count different int64 indices from each line along the last dimension, one after another, each in
// proportion to the weights that are left. The weights are finite floats of at least 0, and need not add up to 1.
// It waits for the device, to check them.
func (t *Tensor) Multinomial(count int, g *Generator) *Tensor {
	c := begin("Multinomial", t)
	defer c.end()
	weights := c.sampledWeights(t, count, count)
	// Each index waits for a time that is exponential at the rate of its weight, and the first to arrive are drawn.
	waits := Rand(c.Scope, g, dtype.Float64, t.l.Shape()...).Neg().Log1p().Neg()
	haste := weights.Log().Sub(waits.Log()).MaskedFill(weights.EqScalar(0), math.Inf(-1))
	return c.yield(c.firstInOrder(haste, t.l.Rank-1, count, Descending))
}

// MultinomialWithReplacement is [Tensor.Multinomial] with independent draws, so that an index may come again.
func (t *Tensor) MultinomialWithReplacement(count int, g *Generator) *Tensor {
	c := begin("MultinomialWithReplacement", t)
	defer c.end()
	weights := c.sampledWeights(t, count, 1)
	ends := weights.Div(weights.MaxKeepDim(-1)).CumSum(-1)
	draws := Rand(c.Scope, g, dtype.Float64, append(t.Shape()[:t.l.Rank-1], count)...)
	return c.yield(ends.SearchSorted(draws.Mul(ends.Narrow(-1, -1, 1)), Right))
}

// sampledWeights checks the weights for count draws, of which each line needs so many above 0, and returns them in float64.
func (s *Scope) sampledWeights(t *Tensor, count, needed int) *Tensor {
	s.mustBeFloat(t)
	if count < 1 {
		s.fail(ErrArgument, "the count must be at least 1, not %d", count)
	}
	if size := t.l.Sizes[s.dim(-1, t.l.Rank)]; size < needed {
		s.fail(ErrShape, "each line must have at least %d weights, but has %d", needed, size)
	}
	weights := t.values().To(dtype.Float64)
	sound := weights.GeScalar(0).LogicalAnd(weights.IsFinite()).All()
	enough := weights.GtScalar(0).Sum(-1).GeScalar(float64(needed)).All()
	switch holds := ToSlice[bool](Stack(0, sound, enough)); {
	case !holds[0]:
		s.fail(ErrArgument, "a weight is negative, infinite or NaN: for logits, take their Softmax first")
	case !holds[1]:
		s.fail(ErrArgument, "each line must have at least %d weights above 0", needed)
	}
	return weights
}
