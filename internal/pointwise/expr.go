// Package pointwise holds the table of pointwise ops, and turns expressions over them into kernels.
//
// The derivative of an expression is another expression. So one mechanism serves a built-in op,
// a fused function of many, the backward of either, and the backward of that.
package pointwise

import (
	"math"

	"github.com/slate/slate/dtype"
)

// Expr is a node in the graph of an expression. It does not change once made.
type Expr struct {
	op    Op
	args  []*Expr
	index int     // of an input or a scalar
	value float64 // of a literal
	// to and from are the types on both sides of a cast.
	to, from dtype.DType
}

// Input stands for element i of a function's tensor operands.
func Input(i int) *Expr { return &Expr{op: input, index: i} }

// Scalar stands for the run-time scalar i, a float or an integer.
func Scalar(i int, isInt bool) *Expr {
	if isInt {
		return &Expr{op: intScalar, index: i}
	}
	return &Expr{op: floatScalar, index: i}
}

// Apply returns op of args.
func Apply(op Op, args ...*Expr) *Expr { return &Expr{op: op, args: args} }

// Cast converts x, a value of type from.
func Cast(x *Expr, from, to dtype.DType) *Expr {
	return &Expr{op: cast, args: []*Expr{x}, from: from, to: to}
}

// Detached returns x as a constant, through which no gradient passes.
func Detached(x *Expr) *Expr {
	if x.op == Detach {
		return x
	}
	return Apply(Detach, x)
}

// num is a constant that takes the type of what it meets.
func num(x float64) *Expr { return &Expr{op: literal, value: x} }

func (x *Expr) add(y *Expr) *Expr       { return Apply(Add, x, y) }
func (x *Expr) sub(y *Expr) *Expr       { return Apply(Sub, x, y) }
func (x *Expr) mul(y *Expr) *Expr       { return Apply(Mul, x, y) }
func (x *Expr) div(y *Expr) *Expr       { return Apply(Div, x, y) }
func (x *Expr) eq(y *Expr) *Expr        { return Apply(Eq, x, y) }
func (x *Expr) lt(y *Expr) *Expr        { return Apply(Lt, x, y) }
func (x *Expr) le(y *Expr) *Expr        { return Apply(Le, x, y) }
func (x *Expr) and(y *Expr) *Expr       { return Apply(And, x, y) }
func (x *Expr) plus(c float64) *Expr    { return x.add(num(c)) }
func (x *Expr) times(c float64) *Expr   { return x.mul(num(c)) }
func (x *Expr) neg() *Expr              { return Apply(Neg, x) }
func (x *Expr) square() *Expr           { return Apply(Square, x) }
func (x *Expr) belowOne() *Expr         { return Apply(Abs, x).lt(num(1)) }
func (x *Expr) infinite() *Expr         { return Apply(Abs, x).eq(num(math.Inf(1))) }
func (x *Expr) atLeast(c float64) *Expr { return Apply(Maximum, x, num(c)) }
func (x *Expr) atMost(c float64) *Expr  { return Apply(Minimum, x, num(c)) }

// where is x where the condition holds, and 0 elsewhere.
func (x *Expr) where(condition *Expr) *Expr { return Apply(Where, condition, x, num(0)) }

// unless is 0 where the condition holds, and x elsewhere.
func (x *Expr) unless(condition *Expr) *Expr { return Apply(Where, condition, num(0), x) }

// walk returns the nodes under roots, each after its operands. It does not look under a node in stop.
func walk(roots []*Expr, stop map[*Expr]bool) []*Expr {
	var order []*Expr
	seen := map[*Expr]bool{}
	var visit func(x *Expr)
	visit = func(x *Expr) {
		if seen[x] {
			return
		}
		seen[x] = true
		if !stop[x] {
			for _, arg := range x.args {
				visit(arg)
			}
		}
		order = append(order, x)
	}
	for _, root := range roots {
		visit(root)
	}
	return order
}

// Compact returns x with the inputs that it uses numbered from 0, and their numbers before.
func Compact(x *Expr) (*Expr, []int) {
	var used []int
	roots := rebuild([]*Expr{x}, nil, func(leaf *Expr) *Expr {
		used = append(used, leaf.index)
		return Input(len(used) - 1)
	})
	return roots[0], used
}

// Attached returns a bit for each input that x reads other than through Detach.
func Attached(x *Expr) (inputs uint64) {
	detached := map[*Expr]bool{}
	for _, y := range walk([]*Expr{x}, nil) {
		detached[y] = y.op == Detach
	}
	for _, y := range walk([]*Expr{x}, detached) {
		if y.op == input {
			inputs |= 1 << y.index
		}
	}
	return inputs
}

// rebuild copies the graph under roots, with each input and each node in stop replaced.
func rebuild(roots []*Expr, stop map[*Expr]bool, replace func(*Expr) *Expr) []*Expr {
	moved := map[*Expr]*Expr{}
	for _, x := range walk(roots, stop) {
		if stop[x] || x.op == input {
			moved[x] = replace(x)
			continue
		}
		twin := *x
		twin.args = nil
		for _, arg := range x.args {
			twin.args = append(twin.args, moved[arg])
		}
		moved[x] = &twin
	}
	rebuilt := make([]*Expr, len(roots))
	for i, root := range roots {
		rebuilt[i] = moved[root]
	}
	return rebuilt
}
