package pointwise

import "math"

func roundToEven(v at) *Expr {
	below := Apply(Floor, v.a)
	rest, half := v.a.sub(below), below.times(0.5)
	odd := Apply(Floor, half).lt(half)
	up := Apply(Or, num(0.5).lt(rest), rest.eq(num(0.5)).and(odd))
	return Apply(Where, up, Apply(Ceil, v.a), below)
}

// logTo defines a logarithm that is whole at the powers of its base, so that it can be rounded down or up.
func logTo(base float64) func(at) *Expr {
	return func(v at) *Expr {
		y := Apply(Log, v.a).times(1 / math.Log(base))
		nearest := Apply(Floor, y.plus(0.5))
		// A GPU's power may be a few units in the last place off. An eighth of that is lost in rounding, in any type.
		miss := Apply(Pow, num(base), nearest).sub(v.a)
		atPower := v.a.add(miss.times(0.125)).eq(v.a)
		// Near 1 the logarithm resolves such a miss, and among subnormal numbers a power may round to a by chance.
		exact := atPower.and(Apply(Ne, nearest, num(0))).and(Apply(Abs, y.sub(nearest)).lt(num(1e-4)))
		return Apply(Where, exact, nearest, y)
	}
}

// truncated returns the remainder of a division that rounds toward zero, and whether that rounded up.
func truncated(v at) (rest, roundedUp *Expr) {
	rest = Apply(mod, v.a, v.b)
	return rest, Apply(Ne, rest, num(0)).and(Apply(Xor, rest.lt(num(0)), v.b.lt(num(0))))
}

func remainder(v at) *Expr {
	rest, roundedUp := truncated(v)
	return Apply(Where, roundedUp, rest.add(v.b), rest)
}

// quotient is the one that goes with remainder. The floor of a/b is not: 1/0.1 rounds up to 10.
func quotient(v at) *Expr {
	rest, roundedUp := truncated(v)
	q := v.a.sub(rest).div(v.b)
	return Apply(Where, roundedUp, q.plus(-1), q)
}

func floorDiv(v at) *Expr {
	return Apply(Where, v.b.eq(num(0)), v.a.div(v.b), Apply(Round, quotient(v)))
}
