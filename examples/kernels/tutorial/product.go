package tutorial

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// DenseKernel stores max(x·w + bias, 0) to y.
var DenseKernel = kernel.New("dense", func(k *kernel.Builder) {
	y, x, w, bias := k.Tensor("y", "m", "n"), k.Tensor("x", "m", "k"), k.Tensor("w", "k", "n"), k.Tensor("bias", "n")
	i, j := k.GridTiles("m"), k.GridTiles("n")
	sum := k.Var(k.Number(0).Broadcast(i, j))
	k.Tiles("k", func(l kernel.Range) {
		sum.Set(sum.Get().Add(k.Dot(x.Load(i, l), w.Load(l, j), l)))
	})
	y.Store(sum.Get().Add(bias.Load(j)).MaximumScalar(0), i, j)
})

// Dense is a product of matrices x and w, with a bias and a ReLU as its epilogue.
var Dense = tensor.Function{
	Name: "dense",
	Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		x, w := in[0], in[1]
		y := tensor.Empty(c.Scope(), x.DType(), x.Size(0), w.Size(1))
		tensor.Launch(DenseKernel, y, x, w, in[2])
		c.Save(x, w, y)
		return []*tensor.Tensor{y}
	},
	Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		x, w, g := c.Saved(0), c.Saved(1), grad[0].MaskedFill(c.Saved(2).LeScalar(0), 0)
		return []*tensor.Tensor{g.MatMul(w.Transpose(0, 1)), x.Transpose(0, 1).MatMul(g), g.Sum(0)}
	},
}
