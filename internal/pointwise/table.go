package pointwise

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// Op is a row of the table.
type Op uint8

// The ops. The first few are the leaves of an expression, and the cast.
const (
	input Op = iota
	floatScalar
	intScalar
	literal
	cast

	Identity
	Detach  // its operand, to which no gradient passes
	Replace // the second operand: what CopyFrom and Fill compute
	Neg
	Abs
	Sign
	Square
	Cube
	Floor
	Ceil
	Round
	Trunc
	Exp
	Expm1
	Log
	Log1p
	Log2
	Log10
	Sqrt
	Rsqrt
	Reciprocal
	Sin
	Cos
	Tan
	Asin
	Acos
	Atan
	Sinh
	Cosh
	Tanh
	Asinh
	Acosh
	Atanh
	Sigmoid
	Erf
	ReLU
	LeakyReLU
	SiLU
	GELU
	GELUTanh
	Softplus
	LogSigmoid
	ELU // b is the depth of the negative side
	Mish
	Hardsigmoid
	Hardswish
	SwiGLU
	Huber    // a²/2 up to |a| = b, and linear beyond
	SmoothL1 // Huber divided by b
	Add
	Sub
	Mul
	Div
	FloorDiv
	intFloorDiv
	Remainder
	mod // has the sign of the dividend
	Pow
	Atan2
	LogAddExp
	Lerp // from a to b, by the share c
	Maximum
	Minimum
	Clamp
	Where
	Eq
	Ne
	Lt
	Le
	Gt
	Ge
	IsNaN
	IsInf
	IsFinite
	Not
	And
	Or
	Xor
	BitNot
	BitAnd
	BitOr
	BitXor
	ShiftLeft
	ShiftRight
	opCount
)

// Kind says how an op treats the types of its operands.
type Kind uint8

// The kinds. In each, the operands are first promoted to one type.
const (
	Moving     Kind = iota // works on any type, and gives the same
	Arithmetic             // works on integers and floats, and gives the same
	Real                   // converts integers to floats
	Comparing              // gives bools
	Logical                // converts everything to bools
	Bitwise                // refuses floats
)

// at is the point at which a row is evaluated: the operands a, b and c, and for
// a derivative also the result y and the gradient g of that result.
type at struct{ a, b, c, y, g *Expr }

// grads has the gradient of each operand, or nil where none passes.
type grads [3]*Expr

type row struct {
	kind Kind
	// The op is an instruction of the IR, or else is defined by other rows.
	instr  ir.Op
	define func(at) *Expr
	// derive may be nil if the op is flat, or if differentiating its definition will do.
	// Whether it reads the operands or the result decides what is saved for backward.
	// It multiplies g by one factor at a time, since a power of an operand may overflow where the gradient does not.
	derive func(at) grads
}

var table = [opCount]row{
	Identity:   {Moving, 0, func(v at) *Expr { return v.a }, nil},
	Detach:     {Moving, 0, func(v at) *Expr { return v.a }, flat},
	Replace:    {Moving, 0, func(v at) *Expr { return v.b }, nil},
	Neg:        {Arithmetic, ir.OpNeg, nil, func(v at) grads { return grads{v.g.neg()} }},
	Abs:        {Arithmetic, ir.OpAbs, nil, func(v at) grads { return grads{v.g.mul(Apply(Sign, v.a))} }},
	Sign:       {Arithmetic, 0, sign, flat},
	Square:     {Arithmetic, 0, func(v at) *Expr { return v.a.mul(v.a) }, func(v at) grads { return grads{v.g.mul(v.a).times(2)} }},
	Cube:       {Arithmetic, 0, func(v at) *Expr { return v.a.square().mul(v.a) }, func(v at) grads { return grads{v.g.mul(v.a).mul(v.a).times(3)} }},
	Floor:      {Arithmetic, ir.OpFloor, nil, nil},
	Ceil:       {Arithmetic, 0, func(v at) *Expr { return Apply(Floor, v.a.neg()).neg() }, flat},
	Round:      {Arithmetic, 0, roundToEven, flat},
	Trunc:      {Arithmetic, 0, func(v at) *Expr { return Apply(Where, v.a.lt(num(0)), Apply(Ceil, v.a), Apply(Floor, v.a)) }, flat},
	Exp:        {Real, ir.OpExp, nil, func(v at) grads { return grads{v.g.mul(v.y)} }},
	Expm1:      {Real, ir.OpExpm1, nil, func(v at) grads { return grads{v.g.mul(v.y.plus(1))} }},
	Log:        {Real, ir.OpLog, nil, func(v at) grads { return grads{v.g.div(v.a)} }},
	Log1p:      {Real, ir.OpLog1p, nil, func(v at) grads { return grads{v.g.div(v.a.plus(1))} }},
	Log2:       {Real, 0, logTo(2), func(v at) grads { return grads{v.g.div(v.a).times(math.Log2E)} }},
	Log10:      {Real, 0, logTo(10), func(v at) grads { return grads{v.g.times(math.Log10E).div(v.a)} }},
	Sqrt:       {Real, ir.OpSqrt, nil, func(v at) grads { return grads{v.g.div(v.y.times(2))} }},
	Rsqrt:      {Real, ir.OpRsqrt, nil, func(v at) grads { return grads{v.g.mul(v.y).times(-0.5).mul(v.y).mul(v.y)} }},
	Reciprocal: {Real, 0, func(v at) *Expr { return num(1).div(v.a) }, func(v at) grads { return grads{v.g.neg().mul(v.y).mul(v.y)} }},
	Sin:        {Real, ir.OpSin, nil, func(v at) grads { return grads{v.g.mul(Apply(Cos, v.a))} }},
	Cos:        {Real, ir.OpCos, nil, func(v at) grads { return grads{v.g.neg().mul(Apply(Sin, v.a))} }},
	Tan:        {Real, 0, func(v at) *Expr { return Apply(Sin, v.a).div(Apply(Cos, v.a)) }, func(v at) grads { return grads{v.g.mul(v.y.square().plus(1))} }},
	Tanh:       {Real, ir.OpTanh, nil, func(v at) grads { return grads{v.g.mul(num(1).sub(v.y.square()))} }},
	Sinh:       {Real, 0, sinh, func(v at) grads { return grads{v.g.mul(Apply(Cosh, v.a))} }},
	Cosh:       {Real, 0, cosh, func(v at) grads { return grads{v.g.mul(Apply(Sinh, v.a))} }},
	Asin:       {Real, 0, func(v at) *Expr { return Apply(Atan2, v.a, otherLeg(v.a)) }, func(v at) grads { return grads{v.g.div(otherLeg(v.a))} }},
	Acos:       {Real, 0, func(v at) *Expr { return Apply(Atan2, otherLeg(v.a), v.a) }, func(v at) grads { return grads{v.g.neg().div(otherLeg(v.a))} }},
	Atan:       {Real, 0, func(v at) *Expr { return Apply(Atan2, v.a, num(1)) }, deriveAtan},
	Asinh:      {Real, 0, asinh, func(v at) grads { return grads{v.g.div(hypotenuse(v.a))} }},
	Acosh:      {Real, 0, acosh, func(v at) grads { return grads{v.g.div(hyperbola(v.a))} }},
	Atanh:      {Real, 0, atanh, func(v at) grads { return grads{v.g.div(num(1).sub(v.a).mul(v.a.plus(1)))} }},
	Sigmoid:    {Real, ir.OpSigmoid, nil, func(v at) grads { return grads{v.g.mul(num(1).sub(v.y)).mul(v.y)} }},
	Erf: {Real, ir.OpErf, nil, func(v at) grads {
		return grads{v.g.mul(Apply(Exp, saturated(v.a).square().neg())).times(2 / math.SqrtPi)}
	}},
	ReLU:        {Arithmetic, 0, func(v at) *Expr { return Apply(Maximum, v.a, num(0)) }, func(v at) grads { return grads{v.g.unless(v.y.le(num(0)))} }},
	LeakyReLU:   {Real, 0, leakyReLU, func(v at) grads { return grads{Apply(Where, num(0).lt(v.a), v.g, v.g.mul(v.b))} }},
	SiLU:        {Real, 0, func(v at) *Expr { return gated(v.a, Apply(Sigmoid, v.a)) }, deriveSiLU},
	GELU:        {Real, 0, func(v at) *Expr { return gated(v.a, normalCDF(v.a)) }, deriveGELU},
	GELUTanh:    {Real, 0, func(v at) *Expr { return gated(v.a, tanhCDF(v.a)) }, deriveGELUTanh},
	Softplus:    {Real, 0, softplus, func(v at) grads { return grads{v.g.mul(Apply(Sigmoid, v.a))} }},
	LogSigmoid:  {Real, 0, func(v at) *Expr { return Apply(Softplus, v.a.neg()).neg() }, nil},
	ELU:         {Real, 0, func(v at) *Expr { return Apply(Where, num(0).lt(v.a), v.a, Apply(Expm1, v.a).mul(v.b)) }, deriveELU},
	Mish:        {Real, 0, func(v at) *Expr { return gated(v.a, mishGate(v.a)) }, deriveMish},
	Hardsigmoid: {Real, 0, hardsigmoid, func(v at) grads { return grads{v.g.div(num(6)).where(Apply(Abs, v.a).lt(num(3)))} }},
	Hardswish:   {Real, 0, func(v at) *Expr { return gated(v.a, Apply(Hardsigmoid, v.a)) }, deriveHardswish},
	SwiGLU:      {Real, 0, func(v at) *Expr { return Apply(SiLU, v.a).mul(v.b) }, deriveSwiGLU},
	Huber:       {Real, 0, huber, func(v at) grads { return grads{v.g.mul(huberSlope(v))} }},
	SmoothL1:    {Real, 0, smoothL1, func(v at) grads { return grads{v.g.mul(huberSlope(v).div(v.b))} }},
	Add:         {Arithmetic, ir.OpAdd, nil, func(v at) grads { return grads{v.g, v.g} }},
	Sub:         {Arithmetic, ir.OpSub, nil, func(v at) grads { return grads{v.g, v.g.neg()} }},
	Mul:         {Arithmetic, ir.OpMul, nil, func(v at) grads { return grads{v.g.mul(v.b), v.g.mul(v.a)} }},
	Div:         {Real, ir.OpDiv, nil, func(v at) grads { return grads{v.g.div(v.b), mulDiv(v.g, v.a.div(v.b), v.b).neg()} }},
	FloorDiv:    {Arithmetic, 0, floorDiv, flat},
	intFloorDiv: {Arithmetic, 0, quotient, nil},
	Remainder:   {Arithmetic, 0, remainder, func(v at) grads { return grads{v.g, v.g.neg().mul(Apply(FloorDiv, v.a, v.b))} }},
	mod:         {Arithmetic, ir.OpMod, nil, nil},
	Pow:         {Real, ir.OpPow, nil, derivePow},
	Atan2:       {Real, ir.OpAtan2, nil, deriveAtan2},
	LogAddExp:   {Real, 0, logAddExp, deriveLogAddExp},
	Lerp:        {Real, 0, lerp, func(v at) grads { return grads{v.g.mul(num(1).sub(v.c)), v.g.mul(v.c), v.g.mul(v.b.sub(v.a))} }},
	Maximum:     {Arithmetic, ir.OpMaximum, nil, func(v at) grads { return shareTies(v, v.a.lt(v.b), v.b.lt(v.a)) }},
	Minimum:     {Arithmetic, ir.OpMinimum, nil, func(v at) grads { return shareTies(v, v.b.lt(v.a), v.a.lt(v.b)) }},
	Clamp:       {Arithmetic, 0, clamp, func(v at) grads { return grads{v.g.where(v.b.le(v.a).and(v.a.le(v.c)))} }},
	Where:       {Moving, ir.OpWhere, nil, func(v at) grads { return grads{nil, v.g.where(v.a), v.g.unless(v.a)} }},
	Eq:          {Comparing, ir.OpEq, nil, nil},
	Ne:          {Comparing, ir.OpNe, nil, nil},
	Lt:          {Comparing, ir.OpLt, nil, nil},
	Le:          {Comparing, ir.OpLe, nil, nil},
	Gt:          {Comparing, 0, func(v at) *Expr { return v.b.lt(v.a) }, nil},
	Ge:          {Comparing, 0, func(v at) *Expr { return v.b.le(v.a) }, nil},
	IsNaN:       {Comparing, 0, func(v at) *Expr { return Apply(Ne, v.a, v.a) }, nil},
	IsInf:       {Comparing, 0, func(v at) *Expr { return v.a.eq(v.a).and(Apply(Not, Apply(IsFinite, v.a))) }, nil},
	IsFinite:    {Comparing, 0, func(v at) *Expr { return v.a.sub(v.a).eq(num(0)) }, nil},
	Not:         {Logical, ir.OpNot, nil, nil},
	And:         {Logical, ir.OpAnd, nil, nil},
	Or:          {Logical, ir.OpOr, nil, nil},
	Xor:         {Logical, ir.OpXor, nil, nil},
	BitNot:      {Bitwise, 0, func(v at) *Expr { return Apply(BitXor, v.a, num(-1)) }, nil},
	BitAnd:      {Bitwise, ir.OpAnd, nil, nil},
	BitOr:       {Bitwise, ir.OpOr, nil, nil},
	BitXor:      {Bitwise, ir.OpXor, nil, nil},
	ShiftLeft:   {Bitwise, ir.OpShiftLeft, nil, nil},
	ShiftRight:  {Bitwise, ir.OpShiftRight, nil, nil},
}

// Kind returns how the op treats types.
func (op Op) Kind() Kind { return table[op].kind }

// On returns the op that does the work of op on operands of type d.
func (op Op) On(d dtype.DType) Op {
	switch {
	case d.IsFloat():
	case op == Floor || op == Ceil || op == Round || op == Trunc:
		return Identity
	case op == FloorDiv:
		return intFloorDiv
	case d == dtype.Bool && (op == Add || op == Maximum || op == BitOr):
		return Or
	case d == dtype.Bool && (op == Mul || op == Minimum || op == BitAnd):
		return And
	case d == dtype.Bool && op == BitXor:
		return Xor
	case d == dtype.Bool && op == BitNot:
		return Not
	}
	return op
}

func flat(at) grads { return grads{} }

// sign is 0 at NaN. Its last choice is a itself, so that it has the type of a.
func sign(v at) *Expr {
	negative, positive := v.a.lt(num(0)), num(0).lt(v.a)
	return Apply(Where, positive, num(1), Apply(Where, negative, num(-1), v.a.where(v.a.eq(v.a))))
}

func huberSlope(v at) *Expr { return Apply(Clamp, v.a, v.b.neg(), v.b) }

func huber(v at) *Expr {
	slope := huberSlope(v)
	return slope.mul(v.a.sub(slope.times(0.5)))
}

func smoothL1(v at) *Expr {
	slope := huberSlope(v)
	return slope.div(v.b).mul(v.a.sub(slope.times(0.5)))
}

// lerp steps from the nearer end, so that both ends are exact.
func lerp(v at) *Expr {
	early := Apply(Abs, v.c).lt(num(0.5))
	return Apply(Where, early, v.c, v.c.plus(-1)).mul(v.b.sub(v.a)).add(Apply(Where, early, v.a, v.b))
}

// lead is a - b, and 0 where they are the same infinity.
func lead(v at) *Expr { return v.a.sub(v.b).unless(v.a.eq(v.b).and(v.a.infinite())) }

func logAddExp(v at) *Expr {
	return Apply(Maximum, v.a, v.b).add(Apply(Log1p, Apply(Exp, Apply(Abs, lead(v)).neg())))
}

// deriveLogAddExp gives nothing to an operand of -∞, even if both are that.
func deriveLogAddExp(v at) grads {
	share := func(operand, lead *Expr) *Expr {
		return v.g.mul(Apply(Sigmoid, lead)).unless(operand.eq(num(math.Inf(-1))))
	}
	ahead := lead(v)
	return grads{share(v.a, ahead), share(v.b, ahead.neg())}
}

func clamp(v at) *Expr { return Apply(Minimum, Apply(Maximum, v.a, v.b), v.c) }

// mulDiv finds g·y/b in an order that leaves the range of the type only if the result does. If y and 1/b lie on opposite
// sides of 1, their product lies between them, and is finite unless b is subnormal. Otherwise g·y lies between g and the result.
func mulDiv(g, y, b *Expr) *Expr {
	early := Apply(Or, Apply(Xor, y.belowOne(), b.belowOne()), y.div(b).infinite())
	return Apply(Where, early, g, num(1)).mul(y).div(b).mul(Apply(Where, early, num(1), g))
}

// derivePow gives 0 where the limit is 0 but the formula is 0·∞. Where a to the power b-1
// could leave the range of the type although the result does not, it divides the result by a.
func derivePow(v at) grads {
	zero, size := num(0), Apply(Abs, v.a)
	divides := zero.lt(size).and(size.lt(num(math.Inf(1)))).and(v.b.lt(num(0.125)))
	power := Apply(Pow, v.a, Apply(Where, Apply(Or, divides, v.b.eq(zero)), v.b, v.b.plus(-1)))
	byBase := v.b.unless(v.b.infinite().and(power.eq(zero))).mul(power)
	log := Apply(Log, v.a).unless(Apply(Where, v.a.eq(zero), zero.le(v.b), v.y.eq(zero).and(zero.lt(v.a))))
	return grads{mulDiv(v.g, byBase, Apply(Where, divides, v.a, num(1))), v.g.mul(log).mul(v.y)}
}

// shareTies sends the gradient to the operand that did not lose, and half to each if they are equal.
func shareTies(v at, aLoses, bLoses *Expr) grads {
	share := Apply(Where, v.a.eq(v.b), v.g.times(0.5), v.g)
	return grads{share.unless(aLoses), share.unless(bLoses)}
}

// point returns the operands of x, for its row.
func (x *Expr) point() at {
	var operands [3]*Expr
	copy(operands[:], x.args)
	return at{a: operands[0], b: operands[1], c: operands[2]}
}
