package opinfo

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

type fold = func(x T, dims ...int) T

func (c *call) reduce(x T, drop, keep fold) T {
	return choose(c.bool("keepdim", false), keep, drop)(x, c.ints("dim")...)
}

func reduction(drop, keep fold) entry {
	return op("input dim keepdim", func(c *call) T { return c.reduce(c.converted(), drop, keep) })
}

// logical is Any or All, to which PyTorch gives a uint8 result for uint8, and no dimension to reduce for an empty list.
func logical(drop, keep fold) entry {
	return op("input dim keepdim", func(c *call) T {
		y := c.reduce(c.input(), drop, keep)
		if c.has("dim") && len(c.ints("dim")) == 0 {
			y = c.input().To(dtype.Bool)
		}
		return y.To(choose(c.DType == "uint8", dtype.Uint8, dtype.Bool))
	})
}

func with(number float64, f func(x T, number float64, dims ...int) T) fold {
	return func(x T, dims ...int) T { return f(x, number, dims...) }
}

func variance(c *call) T {
	correction := c.float("correction", choose(c.bool("unbiased", true), 1.0, 0.0))
	return c.reduce(c.input(), with(correction, T.VarCorrected), with(correction, T.VarCorrectedKeepDim))
}

func deviation(c *call) T {
	if c.float("correction", 1) == 1 && c.bool("unbiased", true) {
		return c.reduce(c.input(), T.Std, T.StdKeepDim)
	}
	return variance(c).Sqrt()
}

func norm(c *call, x T) T {
	p := 2.0
	if c.text("ord", "fro") != "fro" {
		p = c.float("ord", 2)
	}
	return c.reduce(x, with(p, T.Norm), with(p, T.NormKeepDim))
}

func vectorNorm(c *call) T { return norm(c, c.input()) }

// anyNorm is linalg.norm, which for a matrix and a number gives a norm of the operator.
func anyNorm(c *call) T {
	c.differs(c.text("ord", "fro") != "fro" && len(c.ints("dim", below(c.input().Dim())...)) == 2, "Norms of matrices")
	return vectorNorm(c)
}

func extremeWithIndices(f func(x T, dim int) (values, indices T)) entry {
	return ops("input dim keepdim", func(c *call) []T {
		values, indices := f(c.input(), c.int("dim", 0))
		if c.bool("keepdim", false) && c.input().Dim() > 0 {
			return []T{values.Unsqueeze(c.int("dim", 0)), indices.Unsqueeze(c.int("dim", 0))}
		}
		return []T{values, indices}
	})
}

// sorted is always stable, as PyTorch is on the CPU.
func (c *call) sorted() []T {
	values, indices := c.input().Sort(c.int("dim", -1), tensor.Order(c.bool("descending", false)))
	c.ignore("stable")
	return []T{values, indices}
}

var reductions = map[string]entry{
	"sum": reduction(T.Sum, T.SumKeepDim), "mean": reduction(T.Mean, T.MeanKeepDim), "prod": reduction(T.Prod, T.ProdKeepDim),
	"amax": reduction(T.Max, T.MaxKeepDim), "amin": reduction(T.Min, T.MinKeepDim),
	"max.reduction_no_dim": reduction(T.Max, T.MaxKeepDim), "min.reduction_no_dim": reduction(T.Min, T.MinKeepDim),
	"max.reduction_with_dim": extremeWithIndices(T.MaxWithIndices), "min.reduction_with_dim": extremeWithIndices(T.MinWithIndices),
	"argmax": reduction(T.ArgMax, T.ArgMaxKeepDim), "argmin": reduction(T.ArgMin, T.ArgMinKeepDim),
	"logsumexp": reduction(T.LogSumExp, T.LogSumExpKeepDim), "any": logical(T.Any, T.AnyKeepDim), "all": logical(T.All, T.AllKeepDim),
	"var": op("input dim", variance), "var.unbiased": op("input unbiased", variance),
	"std": op("input dim", deviation), "std.unbiased": op("input unbiased", deviation),

	"norm": op("input ord dim keepdim", vectorNorm), "norm.fro": op("input ord dim keepdim", vectorNorm), "norm.inf": op("input ord dim keepdim", vectorNorm),
	"linalg.vector_norm": op("input ord dim keepdim", vectorNorm),
	"linalg.norm":        op("input ord dim keepdim", anyNorm), "linalg.norm.subgradients_at_zero": op("input ord dim keepdim", anyNorm),
	"nn.functional.normalize": op("input", func(c *call) T { return c.input().Normalize(c.int("dim", 1), c.float("p", 2), c.float("eps", 1e-12)) }),
	"masked.normalize":        op("input ord dim", func(c *call) T { return c.input().Normalize(c.int("dim", 1), c.float("ord", 2), 1e-12) }),
	"nn.functional.cosine_similarity": op("input other", func(c *call) T {
		return c.input().CosineSimilarity(c.int("dim", 1), c.tensor("other"), c.float("eps", 1e-8))
	}),

	"cumsum": alongDim(T.CumSum).then(asked), "cumprod": alongDim(T.CumProd).then(asked),
	"softmax": alongDim(T.Softmax), "softmax.with_dtype": alongDim(T.Softmax),
	"log_softmax": alongDim(T.LogSoftmax), "log_softmax.with_dtype": alongDim(T.LogSoftmax),

	"sort":    ops("input dim descending", (*call).sorted),
	"argsort": op("input dim descending", func(c *call) T { return c.sorted()[1] }),
	"msort": op("input", func(c *call) T {
		c.differs(c.input().RequiresGrad() && hasTies(c.input(), 0), "Ties")
		values, _ := c.input().Sort(0, tensor.Ascending)
		return values
	}),
	"topk": ops("input k dim largest sorted", func(c *call) []T {
		x, dim := c.input(), c.int("dim", -1)
		c.differs(!c.bool("largest", true) || !c.bool("sorted", true), "The smallest")
		c.differs(hasTies(x, dim), "Ties")
		values, indices := x.TopK(dim, c.int("k", 0))
		return []T{values, indices}
	}),
}

// asked converts a result to the dtype that the call names, if it does.
func asked(c *call, y T) T { return y.To(c.dtype(y.DType())) }

func hasTies(x T, dim int) bool {
	if x.Dim() == 0 {
		return false
	}
	sorted, _ := x.Sort(dim, tensor.Ascending)
	return tensor.Item[bool](sliced(sorted, dim, 1, math.MaxInt, 1).Eq(sliced(sorted, dim, 0, -1, 1)).Any())
}

var matMul = op("input other", func(c *call) T { return c.input().MatMul(c.tensor("other")) })

var products = map[string]entry{
	"matmul": matMul, "mm": matMul, "bmm": matMul, "mv": matMul, "dot": matMul, "vdot": matMul,
	"__rmatmul__":          op("input other", func(c *call) T { return c.tensor("other").MatMul(c.input()) }),
	"outer":                binary(T.Outer),
	"einsum":               op("operands equation", func(c *call) T { return tensor.Einsum(c.text("equation", ""), c.tensors("operands")...) }),
	"nn.functional.linear": op("input weight bias", func(c *call) T { return c.input().Linear(c.tensor("weight"), c.tensor("bias")) }),
}
