package main

import (
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// operands are square matrices, as peer.py makes them.
type operands struct {
	g                                            *tensor.Generator
	x, positive, nearOne, double, mask, position *tensor.Tensor
}

const side = 1024

type otherOp struct {
	name string
	run  func(o operands) *tensor.Tensor
}

// sortRows returns the values, which need the indices too.
func sortRows(o operands) *tensor.Tensor {
	values, _ := o.x.Sort(1, tensor.Ascending)
	return values
}

// others times one op of each kind that the models above make little use of.
func (b *bench) others() error {
	for _, op := range []otherOp{
		{"Normal numbers", func(o operands) *tensor.Tensor { return tensor.Randn(o.x.Scope(), o.g, dtype.Float32, side, side) }},
		{"Dropout", func(o operands) *tensor.Tensor { return o.x.Dropout(0.1, o.g) }},
		{"GELU", func(o operands) *tensor.Tensor { return o.x.GELU() }},
		{"Softplus", func(o operands) *tensor.Tensor { return o.x.Softplus() }},
		{"Power", func(o operands) *tensor.Tensor { return o.positive.PowScalar(1.7) }},
		{"Logarithm in float64", func(o operands) *tensor.Tensor { return o.double.Log() }},
		{"Comparison", func(o operands) *tensor.Tensor { return o.x.Gt(o.positive) }},
		{"Masked fill", func(o operands) *tensor.Tensor { return o.x.MaskedFill(o.mask, 0) }},
		{"Lower triangle", func(o operands) *tensor.Tensor { return o.x.Tril(0) }},
		{"Transposed copy", func(o operands) *tensor.Tensor { return o.x.T().Contiguous() }},
		{"Softmax down the columns", func(o operands) *tensor.Tensor { return o.x.Softmax(0) }},
		{"Gather along the rows", func(o operands) *tensor.Tensor { return o.x.Gather(1, o.position) }},
		{"Flip of the rows", func(o operands) *tensor.Tensor { return o.x.Flip(1) }},
		{"Sort of the rows", sortRows},
	} {
		if err := b.other(op, 0.8); err != nil {
			return err
		}
	}
	return nil
}

// composed times ops that are built from several passes, where PyTorch has a loop for each. They have no target.
func (b *bench) composed() error {
	for _, op := range []otherOp{
		{"Scatter along the rows, with repeats", func(o operands) *tensor.Tensor { return o.x.Scatter(1, o.position, o.positive) }},
		{"Running product along the rows", func(o operands) *tensor.Tensor { return o.nearOne.CumProd(1) }},
		{"Running product down the columns", func(o operands) *tensor.Tensor { return o.nearOne.CumProd(0) }},
		{"Product of each row", func(o operands) *tensor.Tensor { return o.nearOne.Prod(1) }},
		{"Norm of each row", func(o operands) *tensor.Tensor { return o.x.Norm(2, 1) }},
		{"Positions in a mask", func(o operands) *tensor.Tensor { return o.mask.NonZero() }},
		{"Max pool", func(o operands) *tensor.Tensor { return o.x.View(4, 64, 64, -1).MaxPool2d(2) }},
		{"Max pool, channels last", func(o operands) *tensor.Tensor {
			return o.x.View(4, 64, 64, -1).Permute(0, 3, 1, 2).MaxPool2d(3, tensor.Stride(2))
		}},
	} {
		if err := b.other(op, 0); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) other(op otherOp, target float64) error {
	return b.compare(op.name, target, b.python.Case("other", op.name, side), func(s *tensor.Scope, g *tensor.Generator) func() error {
		x := tensor.Randn(s, g, dtype.Float32, side, side)
		positive := x.Abs().AddScalar(0.1)
		o := operands{
			g: g, x: x, positive: positive, nearOne: x.MulScalar(0.01).AddScalar(1), double: positive.To(dtype.Float64),
			mask: x.GtScalar(0), position: tensor.RandInt(s, g, dtype.Int64, 0, side, side, side),
		}
		return func() error { return peer.Finish(op.run(o)) }
	})
}
