package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
)

// Rand returns floats drawn uniformly from [0, 1).
func Rand(s *Scope, g *Generator, d dtype.DType, shape ...int) *Tensor {
	c := s.begin("Rand")
	defer c.end()
	return c.yield(c.empty(d, shape...).UniformInPlace(0, 1, g).fresh())
}

// Randn returns floats drawn from the normal distribution of mean 0 and variance 1.
func Randn(s *Scope, g *Generator, d dtype.DType, shape ...int) *Tensor {
	c := s.begin("Randn")
	defer c.end()
	return c.yield(c.empty(d, shape...).NormalInPlace(0, 1, g).fresh())
}

// wholeNumbers has the range in which each dtype holds every integer.
var wholeNumbers = map[dtype.DType]struct{ lowest, highest int64 }{
	dtype.Float64: {-1 << 53, 1 << 53}, dtype.Float32: {-1 << 24, 1 << 24},
	dtype.BFloat16: {-1 << 8, 1 << 8}, dtype.Float16: {-1 << 11, 1 << 11},
	dtype.Int64: {math.MinInt64, math.MaxInt64}, dtype.Int32: {math.MinInt32, math.MaxInt32},
	dtype.Uint8: {0, math.MaxUint8}, dtype.Bool: {0, 1},
}

// RandInt returns integers drawn uniformly from low up to but not including high.
func RandInt(s *Scope, g *Generator, d dtype.DType, low, high int64, shape ...int) *Tensor {
	c := s.begin("RandInt")
	defer c.end()
	c.mustBeDType(d)
	if low >= high || high-low < 0 {
		c.fail(ErrArgument, "the range %d to %d must hold at least one integer, and fewer than 2⁶³", low, high)
	}
	if fits := wholeNumbers[d]; low < fits.lowest || high-1 > fits.highest {
		c.fail(ErrDType, "%s cannot hold every integer from %d to %d: use a wider dtype", d, low, high-1)
	}
	out := c.empty(d, shape...)
	c.launchFlat(c.draw(kernels.Integers, g, out).WithInt("low", low).WithInt("count", high-low), out)
	return c.yield(out.fresh())
}

// RandPerm returns the int64 numbers from 0 to n-1, in a random order.
func RandPerm(s *Scope, g *Generator, n int) *Tensor {
	c := s.begin("RandPerm")
	defer c.end()
	keys := c.empty(dtype.Int64, n)
	c.empty(dtype.Int64, n).discard() // a result that cannot fit beside the keys is refused before they are drawn
	keys.discard()
	return c.yield(RandInt(s, g, dtype.Int64, 0, math.MaxInt64, n).ArgSort(0, Ascending))
}

// UniformInPlace fills t with floats drawn uniformly from [low, high), and returns t.
func (t *Tensor) UniformInPlace(low, high float64, g *Generator) *Tensor {
	c := beginWrite("UniformInPlace", t)
	defer c.end()
	if !isFinite(low) || !isFinite(high) || low > high {
		c.fail(ErrArgument, "the bounds must be finite and in order, not %v and %v", low, high)
	}
	return c.fillRandomly(t, g, kernels.Uniform.With("low", low).With("high", high))
}

// NormalInPlace fills t with floats drawn from a normal distribution, and returns t.
func (t *Tensor) NormalInPlace(mean, std float64, g *Generator) *Tensor {
	c := beginWrite("NormalInPlace", t)
	defer c.end()
	if !isFinite(mean) || !isFinite(std) || std < 0 {
		c.fail(ErrArgument, "the mean must be finite, and the standard deviation finite and not negative, not %v and %v", mean, std)
	}
	return c.fillRandomly(t, g, kernels.Normal.With("mean", mean).With("std", std))
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (c call) fillRandomly(t *Tensor, g *Generator, r kernels.Random) *Tensor {
	c.mustBeFloat(t)
	c.mustBeWritable(t)
	d := c.record(func(*backprop) {}, t) // no gradient reaches what was overwritten
	c.launchFlat(c.draw(r, g, t), t)
	return c.yield(d.result(overInput, t, false))
}

// draw takes the numbers for t's elements from g. The kernel that it returns uses the same ones at every launch.
func (s *Scope) draw(r kernels.Random, g *Generator, t *Tensor) kernels.Family {
	start := g.reserve(s.opName(), t.l.Len()*r.Draws)
	return r.WithInt("seed", int64(start.Seed)).WithInt("first", int64(start.Offset))
}

// Dropout zeroes each element with probability p, and scales the rest by 1/(1-p).
// It saves nothing: the backward draws the same mask again.
func (t *Tensor) Dropout(p float64, g *Generator) *Tensor { return t.dropout("Dropout", toNew, p, g) }

// DropoutInPlace is Dropout written to t, which it returns.
func (t *Tensor) DropoutInPlace(p float64, g *Generator) *Tensor {
	return t.dropout("DropoutInPlace", overInput, p, g)
}

func (t *Tensor) dropout(op string, where placement, p float64, g *Generator) *Tensor {
	c := where.begin(op, t)
	defer c.end()
	c.mustBeFloat(t)
	c.mustBeProbability(p)
	if where == overInput {
		c.mustBeWritable(t) // before the generator moves
	}
	k := c.draw(kernels.Dropout, g, t).With("p", p).With("scale", 1/(1-p))
	inMemory, order := t.channelsLast(), t.l.Order()
	return c.yield(c.mapLinearly(where, t, symmetric(func(dst, src *Tensor) {
		if inMemory { // the mask is drawn in the order in which the elements lie
			defer c.temporaries().end()
			dst, src = dst.at(dst.l.Permute(order[:dst.l.Rank])), src.at(src.l.Permute(order[:src.l.Rank]))
		}
		c.launchFlat(k, dst, src)
	})))
}

func (s *Scope) mustBeProbability(p float64) {
	if !isFinite(p) || p < 0 || p > 1 {
		s.fail(ErrArgument, "the probability must be from 0 to 1, not %v", p)
	}
}
