package irtest

import (
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// value is a value of the kernel, with what is known of it.
type value struct {
	v     ir.Value
	typ   ir.Type
	bound float64 // on its magnitude
	err   float64 // on its distance from the interpreter's value
	grain float64 // if err is 0, a power of two that divides it
}

func integer(v ir.Value, bound float64) value { return value{v, ir.Int, bound, 0, 1} }
func boolean(v ir.Value) value                { return value{v, ir.Bool, 1, 0, 1} }

func (x value) at(v ir.Value) value {
	x.v = v
	return x
}

// either describes a value that is x or y.
func (x value) either(y value) value {
	return value{x.v, x.typ, max(x.bound, y.bound), max(x.err, y.err), min(x.grain, y.grain)}
}

// rounded adds the error of some roundings, unless x is representable and so needs none.
// That holds however a back end orders or fuses the arithmetic.
func (x value) rounded(count float64) value {
	eps := epsilon(x.typ.DType())
	if x.err > 0 || x.bound*eps > x.grain {
		x.err += count * eps * x.bound
	}
	return x
}

// summed describes a sum of n values like x.
func (x value) summed(n int) value {
	count := float64(max(n, 1))
	x.bound, x.err = x.bound*count, x.err*count
	return x.rounded(min(count, 4+math.Sqrt(count)))
}

// approximate describes f(x), where f is computed within a few ulps and its slope and magnitude are bounded.
func (g *generator) approximate(op ir.Op, x value, slope, bound float64, more ...ir.Value) value {
	v := g.b.Apply(op, append([]ir.Value{x.v}, more...)...)
	return value{v: v, typ: x.typ, bound: bound, err: slope*x.err + 4*epsilon(x.typ.DType())*bound}
}

// number returns a constant of the given type.
func (g *generator) number(typ ir.Type, x float64) value {
	grain := 1.0
	for math.Mod(x, grain) != 0 {
		grain /= 2
	}
	return value{g.b.Cast(g.b.Literal(x), ir.Instr{DType: typ.DType()}), typ, math.Abs(x), 0, grain}
}

// clamp limits x to [-4, 4].
func (g *generator) clamp(x value) value {
	x.v = g.b.Apply(ir.OpMinimum, g.b.Apply(ir.OpMaximum, x.v, g.b.Literal(-4)), g.b.Literal(4))
	x.bound, x.grain = 4, min(x.grain, 1)
	return x
}

func (g *generator) small(x value) value {
	if x.bound > 4 {
		return g.clamp(x)
	}
	return x
}

// positive returns |x| + 1.
func (g *generator) positive(x value) value {
	x.v = g.b.Apply(ir.OpAdd, g.b.Apply(ir.OpAbs, x.v), g.b.Literal(1))
	x.bound, x.grain = x.bound+1, min(x.grain, 1)
	return x.rounded(1)
}

// operand returns a value of the given type, most often a recent one.
func (g *generator) operand(typ ir.Type) value {
	return g.find(typ, func(x value) bool { return x.bound < 1e4 && x.err < 1e-2 })
}

// exact returns a value on which all back ends agree, and so may meet a function that jumps.
func (g *generator) exact(typ ir.Type) value {
	return g.find(typ, func(x value) bool { return x.bound < 1e4 && x.err == 0 })
}

func (g *generator) find(typ ir.Type, suits func(value) bool) value {
	for _, x := range slices.Backward(g.values) {
		if x.typ == typ && suits(x) && !g.chance(3) {
			return x
		}
	}
	x := g.source(typ)
	if !suits(x) {
		x = g.number(typ, 1)
	}
	g.values = append(g.values, x)
	return x
}

// source returns a value that is computed from no other.
func (g *generator) source(typ ir.Type) value {
	switch kind := g.IntN(8); {
	case kind > 2 && !g.full() && (typ != ir.F64 || g.float == ir.F64):
		return g.load(typ)
	case typ == ir.Bool:
		return g.compare()
	case kind == 0 && (typ == ir.Int || typ == g.float) && len(g.Launch.Scalars) < ir.MaxScalars:
		n := g.datum(typ.DType())
		g.Launch.Scalars = append(g.Launch.Scalars, n)
		scalar := ir.Scalar{Name: fmt.Sprint("s", len(g.Launch.Scalars)), Int: typ == ir.Int}
		return data(typ.DType()).at(g.b.Scalar(scalar))
	case kind == 1:
		return g.number(typ, float64(g.IntN(7)-3))
	case len(g.scope) == 0 || g.chance(5):
		return g.cast(integer(g.b.Size("c0"), float64(g.sizes["c0"])), typ.DType())
	}
	a := pick(g, g.scope[len(g.scope)-1], pick(g, g.scope...))
	return g.cast(integer(g.b.Apply(ir.OpCopy, a.index), float64(g.sizes[a.dim])), typ.DType())
}

// stored describes x after it is rounded or wrapped to d.
func (x value) stored(d dtype.DType) value {
	x.typ = ir.TypeOf(d)
	switch {
	case d == dtype.Bool:
		return boolean(x.v)
	case d == dtype.Uint8:
		return integer(x.v, 255)
	case d.IsInt():
		return integer(x.v, x.bound)
	case x.err > 0:
		x.err += epsilon(d)*x.bound + map[dtype.DType]float64{dtype.Float16: 0x1p-24}[d]
	}
	x.bound *= 1 + epsilon(d)
	return x
}

func (g *generator) cast(x value, d dtype.DType) value {
	if d == dtype.Int64 && x.typ == ir.Int {
		return x
	}
	return x.stored(d).at(g.b.Cast(x.v, ir.Instr{DType: d}))
}

func (g *generator) compare() value {
	typ := pick(g, g.float, ir.Int, ir.Int)
	return boolean(g.b.Apply(pick(g, ir.OpEq, ir.OpNe, ir.OpLt, ir.OpLe), g.exact(typ).v, g.exact(typ).v))
}

func (g *generator) multiply(x, y value) value {
	v := g.b.Apply(ir.OpMul, x.v, y.v)
	return value{v, x.typ, x.bound * y.bound, x.err*y.bound + y.err*x.bound + x.err*y.err, x.grain * y.grain}.rounded(1)
}

func (g *generator) compute(count int) {
	for range count {
		var x value
		switch typ := pick(g, g.float, g.float, g.float, g.float, ir.F32, ir.F64, ir.Int, ir.Int, ir.Bool); {
		case g.chance(4):
			x = g.source(typ)
		case g.chance(8):
			a, b := g.operand(typ), g.operand(typ)
			x = a.either(b).at(g.b.Apply(ir.OpWhere, g.operand(ir.Bool).v, a.v, b.v))
		case g.chance(8):
			x = g.cast(g.exact(typ), pick(g, allDTypes...))
		case typ == ir.Bool:
			x = g.logic()
		case g.chance(2):
			x = g.arithmetic(typ)
		case typ == ir.Int:
			x = g.onIntegers()
		default:
			x = g.onFloats(typ)
		}
		g.values = append(g.values, x)
	}
}

func (g *generator) logic() value {
	switch op := pick(g, ir.OpLt, ir.OpLt, ir.OpNot, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpEq, ir.OpNe); op {
	case ir.OpLt:
		return g.compare()
	case ir.OpNot:
		return boolean(g.b.Apply(op, g.operand(ir.Bool).v))
	default:
		return boolean(g.b.Apply(op, g.operand(ir.Bool).v, g.operand(ir.Bool).v))
	}
}

func (g *generator) arithmetic(typ ir.Type) value {
	x, y := g.operand(typ), g.operand(typ)
	switch op := pick(g, ir.OpAdd, ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpMul, ir.OpMaximum, ir.OpMinimum, ir.OpNeg, ir.OpAbs); op {
	case ir.OpNeg, ir.OpAbs:
		return x.at(g.b.Apply(op, x.v))
	case ir.OpMaximum, ir.OpMinimum:
		return x.either(y).at(g.b.Apply(op, x.v, y.v))
	case ir.OpMul:
		return g.multiply(x, y)
	default:
		if g.chance(2) { // back ends fuse a product into the sum that alone uses it
			x = g.multiply(x, g.operand(typ))
		}
		if g.chance(2) {
			x, y = y, x
		}
		return value{g.b.Apply(op, x.v, y.v), typ, x.bound + y.bound, x.err + y.err, min(x.grain, y.grain)}.rounded(1)
	}
}

func (g *generator) onIntegers() value {
	x, y := g.operand(ir.Int), g.operand(ir.Int)
	if g.chance(6) {
		return integer(g.b.Apply(ir.OpShiftLeft, x.v, g.b.Apply(ir.OpAnd, y.v, g.b.Int(3))), 8*x.bound)
	}
	return integer(g.b.Apply(pick(g, ir.OpDiv, ir.OpMod, ir.OpShiftRight, ir.OpAnd, ir.OpOr, ir.OpXor), x.v, y.v), 2*max(x.bound, y.bound)+1)
}

func (g *generator) onFloats(typ ir.Type) value {
	switch op := pick(g, ir.OpExp, ir.OpExpm1, ir.OpLog, ir.OpLog1p, ir.OpSqrt, ir.OpRsqrt, ir.OpSin, ir.OpCos,
		ir.OpTanh, ir.OpSigmoid, ir.OpErf, ir.OpFloor, ir.OpDiv, ir.OpDiv, ir.OpMod, ir.OpPow, ir.OpAtan2, ir.OpRandom); op {
	case ir.OpExp, ir.OpExpm1:
		return g.approximate(op, g.small(g.operand(typ)), 56, 56)
	case ir.OpLog, ir.OpLog1p, ir.OpSqrt, ir.OpRsqrt:
		x := g.positive(g.operand(typ))
		return g.approximate(op, x, 1, math.Sqrt(x.bound))
	case ir.OpFloor:
		x := g.exact(typ)
		return value{g.b.Apply(op, x.v), typ, x.bound + 1, 0, 1}
	case ir.OpDiv:
		x, y := g.operand(typ), g.positive(g.operand(typ))
		x.err += x.bound * y.err
		return g.approximate(op, x, 1, x.bound, y.v)
	case ir.OpMod:
		x, y := g.exact(typ), g.number(typ, pick(g, 0.75, -1.5, 2))
		return x.either(y).at(g.b.Apply(op, x.v, y.v))
	case ir.OpPow:
		return g.approximate(op, g.positive(g.small(g.operand(typ))), 80, 130, g.b.Literal(pick(g, 0, 1, 2, 3, 0.5, -0.5, -1, 1.7)))
	case ir.OpAtan2:
		return g.approximate(op, g.operand(typ), 1, 2, g.b.Literal(1.5))
	case ir.OpRandom:
		return value{g.b.Apply(op, g.operand(ir.Int).v, g.operand(ir.Int).v), g.float, 1, 0, epsilon(g.float.DType()) / 2}
	default:
		return g.approximate(op, g.operand(typ), 1.2, 1)
	}
}
