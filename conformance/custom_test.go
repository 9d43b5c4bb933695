package conformance

import (
	"fmt"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// square overwrites both its incoming gradient and its saved input, having taken them.
var square = tensor.Function{
	Name: "square_fn",
	Forward: func(c *tensor.Context, in []T) []T {
		c.Save(in[0])
		return []T{in[0].Mul(in[0])}
	},
	Backward: func(c *tensor.Context, grad []T) []T {
		doubled := c.Take(grad[0]).MulScalarInPlace(2)
		return []T{multiplyByKernel(c.Take(c.Saved(0)), doubled)}
	},
}

func multiplyByKernel(dest, src T) T {
	tensor.Launch(multiplyKernels[dest.Dim()], dest, src)
	return dest
}

// multiplyKernels has dest *= src for each number of dimensions, since a view need not flatten.
var multiplyKernels = func() (kernels [9]*kernel.Kernel) {
	for rank := range kernels {
		kernels[rank] = kernel.New("multiply", func(k *kernel.Builder) { defineMultiply(k, rank) })
	}
	return kernels
}()

func defineMultiply(k *kernel.Builder, rank int) {
	dims := make([]string, rank)
	for d := range dims {
		dims[d] = fmt.Sprint("d", d)
	}
	dest, src := k.Tensor("dest", dims...), k.Tensor("src", dims...)
	multiply := func(at ...kernel.Index) { dest.Store(dest.Load(at...).Mul(src.Load(at...)), at...) }
	if rank == 0 {
		multiply()
		return
	}
	var outer []kernel.Index
	for _, dim := range dims[:rank-1] {
		outer = append(outer, k.Grid(dim))
	}
	k.Tiles(dims[rank-1], func(i kernel.Range) { multiply(append(outer, i)...) })
}
