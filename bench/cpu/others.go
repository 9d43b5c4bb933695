package main

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// operands are square matrices, as peer.py makes them.
type operands struct {
	g                                         *tensor.Generator
	x, positive, double, half, mask, position *tensor.Tensor
}

// others times one op of each kind that the models above make little use of. They have no targets.
func (b *bench) others() error {
	const side = 1024
	for _, op := range []struct {
		name string
		run  func(o operands)
	}{
		{"Normal numbers", func(o operands) { tensor.Randn(o.x.Scope(), o.g, dtype.Float32, side, side) }},
		{"Dropout", func(o operands) { o.x.Dropout(0.1, o.g) }},
		{"GELU", func(o operands) { o.x.GELU() }},
		{"Softplus", func(o operands) { o.x.Softplus() }},
		{"Power", func(o operands) { o.positive.PowScalar(1.7) }},
		{"Logarithm in float64", func(o operands) { o.double.Log() }},
		{"Comparison", func(o operands) { o.x.Gt(o.positive) }},
		{"Masked fill", func(o operands) { o.x.MaskedFill(o.mask, 0) }},
		{"Lower triangle", func(o operands) { o.x.Tril(0) }},
		{"Transposed copy", func(o operands) { o.x.T().Contiguous() }},
		{"Softmax down the columns", func(o operands) { o.x.Softmax(0) }},
		{"Gather along the rows", func(o operands) { o.x.Gather(1, o.position) }},
		{"Flip of the rows", func(o operands) { o.x.Flip(1) }},
		{"Sort of the rows", func(o operands) { o.x.Sort(1, tensor.Ascending) }},
		{"Product in bfloat16", func(o operands) { o.half.MatMul(o.half) }},
	} {
		err := b.compare(op.name, 0, b.python.Case("other", op.name, side), func(s *tensor.Scope, g *tensor.Generator) func() error {
			x := tensor.Randn(s, g, dtype.Float32, side, side)
			positive := x.Abs().AddScalar(0.1)
			o := operands{
				g: g, x: x, positive: positive, double: positive.To(dtype.Float64), half: x.To(dtype.BFloat16),
				mask: x.GtScalar(0), position: tensor.RandInt(s, g, dtype.Int64, 0, side, side, side),
			}
			return func() error {
				op.run(o)
				return nil
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
