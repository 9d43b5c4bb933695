package interp

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/ir"
)

// round returns x as a value of type t, with its other field zero.
func round(t ir.Type, x ir.Number) ir.Number {
	switch t {
	case ir.F64:
		return ir.Number{Float: x.Float}
	case ir.F32:
		return ir.Number{Float: float64(float32(x.Float))}
	}
	return ir.Number{Int: x.Int}
}

func truth(b bool) ir.Number {
	if b {
		return ir.Number{Int: 1}
	}
	return ir.Number{}
}

func less(t ir.Type, a, b ir.Number) bool {
	if t.IsFloat() {
		return a.Float < b.Float
	}
	return a.Int < b.Int
}

// pointwise applies in to args, of which the first has the given type. Floats are computed in float64.
func pointwise(in *ir.Instr, operand ir.Type, args [3]ir.Number) ir.Number {
	a, b := args[0], args[1]
	switch in.Op {
	case ir.OpCast:
		return cast(a, operand, in.DType)
	case ir.OpCopy:
		return a
	case ir.OpRandom:
		if in.Type == ir.F32 {
			return ir.Number{Float: float64(ir.Uniform32(a.Int, b.Int))}
		}
		return ir.Number{Float: ir.Uniform(a.Int, b.Int)}
	case ir.OpWhere:
		if a.Int != 0 {
			return b
		}
		return args[2]
	case ir.OpNot:
		return truth(a.Int == 0)
	case ir.OpEq:
		return truth(a == b)
	case ir.OpNe:
		return truth(a != b)
	case ir.OpLt:
		return truth(less(operand, a, b))
	case ir.OpLe:
		return truth(less(operand, a, b) || a == b)
	}
	if operand.IsFloat() {
		return ir.Number{Float: onFloats[in.Op](a.Float, b.Float)}
	}
	return ir.Number{Int: onInts[in.Op](a.Int, b.Int)}
}

func unary(f func(float64) float64) func(a, _ float64) float64 {
	return func(a, _ float64) float64 { return f(a) }
}

var onFloats = [...]func(a, b float64) float64{
	ir.OpNeg:     func(a, _ float64) float64 { return -a },
	ir.OpAbs:     unary(math.Abs),
	ir.OpExp:     unary(ir.Exp),
	ir.OpExpm1:   unary(math.Expm1),
	ir.OpLog:     unary(ir.Log),
	ir.OpLog1p:   unary(math.Log1p),
	ir.OpSqrt:    unary(math.Sqrt),
	ir.OpRsqrt:   func(a, _ float64) float64 { return 1 / math.Sqrt(a) },
	ir.OpSin:     unary(math.Sin),
	ir.OpCos:     unary(math.Cos),
	ir.OpTanh:    unary(math.Tanh),
	ir.OpSigmoid: func(a, _ float64) float64 { return ir.Sigmoid(a) },
	ir.OpErf:     unary(math.Erf),
	ir.OpFloor:   unary(math.Floor),
	ir.OpAdd:     func(a, b float64) float64 { return a + b },
	ir.OpSub:     func(a, b float64) float64 { return a - b },
	ir.OpMul:     func(a, b float64) float64 { return a * b },
	ir.OpDiv:     func(a, b float64) float64 { return a / b },
	ir.OpMod:     math.Mod,
	ir.OpMaximum: func(a, b float64) float64 { return max(a, b) },
	ir.OpMinimum: func(a, b float64) float64 { return min(a, b) },
	ir.OpPow:     ir.Pow,
	ir.OpAtan2:   ir.Atan2,
}

var onInts = [...]func(a, b int64) int64{
	ir.OpNeg:     func(a, _ int64) int64 { return -a },
	ir.OpAbs:     func(a, _ int64) int64 { return max(a, -a) },
	ir.OpAdd:     func(a, b int64) int64 { return a + b },
	ir.OpSub:     func(a, b int64) int64 { return a - b },
	ir.OpMul:     func(a, b int64) int64 { return a * b },
	ir.OpDiv:     ir.Quotient,
	ir.OpMod:     ir.Remainder,
	ir.OpMaximum: func(a, b int64) int64 { return max(a, b) },
	ir.OpMinimum: func(a, b int64) int64 { return min(a, b) },
	ir.OpAnd:     func(a, b int64) int64 { return a & b },
	ir.OpOr:      func(a, b int64) int64 { return a | b },
	ir.OpXor:     func(a, b int64) int64 { return a ^ b },

	ir.OpShift:      func(a, b int64) int64 { return a + b },
	ir.OpShiftLeft:  ir.ShiftLeft,
	ir.OpShiftRight: ir.ShiftRight,
}

func cast(x ir.Number, from ir.Type, to dtype.DType) ir.Number {
	wide, single, whole := float64(x.Int), float32(x.Int), x.Int
	if from.IsFloat() {
		wide, single, whole = x.Float, float32(x.Float), ir.Truncate(x.Float)
	}
	switch to {
	case dtype.Float64:
		return ir.Number{Float: wide}
	case dtype.Float32:
		return ir.Number{Float: float64(single)}
	case dtype.BFloat16:
		return ir.Number{Float: float64(half.FromBFloat16(half.ToBFloat16(single)))}
	case dtype.Float16:
		return ir.Number{Float: float64(half.FromFloat16(half.ToFloat16(single)))}
	case dtype.Int64:
		return ir.Number{Int: whole}
	case dtype.Int32:
		return ir.Number{Int: int64(int32(whole))}
	case dtype.Uint8:
		return ir.Number{Int: int64(uint8(whole))}
	}
	return truth(wide != 0)
}
