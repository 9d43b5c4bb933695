package opinfo

import (
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

func copied(name string) entry { return shapes[name].then(func(_ *call, y T) T { return y.Clone() }) }

// asFloat converts integers and bools, as PyTorch does for most functions.
func asFloat(x T) T { return x.To(choose(x.DType().IsFloat(), x.DType(), dtype.Float32)) }

// addProduct is beta·input + alpha·product.
func addProduct(product func(a, b T) T) entry {
	return op("input a b", func(c *call) T {
		y := c.scaled(product(c.tensor("a"), c.tensor("b")), "alpha")
		if x := c.input(); c.float("beta", 1) != 0 {
			return y.Add(c.scaled(x, "beta"))
		}
		return y
	})
}

// written returns a copy of the input with src in a view of it.
func written(parameters string, view func(c *call, x T) T) entry {
	return op("input src "+parameters, func(c *call) T {
		x := c.input().Clone()
		view(c, x).CopyFrom(c.tensor("src"))
		return x
	})
}

// stacking raises each tensor to a rank, and joins them.
func stacking(raise func(x T) T, dim int) entry {
	return op("tensors", func(c *call) T {
		list := c.tensors("tensors")
		for i, x := range list {
			list[i] = raise(x)
		}
		return tensor.Cat(min(dim, list[0].Dim()-1), list...)
	})
}

func atLeast(rank int) func(x T) T {
	return func(x T) T {
		for x.Dim() < rank {
			x = x.Unsqueeze(choose(x.Dim() == 2, 2, 0))
		}
		return x
	}
}

func each(f func(x T) T) entry {
	return ops("tensors", func(c *call) []T { return c.tensors("tensors") }).then(func(_ *call, x T) T { return f(x) })
}

func pair(first, second func(c *call) T, parameters string) entry {
	return ops(parameters, func(c *call) []T { return []T{first(c), second(c)} })
}

func reducing(drop, keep fold) func(c *call) T {
	return func(c *call) T { return c.reduce(c.input(), drop, keep) }
}

// masked is a reduction for which the elements outside the mask are replaced by one that does not count.
func masked(neutral float64, drop, keep fold) entry {
	return op("input", func(c *call) T {
		x := c.input()
		if mask := c.tensor("mask"); mask != nil {
			x = tensor.Where(mask, x, tensor.FullLike(x, neutral))
		}
		return c.reduce(x, drop, keep)
	})
}

// meanOf reduces the terms of a loss.
func meanOf(parameters string, terms func(c *call) T) entry {
	return op(parameters, func(c *call) T {
		return map[string]func(T) T{
			"mean": func(x T) T { return x.Mean() }, "sum": func(x T) T { return x.Sum() }, "none": T.Clone,
		}[c.text("reduction", "mean")](terms(c))
	})
}

var softmin = op("input dim", func(c *call) T { return asked(c, c.input().Neg()).Softmax(c.int("dim", 0)) })

func distance(c *call, x, y T) T {
	p := c.float("p", 2)
	return choose(c.bool("keepdim", false), T.NormKeepDim, T.Norm)(asFloat(x.Sub(y)).AddScalar(c.float("eps", 1e-6)), p, -1)
}

// pairOf returns a setting for both spatial dimensions.
func (c *call) pairOf(name string, otherwise int) []int {
	return slices.Repeat(c.ints(name, otherwise), 2)[:2]
}

func imageToColumns(c *call) T {
	size, dilation, margin, stride := c.pairOf("kernel_size", 0), c.pairOf("dilation", 1), c.pairOf("padding", 0), c.pairOf("stride", 1)
	x := c.input().Pad(0, margin[1], margin[1], margin[0], margin[0])
	for d := range 2 {
		span := dilation[d]*(size[d]-1) + 1
		x = x.Unfold(-2, span, stride[d]).SliceStep(-1, 0, span, dilation[d])
	}
	return x.Flatten(-2, -1).Flatten(-3, -2).T().Flatten(-3, -2)
}

// composed has the entries that are a few of Slate's ops.
var composed = map[string]entry{
	"expand_copy": copied("expand"), "view_copy": copied("view"), "permute_copy": copied("permute"), "transpose_copy": copied("transpose"),
	"t_copy": copied("t"), "squeeze_copy": copied("squeeze"), "unsqueeze_copy": copied("unsqueeze"), "narrow_copy": copied("narrow"),
	"diagonal_copy": copied("diagonal"), "unfold_copy": copied("unfold"), "unbind_copy": copied("unbind"), "split_with_sizes_copy": copied("split_with_sizes"),
	"alias_copy": unary(T.Clone), "positive": unary(T.Clone),
	"atleast_1d": each(atLeast(1)), "atleast_2d": each(atLeast(2)), "atleast_3d": each(atLeast(3)),
	"hstack": stacking(atLeast(1), 1), "vstack": stacking(atLeast(2), 0), "dstack": stacking(atLeast(3), 2),
	"unflatten": op("input dim sizes", func(c *call) T {
		x := c.input()
		dim := (c.int("dim", 0) + x.Dim()) % x.Dim()
		return x.Reshape(slices.Replace(x.Shape(), dim, dim+1, c.ints("sizes")...)...)
	}),
	"select_scatter":   written("dim index", func(c *call, x T) T { return x.Select(c.int("dim", 0), c.int("index", 0)) }),
	"diagonal_scatter": written("offset dim1 dim2", func(c *call, x T) T { return c.diagonalOf(x, 0) }),
	"slice_scatter": written("dim start end step", func(c *call, x T) T {
		return sliced(x, c.int("dim", 0), c.int("start", 0), c.int("end", toEnd), c.int("step", 1))
	}),
	"masked_scatter": op("input mask source", func(c *call) T {
		shape := c.input().Eq(c.tensor("mask")).Shape()
		mask := c.tensor("mask").Expand(shape...)
		return c.input().Expand(shape...).IndexPut(c.tensor("source").Flatten(0, -1).Slice(0, 0, tensor.Item[int](mask.Sum())), mask)
	}),
	"take_along_dim": op("input index dim", func(c *call) T {
		x, index, dim := c.input(), c.tensor("index"), c.int("dim", 0)
		if !c.has("dim") {
			x, index = x.Flatten(0, -1), index.Flatten(0, -1)
		}
		shape := x.Narrow(dim, 0, 1).Eq(index).Shape()
		shape[dim] = -1
		return x.Expand(shape...).Gather(dim, index.RemainderScalar(float64(x.Size(dim))).Expand(shape...))
	}),
	"diag": op("input offset", func(c *call) T {
		x, offset := c.input(), c.int("offset", 0)
		if x.Dim() == 2 {
			return x.Diagonal(0, 1, offset)
		}
		n := x.Size(0) + max(offset, -offset)
		square := tensor.Zeros(c.s, x.DType(), n, n)
		square.Diagonal(0, 1, offset).CopyFrom(x)
		return square
	}),
	"nn.functional.unfold": op("input kernel_size dilation padding stride", imageToColumns),
	"nn.functional.pixel_shuffle": op("input", func(c *call) T {
		x, r := c.input(), c.int("upscale_factor", 0)
		n, channels, h, w := x.Size(0), x.Size(1)/(r*r), x.Size(2), x.Size(3)
		return x.Reshape(n, channels, r, r, h, w).Permute(0, 1, 4, 2, 5, 3).Reshape(n, channels, h*r, w*r)
	}),
	"nn.functional.channel_shuffle": op("input groups", func(c *call) T {
		x, groups := c.input(), c.int("groups", 0)
		return x.Flatten(2, -1).Unfold(1, x.Size(1)/groups, x.Size(1)/groups).Permute(0, 3, 1, 2).Reshape(x.Shape()...)
	}),

	"frac":     unary(func(x T) T { return x.Sub(x.Trunc()) }),
	"exp2":     unary(func(x T) T { return tensor.Scalar(x.Scope(), float32(2)).Pow(asFloat(x)).To(asFloat(x).DType()) }),
	"deg2rad":  unary(func(x T) T { return x.MulScalar(math.Pi / 180) }),
	"rad2deg":  unary(func(x T) T { return x.MulScalar(180 / math.Pi) }),
	"isposinf": unary(func(x T) T { return x.EqScalar(math.Inf(1)) }),
	"isneginf": unary(func(x T) T { return x.EqScalar(math.Inf(-1)) }),
	"fmax":     binary(func(x, y T) T { return tensor.Where(x.Ge(y).LogicalOr(y.IsNaN()), x, y) }),
	"fmin":     binary(func(x, y T) T { return tensor.Where(x.Le(y).LogicalOr(y.IsNaN()), x, y) }),
	"hypot": binary(func(x, y T) T {
		return tensor.Stack(0, x.Expand(x.Eq(y).Shape()...), y.Expand(x.Eq(y).Shape()...)).Norm(2, 0)
	}),
	"xlogy": binary(func(x, y T) T { return x.Mul(y.Log().MaskedFill(x.EqScalar(0).LogicalAnd(y.LeScalar(0)), 0)) }),
	"isin":  binary(func(x, y T) T { return x.Unsqueeze(-1).Eq(y.Flatten(0, -1)).Any(-1) }),
	"equal": op("input other", func(c *call) T {
		x, y := c.input(), c.tensor("other")
		return c.truth(slices.Equal(x.Shape(), y.Shape()) && x.AllClose(y, 0, 0))
	}),
	"addcmul": op("input a b", func(c *call) T { return c.input().Add(c.scaled(c.tensor("a").Mul(c.tensor("b")), "value")) }),
	"addcdiv": op("input a b", func(c *call) T { return c.input().Add(c.scaled(c.tensor("a").Div(c.tensor("b")), "value")) }),

	"nn.functional.selu":       unary(func(x T) T { return x.ELU(1.6732632423543772).MulScalar(1.0507009873554805) }),
	"nn.functional.celu":       op("input", func(c *call) T { return c.input().DivScalar(c.float("alpha", 1)).ELU(1).MulScalar(c.float("alpha", 1)) }),
	"nn.functional.softsign":   unary(func(x T) T { return x.Div(x.Abs().AddScalar(1)) }),
	"nn.functional.tanhshrink": unary(func(x T) T { return x.Sub(x.Tanh()) }),
	"nn.functional.softmin":    softmin, "nn.functional.softmin.with_dtype": softmin,
	"nn.functional.softshrink": op("input", func(c *call) T { return c.input().Sub(c.input().Clamp(-c.float("lambd", 0.5), c.float("lambd", 0.5))) }),
	"nn.functional.hardshrink": op("input", func(c *call) T { return c.input().MaskedFill(c.input().Abs().LeScalar(c.float("lambd", 0.5)), 0) }),
	"nn.functional.threshold": op("input threshold value", func(c *call) T {
		return c.input().MaskedFill(c.input().LeScalar(c.float("threshold", 0)), c.float("value", 0))
	}),
	"nn.functional.prelu": op("input weight", func(c *call) T {
		x, shape := c.input(), slices.Repeat([]int{1}, c.input().Dim())
		if x.Dim() > 1 {
			shape[1] = -1
		}
		return tensor.Where(x.GtScalar(0), x, x.Mul(c.tensor("weight").Reshape(shape...)))
	}),

	"addmm": addProduct(T.MatMul), "addmm.decomposed": addProduct(T.MatMul), "addmv": addProduct(T.MatMul), "baddbmm": addProduct(T.MatMul),
	"addbmm":        addProduct(func(a, b T) T { return tensor.Einsum("bij,bjk->ik", a, b) }),
	"addr":          addProduct(T.Outer),
	"kron":          binary(func(x, y T) T { return tensor.Einsum("ij,kl->ikjl", x, y).Flatten(2, 3).Flatten(0, 1) }),
	"trace":         unary(func(x T) T { return x.Diagonal(0, 1, 0).Sum() }),
	"linalg.vecdot": op("input other", func(c *call) T { return c.input().Mul(c.tensor("other")).Sum(c.int("dim", -1)) }),
	"nn.functional.bilinear": op("input other weight bias", func(c *call) T {
		y := tensor.Einsum("...i,oij,...j->...o", c.input(), c.tensor("weight"), c.tensor("other"))
		if c.has("bias") {
			return y.Add(c.tensor("bias"))
		}
		return y
	}),

	"aminmax":           pair(reducing(T.Min, T.MinKeepDim), reducing(T.Max, T.MaxKeepDim), "input"),
	"var_mean":          pair(variance, reducing(T.Mean, T.MeanKeepDim), "input"),
	"std_mean":          pair(deviation, reducing(T.Mean, T.MeanKeepDim), "input"),
	"var_mean.unbiased": pair(variance, reducing(T.Mean, T.MeanKeepDim), "input unbiased"),
	"std_mean.unbiased": pair(deviation, reducing(T.Mean, T.MeanKeepDim), "input unbiased"),
	"count_nonzero":     op("input", func(c *call) T { return c.input().NeScalar(0).Sum(c.ints("dim")...) }),
	"nansum": op("input", func(c *call) T {
		return c.reduce(c.input().NaNToNum(0, math.Inf(1), math.Inf(-1)), T.Sum, T.SumKeepDim)
	}),
	"dist":       op("input other ord", func(c *call) T { return norm(c, c.input().Sub(c.tensor("other"))) }),
	"masked.sum": masked(0, T.Sum, T.SumKeepDim), "masked.prod": masked(1, T.Prod, T.ProdKeepDim),
	"masked.amax": masked(math.Inf(-1), T.Max, T.MaxKeepDim), "masked.amin": masked(math.Inf(1), T.Min, T.MinKeepDim),

	"nn.functional.pairwise_distance": op("input other", func(c *call) T { return distance(c, c.input(), c.tensor("other")) }),
	"nn.functional.soft_margin_loss":  meanOf("input target", func(c *call) T { return c.input().Mul(c.tensor("target")).LogSigmoid().Neg() }),
	"nn.functional.margin_ranking_loss": meanOf("input other target", func(c *call) T {
		return asFloat(c.tensor("other").Sub(c.input()).Mul(c.tensor("target"))).AddScalar(c.float("margin", 0)).ReLU()
	}),
	"nn.functional.triplet_margin_loss": meanOf("input positive negative", func(c *call) T {
		near, far := distance(c, c.input(), c.tensor("positive")), distance(c, c.input(), c.tensor("negative"))
		if c.bool("swap", false) {
			far = far.Minimum(distance(c, c.tensor("positive"), c.tensor("negative")))
		}
		return near.Sub(far).AddScalar(c.float("margin", 1)).ReLU()
	}),
}
