package codegen

import (
	"fmt"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// spelling is how an op is written, with a %s for each operand. The first field is for any type that has no other.
type spelling struct {
	plain, integer, double string
	approximate            string // in float32, where an error of about 1e-6 is allowed
}

var spellings = map[ir.Op]spelling{
	ir.OpVar:     {plain: "%s"},
	ir.OpGet:     {plain: "%s"},
	ir.OpCopy:    {plain: "%s"},
	ir.OpRandom:  {plain: "random_float(%s, %s)", double: "random_double(%s, %s)"},
	ir.OpWhere:   {plain: "%s ? %s : %s"},
	ir.OpNeg:     {plain: "-%s", integer: "sub(0, %s)"},
	ir.OpAbs:     {plain: "fabs(%s)", integer: "magnitude(%s)"},
	ir.OpExp:     {plain: "expf(%s)", double: "call_exp(%s)", approximate: "fast_exp(%s)"},
	ir.OpExpm1:   {plain: "expm1f(%s)", double: "call_expm1(%s)"},
	ir.OpLog:     {plain: "logf(%s)", double: "call_log(%s)"},
	ir.OpLog1p:   {plain: "log1pf(%s)", double: "call_log1p(%s)"},
	ir.OpSqrt:    {plain: "sqrt(%s)"},
	ir.OpRsqrt:   {plain: "rsqrtf(%s)", double: "1 / sqrt(%s)"},
	ir.OpSin:     {plain: "call_sin(%s)"},
	ir.OpCos:     {plain: "call_cos(%s)"},
	ir.OpTanh:    {plain: "tanhf(%s)", double: "call_tanh(%s)"},
	ir.OpSigmoid: {plain: "sigmoid(%s)", double: "call_sigmoid(%s)", approximate: "fast_sigmoid(%s)"},
	ir.OpErf:     {plain: "erff(%s)", double: "call_erf(%s)"},
	ir.OpFloor:   {plain: "floor(%s)"},
	ir.OpNot:     {plain: "!%s"},
	ir.OpAdd:     {plain: "add(%s, %s)"},
	ir.OpSub:     {plain: "__fsub_rn(%s, %s)", double: "__dsub_rn(%s, %s)", integer: "sub(%s, %s)"},
	ir.OpMul:     {plain: "%s * %s", integer: "mul(%s, %s)"},
	ir.OpDiv:     {plain: "%s / %s", integer: "call_divide(%s, %s)", approximate: "approx_divide(%s, %s)"},
	ir.OpMod:     {plain: "call_fmod(%s, %s)", integer: "call_modulo(%s, %s)"},
	ir.OpMaximum: {plain: "maximum(%s, %s)"},
	ir.OpMinimum: {plain: "minimum(%s, %s)"},
	ir.OpPow:     {plain: "call_pow(%s, %s)"},
	ir.OpAtan2:   {plain: "call_atan2(%s, %s)"},
	ir.OpEq:      {plain: "%s == %s"},
	ir.OpNe:      {plain: "%s != %s"},
	ir.OpLt:      {plain: "%s < %s"},
	ir.OpLe:      {plain: "%s <= %s"},
	ir.OpAnd:     {plain: "%s & %s"},
	ir.OpOr:      {plain: "%s | %s"},
	ir.OpXor:     {plain: "%s ^ %s"},

	ir.OpBroadcast:  {plain: "%s"},
	ir.OpShift:      {plain: "add(%s, %s)"},
	ir.OpShiftLeft:  {plain: "shift_left(%s, %s)"},
	ir.OpShiftRight: {plain: "shift_right(%s, %s)"},
}

// expression returns the value of a pointwise instruction, or of a Var or a Get.
func (e *emitter) expression(v ir.Value) string {
	in := e.p.At(v)
	e.needs["math"] = true
	if in.Op == ir.OpCast {
		return cast(e.use(in.Args[0]), e.p.At(in.Args[0]).Type, in.DType)
	}
	if multiplyAdd := e.contraction(in); multiplyAdd != "" {
		return multiplyAdd
	}
	operands := make([]any, len(in.Args))
	for i, arg := range in.Args {
		operands[i] = e.use(arg)
	}
	return fmt.Sprintf(e.spell(v), operands...)
}

// contraction spells a sum with a Contracted operand. All other sums are spelled so that the compiler cannot contract them.
func (e *emitter) contraction(in *ir.Instr) string {
	if in.Op != ir.OpAdd && in.Op != ir.OpSub || !in.Type.IsFloat() {
		return ""
	}
	for i, arg := range in.Args {
		if product := e.p.Product(arg); product != nil {
			var signs [2]string
			if in.Op == ir.OpSub {
				signs[1-i] = "-"
			}
			return fmt.Sprintf("fma(%s(%s), %s, %s(%s))", signs[0], e.use(product.Args[0]), e.use(product.Args[1]), signs[1], e.use(in.Args[1-i]))
		}
	}
	return ""
}

func (e *emitter) spell(v ir.Value) string {
	in := e.p.At(v)
	s, last := spellings[in.Op], e.p.At(in.Args[len(in.Args)-1])
	switch {
	case in.Op == ir.OpPow && last.Op == ir.OpConst && last.Number.Float == 2:
		return "%[1]s * %[1]s"
	case in.Op == ir.OpPow && last.Op == ir.OpConst && last.Number.Float == 3:
		return "%[1]s * %[1]s * %[1]s"
	case in.Type == ir.Int && s.integer != "" && last.Op == ir.OpConst:
		return strings.TrimPrefix(s.integer, "call_") // division by a constant is short
	case in.Type == ir.Int && s.integer != "":
		return s.integer
	case in.Type == ir.F64 && s.double != "":
		return s.double
	case in.Type == ir.F32 && s.approximate != "" && in.Approximate:
		return s.approximate
	case in.Type == ir.F32 && in.Op == ir.OpDiv && in.Lanes() && !last.Lanes():
		return "divide_uniform(%s, %s)"
	}
	return s.plain
}

func cast(x string, from ir.Type, to dtype.DType) string {
	switch {
	case to == dtype.Bool:
		return x + " != 0"
	case to.IsInt() && from.IsFloat():
		return fmt.Sprintf("truncate(%s)", x)
	case to.Size() == 2:
		return fmt.Sprintf("widen(narrow<%s>(float(%s)))", elementTypes[to], x)
	}
	return fmt.Sprintf("%s(%s)", elementTypes[to], x)
}
