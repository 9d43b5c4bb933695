package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// fit returns the coefficients, lowest first, of the polynomial that meets f at the Chebyshev
// nodes of an interval. Its error is within a small factor of the best possible.
func fit(f func(float64) float64, low, high float64, degree int) []float64 {
	n := degree + 1
	nodes, differences := make([]float64, n), make([]float64, n)
	for i := range n {
		nodes[i] = (low+high)/2 + (high-low)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		differences[i] = f(nodes[i])
	}
	for order := 1; order < n; order++ {
		for i := degree; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (nodes[i] - nodes[i-order])
		}
	}
	// Multiply out Newton's form.
	for order := degree - 1; order >= 0; order-- {
		for i := order; i < degree; i++ {
			differences[i] -= nodes[order] * differences[i+1]
		}
	}
	return differences
}

func (g *generator) polynomial(x vector, coefficients []float64) vector {
	last := len(coefficients) - 1
	total := g.clone(g.number(coefficients[last]))
	for _, c := range slices.Backward(coefficients[:last]) {
		typed(g, build.VFMADD213PS, build.VFMADD213PD)(g.number(c), x, total)
	}
	return total
}

// ln2 returns log 2 as a sum of two parts. The first is short, so its product with an exponent is exact.
func (g *generator) ln2() (high, low vector) {
	const single, double = 0x1.62e4p-1, 0x1.62e42feep-1
	return g.number(typed(g, single, double)), g.number(typed(g, math.Ln2-single, math.Ln2-double))
}

// expSeries returns the first terms of the series of (eʳ - 1 - r)/r².
func expSeries(terms int) []float64 {
	series := []float64{0.5}
	for i := 1; i < terms; i++ {
		series = append(series, series[i-1]/float64(i+2))
	}
	return series
}

// exp computes 2ⁿ·eʳ, where x = n·log 2 + r and |r| ≤ ½·log 2.
func (g *generator) exp(x vector) vector {
	series := expSeries(12)
	tail := typed(g, fit(func(r float64) (y float64) {
		for _, c := range slices.Backward(series) {
			y = y*r + c
		}
		return y
	}, -math.Ln2/2, math.Ln2/2, 4), series)
	// Lanes whose result is zero compute e⁰ instead, since underflow is slow on some processors.
	vanishes := g.compare(x, below, g.number(typed(g, -104.0, -746.0)))
	x = g.choose(vanishes, g.number(0), g.noMoreThan(g.number(typed(g, 89.0, 710.0)), x))
	n := g.round(g.mul(x, g.number(math.Log2E)), nearest)
	high, low := g.ln2()
	r := g.negMulAdd(n, low, g.negMulAdd(n, high, x))
	return g.choose(vanishes, g.number(0), g.scale(g.polynomial(r, append([]float64{1, 1}, tail...)), n))
}

// scale returns x·2ⁿ for a whole n, with one rounding.
func (g *generator) scale(x, n vector) vector {
	if g.wide {
		return g.apply(typed(g, build.VSCALEFPS, build.VSCALEFPD), x, n)
	}
	// 2ⁿ itself may be out of range, so multiply by two halves of it.
	power := func(k vector) vector {
		// The sum has the biased exponent in its lowest bits.
		biased := g.add(k, g.number(typed(g, 0x1p23+127, 0x1p52+1023)))
		return g.apply(typed(g, build.VPSLLD, build.VPSLLQ), biased, typed[operand.U8](g, 23, 52))
	}
	first := g.round(g.mul(n, g.number(0.5)), down)
	return g.mul(g.mul(x, power(first)), power(g.sub(n, first)))
}

// sigmoid takes the exponential of -|x|, which cannot overflow.
func (g *generator) sigmoid(x vector) vector {
	e, one := g.exp(g.or(x, g.signBit())), g.number(1)
	return g.div(g.choose(g.compare(x, below, g.number(0)), e, one), g.add(one, e))
}

// log computes n·log 2 + log(1 + f), where x = 2ⁿ·(1 + f) and 1 + f is between √½ and √2.
func (g *generator) log(x vector) vector {
	subnormal := g.compare(x, below, g.number(0x1p-126))
	normal := g.mul(x, g.choose(subnormal, g.number(0x1p23), g.number(1)))
	exponent := g.apply(build.VPSRAD, g.apply(build.VPSUBD, normal, g.number(math.Sqrt2/2)), operand.U8(23))
	f := g.sub(g.apply(build.VPSUBD, normal, g.apply(build.VPSLLD, exponent, operand.U8(23))), g.number(1))
	n := g.sub(g.apply(build.VCVTDQ2PS, exponent), g.choose(subnormal, g.number(23), g.number(0)))
	tail := g.polynomial(f, fit(func(f float64) float64 { return (math.Log1p(f) - f) / (f * f) }, math.Sqrt2/2-1, math.Sqrt2-1, 9))
	high, low := g.ln2()
	y := g.mulAdd(n, high, g.add(f, g.mulAdd(g.mul(f, f), tail, g.mul(n, low))))
	y = g.choose(g.compare(x, below, g.number(math.Inf(1))), y, x)
	y = g.choose(g.compare(x, below, g.number(0)), g.number(math.NaN()), y)
	return g.choose(g.compare(x, equal, g.number(0)), g.number(math.Inf(-1)), y)
}

// wave computes sin(a + turns·π/2) for 0 ≤ a ≤ vec.waveLimit, from a = n·π/2 + r with |r| ≤ π/4.
func (g *generator) wave(a vector, turns uint64) vector {
	// Three float32s that add up to π/2.
	const high, middle = 0x1.921fb6p0, -0x1.777a5cp-25
	n, r := g.round(g.mul(a, g.number(2/math.Pi)), nearest), a
	for _, part := range []float64{high, middle, math.Pi/2 - high - middle} {
		r = g.negMulAdd(n, g.number(part), r)
	}
	const reach = 0.64 // of r², with room for the rounding of n
	square := g.mul(r, r)
	sinTail := fit(func(s float64) float64 { return (math.Sin(math.Sqrt(s))/math.Sqrt(s) - 1) / s }, 0, reach, 3)
	cosTail := fit(func(s float64) float64 { return (math.Cos(math.Sqrt(s)) - 1) / s }, 0, reach, 3)
	sin := g.mulAdd(g.mul(r, square), g.polynomial(square, sinTail), r)
	cos := g.polynomial(square, append([]float64{1}, cosTail...))
	quadrant := g.apply(build.VPADDD, g.apply(build.VCVTPS2DQ, n), g.bits(turns))
	y := g.choose(g.fromMask(g.apply(build.VPSLLD, quadrant, operand.U8(31))), cos, sin)
	return g.flipBy(y, g.apply(build.VPSLLD, quadrant, operand.U8(30)))
}

func (g *generator) sin(x vector) vector { return g.flipBy(g.wave(g.abs(x), 0), x) }
func (g *generator) cos(x vector) vector { return g.wave(g.abs(x), 1) }

// odd computes an odd function f: as |x|·(1 + P(x²)) below the boundary, and by far(|x|) above it.
func (g *generator) odd(x vector, f func(float64) float64, boundary float64, degree int, far func(vector) vector) vector {
	a := g.abs(x)
	excess := fit(func(s float64) float64 { return f(math.Sqrt(s))/math.Sqrt(s) - 1 }, 0, boundary*boundary, degree)
	near := g.mulAdd(a, g.polynomial(g.mul(a, a), excess), a)
	return g.flipBy(g.choose(g.compare(a, below, g.number(boundary)), near, far(a)), x)
}

func (g *generator) tanh(x vector) vector {
	return g.odd(x, math.Tanh, 0.625, 5, func(a vector) vector {
		e := g.exp(g.noMoreThan(g.number(20), g.add(a, a)))
		return g.sub(g.number(1), g.div(g.number(2), g.add(e, g.number(1))))
	})
}

func (g *generator) erf(x vector) vector {
	const boundary, saturation = 1, 4
	return g.odd(x, math.Erf, boundary, 6, func(a vector) vector {
		beyond := g.sub(g.noMoreThan(g.number(saturation), a), g.number(boundary))
		logErfc := fit(func(t float64) float64 { return math.Log(math.Erfc(boundary + t)) }, 0, saturation-boundary, 9)
		return g.sub(g.number(1), g.exp(g.polynomial(beyond, logErfc)))
	})
}
