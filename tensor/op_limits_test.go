package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// gradientsOf returns y, and the gradients of a sum of it in which each element has its own weight.
func gradientsOf(t *testing.T, y ten, x ...ten) []ten {
	weights := tensor.Linspace(y.Scope(), dtype.Float32, -1, 2, y.Numel()).To(dtype.BFloat16).To(y.DType())
	grads, err := tensor.Grad(y, x, tensor.Seed(weights.View(y.Shape()...)))
	tensortest.Must(t, err)
	return append([]ten{y}, grads...)
}

func TestOpsAtTheirLimits(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		inf, nan := math.Inf(1), math.NaN()
		of := func(x ...float64) ten { return tensor.FromSlice(s, x).To(dtype.Float32) }
		gradient := func(x ten, f func(x ten) ten, opts ...tensor.BackwardOption) ten {
			grads, err := tensor.Grad(f(x.RequireGrad()).Sum(), []ten{x}, opts...)
			tensortest.Must(t, err)
			return grads[0]
		}
		twice := func(x ten) ten { return x.View(2, 2).LogSumExp(1).LogSumExp() }
		secondRow := func(f func(x ten, dim int) ten) func(x ten) ten {
			return func(x ten) ten { return f(x.View(2, 2), 1).Select(0, 1).Select(0, 0) }
		}
		losses := func(x ten, _ int) ten {
			return tensor.CrossEntropy(x, tensor.FromSlice(s, []int{0, 0}), tensor.Reduce(tensor.ReduceNone)).View(2, 1)
		}
		first := tensor.FromSlice(s, []int{0})
		unweighted := func(x ten) ten { return tensor.CrossEntropy(x.View(1, 2), first, tensor.ClassWeights(of(0, 1))) }
		lateMask := tensor.Cat(0, tensor.Full(s, dtype.Float32, -inf, 20_000), of(0, 0)).View(1, -1)
		for name, c := range map[string]struct {
			got  ten
			want []float64
		}{
			"LogSumExp behind an empty row":   {gradient(of(-inf, -inf, 0, 1), twice), []float64{0, 0, 0.2689414, 0.7310586}},
			"the same, recorded":              {gradient(of(-inf, -inf, 0, 1), twice, tensor.CreateGraph()), []float64{0, 0, 0.2689414, 0.7310586}},
			"LogSumExp of a finite mask":      {gradient(of(-1e9, -1e9, -1e9, -1e9), twice), []float64{0.25, 0.25, 0.25, 0.25}},
			"Std of a constant":               {gradient(of(0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1), func(x ten) ten { return x.Std() }), make([]float64, 7)},
			"LayerNorm of a constant":         {tensor.Full(s, dtype.Float32, 1.1e10, 7).LayerNorm(nil, nil, 1e-5), make([]float64, 7)},
			"a certain answer that is right":  {tensor.BinaryCrossEntropyWithLogits(of(inf, -inf), of(1, 0)), []float64{0}},
			"Softmax of an empty row":         {of(-inf, -inf).Softmax(0), []float64{nan, nan}},
			"Softmax behind an unused one":    {gradient(of(-inf, -inf, 0, 0), secondRow(ten.Softmax)), []float64{0, 0, 0.25, -0.25}},
			"LogSoftmax behind one":           {gradient(of(-inf, -inf, 0, 0), secondRow(ten.LogSoftmax)), []float64{0, 0, 0.5, -0.5}},
			"LogSoftmax behind one, recorded": {gradient(of(-inf, -inf, 0, 0), secondRow(ten.LogSoftmax), tensor.CreateGraph()), []float64{0, 0, 0.5, -0.5}},
			"CrossEntropy behind one":         {gradient(of(-inf, -inf, 0, 0), secondRow(losses)), []float64{0, 0, -0.5, 0.5}},
			"Softmax behind a used one":       {gradient(of(0, 0, -inf, -inf), secondRow(ten.Softmax)), []float64{0, 0, nan, nan}},
			"an empty row of no weight":       {unweighted(of(-inf, -inf)), []float64{0}},
			"its gradient":                    {gradient(of(-inf, -inf), unweighted), []float64{0, 0}},
			"CrossEntropy of the impossible":  {tensor.CrossEntropy(of(0, inf).View(1, 2), first), []float64{inf}},
			"CrossEntropy of NaN":             {tensor.CrossEntropy(of(inf, nan).View(1, 2), first), []float64{nan}},
			"CrossEntropy after a long mask":  {tensor.CrossEntropy(lateMask, first.AddScalar(20_000)), []float64{math.Ln2}},
			"Dropout of a mask":               {of(-inf, inf).Dropout(0.999999, tensor.NewGenerator(1)), []float64{0, 0}},
			"Pow by an infinite exponent":     {gradient(of(0.5, 2), func(x ten) ten { return x.Pow(of(inf, -inf)) }), []float64{0, 0}},
			"Pow of an infinite base":         {gradient(of(-1), of(inf).Pow), []float64{0}},
			"Linspace of the whole range":     {tensor.Linspace(s, dtype.Float64, -1.5e308, 1.5e308, 3), []float64{-1.5e308, 0, 1.5e308}},
			"Linspace of its ends":            {tensor.Linspace(s, dtype.Float64, -1.5e308, 1.5e308, 2), []float64{-1.5e308, 1.5e308}},
		} {
			t.Run(name, func(t *testing.T) { tensortest.Values(t, name, c.got, c.want, 1e-6) })
		}
	})
}

// Long rows and columns take other paths than the short ones of the sweep. A power of 2 on the input must come out unchanged.
func TestLongReductionsScaleWithTheirInput(t *testing.T) {
	for name, c := range map[string]struct {
		op     func(x ten) ten
		degree int
	}{
		"Mean":      {func(x ten) ten { return x.Mean() }, 1},
		"Mean down": {func(x ten) ten { return x.View(-1, 16).Mean(0) }, 1},
		"Std":       {func(x ten) ten { return x.Std() }, 1},
		"Std down":  {func(x ten) ten { return x.View(-1, 16).Std(0) }, 1},
		"L1Loss":    {func(x ten) ten { return tensor.L1Loss(x, tensor.ZerosLike(x)) }, 1},
		"RMSNorm":   {func(x ten) ten { return x.View(4, -1).RMSNorm(nil, 0) }, 0},
		"LayerNorm": {func(x ten) ten { return x.View(4, -1).LayerNorm(nil, nil, 0) }, 0},
	} {
		eachRange(t, name, func(t *testing.T, s *tensor.Scope, r floatRange) {
			x := tensor.Rand(s, tensor.NewGenerator(1), r.dtype, 40_000).AddScalar(1)
			want := gradientsOf(t, c.op(x.RequireGrad()), x)
			_, top := math.Frexp(r.most)
			for _, exponent := range []int{top - 2, top * 5 / 8, -top * 5 / 8} {
				far := x.Detach().MulScalar(math.Ldexp(1, exponent)).RequireGrad()
				got := gradientsOf(t, c.op(far), far)
				for i := range got {
					back := math.Ldexp(1, (i-c.degree)*exponent)
					tensortest.Same(t, fmt.Sprint("result ", i, " at 2^", exponent), got[i].To(dtype.Float64).MulScalar(back), want[i], r.tolerance)
				}
			}
		})
	}
}

func TestAFloat64MeanMakesNoCopyOfItsInput(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Full(s, dtype.Float64, 0x1p1023, 256, 256)
		before := s.Stats().InUseBytes
		for _, dims := range [][]int{nil, {0}, {1}} {
			tensortest.Equal(t, "the mean", tensor.Item[float64](x.Mean(dims...).Max()), 0x1p1023)
		}
		if grown := s.Stats().PeakBytes - before; grown > before/4 {
			t.Errorf("the means of %d bytes took %d", before, grown)
		}
	})
}

// The last element of each key adds one large number to every score of a query, which changes none of its weights.
// The others are whole numbers of a size at which the scores stay exact.
func TestAttentionWithLargeScores(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, c := range []struct {
			dtype        dtype.DType
			offset, unit float64
		}{{dtype.Float32, -0x1p20, 1}, {dtype.Float32, 0x1p30, 0}, {dtype.BFloat16, -0x1p30, 0}, {dtype.Float64, 0x1p50, 1}} {
			for _, queries := range []int{1, 70} {
				random := rand.New(rand.NewPCG(1, 2))
				normal := func(shape ...int) ten { return tensortest.Normal(s, random, c.dtype, shape...) }
				q, k, v := normal(1, 2, queries, 31).Round().MulScalar(c.unit), normal(1, 1, 200, 31).Round(), normal(1, 1, 200, 16)
				run := func(offset float64) []ten {
					q, k, v := q.Clone().RequireGrad(), k.Clone().RequireGrad(), v.Clone().RequireGrad()
					longQ := tensor.Cat(3, q, tensor.Ones(s, c.dtype, 1, 2, queries, 1))
					longK := tensor.Cat(3, k, tensor.Full(s, c.dtype, offset, 1, 1, 200, 1))
					return gradientsOf(t, tensor.Attention(longQ, longK, v, tensor.Causal(), tensor.Scale(0.25)), q, k, v)
				}
				want := run(0)
				for i, got := range run(c.offset) {
					tensortest.Same(t, fmt.Sprint("result ", i, " of ", c, queries), got, want[i], tensortest.Tolerance(c.dtype))
				}
			}
		}
	})
}

// Each query gives all its weight to one key, however the scores are rounded.
func TestAttentionThatIsCertain(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, queries := range []int{1, 70} {
			random := rand.New(rand.NewPCG(3, 4))
			normal := func(rows int, size float64) ten {
				return tensortest.Normal(s, random, dtype.Float32, 1, 1, rows, 40).MulScalar(size)
			}
			x := []ten{normal(queries, 1e9), normal(200, 1e9), normal(200, 1)}
			wide := applyToAll(x, func(x ten) ten { return x.To(dtype.Float64).RequireGrad() })
			want := gradientsOf(t, wide[0].MatMul(wide[1].Transpose(2, 3)).Softmax(3).MatMul(wide[2]), wide...)
			x = applyToAll(x, ten.RequireGrad)
			for i, got := range gradientsOf(t, tensor.Attention(x[0], x[1], x[2]), x...) {
				tensortest.Same(t, fmt.Sprint("result ", i, " of ", queries, " queries"), got, want[i], 1e-5)
			}
		}
	})
}

func TestAttentionOfLargeValues(t *testing.T) {
	eachRange(t, "mean", func(t *testing.T, s *tensor.Scope, r floatRange) {
		for _, queries := range []int{1, 70} {
			q, k := tensor.Zeros(s, r.dtype, 1, 1, queries, 32), tensor.Zeros(s, r.dtype, 1, 1, 300, 32)
			out := tensor.Attention(q, k, tensor.Full(s, r.dtype, r.most/2, 1, 1, 300, 1))
			tensortest.Values(t, fmt.Sprint(queries, " queries"), out, slices.Repeat([]float64{r.most / 2}, queries), r.tolerance)
		}
	})
}

// Pow has the longest derivative in the table.
func TestTheLongestFusedFunctionHasABackward(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, y := tensortest.Leaf(s, 1), tensortest.Leaf(s, 1)
		tensortest.Must(t, tensor.Fuse(func(x ...ten) ten {
			for range 256 {
				x[0] = x[0].Pow(x[1])
			}
			return x[0]
		})(x, y).Sum().Backward())
		tensortest.Near(t, "the gradient", x.Grad(), 1)
	})
}
