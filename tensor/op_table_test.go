package tensor_test

import (
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// ten shortens the table.
type ten = *tensor.Tensor

func ofOne(f func(x ten) ten) tensorOp {
	if f == nil {
		return nil
	}
	return func(x ...ten) ten { return f(x[0]) }
}

func ofTwo(f func(x, y ten) ten) tensorOp {
	if f == nil {
		return nil
	}
	return func(x ...ten) ten { return f(x[0], x[1]) }
}

func bound[A any](f func(x ten, a A) ten, a A) tensorOp {
	if f == nil {
		return nil
	}
	return func(x ...ten) ten { return f(x[0], a) }
}

func singles(shapes ...[]int) (sets [][][]int) {
	for _, shape := range shapes {
		sets = append(sets, [][]int{shape})
	}
	return sets
}

var (
	anyShapes  = singles([]int{2, 3}, []int{3, 67}, []int{}, []int{2, 0})
	pairShapes = [][][]int{{{2, 3}, {2, 3}}, {{2, 3, 2}, {3, 1}}, {{3, 67}, {67}}, {{3}, {}}, {{}, {}}, {{0, 3}, {3}}}
	cubeShapes = singles([]int{2, 3, 4}, []int{3, 41, 19}, []int{1, 1, 1}, []int{0, 3, 2}, []int{2, 0, 3})
)

func unaryRow(name string, op, inPlace func(ten) ten, types typeRule, keeps kept, want func(x float64) float64) opRow {
	return opRow{name, ofOne(op), ofOne(inPlace), each1(want), types, keeps, anyShapes, false}
}

// scaledRow first multiplies the operand by a factor, which brings it to where the op is defined or has its kinks.
func scaledRow(name string, op, inPlace func(ten) ten, factor float64, want func(x float64) float64) opRow {
	return unaryRow(name, func(x ten) ten { return op(x.MulScalar(factor)) }, func(x ten) ten { return x.CopyFrom(inPlace(x.MulScalar(factor))) },
		givesFloat, keepsNothing, func(x float64) float64 { return want(x * factor) })
}

func (r opRow) ofPositives() opRow {
	r.positive = true
	return r
}

func binaryRow(name string, op, inPlace func(x, y ten) ten, types typeRule, keeps kept, want func(x, y float64) float64) opRow {
	return opRow{name, ofTwo(op), ofTwo(inPlace), each2(want), types, keeps, pairShapes, false}
}

func scalarRow(name string, op, inPlace func(ten, float64) ten, y float64, types typeRule, keeps kept, want func(x, y float64) float64) opRow {
	with := each1(func(x float64) float64 { return want(x, y) })
	return opRow{fmt.Sprint(name, "_", y), bound(op, y), bound(inPlace, y), with, types, keeps, anyShapes, false}
}

func comparisonRows(name string, op func(x, y ten) ten, byScalar func(ten, float64) ten, holds func(x, y float64) bool) []opRow {
	want := func(x, y float64) float64 { return plainBool(holds(x, y)) }
	rows := []opRow{binaryRow(name, op, nil, givesBool, keepsNothing, want)}
	if byScalar != nil {
		rows = append(rows, scalarRow(name+"Scalar", byScalar, nil, 0, givesBool, keepsNothing, want))
	}
	return rows
}

func pointwiseRows() []opRow {
	add, sub := func(x, y float64) float64 { return x + y }, func(x, y float64) float64 { return x - y }
	mul, div := func(x, y float64) float64 { return x * y }, func(x, y float64) float64 { return x / y }
	rows := []opRow{
		unaryRow("Clone", ten.Clone, nil, givesSame, keepsNothing, func(x float64) float64 { return x }),
		unaryRow("Neg", ten.Neg, ten.NegInPlace, givesNumber, keepsNothing, func(x float64) float64 { return -x }),
		unaryRow("Abs", ten.Abs, ten.AbsInPlace, givesNumber, keepsInputs, math.Abs),
		unaryRow("Sign", ten.Sign, ten.SignInPlace, givesNumber, keepsNothing, func(x float64) float64 { return plainBool(x > 0) - plainBool(x < 0) }),
		unaryRow("Square", ten.Square, ten.SquareInPlace, givesNumber, keepsInputs, func(x float64) float64 { return x * x }),
		unaryRow("Floor", ten.Floor, ten.FloorInPlace, givesNumber, keepsNothing, math.Floor),
		unaryRow("Ceil", ten.Ceil, ten.CeilInPlace, givesNumber, keepsNothing, math.Ceil),
		unaryRow("Round", ten.Round, ten.RoundInPlace, givesNumber, keepsNothing, math.RoundToEven),
		unaryRow("Trunc", ten.Trunc, ten.TruncInPlace, givesNumber, keepsNothing, math.Trunc),
		unaryRow("Exp", ten.Exp, ten.ExpInPlace, givesFloat, keepsResult, math.Exp),
		unaryRow("Expm1", ten.Expm1, ten.Expm1InPlace, givesFloat, keepsResult, math.Expm1),
		unaryRow("Log", ten.Log, ten.LogInPlace, givesFloat, keepsInputs, math.Log).ofPositives(),
		unaryRow("Log1p", ten.Log1p, ten.Log1pInPlace, givesFloat, keepsInputs, math.Log1p).ofPositives(),
		unaryRow("Log2", ten.Log2, ten.Log2InPlace, givesFloat, keepsInputs, math.Log2).ofPositives(),
		unaryRow("Log10", ten.Log10, ten.Log10InPlace, givesFloat, keepsInputs, math.Log10).ofPositives(),
		unaryRow("Sqrt", ten.Sqrt, ten.SqrtInPlace, givesFloat, keepsResult, math.Sqrt).ofPositives(),
		unaryRow("Rsqrt", ten.Rsqrt, ten.RsqrtInPlace, givesFloat, keepsResult, func(x float64) float64 { return 1 / math.Sqrt(x) }).ofPositives(),
		unaryRow("Reciprocal", ten.Reciprocal, ten.ReciprocalInPlace, givesFloat, keepsResult, func(x float64) float64 { return 1 / x }),
		unaryRow("Sin", ten.Sin, ten.SinInPlace, givesFloat, keepsInputs, math.Sin),
		unaryRow("Cos", ten.Cos, ten.CosInPlace, givesFloat, keepsInputs, math.Cos),
		unaryRow("Tan", ten.Tan, ten.TanInPlace, givesFloat, keepsResult, math.Tan),
		unaryRow("Tanh", ten.Tanh, ten.TanhInPlace, givesFloat, keepsResult, math.Tanh),
		unaryRow("Sinh", ten.Sinh, ten.SinhInPlace, givesFloat, keepsInputs, math.Sinh),
		unaryRow("Cosh", ten.Cosh, ten.CoshInPlace, givesFloat, keepsInputs, math.Cosh),
		unaryRow("Atan", ten.Atan, ten.AtanInPlace, givesFloat, keepsInputs, math.Atan),
		unaryRow("Asinh", ten.Asinh, ten.AsinhInPlace, givesFloat, keepsInputs, math.Asinh),
		scaledRow("Asin", ten.Asin, ten.AsinInPlace, 0.25, math.Asin),
		scaledRow("Acos", ten.Acos, ten.AcosInPlace, 0.25, math.Acos),
		scaledRow("Atanh", ten.Atanh, ten.AtanhInPlace, 0.25, math.Atanh),
		scaledRow("Acosh", ten.Acosh, ten.AcoshInPlace, 8.5, math.Acosh).ofPositives(),
		scaledRow("Hardsigmoid", ten.Hardsigmoid, ten.HardsigmoidInPlace, 2.5, func(x float64) float64 { return min(max(x/6+0.5, 0), 1) }),
		scaledRow("Hardswish", ten.Hardswish, ten.HardswishInPlace, 2.5, func(x float64) float64 { return plainGated(x, min(max(x/6+0.5, 0), 1)) }),
		unaryRow("Mish", ten.Mish, ten.MishInPlace, givesFloat, keepsInputs, func(x float64) float64 { return plainGated(x, math.Tanh(math.Log1p(math.Exp(x)))) }),
		unaryRow("LogSigmoid", ten.LogSigmoid, ten.LogSigmoidInPlace, givesFloat, keepsInputs, func(x float64) float64 { return math.Log(plainSigmoid(x)) }),
		unaryRow("NaNToNum", func(x ten) ten { return x.NaNToNum(1, 2, math.Inf(-1)) }, func(x ten) ten { return x.NaNToNumInPlace(1, 2, math.Inf(-1)) },
			givesSame, keepsNothing, func(x float64) float64 { return plainIf(math.IsNaN(x), 1, plainIf(math.IsInf(x, 1), 2, x)) }),
		unaryRow("Sigmoid", ten.Sigmoid, ten.SigmoidInPlace, givesFloat, keepsResult, plainSigmoid),
		unaryRow("Erf", ten.Erf, ten.ErfInPlace, givesFloat, keepsInputs, math.Erf),
		unaryRow("ReLU", ten.ReLU, ten.ReLUInPlace, givesNumber, keepsResult, func(x float64) float64 { return max(x, 0) }),
		unaryRow("SiLU", ten.SiLU, ten.SiLUInPlace, givesFloat, keepsInputs, func(x float64) float64 { return plainGated(x, plainSigmoid(x)) }),
		unaryRow("GELU", ten.GELU, ten.GELUInPlace, givesFloat, keepsInputs, func(x float64) float64 { return plainGated(x, 1+math.Erf(x/math.Sqrt2)) / 2 }),
		unaryRow("GELUTanh", ten.GELUTanh, ten.GELUTanhInPlace, givesFloat, keepsInputs, func(x float64) float64 {
			return plainGated(x, 1+math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
		}),
		unaryRow("Softplus", ten.Softplus, ten.SoftplusInPlace, givesFloat, keepsInputs, func(x float64) float64 { return math.Log1p(math.Exp(x)) }),
		unaryRow("Clamp", func(x ten) ten { return x.Clamp(-1, 0) }, func(x ten) ten { return x.ClampInPlace(-1, 0) },
			givesNumber, keepsInputs, func(x float64) float64 { return min(max(x, -1), 0) }),
		unaryRow("IsNaN", ten.IsNaN, nil, givesBool, keepsNothing, func(x float64) float64 { return plainBool(math.IsNaN(x)) }),
		unaryRow("IsInf", ten.IsInf, nil, givesBool, keepsNothing, func(x float64) float64 { return plainBool(math.IsInf(x, 0)) }),
		unaryRow("IsFinite", ten.IsFinite, nil, givesBool, keepsNothing, func(x float64) float64 { return plainBool(math.Abs(x) < math.Inf(1)) }),
		unaryRow("LogicalNot", ten.LogicalNot, nil, givesBool, keepsNothing, func(x float64) float64 { return plainBool(x == 0) }),

		binaryRow("Add", ten.Add, ten.AddInPlace, givesSame, keepsNothing, add),
		binaryRow("Sub", ten.Sub, ten.SubInPlace, givesNumber, keepsNothing, sub),
		binaryRow("Mul", ten.Mul, ten.MulInPlace, givesSame, keepsInputs, mul),
		binaryRow("Div", ten.Div, ten.DivInPlace, givesFloat, keepsInputs, div),
		binaryRow("FloorDiv", ten.FloorDiv, ten.FloorDivInPlace, givesNumber, keepsNothing, plainFloorDiv),
		binaryRow("Remainder", ten.Remainder, ten.RemainderInPlace, givesNumber, keepsInputs, plainRemainder),
		binaryRow("Pow", ten.Pow, ten.PowInPlace, givesFloat, keepsInputs|keepsResult, math.Pow).ofPositives(),
		binaryRow("Atan2", ten.Atan2, ten.Atan2InPlace, givesFloat, keepsInputs, math.Atan2),
		binaryRow("LogAddExp", ten.LogAddExp, nil, givesFloat, keepsInputs, func(x, y float64) float64 { return math.Log(math.Exp(x) + math.Exp(y)) }),
		binaryRow("Lerp", func(x, y ten) ten { return x.Lerp(y, y) }, func(x, y ten) ten { return x.LerpInPlace(y, y) }, givesFloat, keepsInputs, func(x, y float64) float64 {
			return plainIf(math.Abs(y) < 0.5, x+y*(y-x), y-(1-y)*(y-x))
		}),
		binaryRow("LerpScalar", func(x, y ten) ten { return x.LerpScalar(y, 0.25) }, func(x, y ten) ten { return x.LerpScalarInPlace(y, 0.25) },
			givesFloat, keepsNothing, func(x, y float64) float64 { return x + (y-x)/4 }),
		binaryRow("Maximum", ten.Maximum, ten.MaximumInPlace, givesSame, keepsInputs, func(x, y float64) float64 { return max(x, y) }),
		binaryRow("Minimum", ten.Minimum, ten.MinimumInPlace, givesSame, keepsInputs, func(x, y float64) float64 { return min(x, y) }),
		binaryRow("MSELoss", func(x, y ten) ten { return tensor.MSELoss(x, y, tensor.Reduce(tensor.ReduceNone)) }, nil,
			givesLoss, keepsInputs, func(x, y float64) float64 { return (x - y) * (x - y) }),
		binaryRow("L1Loss", func(x, y ten) ten { return tensor.L1Loss(x, y, tensor.Reduce(tensor.ReduceNone)) }, nil,
			givesLoss, keepsInputs, func(x, y float64) float64 { return math.Abs(x - y) }),
		binaryRow("HuberLoss", func(x, y ten) ten { return tensor.HuberLoss(x, y, 0.7, tensor.Reduce(tensor.ReduceNone)) }, nil,
			givesLoss, keepsInputs, func(x, y float64) float64 {
				return plainIf(math.Abs(x-y) < 0.7, (x-y)*(x-y)/2, 0.7*(math.Abs(x-y)-0.35))
			}),
		binaryRow("SmoothL1Loss", func(x, y ten) ten { return tensor.SmoothL1Loss(x, y, 0.7, tensor.Reduce(tensor.ReduceNone)) }, nil,
			givesLoss, keepsInputs, func(x, y float64) float64 { return plainIf(math.Abs(x-y) < 0.7, (x-y)*(x-y)/1.4, math.Abs(x-y)-0.35) }),
		binaryRow("KLDiv", func(x, y ten) ten { return tensor.KLDiv(x, y, tensor.Reduce(tensor.ReduceNone)) }, nil,
			givesLoss, keepsInputs, func(x, y float64) float64 { return plainIf(y == 0, 0, y*(math.Log(y)-x)) }).ofPositives(),
		binaryRow("BinaryCrossEntropyWithLogits", func(x, y ten) ten { return tensor.BinaryCrossEntropyWithLogits(x, y, tensor.Reduce(tensor.ReduceNone)) }, nil,
			givesLoss, keepsInputs, func(x, y float64) float64 { return -y*math.Log(plainSigmoid(x)) - (1-y)*math.Log(plainSigmoid(-x)) }),

		scalarRow("AddScalar", ten.AddScalar, ten.AddScalarInPlace, 2, givesNumber, keepsNothing, add),
		scalarRow("SubScalar", ten.SubScalar, ten.SubScalarInPlace, 0.5, givesFloat, keepsNothing, sub),
		scalarRow("MulScalar", ten.MulScalar, ten.MulScalarInPlace, -3, givesNumber, keepsNothing, mul),
		scalarRow("DivScalar", ten.DivScalar, ten.DivScalarInPlace, 4, givesFloat, keepsNothing, div),
		scalarRow("FloorDivScalar", ten.FloorDivScalar, ten.FloorDivScalarInPlace, -2, givesNumber, keepsNothing, plainFloorDiv),
		scalarRow("RemainderScalar", ten.RemainderScalar, ten.RemainderScalarInPlace, 0.75, givesFloat, keepsNothing, plainRemainder),
		scalarRow("PowScalar", ten.PowScalar, ten.PowScalarInPlace, 0, givesFloat, keepsInputs, math.Pow),
		scalarRow("PowScalar", ten.PowScalar, ten.PowScalarInPlace, 1, givesSame, keepsInputs, math.Pow),
		scalarRow("PowScalar", ten.PowScalar, ten.PowScalarInPlace, 3, givesNumber, keepsInputs, math.Pow),
		scalarRow("PowScalar", ten.PowScalar, ten.PowScalarInPlace, -1, givesFloat, keepsInputs, math.Pow),
		scalarRow("PowScalar", ten.PowScalar, ten.PowScalarInPlace, 1.5, givesFloat, keepsInputs, math.Pow).ofPositives(),
		scalarRow("ELU", ten.ELU, ten.ELUInPlace, 1.5, givesFloat, keepsInputs, func(x, y float64) float64 { return plainIf(x > 0, x, y*math.Expm1(x)) }),
		scalarRow("LeakyReLU", ten.LeakyReLU, ten.LeakyReLUInPlace, 0.25, givesFloat, keepsInputs, func(x, y float64) float64 { return plainIf(x > 0, x, x*y) }),
	}
	return slices.Concat(rows, maskRows(),
		comparisonRows("Eq", ten.Eq, ten.EqScalar, func(x, y float64) bool { return x == y }),
		comparisonRows("Ne", ten.Ne, ten.NeScalar, func(x, y float64) bool { return x != y }),
		comparisonRows("Lt", ten.Lt, ten.LtScalar, func(x, y float64) bool { return x < y }),
		comparisonRows("Le", ten.Le, ten.LeScalar, func(x, y float64) bool { return x <= y }),
		comparisonRows("Gt", ten.Gt, ten.GtScalar, func(x, y float64) bool { return x > y }),
		comparisonRows("Ge", ten.Ge, ten.GeScalar, func(x, y float64) bool { return x >= y }),
		comparisonRows("LogicalAnd", ten.LogicalAnd, nil, func(x, y float64) bool { return x != 0 && y != 0 }),
		comparisonRows("LogicalOr", ten.LogicalOr, nil, func(x, y float64) bool { return x != 0 || y != 0 }),
		comparisonRows("LogicalXor", ten.LogicalXor, nil, func(x, y float64) bool { return (x != 0) != (y != 0) }),
	)
}

func maskRows() []opRow {
	mask := func(x ten) ten { return plainIndices(2, x.Shape()...).upload(x.Scope(), dtype.Bool) }
	choose := func(x, otherwise plain) plain {
		return each(func(v ...float64) float64 { return plainIf(v[0] == 0, v[1], v[2]) })(plainIndices(2, x.shape...), x, otherwise)
	}
	fill := func(f func(x, mask ten, value float64) ten) tensorOp {
		return func(x ...ten) ten { return f(x[0], mask(x[0]), 1) }
	}
	return []opRow{
		{"Where", func(x ...ten) ten { return tensor.Where(mask(x[0]), x[1], x[0]) }, nil,
			func(x ...plain) plain { return choose(x[0], x[1]) }, givesSame, keepsNothing, pairShapes, false},
		{"MaskedFill", fill(ten.MaskedFill), fill(ten.MaskedFillInPlace),
			func(x ...plain) plain { return choose(x[0], plain{data: []float64{1}}) }, givesSame, keepsNothing, anyShapes, false},
	}
}

// foldRows has a reduction over everything, over one dimension, and over two that it keeps.
func foldRows(name string, drop, keep func(x ten, dims ...int) ten, types typeRule, keeps kept, ofNothing bool, want func([]float64) float64) []opRow {
	whole, some := anyShapes, cubeShapes
	if !ofNothing {
		whole, some = whole[:3], some[:3]
	}
	return []opRow{
		{name, func(x ...ten) ten { return drop(x[0]) }, nil, folding(want, false), types, keeps, whole, false},
		{name + "_1", func(x ...ten) ten { return drop(x[0], 1) }, nil, folding(want, false, 1), types, keeps, slices.Concat(some, cubeShapes[3:4]), false},
		{name + "KeepDim", func(x ...ten) ten { return keep(x[0], -1, 0) }, nil, folding(want, true, -1, 0), types, keeps, some, false},
	}
}

func reductionRows() []opRow {
	const both = keepsInputs | keepsResult
	largest, smallest := slices.Max[[]float64], slices.Min[[]float64]
	ofOrder := func(f func(x ten, number float64, dims ...int) ten, number float64) func(ten, ...int) ten {
		return func(x ten, dims ...int) ten { return f(x, number, dims...) }
	}
	rows := []opRow{
		{"MaxWithIndices", valuesOf(func(x ten) (ten, ten) { return x.MaxWithIndices(-1) }), nil, folding(largest, false, -1), givesSame, keepsNothing, anyShapes[:3], false},
		{"MinWithIndices", valuesOf(func(x ten) (ten, ten) { return x.MinWithIndices(1) }), nil, folding(smallest, false, 1), givesSame, keepsNothing, cubeShapes[:4], false},
		{"MinWithIndices_indices", indicesOf(func(x ten) (ten, ten) { return x.MinWithIndices(1) }), nil, folding(plainArgMin, false, 1), givesIndex, keepsNothing, cubeShapes[:4], false},
	}
	return slices.Concat(rows,
		foldRows("Sum", ten.Sum, ten.SumKeepDim, givesSum, keepsNothing, true, plainSum),
		foldRows("Mean", ten.Mean, ten.MeanKeepDim, needsFloat, keepsNothing, true, plainMean),
		foldRows("Prod", ten.Prod, ten.ProdKeepDim, givesSum, both, true, plainProd)[1:],
		foldRows("Norm_2", ofOrder(ten.Norm, 2), ofOrder(ten.NormKeepDim, 2), needsFloat, keepsInputs, true, plainLength(2)),
		foldRows("Norm_1.5", ofOrder(ten.Norm, 1.5), ofOrder(ten.NormKeepDim, 1.5), needsFloat, keepsInputs, true, plainLength(1.5))[2:],
		foldRows("Max", ten.Max, ten.MaxKeepDim, givesSame, both, false, largest),
		foldRows("Min", ten.Min, ten.MinKeepDim, givesSame, both, false, smallest),
		foldRows("ArgMax", ten.ArgMax, ten.ArgMaxKeepDim, givesIndex, keepsNothing, false, plainArgMax),
		foldRows("ArgMin", ten.ArgMin, ten.ArgMinKeepDim, givesIndex, keepsNothing, false, plainArgMin),
		foldRows("LogSumExp", ten.LogSumExp, ten.LogSumExpKeepDim, givesFloat, keepsInputs, true, plainLogSumExp),
		foldRows("Var", ten.Var, ten.VarKeepDim, needsFloat, keepsInputs, true, plainVariance(1)),
		foldRows("VarCorrected", ofOrder(ten.VarCorrected, 0), ofOrder(ten.VarCorrectedKeepDim, 0), needsFloat, keepsInputs, true, plainVariance(0)),
		foldRows("Std", ten.Std, ten.StdKeepDim, needsFloat, keepsInputs, true, func(x []float64) float64 { return math.Sqrt(plainVariance(1)(x)) }),
		foldRows("All", ten.All, ten.AllKeepDim, givesBool, keepsNothing, true, func(x []float64) float64 { return plainBool(!slices.Contains(x, 0)) }),
		foldRows("Any", ten.Any, ten.AnyKeepDim, givesBool, keepsNothing, true, func(x []float64) float64 {
			return plainBool(slices.ContainsFunc(x, func(v float64) bool { return v != 0 }))
		}),
	)
}

func valuesOf(f func(x ten) (values, indices ten)) tensorOp {
	return func(x ...ten) ten {
		values, _ := f(x[0])
		return values
	}
}

func indicesOf(f func(x ten) (values, indices ten)) tensorOp {
	return func(x ...ten) ten {
		_, indices := f(x[0])
		return indices
	}
}

// alongRows has an op along the last dimension, and along one in the middle.
func alongRows(name string, op, inPlace func(x ten, dim int) ten, types typeRule, keeps kept, want func([]float64) []float64) []opRow {
	return []opRow{
		{name, bound(op, -1), bound(inPlace, -1), eachLine(-1, want), types, keeps, anyShapes, false},
		{name + "_1", bound(op, 1), bound(inPlace, 1), eachLine(1, want), types, keeps, cubeShapes, false},
	}
}

func lineRows() []opRow {
	sorted := func(x ten, dim int) ten {
		return valuesOf(func(x ten) (ten, ten) { return x.Sort(dim, tensor.Ascending) })(x)
	}
	topTwo := func(x ten) (ten, ten) { return x.TopK(1, 2) }
	wide := singles([]int{2, 3, 4}, []int{3, 41, 19}, []int{0, 2})
	rows := []opRow{
		{"TopK", valuesOf(topTwo), nil, eachLine(1, func(x []float64) []float64 { return plainSort(x, tensor.Descending)[:2] }), givesSame, keepsNothing, wide, false},
		{"TopK_indices", indicesOf(topTwo), nil, eachLine(1, func(x []float64) []float64 { return plainOrder(x, tensor.Descending)[:2] }), givesIndex, keepsNothing, wide, false},
	}
	return slices.Concat(rows,
		alongRows("LogSoftmax", ten.LogSoftmax, ten.LogSoftmaxInPlace, needsFloat, keepsResult, plainLogSoftmax),
		alongRows("Softmax", ten.Softmax, ten.SoftmaxInPlace, needsFloat, keepsResult, func(x []float64) []float64 { return mapped(plainLogSoftmax(x), math.Exp) }),
		alongRows("CumSum", ten.CumSum, ten.CumSumInPlace, givesSum, keepsNothing, func(x []float64) []float64 {
			return byIndex([]int{len(x)}, func(i []int) float64 { return plainSum(x[:i[0]+1]) }).data
		}),
		alongRows("CumProd", ten.CumProd, nil, givesSum, keepsInputs|keepsResult, func(x []float64) []float64 {
			return byIndex([]int{len(x)}, func(i []int) float64 { return plainProd(x[:i[0]+1]) }).data
		}),
		alongRows("Normalize", func(x ten, dim int) ten { return x.Normalize(dim, 2, 1e-12) }, nil, needsFloat, keepsInputs, func(x []float64) []float64 {
			return mapped(x, func(v float64) float64 { return v / max(plainLength(2)(x), 1e-12) })
		}),
		alongRows("Roll", func(x ten, dim int) ten { return x.Roll(dim, -7) }, nil, givesSame, keepsNothing, func(x []float64) []float64 {
			return byIndex([]int{len(x)}, func(i []int) float64 { return x[(i[0]+7)%len(x)] }).data
		}),
		alongRows("Flip", func(x ten, dim int) ten { return x.Flip(dim) }, nil, givesSame, keepsNothing, func(x []float64) []float64 {
			slices.Reverse(x)
			return x
		}),
		alongRows("Sort", sorted, nil, givesSame, keepsNothing, func(x []float64) []float64 { return plainSort(x, tensor.Ascending) }),
		alongRows("ArgSort", func(x ten, dim int) ten { return x.ArgSort(dim, tensor.Descending) }, nil,
			givesIndex, keepsNothing, func(x []float64) []float64 { return plainOrder(x, tensor.Descending) }),
	)
}

func triangleRow(name string, op, inPlace func(ten, int) ten, diagonal int, keep func(offset int) bool) opRow {
	return opRow{name, bound(op, diagonal), bound(inPlace, diagonal), func(x ...plain) plain {
		return byIndex(x[0].shape, func(i []int) float64 { return plainIf(keep(i[2]-i[1]), x[0].at(i...), 0) })
	}, givesSame, keepsNothing, cubeShapes, false}
}

// picks is an index along dimension 1 that is longer than x there, and shorter in the last.
func picks(shape []int) plain { return plainIndices(shape[1], shape[0], 5, shape[2]-1) }

func gatherRows() []opRow {
	index := func(x ten) ten { return picks(x.Shape()).upload(x.Scope(), dtype.Int64) }
	list := func(size int) plain { return plainIndices(size, 4) }
	scatter := func(f func(x ten, dim int, index, src ten) ten) tensorOp {
		return func(x ...ten) ten { return f(x[0], 1, index(x[0]), x[1]) }
	}
	return []opRow{
		{"Gather", ofOne(func(x ten) ten { return x.Gather(-2, index(x)) }), nil, func(x ...plain) plain {
			at := picks(x[0].shape)
			return byIndex(at.shape, func(i []int) float64 { return x[0].at(i[0], int(at.at(i...)), i[2]) })
		}, givesSame, keepsNothing, cubeShapes[:4], false},
		{"IndexSelect", ofOne(func(x ten) ten { return x.IndexSelect(1, list(x.Size(1)).upload(x.Scope(), dtype.Int32)) }), nil,
			eachLine(1, func(x []float64) []float64 {
				return mapped(list(len(x)).data, func(i float64) float64 { return x[int(i)] })
			}), givesSame, keepsNothing, cubeShapes[:4], false},
		{"ScatterAdd", scatter(ten.ScatterAdd), scatter(ten.ScatterAddInPlace), func(x ...plain) plain {
			at := picks(x[0].shape)
			return byIndex(x[0].shape, func(i []int) float64 {
				total := x[0].at(i...)
				for p := 0; p < at.shape[1] && i[2] < at.shape[2]; p++ {
					total += plainIf(int(at.at(i[0], p, i[2])) == i[1], x[1].at(i[0], p, i[2]), 0)
				}
				return total
			})
		}, givesSame, keepsNothing, [][][]int{{{2, 3, 2}, {2, 5, 2}}, {{2, 3, 40}, {3, 6, 39}}, {{0, 2, 2}, {0, 5, 1}}}, false},
	}
}

func arrangingRows() []opRow {
	transposed := func(x ...plain) plain {
		return byIndex([]int{x[0].shape[1], x[0].shape[0]}, func(i []int) float64 { return x[0].at(i[1], i[0]) })
	}
	matrices := singles([]int{2, 3}, []int{70, 67}, []int{0, 2})
	return append(slices.Concat(gatherRows(), scatterRows(), extendingRows()),
		triangleRow("Tril", ten.Tril, ten.TrilInPlace, 1, func(offset int) bool { return offset <= 1 }),
		triangleRow("Triu", ten.Triu, ten.TriuInPlace, -1, func(offset int) bool { return offset >= -1 }),
		opRow{"T", ofOne(ten.T), nil, transposed, givesSame, keepsNothing, matrices, false},
		opRow{"Reshape", ofOne(func(x ten) ten { return x.T().Reshape(-1) }), nil, func(x ...plain) plain {
			return plain{[]int{len(x[0].data)}, transposed(x...).data}
		}, givesSame, keepsNothing, matrices, false},
		opRow{"Squeeze", bound(ten.Squeeze, 0), nil, func(x ...plain) plain {
			return plain{slices.DeleteFunc(slices.Clone(x[0].shape), func(size int) bool { return size == 1 }), x[0].data}
		}, givesSame, keepsNothing, singles([]int{1, 3}, []int{2, 3}, []int{}), false},
		opRow{"Cat", func(x ...ten) ten { return tensor.Cat(-1, x...) }, nil, func(x ...plain) plain {
			split := x[0].shape[1]
			return byIndex([]int{x[0].shape[0], split + x[1].shape[1]}, func(i []int) float64 {
				if i[1] < split {
					return x[0].at(i...)
				}
				return x[1].at(i[0], i[1]-split)
			})
		}, givesSame, keepsNothing, [][][]int{{{2, 3}, {2, 2}}, {{2, 0}, {2, 3}}, {{0, 1}, {0, 2}}}, false},
		opRow{"Stack", func(x ...ten) ten { return tensor.Stack(-1, x...) }, nil, func(x ...plain) plain {
			return byIndex(append(x[0].shape, len(x)), func(i []int) float64 { return x[i[len(i)-1]].at(i[:len(i)-1]...) })
		}, givesSame, keepsNothing, [][][]int{{{2, 3}, {2, 3}}, {{}, {}, {}}, {{0}}}, false},
		opRow{"MatMul", ofTwo(ten.MatMul), nil, plainProduct, needsFloat, keepsInputs,
			[][][]int{{{2, 3}, {3, 2}}, {{2, 2, 3}, {2, 3, 2}}, {{2, 2, 3}, {1, 3, 2}}, {{3, 20, 33}, {33, 17}}, {{2, 0}, {0, 3}}, {{0, 2}, {2, 3}}}, false},
		opRow{"Linear", func(x ...ten) ten { return x[0].Linear(x[1], x[2]) }, nil, func(x ...plain) plain {
			return each2(func(y, bias float64) float64 { return y + bias })(plainProduct(x[0], transposed(x[1])), x[2])
		}, needsFloat, keepsInputs, [][][]int{{{2, 2, 3}, {2, 3}, {2}}, {{2, 0}, {3, 0}, {3}}}, false},
	)
}

// scatterRows pick some elements twice.
func scatterRows() []opRow {
	list := plain{[]int{4}, []float64{1, 0, 1, 1}}
	rows := func(x ten) ten { return list.upload(x.Scope(), dtype.Int64) }
	slices1 := func(f func(x ten, dim int, index, src ten) ten) tensorOp {
		return func(x ...ten) ten { return f(x[0], 1, rows(x[0]), x[1]) }
	}
	elements := func(f func(x ten, dim int, index, src ten) ten) tensorOp {
		return func(x ...ten) ten { return f(x[0], 1, rows(x[0]).View(4, 1).Expand(x[1].Shape()...).Clone(), x[1]) }
	}
	// Indexing the first two dimensions together needs a copy of an operand that is not packed.
	pairs := func(f func(x, values ten, indices ...ten) ten) tensorOp {
		return func(x ...ten) ten {
			n := float64(x[0].Size(0))
			return f(x[0], x[1], tensor.Arange(x[0].Scope(), dtype.Int64, -n, 0, 1).Unsqueeze(1), rows(x[0]))
		}
	}
	combining := func(combine func(old, value float64) float64) reference {
		return func(x ...plain) plain {
			return byIndex(x[0].shape, func(i []int) float64 {
				y := x[0].at(i...)
				for p, row := range list.data {
					y = plainIf(int(row) == i[1], combine(y, x[1].at(i[0], p, i[2])), y)
				}
				return y
			})
		}
	}
	last, sum := combining(func(_, value float64) float64 { return value }), combining(func(old, value float64) float64 { return old + value })
	shapes := [][][]int{{{2, 3, 2}, {2, 4, 2}}, {{2, 3, 40}, {2, 4, 40}}, {{0, 2, 2}, {0, 4, 2}}}
	return []opRow{
		{"Scatter", elements(ten.Scatter), elements(ten.ScatterInPlace), last, givesSame, keepsNothing, shapes, false},
		{"IndexAdd", slices1(ten.IndexAdd), slices1(ten.IndexAddInPlace), sum, givesSame, keepsNothing, shapes, false},
		{"IndexPut", pairs(ten.IndexPut), pairs(ten.IndexPutInPlace), last, givesSame, keepsNothing, shapes, false},
		{"IndexPutAdd", pairs(ten.IndexPutAdd), pairs(ten.IndexPutAddInPlace), sum, givesSame, keepsNothing, shapes, false},
	}
}

// extendingRows lengthen dimension 1, and say which index of it each element of the result comes from.
func extendingRows() []opRow {
	row := func(name string, op func(x ten) ten, length func(n int) int, source func(i, n int) int) opRow {
		return opRow{name, ofOne(op), nil, eachLine(1, func(x []float64) []float64 {
			return byIndex([]int{length(len(x))}, func(i []int) float64 {
				if from := source(i[0], len(x)); from >= 0 && from < len(x) {
					return x[from]
				}
				return 1
			}).data
		}), givesSame, keepsNothing, singles([]int{2, 3, 4}, []int{3, 41, 19}, []int{0, 3, 2}), false}
	}
	padded, doubled := func(n int) int { return n + 3 }, func(n int) int { return 2 * n }
	return []opRow{
		row("Pad", func(x ten) ten { return x.Pad(1, 0, 0, -1, 4) }, padded, func(i, _ int) int { return i + 1 }),
		row("PadReflect", func(x ten) ten { return x.PadReflect(0, 0, 2, 1) }, padded, func(i, n int) int { return min(max(i-2, 2-i), 2*n-i) }),
		row("PadReplicate", func(x ten) ten { return x.PadReplicate(0, 0, 2, 1) }, padded, func(i, n int) int { return min(max(i-2, 0), n-1) }),
		row("PadCircular", func(x ten) ten { return x.PadCircular(0, 0, 2, 1) }, padded, func(i, n int) int { return (i - 2 + n) % n }),
		row("Repeat", func(x ten) ten { return x.Repeat(1, 2, 1) }, doubled, func(i, n int) int { return i % n }),
		row("RepeatInterleave", func(x ten) ten { return x.RepeatInterleave(1, 2) }, doubled, func(i, _ int) int { return i / 2 }),
		row("Unfold", func(x ten) ten { return x.Unfold(1, 2, 1).Transpose(2, 3).Flatten(1, 2) },
			func(n int) int { return 2*n - 2 }, func(i, _ int) int { return i/2 + i%2 }),
	}
}
