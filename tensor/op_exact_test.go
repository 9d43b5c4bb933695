package tensor_test

import "math"

// unbounded is a float64 with an exponent that does not run out.
type unbounded struct {
	mantissa float64
	exponent int
}

func scaled(x float64, exponent int) unbounded {
	mantissa, own := math.Frexp(x)
	if x == 0 {
		return unbounded{}
	}
	return unbounded{mantissa, own + exponent}
}

func (a unbounded) float() float64            { return math.Ldexp(a.mantissa, a.exponent) }
func (a unbounded) abs() unbounded            { return unbounded{math.Abs(a.mantissa), a.exponent} }
func (a unbounded) times(c float64) unbounded { return a.mul(scaled(c, 0)) }
func (a unbounded) mul(b unbounded) unbounded {
	return scaled(a.mantissa*b.mantissa, a.exponent+b.exponent)
}
func (a unbounded) div(b unbounded) unbounded {
	return scaled(a.mantissa/b.mantissa, a.exponent-b.exponent)
}

func (a unbounded) add(b unbounded) unbounded {
	if a.mantissa == 0 || b.mantissa != 0 && b.exponent > a.exponent {
		a, b = b, a
	}
	return scaled(a.mantissa+math.Ldexp(b.mantissa, b.exponent-a.exponent), a.exponent)
}

// exact is a value with its derivative along one input, neither of which can overflow or underflow.
type exact struct {
	value, slope unbounded
	// gross is the slope with every term made positive, which is what rounding errors are a share of.
	gross unbounded
}

// exactly makes an infinity a number beyond every type, so that a formula gives its limit.
func exactly(x float64) exact {
	if math.IsInf(x, 0) {
		return exact{value: scaled(math.Copysign(1, x), 1<<13)}
	}
	return exact{value: scaled(x, 0)}
}

func (a exact) varied() exact   { return exact{a.value, scaled(1, 0), scaled(1, 0)} }
func (a exact) constant() exact { return exact{value: a.value} }
func (a exact) float() float64  { return a.value.float() }
func (a exact) sign() float64 {
	return plainBool(a.value.mantissa > 0) - plainBool(a.value.mantissa < 0)
}

// chain returns f(a), given the value and the derivative of f there.
func (a exact) chain(value, derivative unbounded) exact {
	return exact{value, a.slope.mul(derivative), a.gross.mul(derivative.abs())}
}

func (a exact) through(f, derivative func(float64) float64) exact {
	return a.chain(exactly(f(a.float())).value, exactly(derivative(a.float())).value)
}

func (a exact) add(b exact) exact {
	return exact{a.value.add(b.value), a.slope.add(b.slope), a.gross.add(b.gross)}
}

func (a exact) mul(b exact) exact {
	return a.chain(a.value.mul(b.value), b.value).add(b.chain(unbounded{}, a.value))
}

func (a exact) times(c float64) exact { return a.mul(exactly(c)) }
func (a exact) plus(c float64) exact  { return a.add(exactly(c)) }
func (a exact) sub(b exact) exact     { return a.add(b.times(-1)) }
func (a exact) abs() exact            { return a.times(a.sign()) }
func (a exact) inverse() exact        { return exactly(1).div(a) }

func (a exact) div(b exact) exact {
	quotient, inverse := a.value.div(b.value), scaled(1, 0).div(b.value)
	return a.chain(quotient, inverse).add(b.chain(unbounded{}, quotient.mul(inverse).times(-1)))
}

// sqrt is flat at 0, as Std is.
func (a exact) sqrt() exact {
	if a.sign() == 0 {
		return a.constant()
	}
	root := scaled(math.Sqrt(math.Ldexp(a.value.mantissa, a.value.exponent&1)), a.value.exponent>>1)
	return a.chain(root, scaled(0.5, 0).div(root))
}

func (a exact) exp() exact {
	const far = 1 << 20
	x := min(max(a.float(), -far), far)
	n := math.Round(x / math.Ln2)
	y := scaled(math.Exp(x-n*math.Ln2), int(n))
	return a.chain(y, y)
}

func (a exact) log() exact {
	y := math.Log(2*a.value.mantissa) + float64(a.value.exponent-1)*math.Ln2
	return a.chain(scaled(y, 0), a.inverse().value)
}

func (a exact) log1p() exact {
	switch size := math.Abs(a.float()); {
	case size < 1e-20:
		return a
	case size < 1:
		return a.through(math.Log1p, func(x float64) float64 { return 1 / (1 + x) })
	}
	return a.plus(1).log()
}

func (a exact) sigmoid() exact { return a.times(-1).exp().plus(1).inverse() }

func (a exact) softplus() exact {
	if a.sign() > 0 {
		return a.add(a.times(-1).softplus())
	}
	return a.exp().log1p()
}

// roughTo allows the slope an error that is a share of that of b.
func (a exact) roughTo(b exact) exact { return exact{a.value, a.slope, a.gross.add(b.gross)} }

func exactEach(x []exact, f func(i int, a exact) exact) (y []exact) {
	for i, a := range x {
		y = append(y, f(i, a))
	}
	return y
}

func exactSum(x []exact) exact {
	total := exactly(0)
	for _, a := range x {
		total = total.add(a)
	}
	return total
}

func exactMean(x []exact) exact { return exactSum(x).div(exactly(float64(len(x)))) }

func exactDot(x, y []exact) exact {
	return exactSum(exactEach(x, func(i int, a exact) exact { return a.mul(y[i]) }))
}

// exactCentred subtracts an element first, which loses nothing if the others are near it.
func exactCentred(x []exact) []exact {
	x = exactEach(x, func(_ int, a exact) exact { return a.sub(x[0].constant()) })
	mean := exactMean(x)
	return exactEach(x, func(_ int, a exact) exact { return a.sub(mean) })
}

func exactLogSoftmax(x []exact) []exact {
	peak := x[0]
	for _, a := range x {
		if a.sub(peak).sign() > 0 {
			peak = a
		}
	}
	below := exactEach(x, func(_ int, a exact) exact { return a.sub(peak.constant()) })
	logSum := exactSum(exactEach(below, func(_ int, a exact) exact { return a.exp() })).log()
	return exactEach(below, func(_ int, a exact) exact { return a.sub(logSum) })
}

func exactSoftmax(x []exact) []exact {
	return exactEach(exactLogSoftmax(x), func(_ int, a exact) exact { return a.exp() })
}
