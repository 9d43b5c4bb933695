package proof

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// These are ops that arrange, pick or reduce elements, and losses. Each is set up to keep the shape.

var eachTerm = tensor.Reduce(tensor.ReduceNone)

// acrossRow is an op that reduces each row of two matrices, with its result repeated along the row.
func acrossRow(name string, run func(a, b *T) *T, model func(a, b []*number) *number) op {
	return ofMatrices(name, func(a, b *T) *T {
		columns := a.Size(1)
		return run(a, b).Unsqueeze(1).Repeat(1, columns)
	}, func(a, b matrix, i, _ int) *number { return copyOf(model(a[i], b[i])) })
}

// shifted is an op that adds a column at the start and drops the last.
func shifted(name string, pad func(a *T, widths ...int) *T, source func(columns int) int) op {
	return ofMatrix(name, func(a *T) *T { return pad(a, 1, -1) }, func(a matrix, i, j int) *number {
		switch {
		case len(a[i]) < 2:
			return unfit()
		case j == 0:
			return copyOf(a[i][source(len(a[i]))])
		}
		return copyOf(a[i][j-1])
	})
}

var everydayMakers = []op{
	ofMatrix("Roll", func(a *T) *T { return a.Roll(1, 1) }, func(a matrix, i, j int) *number { return copyOf(a[i][(j+len(a[i])-1)%len(a[i])]) }),
	ofMatrix("Pad and Unfold", func(a *T) *T { return a.Pad(0, 1, 0).Unfold(1, 2, 1).Sum(2) },
		func(a matrix, i, j int) *number { return add(a.at(i, j-1), a[i][j]) }),
	ofMatrix("Repeat", func(a *T) *T {
		columns := a.Size(1)
		return a.Repeat(1, 2).RepeatInterleave(1, 2).Narrow(1, 1, columns).Clone()
	}, func(a matrix, i, j int) *number { return copyOf(a[i][(j+1)/2%len(a[i])]) }),
	ofMatrices("Einsum", func(a, b *T) *T { return tensor.Einsum("ik,lk,lj->ij", a, b, a) }, func(a, b matrix, i, j int) *number {
		return dot(each(b, func(row []*number) *number { return dot(a[i], row) }), a.column(j))
	}),
	ofMatrix("Index", func(a *T) *T { return a.Index(countDown(a, 0)) }, func(a matrix, i, j int) *number { return copyOf(a[len(a)-1-i][j]) }),
	// The derivatives of the next three read their results, which the copies hide from Grad.
	ofMatrix("CumProd", func(a *T) *T { return a.CumProd(1).Clone() }, func(a matrix, i, j int) *number {
		product := one()
		for _, n := range a[i][:j+1] {
			product = mul(product, n)
		}
		return product
	}),
	ofMatrix("Normalize", func(a *T) *T { return a.Normalize(1, 2, 1e-12).Clone() }, func(a matrix, i, j int) *number {
		if dot(a[i], a[i]).value < 0.1 {
			return unfit()
		}
		return mul(a[i][j], pow(dot(a[i], a[i]), -0.5))
	}),
	{name: "LogAddExp", run: func(a, b *T) *T { return a.LogAddExp(b).Clone() }, model: func(a, b *number) *number { return copyOf(log(add(exp(a), exp(b)))) }},
	{name: "GLU", run: func(a, b *T) *T { return tensor.Stack(-1, a, b.Expand(a.Shape()...)).GLU(-1).Squeeze(-1) }, model: func(a, b *number) *number { return mul(a, sigmoid(b)) }},
	shifted("PadReflect", (*T).PadReflect, func(int) int { return 1 }),
	shifted("PadReplicate", (*T).PadReplicate, func(int) int { return 0 }),
	shifted("PadCircular", (*T).PadCircular, func(columns int) int { return columns - 2 }),
	ofMatrix("Flip", func(a *T) *T { return a.Flip(0, 1) }, func(a matrix, i, j int) *number { return copyOf(a[len(a)-1-i][len(a[i])-1-j]) }),
	ofMatrix("RepeatInterleaveBy", func(a *T) *T {
		columns := a.Size(1)
		return a.RepeatInterleaveBy(1, tensor.FromSlice(a.Scope(), []int{2})).Narrow(1, 0, columns).Clone()
	}, func(a matrix, i, j int) *number { return copyOf(a[i][j/2]) }),
	ofMatrices("Outer", func(a, b *T) *T { return a.Select(1, 0).Outer(b.Select(0, -1)) },
		func(a, b matrix, i, j int) *number { return mul(a[i][0], b[len(b)-1][j]) }),
	ofMatrices("MaskedSelect and IndexPut", func(a, b *T) *T { return a.IndexPut(b.MaskedSelect(onDiagonal(a)), onDiagonal(a)) }, diagonalReplaced),
	ofMatrices("ScatterAdd", func(a, b *T) *T { return a.ScatterAdd(1, inPairs(a), b) }, pairsAdded),
	ofMatrix("BinCount", func(a *T) *T { return inPairs(a).Select(0, 0).BinCount(a.Select(0, 0), a.Size(1)).Repeat(a.Size(0), 1) },
		func(a matrix, _, j int) *number { return add(a.at(0, 2*j), a.at(0, 2*j+1)) }),
	acrossRow("Prod", func(a, _ *T) *T { return a.Prod(1) }, func(a, _ []*number) *number {
		product := one()
		for _, n := range a {
			product = mul(product, n)
		}
		return product
	}).asUnary(),
	acrossRow("Norm", func(a, _ *T) *T { return a.Norm(2, 1) }, func(a, _ []*number) *number { return length(a) }).asUnary(),
	acrossRow("CosineSimilarity", func(a, b *T) *T { return a.CosineSimilarity(1, b, 1e-8) }, func(a, b []*number) *number {
		if math.IsInf(length(a).value+length(b).value, 0) {
			return unfit()
		}
		return mul(dot(a, b), pow(mul(length(a), length(b)), -1))
	}),
	acrossRow("CrossEntropy of classes", func(a, _ *T) *T {
		return tensor.CrossEntropy(a, tensor.Zeros(a.Scope(), dtype.Int64, a.Size(0)), eachTerm)
	}, func(a, _ []*number) *number { return sub(logSumExp(a), a[0]) }).asUnary(),
	acrossRow("CrossEntropy of probabilities", func(a, b *T) *T { return tensor.CrossEntropy(a, b, eachTerm) },
		func(a, b []*number) *number { return sub(mul(logSumExp(a), total(b...)), dot(a, b)) }),
	{name: "KLDiv", run: func(a, b *T) *T { return tensor.KLDiv(a, b, eachTerm, tensor.LogTarget()) }, model: func(a, b *number) *number { return mul(exp(b), sub(b, a)) }},
	{name: "SmoothL1Loss", run: func(a, b *T) *T { return tensor.SmoothL1Loss(a, b, 1, eachTerm) }, model: func(a, b *number) *number {
		d := sub(a, b)
		return pieces(d, -1, sub(scale(d, -1), constant(0.5)), pieces(d, 1, scale(mul(d, d), 0.5), sub(d, constant(0.5))))
	}},
}

// asUnary marks an op that has no use for its second operand.
func (o op) asUnary() op {
	o.unary = true
	return o
}

// pieces is a function of a that bends at a point.
func pieces(a *number, bend float64, below, above *number) *number {
	switch {
	case math.Abs(a.value-bend) < 1e-6:
		return unfit()
	case a.value < bend:
		return below
	}
	return above
}

func length(row []*number) *number {
	if dot(row, row).value < 0.1 {
		return unfit()
	}
	return pow(dot(row, row), 0.5)
}

func logSumExp(row []*number) *number { return log(total(each(row, exp)...)) }

func atan2(y, x *number) *number {
	if y.value*y.value < 0.01 { // near the origin or the cut
		return unfit()
	}
	slope := func(n *number, sign float64) func() *number {
		return func() *number { return scale(mul(n, pow(add(mul(x, x), mul(y, y)), -1)), sign) }
	}
	return &number{math.Atan2(y.value, x.value), []term{{y, slope(x, 1)}, {x, slope(y, -1)}}}
}

func onDiagonal(a *T) *T {
	return tensor.Ones(a.Scope(), dtype.Bool, a.Shape()...).Tril(0).Triu(0)
}

func diagonalReplaced(a, b matrix, i, j int) *number {
	if i == j {
		return copyOf(b[i][j])
	}
	return copyOf(a[i][j])
}

// inPairs returns indices that pick each of the first columns twice.
func inPairs(a *T) *T {
	return tensor.Arange(a.Scope(), dtype.Int64, 0, float64(a.Size(1)), 1).FloorDivScalar(2).Expand(a.Shape()...)
}

func pairsAdded(a, b matrix, i, j int) *number { return total(a[i][j], b.at(i, 2*j), b.at(i, 2*j+1)) }

func log(a *number) *number {
	return &number{math.Log(a.value), []term{{a, func() *number { return pow(a, -1) }}}}
}

// countDown returns the indices of a dimension, from the last to the first.
func countDown(a *T, dim int) *T {
	return tensor.Arange(a.Scope(), dtype.Int64, float64(a.Size(dim)-1), -1, -1)
}

func relu(a *number) *number { return pieces(a, 0, scale(a, 0), copyOf(a)) }

// The source of each of the first three has its rows or columns in the opposite order to the destination's.
var everydayWriters = []op{
	ofMatrices("IndexAddInPlace", func(a, b *T) *T { return a.IndexAddInPlace(1, countDown(a, 1), b) },
		func(a, b matrix, i, j int) *number { return add(a[i][j], b[i][len(b[i])-1-j]) }),
	ofMatrices("ScatterInPlace", func(a, b *T) *T { return a.ScatterInPlace(1, countDown(a, 1).Expand(a.Shape()...), b) },
		func(_, b matrix, i, j int) *number { return copyOf(b[i][len(b[i])-1-j]) }),
	ofMatrices("IndexPutInPlace", func(a, b *T) *T { return a.IndexPutInPlace(b, countDown(a, 0)) },
		func(_, b matrix, i, j int) *number { return copyOf(b[len(b)-1-i][j]) }),
	{name: "LerpScalarInPlace", run: func(a, b *T) *T { return a.LerpScalarInPlace(b, 0.25) }, model: func(a, b *number) *number { return add(scale(a, 0.75), scale(b, 0.25)) }},
	unary("ReLUInPlace", (*T).ReLUInPlace, relu),
	unary("MishInPlace", (*T).MishInPlace, func(a *number) *number { return mul(a, tanh(log(add(one(), exp(a))))) }),
	ofMatrices("ScatterInPlace with repeats", func(a, b *T) *T { return a.ScatterInPlace(1, inPairs(a), b) }, func(a, b matrix, i, j int) *number {
		if 2*j >= len(b[i]) {
			return copyOf(a[i][j])
		}
		return copyOf(b[i][min(2*j+1, len(b[i])-1)])
	}),
	ofMatrices("IndexPutAddInPlace", func(a, b *T) *T { return a.IndexPutAddInPlace(b, nil, inPairs(a).Select(0, 0)) }, pairsAdded),
	ofMatrices("IndexPutInPlace by a mask", func(a, b *T) *T { return a.IndexPutInPlace(b.Diagonal(0, 1, 0), onDiagonal(a)) }, diagonalReplaced),
	{name: "Atan2InPlace", run: (*T).Atan2InPlace, model: atan2},
	unary("NaNToNumInPlace", func(a *T) *T { return a.NaNToNumInPlace(0, 1, -1) }, copyOf),
	unary("SinhInPlace", (*T).SinhInPlace, func(a *number) *number { return scale(sub(exp(a), exp(scale(a, -1))), 0.5) }),
	unary("AsinhInPlace", (*T).AsinhInPlace, func(a *number) *number { return log(add(a, pow(add(mul(a, a), one()), 0.5))) }),
	unary("LogSigmoidInPlace", (*T).LogSigmoidInPlace, func(a *number) *number { return log(sigmoid(a)) }),
	unary("ELUInPlace", func(a *T) *T { return a.ELUInPlace(1) }, func(a *number) *number { return pieces(a, 0, sub(exp(a), one()), copyOf(a)) }),
	unary("HardswishInPlace", (*T).HardswishInPlace, func(a *number) *number {
		return pieces(a, -3, scale(a, 0), pieces(a, 3, scale(mul(a, add(a, constant(3))), 1.0/6), copyOf(a)))
	}),
}
