package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// floatRange describes a float type: its least positive, least normal and largest numbers, and the error to allow.
type floatRange struct {
	dtype                          dtype.DType
	least, normal, most, tolerance float64
}

var floatRanges = []floatRange{
	{dtype.Float64, 0x1p-1074, 0x1p-1022, math.MaxFloat64, 1e-11},
	{dtype.Float32, 0x1p-149, 0x1p-126, math.MaxFloat32, 1e-4},
	{dtype.BFloat16, 0x1p-133, 0x1p-126, 0x1.fep127, 2e-2},
	{dtype.Float16, 0x1p-24, 0x1p-14, 65504, 4e-3},
}

// magnitudes lie on both sides of where squares, cubes, sums and inverses leave the range.
func (r floatRange) magnitudes() []float64 {
	all := []float64{r.least * 3, r.normal / 64, r.normal * 3, 0.3, 1, 7, 30, 95, r.most / 5, r.most * 0.9, r.most}
	for _, power := range []float64{0.2, 0.35, 0.45, 0.55, 0.8} {
		all = append(all, math.Pow(r.most, power), math.Pow(r.most, -power))
	}
	return all
}

// seeds are the sizes of incoming gradients.
func (r floatRange) seeds() []float64 {
	return []float64{1, math.Pow(r.most, 0.7), math.Pow(r.most, -0.7)}
}

func (r floatRange) fits(x unbounded) bool { return math.Abs(x.float()) < r.most*(1-r.tolerance) }

// agrees reports whether got is want, to within a share of size and some of the least numbers. If want does not fit, anything is.
func (r floatRange) agrees(got float64, want, size unbounded, least float64) bool {
	allowed := size.times(r.tolerance).float() + least*r.least
	return !r.fits(want) || math.Abs(got-want.float()) <= allowed || math.IsInf(allowed, 1)
}

func eachRange(t *testing.T, name string, test func(t *testing.T, s *tensor.Scope, r floatRange)) {
	t.Run(name, func(t *testing.T) {
		tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			for _, r := range floatRanges {
				t.Run(r.dtype.String(), func(t *testing.T) { test(t, s, r) })
			}
		})
	})
}

// trial is one run of an op, forward and backward, with every number as the device held it.
type trial struct {
	in, grads [][]float64
	out, seed []float64
}

func runTrial(t *testing.T, s *tensor.Scope, d dtype.DType, op tensorOp, in [][]float64, seed func(i int) float64, opts ...tensor.BackwardOption) (got trial) {
	tensortest.Must(t, s.Do(func() error {
		var x []ten
		for _, values := range in {
			x = append(x, tensor.FromSlice(s, values).To(d).RequireGrad())
			got.in = append(got.in, tensor.ToSlice[float64](x[len(x)-1]))
		}
		y := op(x...)
		seeds := make([]float64, y.Numel())
		for i := range seeds {
			seeds[i] = seed(i)
		}
		g := tensor.FromSlice(s, seeds).View(y.Shape()...).To(y.DType())
		got.out, got.seed = tensor.ToSlice[float64](y), tensor.ToSlice[float64](g)
		grads, err := tensor.Grad(y, x, append(opts, tensor.Seed(g))...)
		for _, grad := range grads {
			got.grads = append(got.grads, tensor.ToSlice[float64](grad))
		}
		return err
	}))
	return got
}

// rangeRow is a pointwise op with its formula.
type rangeRow struct {
	name string
	op   tensorOp
	want func(a, b exact) exact
	// defined says where the formula holds, if not everywhere.
	defined func(a, b float64) bool
	binary  bool
	// floor is added to the size of a value that is a difference of numbers near 1.
	floor float64
	// byResult means that the derivative is found from the result, and so needs that to be a normal number.
	byResult bool
	// twoSteps means that it multiplies by b what it has found from a, so neither may be at an end of the range.
	twoSteps bool
}

func rangeRows() []rangeRow {
	finite := func(a, b float64) bool { return !math.IsInf(a, 0) && !math.IsInf(b, 0) }
	positive := func(a, _ float64) bool { return a > 0 && finite(a, 0) }
	one := func(name string, op func(ten) ten, defined func(a, b float64) bool, want func(a exact) exact) rangeRow {
		return rangeRow{name: name, op: ofOne(op), want: func(a, _ exact) exact { return want(a) }, defined: defined}
	}
	two := func(name string, op func(x, y ten) ten, defined func(a, b float64) bool, want func(a, b exact) exact) rangeRow {
		return rangeRow{name: name, op: ofTwo(op), want: want, defined: defined, binary: true}
	}
	byResult := func(r rangeRow) rangeRow { r.byResult = true; return r }
	rough := func(r rangeRow) rangeRow { r.floor = 1; return r }
	erf := func(a exact) exact {
		return a.chain(exactly(math.Erf(a.float())).value, a.mul(a).times(-1).exp().times(2/math.SqrtPi).value)
	}
	power := func(a, b exact) exact { return a.log().mul(b).exp() }
	sin := func(a exact) exact { return a.through(math.Sin, math.Cos) }
	cos := func(a exact) exact { return a.through(math.Cos, func(x float64) float64 { return -math.Sin(x) }) }
	expm1 := func(a exact) exact { return a.through(math.Expm1, math.Exp).roughTo(a) }
	within1 := func(a, _ float64) bool { return math.Abs(a) < 1 }
	sloping := func(a exact, f func(float64) float64, slope exact) exact {
		return a.chain(exactly(f(a.float())).value, slope.value)
	}
	silu := func(a exact) exact { return a.mul(a.sigmoid()) }
	rows := []rangeRow{
		one("Square", ten.Square, finite, func(a exact) exact { return a.mul(a) }),
		one("Cube", func(x ten) ten { return x.PowScalar(3) }, finite, func(a exact) exact { return a.mul(a).mul(a) }),
		byResult(one("Exp", ten.Exp, nil, exact.exp)),
		byResult(one("Expm1", ten.Expm1, nil, expm1)),
		one("Log", ten.Log, positive, exact.log),
		one("Log1p", ten.Log1p, positive, exact.log1p),
		one("Log2", ten.Log2, positive, func(a exact) exact { return a.log().times(math.Log2E) }),
		one("Log10", ten.Log10, positive, func(a exact) exact { return a.log().times(math.Log10E) }),
		one("Sqrt", ten.Sqrt, positive, exact.sqrt),
		one("Rsqrt", ten.Rsqrt, positive, func(a exact) exact { return a.sqrt().inverse() }),
		byResult(one("Reciprocal", ten.Reciprocal, func(a, _ float64) bool { return a != 0 }, exact.inverse)),
		one("Sin", ten.Sin, finite, sin),
		one("Cos", ten.Cos, finite, cos),
		one("Tan", ten.Tan, finite, func(a exact) exact { return sin(a).div(cos(a)) }),
		one("Tanh", ten.Tanh, nil, func(a exact) exact {
			return a.through(math.Tanh, func(x float64) float64 { return math.Pow(math.Cosh(x), -2) }).roughTo(a)
		}),
		byResult(one("Sigmoid", ten.Sigmoid, nil, func(a exact) exact { return a.sigmoid().roughTo(a.mul(a.sigmoid().constant())) })),
		one("Sinh", ten.Sinh, func(a, _ float64) bool { return math.Abs(a) < 88 }, func(a exact) exact { return a.through(math.Sinh, math.Cosh) }),
		one("Cosh", ten.Cosh, func(a, _ float64) bool { return math.Abs(a) < 88 }, func(a exact) exact { return a.through(math.Cosh, math.Sinh) }),
		one("Asin", ten.Asin, within1, func(a exact) exact { return sloping(a, math.Asin, a.mul(a).times(-1).plus(1).sqrt().inverse()) }),
		one("Acos", ten.Acos, within1, func(a exact) exact {
			return sloping(a, math.Acos, a.mul(a).times(-1).plus(1).sqrt().inverse().times(-1))
		}),
		one("Atan", ten.Atan, finite, func(a exact) exact { return sloping(a, math.Atan, a.mul(a).plus(1).inverse()) }),
		one("Asinh", ten.Asinh, func(a, b float64) bool { return a != 0 && finite(a, b) }, func(a exact) exact {
			return a.abs().add(a.mul(a).div(a.mul(a).plus(1).sqrt().plus(1))).log1p().times(a.sign())
		}),
		one("Acosh", ten.Acosh, func(a, b float64) bool { return a > 1 && finite(a, b) }, func(a exact) exact { return a.add(a.mul(a).plus(-1).sqrt()).log() }),
		one("Atanh", ten.Atanh, within1, func(a exact) exact { return sloping(a, math.Atanh, a.mul(a).times(-1).plus(1).inverse()) }),
		one("LogSigmoid", ten.LogSigmoid, nil, func(a exact) exact { return a.times(-1).softplus().times(-1) }),
		one("Mish", ten.Mish, func(a, _ float64) bool { return a > -80 && a < 1e30 }, func(a exact) exact {
			return a.mul(a.softplus().through(math.Tanh, func(x float64) float64 { return math.Pow(math.Cosh(x), -2) }))
		}),
		one("Erf", ten.Erf, nil, erf),
		one("SiLU", ten.SiLU, nil, silu),
		rough(one("GELU", ten.GELU, nil, func(a exact) exact { return a.mul(erf(a.times(1 / math.Sqrt2)).plus(1)).times(0.5).roughTo(a) })),
		one("GELUTanh", ten.GELUTanh, nil, func(a exact) exact {
			return a.mul(a.add(a.mul(a).mul(a).times(0.044715)).times(math.Sqrt(8 / math.Pi)).sigmoid())
		}),
		one("Softplus", ten.Softplus, nil, exact.softplus),
		one("LeakyReLU", func(x ten) ten { return x.LeakyReLU(0) }, nil, func(a exact) exact { return a.times(plainBool(a.float() > 0)) }),
		two("Mul", ten.Mul, finite, exact.mul),
		byResult(two("Div", ten.Div, func(a, b float64) bool { return finite(a, 0) && b != 0 }, exact.div)),
		byResult(two("Pow", ten.Pow, func(a, b float64) bool { return positive(a, b) && finite(a, b) }, power)),
		{
			name: "SwiGLU", op: ofTwo(tensor.SwiGLU), binary: true, twoSteps: true,
			want:    func(a, b exact) exact { return silu(a).mul(b) },
			defined: func(a, b float64) bool { return finite(0, b) && (b != 0 || finite(a, 0)) },
		},
	}
	for _, p := range []float64{-2, -1, -0.5, 0x1p-10, 0.5, 1.5, 4} {
		op := func(x ten) ten { return x.PowScalar(p) }
		rows = append(rows, byResult(one(fmt.Sprint("PowScalar_", p), op, positive, func(a exact) exact { return power(a, exactly(p)) })))
	}
	return rows
}

func TestPointwiseOpsOverTheWholeRange(t *testing.T) {
	for _, row := range rangeRows() {
		eachRange(t, row.name, func(t *testing.T, s *tensor.Scope, r floatRange) {
			points := []float64{0}
			for _, m := range append(r.magnitudes(), math.Inf(1)) {
				points = append(points, m, -m)
			}
			in := [][]float64{points}
			if row.binary {
				in = [][]float64{slices.Repeat(points, len(points)), nil}
				for _, b := range points {
					in[1] = append(in[1], slices.Repeat([]float64{b}, len(points))...)
				}
			}
			var trials []trial
			for _, size := range r.seeds() {
				trials = append(trials, runTrial(t, s, r.dtype, row.op, in, func(int) float64 { return size }))
			}
			for i := range in[0] {
				row.check(t, r, trials, i)
			}
		})
	}
}

func (row rangeRow) check(t *testing.T, r floatRange, trials []trial, i int) {
	in := trials[0].in
	a, b := in[0][i], in[len(in)-1][i]
	if row.defined != nil && !row.defined(a, b) {
		return
	}
	if row.twoSteps && (a != 0 && math.Abs(a) < r.normal || math.Abs(b) == r.most) {
		return
	}
	for k, want := range []exact{row.want(exactly(a).varied(), exactly(b)), row.want(exactly(a), exactly(b).varied())}[:len(in)] {
		if got := trials[0].out[i]; !r.agrees(got, want.value, want.abs().plus(row.floor).value, 128) {
			t.Errorf("at %g, %g it is %g, want %g", a, b, got, want.float())
			return
		}
		if row.byResult && (!r.fits(want.value) || want.sign() != 0 && math.Abs(want.float()) < r.normal) {
			continue
		}
		for _, run := range trials {
			g := exactly(run.seed[i]).value
			if got, slope := run.grads[k][i], g.mul(want.slope); !r.agrees(got, slope, g.mul(want.gross), 128*max(1, run.seed[i])) {
				t.Errorf("at %g, %g with a seed of %g, gradient %d is %g, want %g", a, b, run.seed[i], k, got, slope.float())
			}
		}
	}
}

// lineRow is an op on a few short vectors, with its formula.
type lineRow struct {
	name string
	op   tensorOp
	want func(x [][]exact) []exact
	// draw returns sets of operands. If it is nil, there is one operand, from lines.
	draw  func(r floatRange, random *rand.Rand) [][][]float64
	floor float64 // as in rangeRow
	once  bool    // it has no recorded backward
}

const lineLength = 7

// lines returns, at each magnitude, a vector that is spread out, one of a single sign, one
// that is constant, one that is nearly so, and one with a single large element.
func lines(r floatRange, random *rand.Rand) (all [][]float64) {
	for _, m := range r.magnitudes() {
		for _, element := range []func(i int) float64{
			func(i int) float64 { return m * (0.5 + random.Float64()/2) * float64(i%2*2-1) },
			func(int) float64 { return m * random.Float64() },
			func(int) float64 { return -m },
			func(int) float64 { return m * (1 - r.tolerance*random.Float64()) },
			func(i int) float64 { return plainIf(i == 2, m, random.NormFloat64()) },
		} {
			all = append(all, byIndex([]int{lineLength}, func(i []int) float64 { return element(i[0]) }).data)
		}
	}
	return all
}

func alone(vectors [][]float64) (sets [][][]float64) {
	for _, v := range vectors {
		sets = append(sets, [][]float64{v})
	}
	return sets
}

// logits adds masked vectors to lines, and certain ones.
func logits(r floatRange, random *rand.Rand) [][][]float64 {
	all := lines(r, random)
	for _, mask := range []float64{math.Inf(-1), -r.most, max(-1e9, -r.most)} {
		all = append(all, []float64{mask, 1, 2, mask, 0, -1, 3}, []float64{mask, mask, 2, mask, mask, mask, mask}, []float64{1, 2, mask, 0, 0, 1, 2})
	}
	return alone(append(all, slices.Repeat([]float64{max(-1e9, -r.most)}, lineLength),
		[]float64{0, 1, math.Inf(1), 0, 5, 1, 2}, []float64{math.Inf(1), 1, 2, 0, 5, 1, 2}))
}

// withSecond pairs each first operand with every second one that others makes for it.
func withSecond(first [][][]float64, others func(x []float64) [][]float64) (sets [][][]float64) {
	for _, set := range first {
		for _, y := range others(set[0]) {
			sets = append(sets, [][]float64{set[0], y})
		}
	}
	return sets
}

func foldLineRows() []lineRow {
	variance := func(x []exact) exact { return exactDot(exactCentred(x), exactCentred(x)).div(exactly(lineLength - 1)) }
	fold := func(name string, op func(x ten, dims ...int) ten, want func(x []exact) exact) lineRow {
		return lineRow{name: name, op: ofOne(func(x ten) ten { return op(x) }), want: func(x [][]exact) []exact { return []exact{want(x[0])} }}
	}
	logSumExp := fold("LogSumExp", ten.LogSumExp, func(x []exact) exact {
		top := slices.IndexFunc(exactLogSoftmax(x), func(a exact) bool { return a.float() > -3 })
		y := x[top].sub(exactLogSoftmax(x)[top])
		shares := exactDot(exactEach(exactSoftmax(x), func(_ int, p exact) exact { return p.constant() }), x)
		return exact{y.value, shares.slope, shares.gross}
	})
	logSumExp.draw, logSumExp.floor = logits, 1
	return []lineRow{
		fold("Mean", ten.Mean, exactMean), fold("Var", ten.Var, variance),
		fold("Std", ten.Std, func(x []exact) exact { return variance(x).sqrt() }), logSumExp,
		fold("Norm", func(x ten, _ ...int) ten { return x.Norm(2) }, func(x []exact) exact { return exactDot(x, x).sqrt() }),
		{name: "Normalize", op: ofOne(func(x ten) ten { return x.Normalize(0, 2, 0) }), want: func(x [][]exact) []exact {
			length := exactDot(x[0], x[0]).sqrt()
			if length.sign() == 0 {
				return nil
			}
			return exactEach(x[0], func(_ int, a exact) exact { return a.div(length) })
		}},
		{name: "Softmax", op: bound(ten.Softmax, 0), want: func(x [][]exact) []exact { return exactSoftmax(x[0]) }, draw: logits},
		{name: "LogSoftmax", op: bound(ten.LogSoftmax, 0), want: func(x [][]exact) []exact { return exactLogSoftmax(x[0]) }, draw: logits, floor: 1},
	}
}

func normRows() (rows []lineRow) {
	for _, eps := range []float64{0, 1e-60, 1e-5} {
		draw := func(r floatRange, random *rand.Rand) [][][]float64 {
			return withSecond(alone(lines(r, random)), func([]float64) [][]float64 { return [][]float64{{1, 0.5, -2, 1, 1, 0.25, 1.5}} })
		}
		norm := func(x, weight []exact) []exact {
			rms := exactDot(x, x).div(exactly(lineLength)).plus(eps).sqrt()
			if rms.sign() == 0 {
				return nil
			}
			// The gradient of a weight is as accurate as the normalised vector is as a whole.
			return exactEach(x, func(i int, a exact) exact { return a.div(rms).mul(weight[i]).roughTo(weight[i]) })
		}
		rows = append(rows, lineRow{
			name: fmt.Sprint("RMSNorm_", eps), op: func(x ...ten) ten { return x[0].RMSNorm(x[1], eps) },
			want: func(x [][]exact) []exact { return norm(x[0], x[1]) }, draw: draw,
		}, lineRow{
			name: fmt.Sprint("LayerNorm_", eps), op: func(x ...ten) ten { return x[0].LayerNorm(x[1], nil, eps) },
			want: func(x [][]exact) []exact { return norm(exactCentred(x[0]), x[1]) }, draw: draw,
		})
	}
	return rows
}

// classLossRows take the mean over three copies of the logits, of which the last is ignored.
func classLossRows() (rows []lineRow) {
	targets := []int{2, 1, -100}
	for _, c := range []struct {
		smoothing float64
		weights   []float64
	}{
		{0, nil}, {0.125, nil}, {0, []float64{1, 0, 2, 1, 1, 1, 1}}, {0.125, []float64{0, 1, 2, 0, 1, 1, 1}},
		{0, []float64{1, 3e38, 2e38, 1, 1, 1, 1}}, {0, []float64{0, 0x1p-140, 0x1p-141, 0, 0, 0, 0}},
	} {
		weights := c.weights
		if weights == nil {
			weights = slices.Repeat([]float64{1}, lineLength)
		}
		nll := func(logProbs []exact) []exact {
			loss := exactly(0)
			for _, target := range targets[:2] {
				for class, logProb := range logProbs {
					loss = loss.sub(logProb.times(weights[class]).times(plainIf(class == target, 1-c.smoothing, 0) + c.smoothing/lineLength))
				}
			}
			return []exact{loss.div(exactly(weights[targets[0]]).plus(weights[targets[1]]))}
		}
		row := func(name string, loss func(x, target ten, opts ...tensor.LossOption) ten) lineRow {
			return lineRow{
				name: fmt.Sprint(name, "_", c.smoothing, c.weights), draw: logits, floor: 1, once: name == "LinearCrossEntropy",
				want: func(x [][]exact) []exact { return nll(exactLogSoftmax(x[0])) },
				op: ofOne(func(x ten) ten {
					opts := []tensor.LossOption{tensor.LabelSmoothing(c.smoothing)}
					if c.weights != nil {
						opts = append(opts, tensor.ClassWeights(tensor.FromSlice(x.Scope(), c.weights)))
					}
					return loss(x.Expand(len(targets), lineLength), tensor.FromSlice(x.Scope(), targets), opts...)
				}),
			}
		}
		rows = append(rows, row("CrossEntropy", tensor.CrossEntropy), row("LinearCrossEntropy", func(x, target ten, opts ...tensor.LossOption) ten {
			s, d := x.Scope(), x.DType()
			return tensor.LinearCrossEntropy(tensor.Ones(s, d, len(targets), 1), tensor.Zeros(s, d, lineLength, 1), x.Select(0, 0), target, opts...)
		}))
		if plain := row("NLLLoss", tensor.NLLLoss); c.smoothing == 0 {
			plain.want = func(x [][]exact) []exact { return nll(x[0]) }
			plain.draw = func(r floatRange, random *rand.Rand) [][][]float64 {
				return slices.DeleteFunc(logits(r, random), func(x [][]float64) bool { return x[0][1] > 0 != (x[0][2] > 0) })
			}
			rows = append(rows, plain)
		}
	}
	return rows
}

func pointwiseLossRows() []lineRow {
	against := func(r floatRange, random *rand.Rand) [][][]float64 {
		return withSecond(alone(lines(r, random)), func(x []float64) [][]float64 {
			return [][]float64{make([]float64, lineLength), mapped(x, func(a float64) float64 { return -a })}
		})
	}
	row := func(name string, op func(x, y ten, opts ...tensor.LossOption) ten, term func(x, y exact) exact) lineRow {
		return lineRow{name: name, op: func(x ...ten) ten { return op(x[0], x[1]) }, draw: against, want: func(x [][]exact) []exact {
			return []exact{exactMean(exactEach(x[0], func(i int, a exact) exact { return term(a, x[1][i]) }))}
		}}
	}
	huber := func(delta float64) lineRow {
		op := func(x, y ten, _ ...tensor.LossOption) ten { return tensor.HuberLoss(x, y, delta) }
		return row(fmt.Sprint("HuberLoss_", delta), op, func(x, y exact) exact {
			d := x.sub(y).abs()
			if d.float() <= delta {
				return d.mul(d).times(0.5)
			}
			return d.plus(-delta / 2).times(delta)
		})
	}
	binary := row("BinaryCrossEntropyWithLogits", tensor.BinaryCrossEntropyWithLogits, func(x, y exact) exact {
		return y.mul(x.times(-1).softplus()).add(y.times(-1).plus(1).mul(x.softplus()))
	})
	binary.draw = func(r floatRange, random *rand.Rand) [][][]float64 {
		return withSecond(logits(r, random), func([]float64) [][]float64 { return [][]float64{{0, 0, 1, 0, 0.25, 1, 0}} })
	}
	return []lineRow{
		row("MSELoss", tensor.MSELoss, func(x, y exact) exact { return x.sub(y).mul(x.sub(y)) }),
		row("L1Loss", tensor.L1Loss, func(x, y exact) exact { return x.sub(y).abs() }),
		huber(0.25), huber(0x1p100), huber(0x1p200), binary,
	}
}

func TestReductionsNormsAndLossesOverTheWholeRange(t *testing.T) {
	for _, row := range slices.Concat(foldLineRows(), normRows(), classLossRows(), pointwiseLossRows()) {
		eachRange(t, row.name, func(t *testing.T, s *tensor.Scope, r floatRange) {
			random := rand.New(rand.NewPCG(1, 2))
			sets := alone(lines(r, random))
			if row.draw != nil {
				sets = row.draw(r, random)
			}
			for i, in := range sets {
				if !testenv.Thorough() && i%11 != int(r.dtype) {
					continue
				}
				var trials []trial
				for _, size := range r.seeds() {
					seed := func(int) float64 { return size * (2*random.Float64() - 1) }
					if trials = append(trials, runTrial(t, s, r.dtype, row.op, in, seed)); !row.once {
						trials = append(trials, runTrial(t, s, r.dtype, row.op, in, seed, tensor.CreateGraph()))
					}
				}
				row.check(t, r, trials)
			}
		})
	}
}

func (row lineRow) check(t *testing.T, r floatRange, trials []trial) {
	in := trials[0].in
	x := make([][]exact, len(in))
	for k, values := range in {
		for _, v := range values {
			x[k] = append(x[k], exactly(v))
		}
	}
	want := row.want(x)
	if want == nil {
		return
	}
	size := exactMean(exactEach(want, func(_ int, a exact) exact { return a.abs() }))
	for i, y := range want {
		if row.floor > 0 {
			size = y.abs().plus(row.floor)
		}
		if got := trials[0].out[i]; !r.agrees(got, y.value, size.value.add(y.value.abs()), 64) {
			t.Errorf("on %g element %d is %g, want %g", in, i, got, y.float())
			return
		}
	}
	for k := range x {
		for i, a := range x[k] {
			x[k][i] = a.varied()
			want := row.want(x)
			x[k][i] = a
			for n, run := range trials {
				total, largest := exactly(0), 1.0
				for j, g := range run.seed {
					total, largest = total.add(want[j].times(g)), max(largest, math.Abs(g))
				}
				// The terms of a sum must fit too, and for a mean that is before they are divided.
				if got := run.grads[k][i]; r.fits(total.gross.times(16)) && !r.agrees(got, total.slope, total.gross, 16*largest) {
					t.Errorf("on %g in trial %d, element %d of gradient %d is %g, want %g", in, n, i, k, got, total.slope.float())
					return
				}
			}
		}
	}
}
