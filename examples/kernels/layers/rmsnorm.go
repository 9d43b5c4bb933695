package layers

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// RMSNorm is [tensor.Tensor.RMSNorm].
func RMSNorm(x, weight *tensor.Tensor, eps float64) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor { return RMSNormFunction(eps).Apply(rows(x), weight).View(x.Shape()...) })
}

// PlainRMSNorm is RMSNorm in plain ops.
func PlainRMSNorm(x, weight *tensor.Tensor, eps float64) *tensor.Tensor {
	return x.Mul(x.Square().MeanKeepDim(-1).AddScalar(eps).Rsqrt()).Mul(weight)
}

// RMSNormFunction takes a matrix and a weight. Its result is recomputed, not kept. Its backward adds to the
// gradient that a residual stream has waiting, and otherwise stores over the input.
func RMSNormFunction(eps float64) tensor.Function {
	return tensor.Function{
		Name: "rms_norm",
		Forward: func(c *tensor.Context, in tensors) tensors {
			c.Save(in...)
			return tensors{c.Recomputable(func() *tensor.Tensor {
				y := tensor.EmptyLike(in[0])
				tensor.Launch(rmsNorm.With("eps", eps), y, in[0], in[1])
				return y
			})}
		},
		Backward: func(c *tensor.Context, grad tensors) tensors {
			x, w := c.Saved(0), c.Saved(1)
			dw := tensor.Zeros(c.Scope(), dtype.Promote(x.DType(), dtype.Float32), w.Size(0))
			if c.GradWaiting(0) {
				c.AddKernel(0, addRMSNormGrad.With("eps", eps), dw, x, w, grad[0])
				return tensors{nil, dw}
			}
			x = c.Take(x)
			tensor.Launch(storeRMSNormGrad.With("eps", eps), x, dw, x, w, grad[0])
			return tensors{x, dw}
		},
	}
}

// rowScale returns 1/√(mean x² + eps) of row r.
func rowScale(k *kernel.Builder, x kernel.Tensor, r kernel.Index) kernel.Value {
	return k.Mean("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c).Square() }).Add(k.Scalar("eps")).Rsqrt()
}

var rmsNorm = kernel.New("rms_norm", func(k *kernel.Builder) {
	y, x, w := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols"), k.Tensor("w", "cols")
	r := k.Grid("rows")
	scale := rowScale(k, x, r)
	k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Mul(scale).Mul(w.Load(c)), r, c) })
})

var storeRMSNormGrad, addRMSNormGrad = rmsNormGrad(false), rmsNormGrad(true)

func rmsNormGrad(add bool) *kernel.Kernel {
	return kernel.New("rms_norm_grad", func(k *kernel.Builder) {
		dx, dw := k.Tensor("dx", "rows", "cols"), k.Tensor("dw", "cols")
		x, w, g := k.Tensor("x", "rows", "cols"), k.Tensor("w", "cols"), k.Tensor("g", "rows", "cols")
		r := k.Grid("rows")
		scale := rowScale(k, x, r)
		along := k.Mean("cols", func(c kernel.Range) kernel.Value {
			return g.Load(r, c).Mul(w.Load(c)).Mul(x.Load(r, c))
		}).Mul(scale)
		k.Tiles("cols", func(c kernel.Range) {
			unit, grad := x.Load(r, c).Mul(scale), g.Load(r, c)
			dw.AtomicAdd(grad.Mul(unit), c)
			term := grad.Mul(w.Load(c)).Sub(unit.Mul(along)).Mul(scale)
			if add {
				term = dx.Load(r, c).Add(term)
			}
			dx.Store(term, r, c)
		})
	})
}
