package opinfo

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

func generator() *tensor.Generator { return tensor.NewGenerator(1) }

// randomInput returns the input for an op that keeps its shape and dtype, in a state to be written.
func (c *call) randomInput() T { return c.converted().Detach().Clone() }

// bounded reads the arguments of randint, of which the low bound may be left out.
func bounded(c *call, d dtype.DType, shape []int, args []argument) T {
	low, high := 0.0, args[len(args)-1].number()
	if len(args) == 2 {
		low = args[0].number()
	}
	return tensor.RandInt(c.s, generator(), c.dtype(d), int64(low), int64(high), shape...)
}

func normal(c *call) T {
	operand := func(name string) T {
		if t := c.tensor(name); t != nil {
			return t
		}
		return tensor.Full(c.s, dtypeNamed(c.DType), c.float(name, 0), c.ints("size")...)
	}
	c.ignore("dtype")
	mean, std := operand("mean"), operand("std")
	return mean.Add(std.Mul(tensor.EmptyLike(mean.Add(std)).NormalInPlace(0, 1, generator())))
}

// random has the entries whose values cannot be PyTorch's. Only the shapes and dtypes of their results are compared, and they are not counted.
var random = map[string]entry{
	"empty":      op("size", func(c *call) T { return tensor.Empty(c.s, c.dtype(0), c.ints("size")...) }),
	"new_empty":  op("input size", func(c *call) T { return tensor.Empty(c.s, c.converted().DType(), c.ints("size")...) }),
	"empty_like": op("input", func(c *call) T { return tensor.EmptyLike(c.converted()) }),
	"randn":      op("size", func(c *call) T { return tensor.Randn(c.s, generator(), c.dtype(0), c.ints("size")...) }),
	"randn_like": op("input", func(c *call) T { return c.randomInput().NormalInPlace(0, 1, generator()) }),
	"rand_like":  op("input", func(c *call) T { return c.randomInput().UniformInPlace(0, 1, generator()) }),
	"uniform": op("input low high", func(c *call) T {
		return c.randomInput().UniformInPlace(c.float("low", 0), c.float("high", 1), generator())
	}),
	"normal.in_place": op("input mean std", func(c *call) T {
		return c.randomInput().NormalInPlace(c.float("mean", 0), c.float("std", 1), generator())
	}),
	"normal": op("mean std", normal), "normal.number_mean": op("mean std size", normal),
	"bernoulli": unary(func(p T) T { return tensor.Rand(p.Scope(), generator(), p.DType(), p.Shape()...).Lt(p).To(p.DType()) }),
	"randint": op("*args", func(c *call) T {
		args := c.get("args").items
		return bounded(c, dtype.Int64, args[len(args)-1].ints(), args[:len(args)-1])
	}),
	"randint_like": op("input *bounds", func(c *call) T { return bounded(c, c.input().DType(), c.input().Shape(), c.get("bounds").items) }),
	"multinomial": op("input count", func(c *call) T {
		return choose(c.bool("replacement", false), T.MultinomialWithReplacement, T.Multinomial)(c.input(), c.int("count", 0), generator())
	}),
}
