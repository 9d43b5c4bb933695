package pointwise

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// maxNodes leaves room for each node and its derivative to be lowered to several instructions.
const maxNodes = ir.MaxInstrs / 16

// DerivativeFits reports whether every derivative of f, itself a derivative, fits in one kernel. That takes
// the gradient of each output, may read each input, and may give a gradient for each.
func (f *Function) DerivativeFits() bool {
	return len(f.outputs)+2*f.inputs <= ir.MaxTensors && f.nodes <= maxNodes
}

// Step is one op of a function that has been taken apart. Values are numbered from
// the function's inputs on, and each step makes the next.
type Step struct {
	Function *Function // it takes the scalars of the whole
	Operands []int
	Type     dtype.DType
}

// Steps returns f, a derivative, as single ops, for inputs of the given types, and the numbers of the values that
// are its outputs. Every value has the type that f computes it in, so nothing is rounded that f would not round.
func (f *Function) Steps(inputs []dtype.DType) (steps []Step, outputs []int) {
	types, numbers := map[*Expr]dtype.DType{}, map[*Expr]int{}
	stored, varies := map[*Expr]bool{}, map[*Expr]bool{}
	for _, x := range walk(f.outputs, nil) {
		if x.op == input {
			types[x], numbers[x], stored[x], varies[x] = ir.TypeOf(inputs[x.index]).DType(), x.index, true, true
			continue
		}
		types[x], varies[x] = x.typeGiven(types), slices.ContainsFunc(x.args, func(arg *Expr) bool { return varies[arg] })
		if types[x] == 0 || !varies[x] {
			continue // it stays inside the steps that use it
		}
		step := Step{Type: types[x]}
		op := rebuild([]*Expr{x}, stored, func(operand *Expr) *Expr {
			step.Operands = append(step.Operands, numbers[operand])
			return Input(len(step.Operands) - 1)
		})
		step.Function = Fused(op[0], len(step.Operands), f.scalars)
		numbers[x], stored[x] = f.inputs+len(steps), true
		steps = append(steps, step)
	}
	for _, y := range f.outputs {
		if !stored[y] {
			panic("pointwise: a gradient does not depend on the gradient that it comes from")
		}
		outputs = append(outputs, numbers[y])
	}
	return steps, outputs
}

// typeGiven returns the type that x is computed in, or 0 if it takes the type of what it meets.
func (x *Expr) typeGiven(types map[*Expr]dtype.DType) (d dtype.DType) {
	operands := x.args
	switch {
	case x.op == cast:
		return ir.TypeOf(x.to).DType()
	case x.op.Kind() == Comparing || x.op.Kind() == Logical:
		return dtype.Bool
	case x.op == Where || x.op == Replace:
		operands = operands[1:]
	}
	for _, operand := range operands {
		if d == 0 {
			d = types[operand]
		} else if types[operand] != 0 {
			d = dtype.Promote(d, types[operand])
		}
	}
	return d
}
