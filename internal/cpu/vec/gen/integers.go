package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
)

// integers emits the primitives on int64.
func (g *generator) integers() {
	larger := func(a, b vector) vector { return g.choose(g.compareIntegers(a, below, b), b, a) }
	smaller := func(a, b vector) vector { return g.choose(g.compareIntegers(a, below, b), a, b) }
	negative := func(x vector) vector { return g.minus(g.bits(0), x) }
	g.unary("neg", negative)
	g.unary("abs", func(x vector) vector { return larger(x, negative(x)) })
	g.binary("add", g.plus)
	g.binary("sub", g.minus)
	g.binary("mul", g.times)
	g.binary("maximum", larger)
	g.binary("minimum", smaller)
	g.binary("and", g.and)
	g.binary("or", g.or)
	g.binary("xor", g.xor)
	g.binary("shift_left", func(a, count vector) vector { return g.apply(build.VPSLLVQ, a, count) })
	g.binary("shift_right", func(a, count vector) vector { // AVX2 shifts in only zeros, so a negative number is inverted around that
		sign := g.minus(g.bits(0), g.shiftRight(a, 63))
		return g.xor(g.apply(build.VPSRLVQ, g.xor(a, sign), count), sign)
	})
	g.ternary("muladd", func(a, b, c vector) vector { return g.plus(g.times(a, b), c) })
	for _, r := range []struct {
		name     string
		identity uint64
		combine  func(a, b vector) vector
	}{{"sum", 0, g.plus}, {"max", 1 << 63, larger}, {"min", math.MaxInt64, smaller}} {
		g.reduction(r.name, 1, r.identity, r.combine, func(total vector, x []vector) vector { return r.combine(total, x[0]) })
	}
	g.selections(g.compareIntegers, 1)
	g.integerConversions()
	g.random(f32, 24, g.toSingle)
	g.random(f64, 53, func(x vector) vector { return x })
}

// times returns the low 64 bits of the product, which AVX2 must put together from halves.
func (g *generator) times(a, b vector) vector {
	if g.wide {
		return g.apply(build.VPMULLQ, a, b)
	}
	crossed := g.plus(g.apply(build.VPMULUDQ, g.shiftRight(a, 32), b), g.apply(build.VPMULUDQ, a, g.shiftRight(b, 32)))
	return g.plus(g.apply(build.VPMULUDQ, a, b), g.shiftLeft(crossed, 32))
}

func (g *generator) compareIntegers(a vector, p predicate, b vector) condition {
	if g.wide {
		result := build.K()
		build.VPCMPQ(p&7, b, a, result) // the predicates of floats have the same low bits
		return result
	}
	switch p {
	case equal:
		return g.apply(build.VPCMPEQQ, a, b)
	case below:
		return g.apply(build.VPCMPGTQ, b, a)
	case atMost:
		return g.xor(g.apply(build.VPCMPGTQ, a, b), g.bits(math.MaxUint64))
	}
	return g.xor(g.apply(build.VPCMPEQQ, a, b), g.bits(math.MaxUint64))
}

// random is ir.Uniform for a result with that many bits.
func (g *generator) random(result element, bits int, narrow func(vector) vector) {
	mix := func(z vector) vector {
		z = g.times(g.xor(z, g.shiftRight(z, 30)), g.bits(0xbf58476d1ce4e5b9))
		z = g.times(g.xor(z, g.shiftRight(z, 27)), g.bits(0x94d049bb133111eb))
		return g.xor(z, g.shiftRight(z, 31))
	}
	g.pointwise("random", result, []element{i64, i64}, func(x []vector) vector {
		all := mix(g.plus(mix(x[0]), g.times(g.plus(x[1], g.bits(1)), g.bits(0x9e3779b97f4a7c15))))
		return narrow(g.fraction(g.shiftRight(all, 64-bits), bits))
	})
}

// fraction returns x/2ⁿ for integers of n bits, up to 53. AVX2 cannot convert an int64, so there they go into a float's mantissa.
func (g *generator) fraction(x vector, n int) vector {
	const mantissa = 52
	switch {
	case g.wide:
		return g.mul(g.apply(build.VCVTQQ2PD, x), g.number(math.Ldexp(1, -n)))
	case n > mantissa:
		return g.add(g.fraction(g.shiftRight(x, 1), n-1), g.inMantissa(g.and(x, g.bits(1)), mantissa-n))
	}
	return g.inMantissa(x, mantissa-n)
}

// inMantissa returns x·2^(exponent-52), for integers below 2⁵².
func (g *generator) inMantissa(x vector, exponent int) vector {
	power := g.number(math.Ldexp(1, exponent))
	return g.sub(g.or(x, power), power)
}
