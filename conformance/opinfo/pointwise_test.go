package opinfo

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

func unary(f func(x T) T) entry { return op("input", func(c *call) T { return f(c.input()) }) }

func binary(f func(x, y T) T) entry {
	return op("input other", func(c *call) T { return f(c.input(), c.operand("other")) })
}

func swapped(f func(x, y T) T) entry { return binary(func(x, y T) T { return f(y, x) }) }

func cast(d dtype.DType) entry { return unary(func(x T) T { return x.To(d) }) }

// scaled multiplies x by an argument, if that is given.
func (c *call) scaled(x T, name string) T {
	if !c.has(name) {
		return x
	}
	return choose(x.DType().IsFloat(), x.MulScalar(c.float(name, 1)), x.Mul(tensor.FullLike(x, c.float(name, 1))))
}

// power is Pow, for which integers give floats.
func power(c *call, x, y T) T {
	c.differs(!x.DType().IsFloat() && !y.DType().IsFloat(), "A power of integers")
	return x.Pow(y)
}

// bools puts the result back among bools, where Slate's arithmetic on them gives int64.
func bools(c *call, y T) T { return choose(c.DType == "bool", y.To(dtype.Bool), y) }

// truth is a Python bool, as the samples have it.
func (c *call) truth(holds bool) T { return tensor.Scalar(c.s, choose(holds, 1.0, 0.0)) }

var pointwise = map[string]entry{
	"abs": unary(T.Abs), "neg": unary(T.Neg), "sign": unary(T.Sign).then(bools), "sgn": unary(T.Sign).then(bools), "square": unary(T.Square),
	"floor": unary(T.Floor), "ceil": unary(T.Ceil), "round": unary(T.Round), "trunc": unary(T.Trunc),
	"exp": unary(T.Exp), "expm1": unary(T.Expm1), "log": unary(T.Log), "log1p": unary(T.Log1p), "log2": unary(T.Log2), "log10": unary(T.Log10),
	"sqrt": unary(T.Sqrt), "rsqrt": unary(T.Rsqrt), "reciprocal": unary(T.Reciprocal), "erf": unary(T.Erf), "sigmoid": unary(T.Sigmoid),
	"sin": unary(T.Sin), "cos": unary(T.Cos), "tan": unary(T.Tan), "asin": unary(T.Asin), "acos": unary(T.Acos), "atan": unary(T.Atan),
	"sinh": unary(T.Sinh), "cosh": unary(T.Cosh), "tanh": unary(T.Tanh), "asinh": unary(T.Asinh), "acosh": unary(T.Acosh), "atanh": unary(T.Atanh),
	"isnan": unary(T.IsNaN), "isinf": unary(T.IsInf), "isfinite": unary(T.IsFinite),
	"logical_not": unary(T.LogicalNot), "bitwise_not": unary(T.BitwiseNot),
	"clone": unary(T.Clone), "contiguous": unary(T.Contiguous), "zero_": unary(T.ZeroInPlace),
	"fill": op("input value", func(c *call) T { return c.input().FillInPlace(c.float("value", 0)) }),
	"item": op("input", func(c *call) T { return tensor.Scalar(c.s, tensor.Item[float64](c.input())) }),
	"nan_to_num": op("input nan posinf neginf", func(c *call) T {
		return c.input().NaNToNum(c.float("nan", 0), c.float("posinf", math.MaxFloat64), c.float("neginf", -math.MaxFloat64))
	}),

	"double": cast(dtype.Float64), "float": cast(dtype.Float32), "bfloat16": cast(dtype.BFloat16), "half": cast(dtype.Float16),
	"long": cast(dtype.Int64), "int": cast(dtype.Int32), "bool": cast(dtype.Bool), "byte": cast(dtype.Uint8),
	"to": op("input *target", func(c *call) T {
		for _, a := range c.get("target").items {
			if a.Kind == "tensor" || a.Kind == "dtype" {
				return c.input().To(dtypeNamed(a.Text))
			}
		}
		return c.input()
	}),

	"add":  op("input other", func(c *call) T { return c.input().Add(c.scaled(c.tensor("other"), "alpha")) }),
	"sub":  op("input other", func(c *call) T { return c.input().Sub(c.scaled(c.tensor("other"), "alpha")) }),
	"rsub": op("input other", func(c *call) T { return c.tensor("other").Sub(c.scaled(c.input(), "alpha")) }),
	"mul":  binary(T.Mul), "div.no_rounding_mode": binary(T.Div), "true_divide": binary(T.Div),
	"floor_divide": binary(T.FloorDiv), "remainder": binary(T.Remainder),
	"div.floor_rounding": op("input other", func(c *call) T {
		c.ignore("rounding_mode")
		return c.input().FloorDiv(c.tensor("other"))
	}),
	"pow":      op("input other", func(c *call) T { return power(c, c.input(), c.tensor("other")) }),
	"__rpow__": op("input other", func(c *call) T { return power(c, c.tensor("other"), c.input()) }),
	"__radd__": swapped(T.Add), "__rsub__": swapped(T.Sub), "__rmul__": swapped(T.Mul), "__rdiv__": swapped(T.Div), "__rmod__": swapped(T.Remainder),
	"maximum": binary(T.Maximum), "minimum": binary(T.Minimum), "max.binary": binary(T.Maximum), "min.binary": binary(T.Minimum),
	"clamp_min": op("input min", clamp), "clamp_max": op("input max", clamp), "clamp": op("input min max", clamp),
	"atan2": binary(T.Atan2), "logaddexp": binary(T.LogAddExp),
	"lerp": op("input end weight", func(c *call) T {
		if weight := c.tensor("weight"); weight != nil {
			return c.input().Lerp(c.tensor("end"), weight)
		}
		return c.input().LerpScalar(c.tensor("end"), c.float("weight", 0))
	}),

	"eq": binary(T.Eq), "ne": binary(T.Ne), "lt": binary(T.Lt), "le": binary(T.Le), "gt": binary(T.Gt), "ge": binary(T.Ge),
	"logical_and": binary(T.LogicalAnd), "logical_or": binary(T.LogicalOr), "logical_xor": binary(T.LogicalXor),
	"bitwise_and": binary(T.BitwiseAnd), "bitwise_or": binary(T.BitwiseOr), "bitwise_xor": binary(T.BitwiseXor),
	"__rand__": swapped(T.BitwiseAnd), "__ror__": swapped(T.BitwiseOr), "__rxor__": swapped(T.BitwiseXor),
	"bitwise_left_shift": binary(T.BitwiseLeftShift), "bitwise_right_shift": binary(T.BitwiseRightShift),
	"isclose": op("input other", func(c *call) T {
		x, y := c.input(), c.tensor("other")
		near := x.IsClose(y, c.float("rtol", 1e-5), c.float("atol", 1e-8))
		return choose(c.bool("equal_nan", false), near.LogicalOr(x.IsNaN().LogicalAnd(y.IsNaN())), near)
	}),
	"allclose": op("input other", func(c *call) T {
		return c.truth(c.input().AllClose(c.tensor("other"), c.float("rtol", 1e-5), c.float("atol", 1e-8)))
	}),

	"where": op("input condition other", func(c *call) T { return tensor.Where(c.tensor("condition"), c.input(), c.tensor("other")) }),
	"masked_fill": op("input mask value", func(c *call) T {
		if value := c.tensor("value"); value != nil {
			return tensor.Where(c.tensor("mask"), value, c.input())
		}
		return c.input().MaskedFill(c.tensor("mask"), c.float("value", 0))
	}),

	"nn.functional.relu": unary(T.ReLU), "nn.functional.silu": unary(T.SiLU), "nn.functional.mish": unary(T.Mish),
	"nn.functional.logsigmoid": unary(T.LogSigmoid), "nn.functional.hardswish": unary(T.Hardswish),
	"nn.functional.hardsigmoid": unary(T.Hardsigmoid).within(1e-7), // PyTorch's slope is a float32
	"nn.functional.gelu": op("input", func(c *call) T {
		return choose(c.text("approximate", "none") == "tanh", T.GELUTanh, T.GELU)(c.input())
	}),
	"nn.functional.leaky_relu": op("input", func(c *call) T { return c.input().LeakyReLU(c.float("negative_slope", 0.01)) }),
	"nn.functional.elu":        op("input", func(c *call) T { return c.input().ELU(c.float("alpha", 1)) }),
	"nn.functional.glu":        op("input dim", func(c *call) T { return c.input().GLU(c.int("dim", -1)) }),
	"nn.functional.hardtanh": op("input", func(c *call) T {
		low, high := c.float("min_val", -1), c.float("max_val", 1)
		c.mustHold(c.input().DType(), low, high)
		return c.input().Clamp(low, high)
	}),
	"nn.functional.relu6": unary(func(x T) T { return x.Clamp(0, 6) }),
	"nn.functional.softplus": op("input", func(c *call) T {
		x := c.input().MulScalar(c.float("beta", 1))
		return tensor.Where(x.GtScalar(c.float("threshold", 20)), x, x.Softplus()).DivScalar(c.float("beta", 1))
	}),
}

// clamp has tensors for bounds. At a tie PyTorch gives the input the whole gradient, which Maximum and Minimum share.
func clamp(c *call) T {
	x := c.input()
	limit := func(name string, f func(x, bound T) T) {
		if bound := c.tensor(name); bound != nil {
			c.differs(x.RequiresGrad() && tensor.Item[bool](x.Eq(bound).Any()), "Ties")
			x = f(x, bound)
		}
	}
	limit("min", T.Maximum)
	limit("max", T.Minimum)
	return x
}
