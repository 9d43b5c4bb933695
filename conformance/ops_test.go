package conformance

import (
	"math"

	"github.com/slate/slate/tensor"
)

// T shortens the table.
type T = *tensor.Tensor

var ops = map[string]op{
	"backward": {least: 1, most: 1},

	"add": arithmetic(T.Add, T.AddScalar), "add_": arithmetic(T.AddInPlace, T.AddScalarInPlace).inPlace(),
	"sub": arithmetic(T.Sub, T.SubScalar), "sub_": arithmetic(T.SubInPlace, T.SubScalarInPlace).inPlace(),
	"mul": arithmetic(T.Mul, T.MulScalar), "mul_": arithmetic(T.MulInPlace, T.MulScalarInPlace).inPlace(),
	"div": arithmetic(T.Div, T.DivScalar), "div_": arithmetic(T.DivInPlace, T.DivScalarInPlace).inPlace(),
	"pow": arithmetic(T.Pow, T.PowScalar), "pow_": arithmetic(T.PowInPlace, T.PowScalarInPlace).inPlace(),

	"exp": unary(T.Exp), "exp_": unary(T.ExpInPlace).inPlace(),
	"tanh": unary(T.Tanh), "tanh_": unary(T.TanhInPlace).inPlace(),
	"relu": unary(T.ReLU), "relu_": unary(T.ReLUInPlace).inPlace(),
	"sigmoid": unary(T.Sigmoid), "sigmoid_": unary(T.SigmoidInPlace).inPlace(),

	"neg": unary(T.Neg), "abs": unary(T.Abs), "log": unary(T.Log), "log1p": unary(T.Log1p),
	"sqrt": unary(T.Sqrt), "rsqrt": unary(T.Rsqrt), "sin": unary(T.Sin), "cos": unary(T.Cos),
	"erf": unary(T.Erf), "silu": unary(T.SiLU), "clone": unary(T.Clone),
	"maximum": binary(T.Maximum), "minimum": binary(T.Minimum),

	"gelu":        method(func(st *step, x T) T { return gelus[st.Approximate](x) }).given(func(st *step) bool { return gelus[st.Approximate] != nil }),
	"clamp":       method(func(st *step, x T) T { return x.Clamp(or(st.Min, math.Inf(-1)), or(st.Max, math.Inf(1))) }),
	"where":       taking(3, 3, func(_ *step, in operands) T { return tensor.Where(in[0], in[1], in[2]) }),
	"masked_fill": taking(2, 2, func(st *step, in operands) T { return in[0].MaskedFill(in[1], *st.Scalar) }).given(hasScalar),

	"copy_":       binary(T.CopyFrom).inPlace(),
	"zero_":       unary(T.ZeroInPlace).inPlace(),
	"fill_":       method(func(st *step, x T) T { return x.FillInPlace(*st.Scalar) }).given(hasScalar).inPlace(),
	"kernel_mul_": binary(func(x, y T) T { return multiplyByKernel(x.Untracked(), y.Untracked()) }).inPlace(),
	"square_fn":   unary(func(x T) T { return square.Apply(x) }),

	"detach":    unary(T.Untracked),
	"view":      method(func(st *step, x T) T { return x.View(st.Shape...) }),
	"reshape":   method(func(st *step, x T) T { return x.Reshape(st.Shape...) }),
	"expand":    method(func(st *step, x T) T { return x.Expand(st.Shape...) }),
	"permute":   method(func(st *step, x T) T { return x.Permute(st.Dims...) }),
	"transpose": method(func(st *step, x T) T { return x.Transpose(st.Dim0, st.Dim1) }),
	"diagonal":  method(func(st *step, x T) T { return x.Diagonal(st.Dim1, st.Dim2, st.Offset) }),
	"slice":     method(func(st *step, x T) T { return x.SliceStep(*st.Dim, st.Start, st.Stop, st.Step) }).given(hasDim),
	"select":    method(func(st *step, x T) T { return x.Select(*st.Dim, st.Index) }).given(hasDim),
	"unsqueeze": alongDim(T.Unsqueeze),
	"squeeze":   alongDim(T.Squeeze),
	"split":     {1, 1, func(st *step, in operands) []T { return in[0].Split(*st.Dim, st.Sizes...) }, hasDim},
	"unbind":    {1, 1, func(st *step, in operands) []T { return in[0].Unbind(*st.Dim) }, hasDim},

	"sum":         reduction(T.Sum, T.SumKeepDim),
	"mean":        reduction(T.Mean, T.MeanKeepDim),
	"logsumexp":   reduction(T.LogSumExp, T.LogSumExpKeepDim),
	"max":         extreme(T.Max, T.MaxWithIndices),
	"min":         extreme(T.Min, T.MinWithIndices),
	"var":         method(variance),
	"softmax":     alongDim(T.Softmax),
	"log_softmax": alongDim(T.LogSoftmax),
	"cumsum":      alongDim(T.CumSum),
	"tril":        method(func(st *step, x T) T { return x.Tril(st.Diagonal) }),

	"cat":          taking(1, math.MaxInt, func(st *step, in operands) T { return tensor.Cat(*st.Dim, in...) }).given(hasDim),
	"stack":        taking(1, math.MaxInt, func(st *step, in operands) T { return tensor.Stack(*st.Dim, in...) }).given(hasDim),
	"gather":       taking(2, 2, func(st *step, in operands) T { return in[0].Gather(*st.Dim, in[1]) }).given(hasDim),
	"index_select": taking(2, 2, func(st *step, in operands) T { return in[0].IndexSelect(*st.Dim, in[1]) }).given(hasDim),
	"scatter_add":  taking(3, 3, func(st *step, in operands) T { return in[0].ScatterAdd(*st.Dim, in[1], in[2]) }).given(hasDim),
	"embedding":    binary(func(weight, ids T) T { return tensor.Embedding(weight, ids) }),

	"matmul":     binary(T.MatMul),
	"swiglu":     binary(tensor.SwiGLU),
	"linear":     taking(2, 3, func(_ *step, in operands) T { return in[0].Linear(in[1], in.optional(2)) }),
	"layer_norm": taking(1, 3, func(st *step, in operands) T { return in[0].LayerNorm(in.optional(1), in.optional(2), st.Eps) }),
	"rms_norm":   taking(1, 2, func(st *step, in operands) T { return in[0].RMSNorm(in.optional(1), st.Eps) }),
	"rope":       method(rope),
	"attention":  taking(3, 3, attention),

	"mse_loss":             taking(2, 2, mseLoss).given(hasReduction),
	"cross_entropy":        taking(2, 3, crossEntropy).given(hasReduction),
	"linear_cross_entropy": taking(3, 5, linearCrossEntropy).given(hasLossOperands),
}

var gelus = map[string]func(T) T{"none": T.GELU, "tanh": T.GELUTanh}

func or[V any](given *V, otherwise V) V {
	if given == nil {
		return otherwise
	}
	return *given
}

func extreme(whole func(x T, dims ...int) T, along func(x T, dim int) (values, indices T)) op {
	return op{least: 1, most: 1, run: func(st *step, in operands) []T {
		if !hasDim(st) {
			return []T{whole(in[0])}
		}
		values, indices := along(in[0], *st.Dim)
		if st.KeepDim && in[0].Dim() > 0 {
			return []T{values.Unsqueeze(*st.Dim), indices.Unsqueeze(*st.Dim)}
		}
		return []T{values, indices}
	}}
}

func variance(st *step, x T) T {
	if st.KeepDim {
		return x.VarCorrectedKeepDim(st.Correction, st.Dims...)
	}
	return x.VarCorrected(st.Correction, st.Dims...)
}

func rope(st *step, x T) T {
	positions, half := x.Size(-2), x.Size(-1)/2
	var cos, sin []float64
	for t := range positions {
		for i := range half {
			angle := float64(st.Offset+t) * math.Pow(st.Base, -float64(i)/float64(half))
			cos, sin = append(cos, math.Cos(angle)), append(sin, math.Sin(angle))
		}
	}
	shape := []int{positions, half}
	return x.RoPE(upload(x.Scope(), x.DType(), cos, shape), upload(x.Scope(), x.DType(), sin, shape))
}

func attention(st *step, in operands) T {
	var opts []tensor.AttentionOption
	if st.Causal {
		opts = append(opts, tensor.Causal())
	}
	if st.Scale != nil {
		opts = append(opts, tensor.Scale(*st.Scale))
	}
	return tensor.Attention(in[0], in[1], in[2], opts...)
}

var reductions = map[string]tensor.Reduction{"mean": tensor.ReduceMean, "sum": tensor.ReduceSum, "none": tensor.ReduceNone}

func hasReduction(st *step) bool {
	_, known := reductions[st.Reduction]
	return known
}

func hasLossOperands(st *step) bool {
	count := 3
	for _, given := range []bool{st.Bias, st.Weighted} {
		if given {
			count++
		}
	}
	return hasReduction(st) && len(st.In) == count
}

func mseLoss(st *step, in operands) T {
	return tensor.MSELoss(in[0], in[1], tensor.Reduce(reductions[st.Reduction]))
}

func classOptions(st *step, weights T) []tensor.LossOption {
	opts := []tensor.LossOption{tensor.Reduce(reductions[st.Reduction]), tensor.LabelSmoothing(st.LabelSmoothing), tensor.ClassWeights(weights)}
	if st.IgnoreIndex != nil {
		opts = append(opts, tensor.IgnoreIndex(*st.IgnoreIndex))
	}
	return opts
}

func crossEntropy(st *step, in operands) T {
	return tensor.CrossEntropy(in[0], in[1], classOptions(st, in.optional(2))...)
}

func linearCrossEntropy(st *step, in operands) T {
	var bias, weights T
	if st.Bias {
		bias = in[3]
	}
	if st.Weighted {
		weights = in[len(in)-1]
	}
	return tensor.LinearCrossEntropy(in[0], in[1], bias, in[2], classOptions(st, weights)...)
}
