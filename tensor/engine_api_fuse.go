package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// Limits of one fused function. Its backward takes each input, and gives a gradient for each.
const (
	maxFusedInputs = (ir.MaxTensors - 2) / 2
	maxFusedOps    = 256
)

// Fuse returns a function that computes what f does in one kernel, with no temporaries, and whose
// backward is one kernel too. That recomputes from the inputs whatever else it needs. [Defer] fuses
// plain ops on large tensors with nothing to call; Fuse does so at any size, and with Defer off.
//
// Each call runs f on stand-ins for its arguments, which have shapes and dtypes but no values. They
// allow every pointwise op that makes a new tensor, Detach and NoGrad, and broadcast as usual. f may also
// use tensors and numbers that it captures: they are read at each call. Half types are computed in float32
// throughout, and rounded once. The limits are 15 tensors, 64 numbers and 256 ops.
//
// The result may be differentiated to any order. Under [CreateGraph], a large backward runs op by op.
func Fuse(f func(x ...*Tensor) *Tensor) func(x ...*Tensor) *Tensor {
	return func(x ...*Tensor) *Tensor {
		if f == nil {
			panic(NewError(ErrArgument, "Fuse", "the function is nil"))
		}
		if tracerOf(x) != nil {
			return f(x...) // it is being fused into another
		}
		c := begin("Fuse", x...)
		defer c.end()
		return c.yield(c.fused(f, x...))
	}
}

// fused is [Fuse] inside an op. Its result may be written over an input that ends with the op.
func (c call) fused(f func(x ...*Tensor) *Tensor, x ...*Tensor) *Tensor {
	tr := &tracer{s: c.Scope, noGrad: c.noGrad}
	defer func() { tr.done = true }()
	standIns := make([]*Tensor, len(x))
	for i, t := range x {
		standIns[i] = tr.standIn(tr.exprOf(t), t.l, t.dtype)
	}
	var result *Tensor
	c.callback(func() { result = f(standIns...) })
	return tr.run(c, result)
}

// tracer collects the expression that one call of a fused function builds.
type tracer struct {
	s       *Scope
	inputs  []*Tensor
	stamps  []stamp
	leaves  []*pointwise.Expr
	scalars []ir.Number
	isInt   []bool
	ops     int
	done    bool

	noGrad   bool // the caller's mode
	detaches bool // some expression is detached
}

// symbol is what a stand-in stands for.
type symbol struct {
	tracer *tracer
	expr   *pointwise.Expr
}

// tracerOf returns the running tracer of the first stand-in among tensors, or nil.
func tracerOf(tensors []*Tensor) *tracer {
	for _, t := range tensors {
		if t != nil && t.symbol != nil && !t.symbol.tracer.done {
			return t.symbol.tracer
		}
	}
	return nil
}

func (tr *tracer) standIn(x *pointwise.Expr, l *layout.Layout, d dtype.DType) *Tensor {
	return &Tensor{scope: tr.s, l: l, dtype: d, state: symbolic, symbol: &symbol{tr, x}}
}

// result returns a stand-in for what an op computed, which inside NoGrad has no history.
func (tr *tracer) result(x *pointwise.Expr, l *layout.Layout, d dtype.DType) *Tensor {
	t := tr.standIn(x, l, d)
	if tr.noGrad && !tr.s.noGrad {
		panic(NewError(ErrNoGradient, "Fuse", "it was called with gradients off, so it can record nothing: put EnableGrad around the call"))
	}
	if tr.s.noGrad && !tr.noGrad {
		return tr.detach(t)
	}
	return t
}

func (tr *tracer) detach(t *Tensor) *Tensor {
	tr.detaches = true
	return tr.standIn(pointwise.Detached(t.symbol.expr), t.l, t.dtype)
}

// begin starts an op on stand-ins and captured tensors.
func (tr *tracer) begin(name string, tensors []*Tensor) call {
	for _, t := range tensors {
		if t == nil || t.symbol == nil || t.symbol.tracer != tr {
			tr.s.inspect(name, t)
		}
	}
	if tr.ops++; tr.ops > maxFusedOps {
		panic(NewError(ErrArgument, name, "a fused function has at most %d ops: split it", maxFusedOps))
	}
	c := tr.s.begin(name)
	c.operands = append(c.operands, tensors...)
	return c
}

// exprOf returns the expression of a stand-in, or the input that a real tensor becomes.
func (tr *tracer) exprOf(t *Tensor) *pointwise.Expr {
	if t.symbol != nil {
		return t.symbol.expr
	}
	i := slices.Index(tr.inputs, t)
	if i < 0 {
		if i = len(tr.inputs); i == maxFusedInputs {
			tr.s.fail(ErrArgument, "a fused function reads at most %d tensors: split it", maxFusedInputs)
		}
		tr.inputs, tr.stamps, tr.leaves = append(tr.inputs, t), append(tr.stamps, stampOf(t)), append(tr.leaves, pointwise.Input(i))
	}
	return tr.leaves[i]
}

func (tr *tracer) scalar(x ir.Number, compute dtype.DType) *pointwise.Expr {
	if len(tr.scalars) == ir.MaxScalars {
		tr.s.fail(ErrArgument, "a fused function reads at most %d numbers: split it", ir.MaxScalars)
	}
	tr.scalars, tr.isInt = append(tr.scalars, x), append(tr.isInt, !compute.IsFloat())
	// A scalar has the widest float type of the whole kernel, which may not be this op's.
	return pointwise.Cast(pointwise.Scalar(len(tr.scalars)-1, !compute.IsFloat()), dtype.Int64, wide(compute))
}

func (tr *tracer) apply(name string, op pointwise.Op, args []arg) *Tensor {
	tensors := tensorsOf(nil, args)
	c := tr.begin(name, tensors)
	defer c.end()
	shape, types := c.broadcast(tensors), c.typesOf(op, args)
	operands := make([]*pointwise.Expr, len(args))
	for i, a := range args {
		switch {
		case !a.isTensor:
			operands[i] = tr.scalar(a.scalar, types.compute)
		case converts(op, i, a.t.dtype, types.compute):
			operands[i] = pointwise.Cast(tr.exprOf(a.t), a.t.dtype, ir.TypeOf(types.compute).DType())
		default:
			operands[i] = tr.exprOf(a.t)
		}
	}
	x := pointwise.Apply(op.On(types.compute), operands...)
	if !types.result.IsFloat() && op.Kind() != pointwise.Comparing {
		x = pointwise.Cast(x, types.compute, types.result) // a short integer wraps at each op
	}
	return tr.result(x, shape, types.result)
}

func (tr *tracer) convert(name string, t *Tensor, d dtype.DType) *Tensor {
	c := tr.begin(name, []*Tensor{t})
	defer c.end()
	c.mustBeDType(d)
	if d == t.dtype {
		return tr.result(t.symbol.expr, t.l, d)
	}
	return tr.result(pointwise.Cast(t.symbol.expr, t.dtype, d), t.l, d)
}

// run computes the expression of result.
func (tr *tracer) run(c call, result *Tensor) *Tensor {
	if result == nil || result.symbol == nil || result.symbol.tracer != tr {
		c.inspect("Fuse", result)
		return result.Clone()
	}
	var in []*Tensor
	expr, used := pointwise.Compact(result.symbol.expr)
	for _, i := range used {
		if c.inspect("Fuse", tr.inputs[i]); !tr.stamps[i].current() {
			c.fail(ErrArgument, "the function wrote to a tensor that it had read, which a fused kernel reads only at the end: write outside it")
		}
		in = append(in, tr.inputs[i])
	}
	if tr.detaches {
		// An input that is only read detached gets no gradient, which is not the same as one of zeros.
		attached := pointwise.Attached(expr)
		for i, t := range in {
			if attached>>i&1 == 0 && t.tracked() {
				in[i] = t.values()
			}
		}
	}
	var out [1]*Tensor
	c.mapElements(pointwise.Fused(expr, len(in), tr.isInt), tr.scalars, in, out[:], []dtype.DType{result.dtype})
	return out[0]
}
