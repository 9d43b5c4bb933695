// Package tutorial holds the kernels of docs/kernels.md, and the Functions that give them derivatives.
// Read its files in this order: add.go, softmax.go, rmsnorm.go, crossentropy.go.
package tutorial

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// AddKernel stores x + y in z.
var AddKernel = kernel.New("add", func(k *kernel.Builder) {
	z, x, y := k.Tensor("z", "n"), k.Tensor("x", "n"), k.Tensor("y", "n")
	k.Tiles("n", func(i kernel.Range) {
		z.Store(x.Load(i).Add(y.Load(i)), i)
	})
})

// Add is the sum of two vectors.
var Add = tensor.Function{
	Name: "add",
	Forward: func(_ *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		z := tensor.EmptyLike(in[0])
		tensor.Launch(AddKernel, z, in[0], in[1])
		return []*tensor.Tensor{z}
	},
	Backward: func(_ *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad[0], grad[0]}
	},
}
