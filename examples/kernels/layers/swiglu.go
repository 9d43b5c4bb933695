package layers

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// SwiGLU is [tensor.SwiGLU] for two tensors of one shape.
func SwiGLU(gate, up *tensor.Tensor) *tensor.Tensor {
	return gate.Scope().Nest(func() *tensor.Tensor { return SwiGLUFunction.Apply(rows(gate), rows(up)).View(gate.Shape()...) })
}

// PlainSwiGLU is SwiGLU in plain ops.
func PlainSwiGLU(gate, up *tensor.Tensor) *tensor.Tensor { return gate.Mul(gate.Sigmoid()).Mul(up) }

// SwiGLUFunction takes two matrices. Its result is recomputed, not kept, and its backward stores
// the gradients over the inputs, even if those are the halves of one buffer.
var SwiGLUFunction = tensor.Function{
	Name: "swiglu",
	Forward: func(c *tensor.Context, in tensors) tensors {
		c.Save(in...)
		return tensors{c.Recomputable(func() *tensor.Tensor {
			y := tensor.EmptyLike(in[0])
			tensor.Launch(swiGLU, y, in[0], in[1])
			return y
		})}
	},
	Backward: func(c *tensor.Context, grad tensors) tensors {
		own := c.TakeAll(c.Saved(0), c.Saved(1))
		tensor.Launch(swiGLUGrad, own[0], own[1], grad[0])
		return own
	},
}

var swiGLU = kernel.New("swiglu", func(k *kernel.Builder) {
	y, gate, up := k.Tensor("y", "rows", "cols"), k.Tensor("gate", "rows", "cols"), k.Tensor("up", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) {
		z := gate.Load(r, c)
		y.Store(z.Mul(z.Sigmoid()).Mul(up.Load(r, c)), r, c)
	})
})

var swiGLUGrad = kernel.New("swiglu_grad", func(k *kernel.Builder) {
	gate, up, g := k.Tensor("gate", "rows", "cols"), k.Tensor("up", "rows", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) {
		z, u, grad := gate.Load(r, c), up.Load(r, c), g.Load(r, c)
		sigmoid := z.Sigmoid()
		silu := z.Mul(sigmoid)
		gate.Store(grad.Mul(u).Mul(sigmoid.Add(silu).Sub(silu.Mul(sigmoid))), r, c)
		up.Store(grad.Mul(silu), r, c)
	})
})
