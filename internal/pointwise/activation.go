package pointwise

import "math"

// Beyond ±saturation the gate of an activation is exactly 0 or 1, and its slope is 0, in every type. An operand
// is cut off there before it meets either, so that the product is never 0·∞.
const saturation = 1000

func saturated(a *Expr) *Expr { return a.atLeast(-saturation).atMost(saturation) }

// gated is a·gate, for a gate that rises with a from 0 to 1.
func gated(a, gate *Expr) *Expr { return gate.mul(a.atLeast(-saturation)) }

// sigmoidGatedSlope is the derivative of a·s, where s is the sigmoid of z(a) and rise is a·z'(a)·s.
func sigmoidGatedSlope(s, rise *Expr) *Expr { return rise.sub(rise.mul(s)).add(s) }

func deriveSiLU(v at) grads {
	s := Apply(Sigmoid, v.a)
	return grads{v.g.mul(sigmoidGatedSlope(s, saturated(v.a).mul(s)))}
}

// deriveSwiGLU shares its terms, which differentiating the definition would not.
func deriveSwiGLU(v at) grads {
	s := Apply(Sigmoid, v.a)
	silu := gated(v.a, s)
	return grads{sigmoidGatedSlope(s, silu.atMost(saturation)).mul(v.b).mul(v.g), v.g.mul(silu)}
}

func normalCDF(a *Expr) *Expr { return Apply(Erf, a.times(1/math.Sqrt2)).times(0.5).plus(0.5) }

func deriveGELU(v at) grads {
	a := saturated(v.a)
	density := Apply(Exp, a.square().times(-0.5)).times(1 / (math.Sqrt2 * math.SqrtPi))
	return grads{v.g.mul(a.mul(density).add(normalCDF(a)))}
}

// GELUTanh's gate is the sigmoid of tanhLinear·a + tanhCubic·a³.
const (
	tanhLinear = 2 * math.Sqrt2 / math.SqrtPi
	tanhCubic  = 0.044715 * tanhLinear
)

// tanhCDF uses (1 + tanh z)/2 = sigmoid(2z), which does not cancel for negative z.
func tanhCDF(a *Expr) *Expr {
	return Apply(Sigmoid, a.square().times(tanhCubic).plus(tanhLinear).mul(a))
}

func deriveGELUTanh(v at) grads {
	a := saturated(v.a)
	s := tanhCDF(a)
	return grads{v.g.mul(sigmoidGatedSlope(s, a.square().times(3*tanhCubic).plus(tanhLinear).mul(a).mul(s)))}
}

// leakyReLU with a slope of 0 is ReLU, at -∞ too.
func leakyReLU(v at) *Expr {
	floor := Apply(Where, v.b.eq(num(0)), v.b, num(math.Inf(-1)))
	return Apply(Where, num(0).lt(v.a), v.a, Apply(Maximum, v.a, floor).mul(v.b))
}

func softplus(v at) *Expr {
	return Apply(ReLU, v.a).add(Apply(Log1p, Apply(Exp, Apply(Abs, v.a).neg())))
}

func deriveELU(v at) grads {
	positive := num(0).lt(v.a)
	return grads{Apply(Where, positive, v.g, v.g.mul(Apply(Exp, v.a.unless(positive))).mul(v.b))}
}

// mishTerms returns e = exp(a) and n = (1 + e)² - 1, with which tanh(softplus(a)) is n/(n + 2). That is 1 from a = 20 on.
func mishTerms(a *Expr) (e, n *Expr) {
	e = Apply(Exp, a.atMost(20))
	return e, e.mul(e.plus(2))
}

func mishGate(a *Expr) *Expr {
	_, n := mishTerms(a)
	return n.div(n.plus(2))
}

func deriveMish(v at) grads {
	e, n := mishTerms(v.a)
	whole := n.plus(2)
	rise := v.a.atLeast(-saturation).atMost(20).times(4).mul(e.plus(1).div(whole)).mul(e)
	return grads{v.g.mul(n.add(rise).div(whole))}
}

func hardsigmoid(v at) *Expr { return v.a.plus(3).atLeast(0).atMost(6).div(num(6)) }

func deriveHardswish(v at) grads {
	slope := Apply(Where, num(3).le(v.a), num(1), v.a.div(num(3)).plus(0.5))
	return grads{v.g.mul(slope.unless(v.a.le(num(-3))))}
}
