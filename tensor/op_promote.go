package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/pointwise"
)

// arg is an operand of a pointwise op.
type arg struct {
	t                 *Tensor
	scalar            ir.Number
	isTensor, isWhole bool
}

func tensorArg(t *Tensor) arg { return arg{t: t, isTensor: true} }
func scalarArg(x float64) arg { return arg{scalar: number(x), isWhole: isWhole(x)} }
func intArg(n int64) arg      { return arg{scalar: ir.Number{Float: float64(n), Int: n}, isWhole: true} }

func tensorsOf(tensors []*Tensor, args []arg) []*Tensor {
	for _, a := range args {
		if a.isTensor {
			tensors = append(tensors, a.t)
		}
	}
	return tensors
}

// category orders bools before integers before floats.
func category(d dtype.DType) int {
	switch {
	case d.IsFloat():
		return 2
	case d.IsInt():
		return 1
	}
	return 0
}

type opTypes struct{ compute, result dtype.DType }

// typesOf returns the type that an op's operands are converted to, and that of its result.
//
// As in PyTorch, a tensor with no dimensions widens the result only if it is of a higher category,
// and so does a Go number, which counts as an integer if it is whole.
func (s *Scope) typesOf(op pointwise.Op, args []arg) opTypes {
	if op == pointwise.Where {
		if condition := args[0].t.dtype; condition != dtype.Bool {
			s.fail(ErrDType, "the condition must be bool, not %s: make it with a comparison", condition)
		}
		args = args[1:]
	}
	d, weak, numbers := dtype.Bool, dtype.Bool, dtype.Bool
	for _, a := range args {
		switch {
		case a.isTensor && a.t.l.Rank > 0:
			d = dtype.Promote(d, a.t.dtype)
		case a.isTensor:
			weak = dtype.Promote(weak, a.t.dtype)
		case a.isWhole:
			numbers = dtype.Promote(numbers, dtype.Int64)
		default:
			numbers = dtype.Float32
		}
	}
	if category(weak) > category(d) {
		d = weak
	}
	moved := d
	if category(numbers) > category(d) {
		d = numbers
	}
	switch op.Kind() {
	case pointwise.Moving:
		if d.IsInt() {
			return opTypes{d, moved} // a whole number put among bools is a bool
		}
	case pointwise.Bitwise:
		if d.IsFloat() {
			s.fail(ErrDType, "it needs integers or bools, not %s: convert with To", d)
		}
		fallthrough
	case pointwise.Arithmetic:
		if d == dtype.Bool && op.On(d).Kind() != pointwise.Logical {
			d = dtype.Int64
		}
	case pointwise.Real:
		if !d.IsFloat() {
			d = dtype.Float32
		}
	case pointwise.Comparing:
		return opTypes{dtype.Promote(d, dtype.Uint8), dtype.Bool}
	case pointwise.Logical:
		d = dtype.Bool
	}
	return opTypes{d, d}
}

// converts reports whether operand i of op, of type d, must be converted first. A kernel
// loads all the types that it computes alike, such as bfloat16 and float32, as they are.
func converts(op pointwise.Op, i int, d, compute dtype.DType) bool {
	if op == pointwise.Replace || op == pointwise.Where && i == 0 {
		return false
	}
	return ir.TypeOf(d) != ir.TypeOf(compute)
}

func (s *Scope) mustBeDType(d dtype.DType) {
	if !d.Valid() {
		s.fail(ErrDType, "%s is not a dtype", d)
	}
}

// mustBeFloat refuses operands, skipping nil ones, that are not floats computed in one precision.
func (s *Scope) mustBeFloat(operands ...*Tensor) {
	for _, t := range operands {
		switch {
		case t == nil:
		case !t.dtype.IsFloat():
			s.fail(ErrDType, "it needs floats, not %s: convert with To(dtype.Float32)", t.dtype)
		case wide(t.dtype) != wide(operands[0].dtype):
			s.fail(ErrDType, "it does not mix %s with %s: convert one of them with To", operands[0].dtype, t.dtype)
		}
	}
}
