package layers

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// Linear is [tensor.Tensor.Linear], in the dtype of the weight. The bias may be nil.
func Linear(x, weight, bias *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		in := tensors{rows(x.To(weight.DType())), weight}
		if bias != nil {
			in = append(in, bias)
		}
		return LinearFunction(bias != nil).Apply(in...).View(append(x.Shape()[:x.Dim()-1], weight.Size(0))...)
	})
}

// PlainLinear is Linear in plain ops.
func PlainLinear(x, weight, bias *tensor.Tensor) *tensor.Tensor {
	y := x.MatMul(weight.T())
	if bias != nil {
		y = y.Add(bias)
	}
	return y
}

// LinearFunction takes a matrix, a weight and, if biased, a bias. Its backward adds each gradient straight to
// its sum, so one that a Param has from an earlier backward needs no second buffer.
func LinearFunction(biased bool) tensor.Function {
	return tensor.Function{
		Name: "linear",
		Forward: func(c *tensor.Context, in tensors) tensors {
			x, w := in[0], in[1]
			if c.Save(w); c.NeedsGrad(1) {
				c.Save(x)
			}
			y := tensor.Empty(c.Scope(), x.DType(), x.Size(0), w.Size(0))
			if biased {
				return tensors{tensor.AddMatMulInto(y.CopyFrom(in[2]), x, w.T())}
			}
			return tensors{tensor.MatMulInto(y, x, w.T())}
		},
		Backward: func(c *tensor.Context, grad tensors) tensors {
			g := grad[0]
			// The weight's gradient goes first, and frees the input before that one's gradient is made.
			if c.NeedsGrad(1) {
				c.AddProduct(1, g.T(), c.Saved(1).Donate())
			}
			c.AddProduct(0, g, c.Saved(0))
			if biased {
				c.AddKernel(2, addRows, g)
				return tensors{nil, nil, nil}
			}
			return tensors{nil, nil}
		},
	}
}

var addRows = kernel.New("add_rows", func(k *kernel.Builder) {
	sum, g := k.Tensor("sum", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { sum.AtomicAdd(g.Load(r, c), c) })
})
