package tutorial

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// RMSNormKernel stores x·scale·w in y, and keeps each row's scale, 1/√(mean x² + eps).
var RMSNormKernel = kernel.New("rms_norm", func(k *kernel.Builder) {
	y, scales := k.Tensor("y", "rows", "cols"), k.Tensor("scales", "rows")
	x, w := k.Tensor("x", "rows", "cols"), k.Tensor("w", "cols")
	r := k.Grid("rows")
	meanSquare := k.Mean("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c).Square() })
	scale := meanSquare.Add(k.Scalar("eps")).Rsqrt()
	scales.Store(scale, r)
	k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Mul(scale).Mul(w.Load(c)), r, c) })
})

// RMSNormGradKernel stores the gradient of x over x, and adds that of w to dw.
var RMSNormGradKernel = kernel.New("rms_norm_grad", func(k *kernel.Builder) {
	x, dw := k.Tensor("x", "rows", "cols"), k.Tensor("dw", "cols")
	w, scales, g := k.Tensor("w", "cols"), k.Tensor("scales", "rows"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	scale := scales.Load(r)
	along := k.Mean("cols", func(c kernel.Range) kernel.Value {
		return g.Load(r, c).Mul(w.Load(c)).Mul(x.Load(r, c))
	}).Mul(scale)
	k.Tiles("cols", func(c kernel.Range) {
		unit, grad := x.Load(r, c).Mul(scale), g.Load(r, c)
		dw.AtomicAdd(grad.Mul(unit), c)
		x.Store(grad.Mul(w.Load(c)).Sub(unit.Mul(along)).Mul(scale), r, c)
	})
})

// RMSNorm returns the Function that normalises the rows of a matrix, and multiplies them by a weight.
func RMSNorm(eps float64) tensor.Function {
	forward := RMSNormKernel.With("eps", eps)
	return tensor.Function{
		Name: "rms_norm",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			x, w := in[0], in[1]
			y, scales := tensor.EmptyLike(x), tensor.Empty(c.Scope(), wide(x), x.Size(0))
			tensor.Launch(forward, y, scales, x, w)
			c.Save(x, w, scales)
			return []*tensor.Tensor{y}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			x, w, scales := c.Take(c.Saved(0)), c.Saved(1), c.Saved(2)
			dw := tensor.Zeros(c.Scope(), wide(w), w.Size(0))
			tensor.Launch(RMSNormGradKernel, x, dw, w, scales, grad[0])
			return []*tensor.Tensor{x, dw}
		},
	}
}

// wide returns the type in which a kernel computes the elements of t: float32 for a half type.
func wide(t *tensor.Tensor) dtype.DType { return dtype.Promote(t.DType(), dtype.Float32) }
