package pointwise

import "math"

// Beyond vast, a² + 1 rounds to a² in every type.
const vast = 1 << 28

// otherLeg is √(1 - a²), without the cancellation near |a| = 1.
func otherLeg(a *Expr) *Expr { return Apply(Sqrt, num(1).sub(a).mul(a.plus(1))) }

// hypotenuse is √(1 + a²), which does not overflow.
func hypotenuse(a *Expr) *Expr {
	size := Apply(Abs, a)
	large := num(vast).lt(size)
	return Apply(Where, large, size, Apply(Sqrt, a.unless(large).square().plus(1)))
}

// odd extends y, a function of |a| that is 0 at 0, to the negative numbers.
func odd(a, y *Expr) *Expr {
	return Apply(Where, a.lt(num(0)), y.neg(), Apply(Where, a.eq(num(0)), a, y))
}

func deriveAtan(v at) grads {
	h := hypotenuse(v.a)
	return grads{v.g.div(h).div(h)}
}

// deriveAtan2 scales the point to the unit square. It gives 0 at the origin and at infinity.
func deriveAtan2(v at) grads {
	size := Detached(Apply(Maximum, Apply(Abs, v.a), Apply(Abs, v.b)))
	flat := Apply(Or, size.eq(num(0)), size.infinite())
	size = Apply(Where, flat, num(1), size)
	a, b := v.a.unless(flat).div(size), v.b.unless(flat).div(size)
	squares := Apply(Where, flat, num(1), a.square().add(b.square()))
	return grads{mulDiv(v.g, b.div(squares), size), mulDiv(v.g, a.div(squares), size).neg()}
}

// halfExp is half of e to the power |a|, which is finite where the whole may not be.
func halfExp(a *Expr) *Expr {
	root := Apply(Exp, Apply(Abs, a).times(0.5))
	return root.times(0.5).mul(root)
}

func sinh(v at) *Expr {
	e, half := Apply(Expm1, v.a), halfExp(v.a)
	return Apply(Where, v.a.belowOne(), e.add(e.div(e.plus(1))).times(0.5), odd(v.a, half.sub(num(0.25).div(half))))
}

func cosh(v at) *Expr {
	half := halfExp(v.a)
	return half.add(num(0.25).div(half))
}

// logOfSum is log(1 + excess), where 1 + excess is a sum that tends to 2·size and so may overflow.
func logOfSum(size, excess *Expr) *Expr {
	large := num(vast).lt(size)
	y := Apply(Log1p, Apply(Where, large, size, excess))
	return Apply(Where, large, y.plus(math.Ln2), y)
}

func asinh(v at) *Expr {
	size := Apply(Abs, v.a)
	return odd(v.a, logOfSum(size, size.add(size.square().div(hypotenuse(size).plus(1)))))
}

// hyperbola is √(a² - 1), and NaN below 1.
func hyperbola(a *Expr) *Expr { return Apply(Sqrt, a.plus(-1)).mul(Apply(Sqrt, a.plus(1))) }

func acosh(v at) *Expr { return logOfSum(v.a, v.a.plus(-1).add(hyperbola(v.a))) }

func atanh(v at) *Expr {
	size := Apply(Abs, v.a)
	return odd(v.a, Apply(Log1p, size.times(2).div(num(1).sub(size))).times(0.5))
}
