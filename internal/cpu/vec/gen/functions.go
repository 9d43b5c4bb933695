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
		term := g.number(c)
		typed(g, build.VFMADD213PS, build.VFMADD213PD)(term, x, total)
		g.note("opMulAdd", total, x, total, term)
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

// expTail returns a polynomial for (eʳ - 1 - r)/r² where |r| ≤ ½·log 2. In float32 it has the given degree.
func (g *generator) expTail(degree int) []float64 {
	series := expSeries(12)
	return typed(g, fit(func(r float64) (y float64) {
		for _, c := range slices.Backward(series) {
			y = y*r + c
		}
		return y
	}, -math.Ln2/2, math.Ln2/2, degree), series)
}

// splitByLn2 returns the whole n and the r for which x = n·log 2 + r and |r| ≤ ½·log 2. An x that would overflow is cut short.
func (g *generator) splitByLn2(x vector) (n, r vector) {
	x = g.noMoreThan(g.number(typed(g, 89.0, 710.0)), x)
	n = g.round(g.mul(x, g.number(math.Log2E)), nearest)
	high, low := g.ln2()
	return n, g.negMulAdd(n, low, g.negMulAdd(n, high, x))
}

// exp computes 2ⁿ·eʳ.
func (g *generator) exp(x vector) vector {
	// Lanes whose result is zero compute e⁰ instead, since underflow is slow on some processors.
	vanishes := g.compare(x, below, g.number(typed(g, -104.0, -746.0)))
	n, r := g.splitByLn2(g.choose(vanishes, g.number(0), x))
	return g.choose(vanishes, g.number(0), g.scale(g.polynomial(r, append([]float64{1, 1}, g.expTail(4)...)), n))
}

// expm1 computes 2ⁿ·(eʳ - 1) + 2ⁿ - 1 as twice its half, since 2ⁿ may overflow where the result does not.
func (g *generator) expm1(x vector) vector {
	n, r := g.splitByLn2(g.atLeast(g.number(-40), x))
	small := g.mulAdd(g.mul(r, r), g.polynomial(r, g.expTail(5)), r)
	power := g.scale(g.number(0.5), n)
	half := g.mulAdd(power, small, g.sub(power, g.number(0.5)))
	y := g.choose(g.compare(n, equal, g.number(0)), small, g.add(half, half))
	return g.choose(g.compare(x, equal, g.number(0)), x, y)
}

// scale returns x·2ⁿ for a whole n, with one rounding.
func (g *generator) scale(x, n vector) vector {
	if g.wide {
		return g.note("opScale", g.apply(typed(g, build.VSCALEFPS, build.VSCALEFPD), x, n), x, n)
	}
	// 2ⁿ itself may be out of range, so first multiply by a fixed part of it, which is exact.
	part, bias := typed(g, 64.0, 512.0), typed(g, 0x1p23+127, 0x1p52+1023)
	negative := g.signs(n)
	first := g.choose(negative, g.number(math.Exp2(-part)), g.number(math.Exp2(part)))
	// The sum has the biased exponent of the rest in its lowest bits.
	biased := g.add(n, g.choose(negative, g.number(bias+part), g.number(bias-part)))
	return g.mul(g.mul(x, first), g.shiftLeft(biased, typed(g, 23, 52)))
}

// sigmoid takes the exponential of -|x|, which cannot overflow.
func (g *generator) sigmoid(x vector) vector {
	e, one := g.exp(g.or(x, g.signBit())), g.number(1)
	return g.div(g.choose(g.compare(x, below, g.number(0)), e, one), g.add(one, e))
}

// splitExponent returns the f and n for which a normal x is 2ⁿ·(1 + f), with 1 + f between √½ and √2.
func (g *generator) splitExponent(x vector) (f, n vector) {
	digits, bias := typed(g, 23, 52), typed(g, 127.0, 1023.0)
	unit, root := math.Ldexp(1, digits), g.bitsOf(math.Sqrt2/2)
	// This carries into the exponent from √2 on. Put in the low bits of unit, the exponent becomes a float.
	carried := g.plus(x, g.bits(g.bitsOf(1)-root))
	f = g.sub(g.plus(g.and(carried, g.bits(1<<digits-1)), g.bits(root)), g.number(1))
	return f, g.sub(g.or(g.shiftRight(carried, digits), g.number(unit)), g.number(unit+bias))
}

// log computes n·log 2 + log(1 + f), from the parts of splitExponent.
func (g *generator) log(x vector) vector {
	if g.wide && g.lane == f64 {
		// These instructions know subnormals, and give the parts of a zero, an infinity or a negative number that make its logarithm right.
		const negativeIsNaN = operand.U8(0b1100)
		m, n, one := g.apply(build.VGETMANTPD, x, negativeIsNaN), g.apply(build.VGETEXPPD, x), g.number(1)
		large := g.compare(g.number(math.Sqrt2), below, m)
		build.VMULPD(g.number(0.5), m, large, m)
		build.VADDPD(one, n, large, n)
		return g.logOfParts(g.sub(m, one), n)
	}
	digits := typed(g, 23, 52)
	subnormal := g.compare(x, below, g.number(typed(g, 0x1p-126, 0x1p-1022)))
	f, n := g.splitExponent(g.mul(x, g.choose(subnormal, g.number(math.Ldexp(1, digits)), g.number(1))))
	y := g.logOfParts(f, g.sub(n, g.choose(subnormal, g.number(float64(digits)), g.number(0))))
	y = g.choose(g.compare(x, below, g.number(math.Inf(1))), y, x)
	y = g.choose(g.compare(x, below, g.number(0)), g.number(math.NaN()), y)
	return g.choose(g.compare(x, equal, g.number(0)), g.number(math.Inf(-1)), y)
}

func (g *generator) logOfParts(f, n vector) vector {
	high, low := g.ln2()
	return g.mulAdd(n, high, g.add(f, g.logTail(f, g.mul(n, low))))
}

// logTail returns log(1 + f) - f + small.
func (g *generator) logTail(f, small vector) vector {
	if g.lane == f32 {
		tail := fit(func(f float64) float64 { return (math.Log1p(f) - f) / (f * f) }, math.Sqrt2/2-1, math.Sqrt2-1, 9)
		return g.mulAdd(g.mul(f, f), g.polynomial(f, tail), small)
	}
	// With s = f/(2 + f), the logarithm is 2·artanh s, and 2s is f - ½f² + s·½f².
	series := fit(func(square float64) (y float64) {
		for odd := 31.0; odd >= 3; odd -= 2 {
			y = y*square + 2/odd
		}
		return y
	}, 0, artanhReach, 6)
	s := g.div(f, g.add(f, g.number(2)))
	square, half := g.mul(s, s), g.mul(g.mul(f, f), g.number(0.5))
	return g.mulAdd(s, g.mulAdd(square, g.polynomial(square, series), half), g.sub(small, half))
}

// artanhReach bounds the square of f/(2 + f), for the f of splitExponent.
const artanhReach = 0.03

// log1p adds to the logarithm of 1 + x what the rounding of that sum has lost.
func (g *generator) log1p(x vector) vector {
	sum := g.add(x, g.number(1))
	lost := g.div(g.sub(x, g.sub(sum, g.number(1))), sum)
	y := g.add(g.log(sum), g.choose(g.compare(lost, unordered, lost), g.number(0), lost))
	return g.choose(g.compare(x, equal, g.number(0)), x, y)
}

// log2OfSingle and exp2ToSingle work on float64 to 12 digits, and only within the range of float32.
func (g *generator) log2OfSingle(x vector) vector {
	f, n := g.splitExponent(x)
	// With s = f/(2 + f), the logarithm of 1 + f is 2·artanh s.
	s := g.div(f, g.add(f, g.number(2)))
	series := fit(func(square float64) float64 {
		return 2 * math.Log2E * math.Atanh(math.Sqrt(square)) / math.Sqrt(square)
	}, 0, artanhReach, 5)
	y := g.choose(g.compare(x, below, g.number(math.Inf(1))), g.mulAdd(s, g.polynomial(g.mul(s, s), series), n), x)
	return g.choose(g.compare(x, equal, g.number(0)), g.number(math.Inf(-1)), y)
}

func (g *generator) exp2ToSingle(x vector) vector {
	x = g.noMoreThan(g.number(200), g.atLeast(g.number(-200), x))
	n := g.round(x, nearest)
	return g.scale(g.polynomial(g.sub(x, n), fit(math.Exp2, -0.5, 0.5, 8)), n)
}

// pow computes 2^(y·log₂|x|) for operands that were float32, with the special cases of math.Pow.
func (g *generator) pow(x, y vector) vector {
	zero, a := g.number(0), g.abs(x)
	exponent := g.choose(g.compare(a, equal, g.number(1)), zero, g.mul(y, g.log2OfSingle(a)))
	size := g.exp2ToSingle(g.choose(g.compare(y, equal, zero), zero, exponent))
	half := g.mul(y, g.number(0.5))
	ofWhole := g.choose(g.compare(half, equal, g.round(half, down)), size, g.flipBy(size, x))
	undefined := g.choose(g.compare(a, below, g.number(math.Inf(1))), g.number(math.NaN()), size)
	return g.choose(g.compare(y, equal, g.round(y, down)), ofWhole, g.choose(g.compare(x, below, g.number(0)), undefined, size))
}

// alternating returns the coefficients of the sine's or the cosine's series from the given power on, which has a minus.
func alternating(power, terms int) []float64 {
	series := []float64{-1 / math.Gamma(float64(power+1))}
	for n := float64(power + 2); len(series) < terms; n += 2 {
		series = append(series, -series[len(series)-1]/(n*(n-1)))
	}
	return series
}

// wave computes sin(a + turns·π/2) for 0 ≤ a ≤ vec.waveLimit, from a = n·π/2 + r with |r| ≤ π/4.
func (g *generator) wave(a vector, turns float64) vector {
	// Each is three numbers of its type that add up to π/2.
	const high, middle = 0x1.921fb6p0, -0x1.777a5cp-25
	const highDouble, middleDouble = 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54
	single := []float64{high, middle, math.Pi/2 - high - middle}
	double := []float64{highDouble, middleDouble, math.Pi/2 - highDouble - middleDouble}
	n, r := g.round(g.mul(a, g.number(2/math.Pi)), nearest), a
	for _, part := range typed(g, single, double) {
		r = g.negMulAdd(n, g.number(part), r)
	}
	const reach = 0.64 // of r², with room for the rounding of n
	square := g.mul(r, r)
	sinTail := fit(func(s float64) float64 { return (math.Sin(math.Sqrt(s))/math.Sqrt(s) - 1) / s }, 0, reach, 3)
	cosTail := fit(func(s float64) float64 { return (math.Cos(math.Sqrt(s)) - 1) / s }, 0, reach, 3)
	sin := g.mulAdd(g.mul(r, square), g.polynomial(square, typed(g, sinTail, alternating(3, 8))), r)
	cos := g.polynomial(square, append([]float64{1}, typed(g, cosTail, alternating(2, 8))...))
	// The sum has the quadrant in its lowest bits.
	quadrant, top := g.add(n, g.number(typed(g, 0x1p23, 0x1p52)+turns)), 8*g.lane.size-1
	y := g.choose(g.signs(g.shiftLeft(quadrant, top)), cos, sin)
	return g.flipBy(y, g.shiftLeft(quadrant, top-1))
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
	if g.lane == f64 {
		a := g.abs(x)
		e := g.expm1(g.noMoreThan(g.number(44), g.add(a, a)))
		return g.flipBy(g.div(e, g.add(e, g.number(2))), x)
	}
	return g.odd(x, math.Tanh, 0.625, 5, func(a vector) vector {
		// This is 1 - 2/(e²ᵃ + 1), with 2a = n·log 2 + 2r. Neither the range nor the precision of exp is needed.
		const rounder = 0x1.8p23 + 127 // leaves n, biased as an exponent, in the low bits of a sum
		a = g.noMoreThan(g.number(10), a)
		biased := g.mulAdd(a, g.number(2*math.Log2E), g.number(rounder))
		r := g.negMulAdd(g.sub(biased, g.number(rounder)), g.number(math.Ln2/2), a)
		series := append([]float64{1, 1}, g.expTail(4)...)
		for i := range series {
			series[i] = math.Ldexp(series[i], i)
		}
		return g.sub(g.number(1), g.div(g.number(2), g.mulAdd(g.polynomial(r, series), g.shiftLeft(biased, 23), g.number(1))))
	})
}

// erf is for float32.
func (g *generator) erf(x vector) vector {
	const boundary, saturation = 1, 4
	return g.odd(x, math.Erf, boundary, 6, func(a vector) vector {
		beyond := g.sub(g.noMoreThan(g.number(saturation), a), g.number(boundary))
		// The fourth root of erfc falls gently enough for a polynomial, and costs less to undo than a logarithm.
		root := g.polynomial(beyond, fit(func(t float64) float64 { return math.Pow(math.Erfc(boundary+t), 0.25) }, 0, saturation-boundary, 10))
		square := g.mul(root, root)
		return g.negMulAdd(square, square, g.number(1))
	})
}

// atan2 finds the angle of a slope of at most 1, and reflects that into the octant of the point (x, y).
func (g *generator) atan2(y, x vector) vector {
	zero, one, a, b := g.number(0), g.number(1), g.abs(y), g.abs(x)
	level := g.choose(g.compare(a, equal, zero), zero, one) // for 0/0 and ∞/∞
	slope := g.choose(g.compare(a, equal, b), level, g.div(g.noMoreThan(a, b), g.atLeast(b, a)))
	// Turning a steep slope back by π/4 brings it within √2 - 1, where the series is short.
	steep := g.compare(g.number(math.Sqrt2-1), below, slope)
	t := g.choose(steep, g.div(g.sub(slope, one), g.add(slope, one)), slope)
	var series []float64
	for n := range typed(g, 8, 20) {
		series = append(series, float64(n%2*2-1)/float64(2*n+3))
	}
	square := g.mul(t, t)
	angle := g.add(g.mulAdd(g.mul(t, square), g.polynomial(square, series), t), g.choose(steep, g.number(math.Pi/4), zero))
	angle = g.choose(g.compare(b, below, a), g.sub(g.number(math.Pi/2), angle), angle)
	return g.flipBy(g.choose(g.signs(x), g.sub(g.number(math.Pi), angle), angle), y)
}
