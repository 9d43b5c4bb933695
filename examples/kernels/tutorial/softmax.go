package tutorial

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// SoftmaxKernel stores the softmax of each row of x in y.
var SoftmaxKernel = kernel.New("softmax", func(k *kernel.Builder) {
	y, x := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols")
	r := k.Grid("rows")
	peak := k.Max("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c) })
	exp := func(c kernel.Range) kernel.Value { return x.Load(r, c).Sub(peak).Exp() }
	scale := k.Sum("cols", exp).Reciprocal()
	k.Tiles("cols", func(c kernel.Range) { y.Store(exp(c).Mul(scale), r, c) })
})

// SoftmaxGradKernel stores y·(g - Σ g·y) in dx.
var SoftmaxGradKernel = kernel.New("softmax_grad", func(k *kernel.Builder) {
	dx, y, g := k.Tensor("dx", "rows", "cols"), k.Tensor("y", "rows", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	dot := k.Sum("cols", func(c kernel.Range) kernel.Value { return g.Load(r, c).Mul(y.Load(r, c)) })
	k.Tiles("cols", func(c kernel.Range) { dx.Store(y.Load(r, c).Mul(g.Load(r, c).Sub(dot)), r, c) })
})

// Softmax normalises each row of a matrix.
var Softmax = tensor.Function{
	Name: "softmax",
	Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		y := tensor.EmptyLike(in[0])
		tensor.Launch(SoftmaxKernel, y, in[0])
		c.Save(y)
		return []*tensor.Tensor{y}
	},
	Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		y := c.Saved(0)
		dx := tensor.EmptyLike(y)
		tensor.Launch(SoftmaxGradKernel, dx, y, grad[0])
		return []*tensor.Tensor{dx}
	},
}
