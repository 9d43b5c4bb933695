package opinfo

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

func reshaping(f func(x T, shape ...int) T) entry {
	return op("input *shape", func(c *call) T { return f(c.input(), c.ints("shape")...) })
}

func shapedLike(f func(x T, shape ...int) T) entry {
	return binary(func(x, like T) T { return f(x, like.Shape()...) })
}

func alongDim(f func(x T, dim int) T) entry {
	return op("input dim", func(c *call) T { return f(c.converted(), c.int("dim", 0)) })
}

func triangle(f func(x T, diagonal int) T) entry {
	return op("input diagonal", func(c *call) T { return f(c.input(), c.int("diagonal", 0)) })
}

func joining(f func(dim int, tensors ...T) T) entry {
	return op("tensors dim", func(c *call) T { return f(c.int("dim", 0), c.tensors("tensors")...) })
}

func padding(f func(x T, widths ...int) T) entry {
	return op("input pad mode", func(c *call) T {
		c.ignore("mode")
		return f(c.input(), c.ints("pad")...)
	})
}

func constantPadding(c *call) T {
	c.ignore("mode")
	return c.input().Pad(c.float("value", 0), c.ints("pad")...)
}

// pieces splits dim into pieces of one size, and what is left.
func pieces(x T, dim, size int) []T {
	sizes := slices.Repeat([]int{size}, x.Size(dim)/size)
	if rest := x.Size(dim) % size; rest > 0 {
		sizes = append(sizes, rest)
	}
	return x.Split(dim, sizes...)
}

// sliced is x[start:stop:step], whose bounds may lie past the ends.
func sliced(x T, dim, start, stop, step int) T {
	size := x.Size(dim)
	within := func(i int) int { return min(max(choose(i < 0, i+size, i), 0), size) }
	return x.SliceStep(dim, within(start), max(within(start), within(stop)), step)
}

const toEnd = 1 << 40

func squeezed(c *call) T {
	x, dims := c.input(), c.ints("dim", below(c.input().Dim())...)
	for i, d := range dims {
		dims[i] = choose(d < 0, d+max(x.Dim(), 1), d)
	}
	for _, d := range reversed(slices.Sorted(slices.Values(dims))) {
		x = x.Squeeze(d)
	}
	return x
}

func reverseDims(x T) T { return x.Permute(reversed(below(x.Dim()))...) }

var (
	diagonal = op("input offset dim1 dim2", func(c *call) T { return c.diagonalOf(c.input(), 0) })
	chunk    = ops("input chunks dim", func(c *call) []T {
		x, dim, count := c.input(), c.int("dim", 0), c.int("chunks", 0)
		if x.Size(dim)%count == 0 {
			return x.Chunk(dim, count)
		}
		return pieces(x, dim, (x.Size(dim)+count-1)/count)
	})
	split      = ops("input size dim", func(c *call) []T { return pieces(c.input(), c.int("dim", 0), c.int("size", 0)) })
	splitSizes = ops("input sizes dim", func(c *call) []T { return c.input().Split(c.int("dim", 0), c.ints("sizes")...) })
)

func (c *call) diagonalOf(x T, dim1 int) T {
	return x.Diagonal(c.int("dim1", dim1), c.int("dim2", dim1+1), c.int("offset", 0))
}

var shapes = map[string]entry{
	"view": reshaping(T.View).contiguous(), "view_as": shapedLike(T.View).contiguous(),
	"reshape": reshaping(T.Reshape), "reshape_as": shapedLike(T.Reshape), "ravel": unary(func(x T) T { return x.Flatten(0, -1) }),
	"expand": reshaping(T.Expand), "expand_as": shapedLike(T.Expand), "broadcast_to": reshaping(T.Expand),
	"flatten":   op("input", func(c *call) T { return c.input().Flatten(c.int("start_dim", 0), c.int("end_dim", -1)) }),
	"permute":   reshaping(T.Permute),
	"transpose": op("input a b", func(c *call) T { return c.input().Transpose(c.int("a", 0), c.int("b", 0)) }),
	"t":         unary(reverseDims), "T": unary(reverseDims),
	"mT":        unary(func(x T) T { return choose(x.Dim() == 0, T.Clone, T.T)(x) }),
	"unsqueeze": alongDim(T.Unsqueeze), "squeeze": op("input dim", squeezed), "squeeze.multiple": op("input dim", squeezed),
	"select": op("input dim index", func(c *call) T { return c.input().Select(c.int("dim", 0), c.int("index", 0)) }),
	"narrow": op("input dim start length", func(c *call) T { return c.input().Narrow(c.int("dim", 0), c.int("start", 0), c.int("length", 0)) }),
	"slice": op("input dim", func(c *call) T {
		return sliced(c.input(), c.int("dim", 0), c.int("start", 0), c.int("end", toEnd), c.int("step", 1))
	}),
	"diagonal":        diagonal,
	"linalg.diagonal": op("input", func(c *call) T { return c.diagonalOf(c.input(), -2) }),
	"unfold":          op("input dim size step", func(c *call) T { return c.input().Unfold(c.int("dim", 0), c.int("size", 0), c.int("step", 0)) }),
	"chunk":           chunk, "unsafe_chunk": chunk, "split": split, "unsafe_split": split, "split.list_args": splitSizes, "split_with_sizes": splitSizes,
	"unbind": ops("input dim", func(c *call) []T { return c.input().Unbind(c.int("dim", 0)) }),

	"cat": joining(tensor.Cat), "stack": joining(tensor.Stack), "tril": triangle(T.Tril), "triu": triangle(T.Triu),
	"flip":   op("input dims", func(c *call) T { return c.input().Flip(c.ints("dims")...) }),
	"fliplr": unary(func(x T) T { return x.Flip(1) }), "flipud": unary(func(x T) T { return x.Flip(0) }),
	"repeat": reshaping(T.Repeat),
	"tile": reshaping(func(x T, counts ...int) T {
		return x.Repeat(append(slices.Repeat([]int{1}, max(x.Dim()-len(counts), 0)), counts...)...)
	}),
	"repeat_interleave": op("input", func(c *call) T {
		c.ignore("output_size") // a hint
		x := choose(c.has("dim"), c.input(), c.input().Flatten(0, -1))
		if counts := c.tensor("repeats"); counts != nil {
			return x.RepeatInterleaveBy(c.int("dim", 0), counts)
		}
		return x.RepeatInterleave(c.int("dim", 0), c.int("repeats", 0))
	}),
	"roll": op("input shifts dims", func(c *call) T {
		x := c.input()
		if !c.has("dims") {
			return x.Flatten(0, -1).Roll(0, c.ints("shifts")[0]).View(x.Shape()...)
		}
		for i, shift := range c.ints("shifts") {
			x = x.Roll(c.ints("dims")[i], shift)
		}
		return x
	}),
	"constant_pad_nd": op("input pad value", constantPadding), "nn.functional.pad.constant": op("input pad mode value", constantPadding),
	"nn.functional.pad.reflect": padding(T.PadReflect), "nn.functional.pad.circular": padding(T.PadCircular),
	"nn.functional.pad.replicate": padding(T.PadReplicate), "nn.functional.pad.replicate_negative": padding(T.PadReplicate),
}

// filled is a tensor of one value, in the shape of an argument or of the input.
func filled(parameters string, value float64) entry {
	return op(parameters, func(c *call) T {
		d, shape := dtype.Float32, c.ints("size")
		if x := c.input(); x != nil {
			d, shape = x.DType(), c.ints("size", x.Shape()...)
		}
		return tensor.Full(c.s, c.dtype(d), c.float("value", value), shape...)
	})
}

// mustHold leaves out a sample whose bounds PyTorch converts to the dtype before it computes the sequence.
func (c *call) mustHold(d dtype.DType, bounds ...float64) {
	for _, x := range bounds {
		c.differs(!d.IsFloat() && (x != float64(int(x)) || x < 0 && d == dtype.Uint8), "Bounds that the dtype cannot hold")
	}
}

func linspace(c *call, d dtype.DType) T {
	start, end := c.float("start", 0), c.float("end", 0)
	c.mustHold(d, start, end)
	return tensor.Linspace(c.s, d, start, end, c.int("steps", 0))
}

var creation = map[string]entry{
	"zeros": filled("size", 0), "ones": filled("size", 1), "full": filled("size value", 0), "scalar_tensor": filled("value", 0),
	"new_zeros": filled("input size", 0), "new_ones": filled("input size", 1), "new_full": filled("input size value", 0),
	"zeros_like": op("input", func(c *call) T { return tensor.ZerosLike(c.converted()) }),
	"ones_like":  op("input", func(c *call) T { return tensor.OnesLike(c.converted()) }),
	"full_like":  op("input value", func(c *call) T { return tensor.FullLike(c.converted(), c.float("value", 0)) }),
	"eye": op("n m", func(c *call) T {
		n, m := c.int("n", 0), c.int("m", c.int("n", 0))
		return tensor.Eye(c.s, c.dtype(0), max(n, m)).Slice(0, 0, n).Slice(1, 0, m)
	}),
	"arange": op("start end step", func(c *call) T {
		start, end := c.float("start", 0), c.float("end", 0)
		if !c.has("end") {
			start, end = 0, start
		}
		whole := len(slices.DeleteFunc(slices.Clone(c.Args), func(v value) bool { return v.Kind != "float" })) == 0
		d, step := c.dtype(choose(whole, dtype.Int64, dtype.Float32)), c.float("step", 1)
		c.mustHold(d, start, end, step)
		return tensor.Arange(c.s, d, start, end, step)
	}),
	"linspace":                 op("start end steps", func(c *call) T { return linspace(c, c.dtype(dtype.Float32)) }),
	"linspace.tensor_overload": op("start end steps", func(c *call) T { return linspace(c, c.dtype(dtype.Float32)) }),
}
