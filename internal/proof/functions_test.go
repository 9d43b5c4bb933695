package proof

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// These ops are Functions that do what built-in ops do: recompute, add to sums, take joint views and run Grad.

func asMatrix(t *T) *T {
	for t.Dim() < 2 {
		t = t.Unsqueeze(0)
	}
	return t
}

// onMatrices applies f to its operands as matrices of one shape, and hands their memory on.
func onMatrices(f tensor.Function) func(a, b *T) *T {
	return func(a, b *T) *T {
		shape := a.Shape()
		if b == nil {
			return f.Apply(asMatrix(a)).View(shape...)
		}
		return f.Apply(asMatrix(a), asMatrix(b.Expand(shape...))).View(shape...)
	}
}

func saveAnd(compute func(in tensors) *T) func(*tensor.Context, tensors) tensors {
	return func(c *tensor.Context, in tensors) tensors {
		c.Save(in...)
		return tensors{c.Recomputable(func() *T { return compute(in) })}
	}
}

// userSwiGLU stores each gradient over the other input now and then, which is right but does not tile like them.
var userSwiGLU = op{name: "userSwiGLU", model: swiGLU, once: true, run: expanded(tensor.Function{
	Name:    "userSwiGLU",
	Forward: saveAnd(func(in tensors) *T { return tensor.SwiGLU(in[0], in[1]) }),
	Backward: func(c *tensor.Context, grad tensors) tensors {
		own := c.TakeAll(c.Saved(0), c.Saved(1))
		sigmoid := own[0].Sigmoid()
		silu := own[0].Mul(sigmoid)
		dgate := sigmoid.Add(silu).Sub(silu.Mul(sigmoid)).Mul(own[1]).Mul(grad[0])
		if tensor.ToSlice[float64](silu)[0] > 0 {
			own[0], own[1] = own[1], own[0]
		}
		return tensors{own[0].CopyFrom(dgate), own[1].CopyFrom(silu.Mul(grad[0]))}
	},
})}

var recomputedSin = unary("recomputedSin", alone(tensor.Function{
	Name:        "recomputedSin",
	Forward:     saveAnd(func(in tensors) *T { return in[0].Clone().SinInPlace() }),
	Backward:    func(c *tensor.Context, grad tensors) tensors { return tensors{c.Saved(0).Cos().Mul(grad[0])} },
	HigherOrder: true,
}), sin)

var addTimes = kernel.New("add_times", func(k *kernel.Builder) {
	sum, x, g := k.Tensor("sum", "rows", "cols"), k.Tensor("x", "rows", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { sum.Store(sum.Load(r, c).Add(x.Load(r, c).Mul(g.Load(r, c))), r, c) })
})

var addedProduct = op{name: "addedProduct", model: mul, once: true, run: onMatrices(tensor.Function{
	Name:    "addedProduct",
	Forward: saveAnd(func(in tensors) *T { return in[0].Mul(in[1]) }),
	Backward: func(c *tensor.Context, grad tensors) tensors {
		c.AddKernel(1, addTimes, c.Saved(0).Donate(), grad[0])
		if !c.GradWaiting(0) {
			return tensors{c.Take(c.Saved(1)).MulInPlace(grad[0]), nil}
		}
		c.AddKernel(0, addTimes, c.Saved(1), grad[0])
		return tensors{nil, nil}
	},
})}

// addedSquare adds one half of its gradient in two terms, and returns the other.
var addedSquare = op{name: "addedSquare", model: func(a, _ *number) *number { return mul(a, a) }, unary: true, once: true,
	run: onMatrices(tensor.Function{
		Name:    "addedSquare",
		Forward: saveAnd(func(in tensors) *T { return in[0].Square() }),
		Backward: func(c *tensor.Context, grad tensors) tensors {
			for range 2 {
				c.AddKernel(0, addTimes, c.Saved(0), grad[0].MulScalar(0.5))
			}
			return tensors{c.Saved(0).Mul(grad[0])}
		},
	})}

// partial returns the gradient of f at x, by a backward of its own.
func partial(f func(x *T) *T, x, seed *T) (grad *T) {
	x.Scope().EnableGrad(func() {
		x = x.Detach().Contiguous().RequireGrad()
		grads, err := tensor.Grad(f(x), tensors{x}, tensor.Seed(seed))
		if err != nil {
			panic(err)
		}
		grad = grads[0]
	})
	return grad
}

func normOf(t *T) *T { return t.Unsqueeze(0).RMSNorm(nil, 1).Squeeze(0) }

var userRMSNorm = op{name: "userRMSNorm", row: rmsNorm, unary: true, once: true, run: onMatrices(tensor.Function{
	Name:    "userRMSNorm",
	Forward: saveAnd(func(in tensors) *T { return normOf(in[0]) }),
	Backward: func(c *tensor.Context, grad tensors) tensors {
		return tensors{partial(normOf, c.Saved(0), grad[0].Donate())}
	},
})}

// innerGrad differentiates another Function inside its Backward.
var innerGrad = op{name: "innerGrad", model: mul, once: true, run: expanded(tensor.Function{
	Name:    "innerGrad",
	Forward: saveAnd(func(in tensors) *T { return in[0].Mul(in[1]) }),
	Backward: func(c *tensor.Context, grad tensors) tensors {
		return tensors{
			partial(func(a *T) *T { return addedProduct.run(a, c.Saved(1)) }, c.Saved(0), grad[0]),
			partial(func(b *T) *T { return takenProduct.Apply(c.Saved(0), b) }, c.Saved(1), grad[0]),
		}
	},
})}

var innerGradInForward = op{name: "innerGradInForward", model: mul, run: expanded(productByGrad())}

// productByGrad computes a·b as the gradient of x·b with the seed a. That graph borders on the outer one at b,
// and does so in the middle of a pass when Backward, which applies the Function again, is recorded.
func productByGrad() tensor.Function {
	return tensor.Function{
		Name: "productByGrad",
		Forward: func(c *tensor.Context, in tensors) tensors {
			c.Save(in...)
			return tensors{partial(func(x *T) *T { return x.Mul(in[1]) }, in[0], in[0])}
		},
		Backward: func(c *tensor.Context, grad tensors) tensors {
			return tensors{productByGrad().Apply(grad[0], c.Saved(1)), productByGrad().Apply(grad[0], c.Saved(0))}
		},
		HigherOrder: true,
	}
}

// products multiply two matrices.
var products = []op{
	{name: "MatMul", run: (*T).MatMul},
	{name: "addedMatMul", run: func(a, b *T) *T { return addedMatMul.Apply(a, b) }},
}

var addedMatMul = tensor.Function{
	Name: "addedMatMul",
	Forward: saveAnd(func(in tensors) *T {
		a, b := in[0], in[1]
		y := tensor.MatMulInto(tensor.Empty(a.Scope(), a.DType(), a.Size(0), b.Size(1)), a, b.MulScalar(0.25))
		return tensor.AddMatMulInto(y, a.MulScalar(0.75), b)
	}),
	Backward: func(c *tensor.Context, grad tensors) tensors {
		half := grad[0].MulScalar(0.5)
		c.AddProduct(1, c.Saved(0).T(), half)
		c.AddProduct(1, c.Saved(0).T(), half)
		c.AddProduct(0, half, c.Saved(1).T())
		return tensors{half.MatMul(c.Saved(1).T()), nil}
	},
	HigherOrder: true,
}
