package tensor_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// These are the cases that PyTorch's samples lack. See conformance/opinfo for the rest.

func wantInts(t *testing.T, what string, got ten, want ...int64) {
	t.Helper()
	if values := tensor.ToSlice[int64](got); !slices.Equal(values, want) {
		t.Errorf("%s is %v, want %v", what, values, want)
	}
}

func TestCastsToIntegersSaturate(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, from := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16} {
			x := tt.Vector(s, math.Inf(1), math.Inf(-1), math.NaN(), 1e30, -1e30, 0x1p32, 256, -2.5).To(from)
			for to, want := range map[dtype.DType][]int64{
				dtype.Int64: {math.MaxInt64, math.MinInt64, 0, math.MaxInt64, math.MinInt64, 1 << 32, 256, -2},
				dtype.Int32: {math.MaxInt32, math.MinInt32, 0, math.MaxInt32, math.MinInt32, math.MaxInt32, 256, -2},
				dtype.Uint8: {255, 0, 0, 255, 0, 255, 255, 0},
			} {
				what := fmt.Sprint(from, " to ", to)
				wantInts(t, what, x.To(to), want...)
				wantInts(t, what+", fused", tensor.Fuse(func(x ...ten) ten { return x[0].To(to).To(dtype.Int64) })(x), want...)
				wantInts(t, what+", by Full", tensor.Full(s, to, math.Inf(1)), want[0])
			}
		}
		wantInts(t, "a wider integer", tensor.FromSlice(s, []int{257, -1}).To(dtype.Uint8), 1, 255)
	})
}

func TestBitwiseOpsKeepEveryBit(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, counts := tensor.FromSlice(s, []int64{-1, 1<<62 + 1, -8, 5}), tensor.FromSlice(s, []int64{63, 1, 64, -1})
		wantInts(t, "and", x.BitwiseAndScalar(math.MaxInt64), math.MaxInt64, 1<<62+1, math.MaxInt64-7, 5)
		wantInts(t, "or and xor", x.BitwiseOrScalar(2).BitwiseXorScalar(1<<62+1), ^(1<<62 + 1), 2, -6^(1<<62+1), 1<<62+6)
		wantInts(t, "left", x.BitwiseLeftShift(counts), math.MinInt64, math.MinInt64+2, 0, 0)
		wantInts(t, "right", x.Clone().BitwiseRightShiftInPlace(counts), -1, 1<<61, -1, 0)
		nibbles := tensor.Fuse(func(x ...ten) ten { return x[0].BitwiseNot().BitwiseLeftShiftScalar(4).BitwiseRightShiftScalar(4) })
		wantInts(t, "fused on bytes", nibbles(tensor.FromSlice(s, []uint8{0x1e, 0xf0})), 1, 15)
	})
}

func TestSearchesAcrossRunsAndNaN(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Zeros(s, dtype.Float32, 3, 5000)
		rows, columns := tensor.FromSlice(s, []int{0, 0, 0, 1, -1}), tensor.FromSlice(s, []int{0, 4095, 4096, 3192, -1})
		x.IndexPutInPlace(tensor.FromSlice(s, []float32{1, 2, 3, float32(math.NaN()), 5}), rows, columns)
		wantInts(t, "NonZero", x.NonZero(), 0, 0, 0, 4095, 0, 4096, 1, 3192, 2, 4999)
		tt.Near(t, "MaskedSelect of a transpose", x.T().MaskedSelect(x.T().GtScalar(0)), 1, 2, 3, 5)

		sorted, values := tt.Vector(s, 1, 2, 2, math.Inf(1), math.NaN()), tt.Vector(s, 0, 2, 3, math.Inf(1), math.NaN())
		wantInts(t, "the left side", sorted.SearchSorted(values, tensor.Left), 0, 1, 3, 3, 4)
		wantInts(t, "the right side", sorted.SearchSorted(values, tensor.Right), 0, 3, 3, 4, 5)
	})
}

func TestRunningProductsOfManyLines(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Rand(s, tensor.NewGenerator(1), dtype.Float64, 2, 17, 19).AddScalar(0.5).RequireGrad()
		for dim := range 3 {
			got, want := x.CumProd(dim), x.Log().CumSum(dim).Exp()
			tt.Near(t, fmt.Sprint("along ", dim), got, tensor.ToSlice[float64](want)...)
			slope := func(y ten) ten { return testenv.Must(tensor.Grad(y.Sum(), []ten{x}))[0] }
			tt.Near(t, fmt.Sprint("the gradient along ", dim), slope(got), tensor.ToSlice[float64](slope(want))...)
		}
	})
}

func TestTheLastOfManyPicksWins(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const lines, picks = 17, 300
		for _, size := range []int{7, 400, 3000} {
			index := tensor.RandInt(s, tensor.NewGenerator(2), dtype.Int64, 0, int64(size), lines, picks)
			want := make([]int64, lines*size)
			for i, at := range tensor.ToSlice[int](index) {
				want[i/picks*size+at] = int64(i + 1)
			}
			zeros, src := tensor.Zeros(s, dtype.Int64, lines, size), tensor.Arange(s, dtype.Int64, 1, lines*picks+1, 1).View(lines, picks)
			wantInts(t, "along the rows", zeros.Scatter(1, index, src), want...)
			wantInts(t, "down the columns", zeros.T().Scatter(0, index.T().Contiguous(), src.T()).T(), want...)
		}
	})
}

func TestMultinomialFollowsItsWeights(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const draws = 4000
		g, weights := tensor.NewGenerator(1), tt.Vector(s, 0, 1, 3, 0, 6, 0).MulScalar(2e307)
		shares := func(what string, picks ten, want ...float64) {
			counts := picks.BinCount(nil, 6)
			tt.Values(t, what, counts.DivScalar(draws), want, 0.02)
			wantInts(t, what+" of no weight", counts.MaskedSelect(weights.EqScalar(0)), 0, 0, 0)
		}
		shares("independent draws", weights.MultinomialWithReplacement(draws, g), 0, 0.1, 0.3, 0, 0.6, 0)
		picks := weights.Expand(draws, 6).Multinomial(3, g)
		shares("first draws", picks.Select(1, 0), 0, 0.1, 0.3, 0, 0.6, 0)
		shares("second draws", picks.Select(1, 1), 0, 0.3/7+0.6/4, 0.3/9+1.8/4, 0, 0.6/9+1.8/7, 0)
		shares("all draws", picks.Reshape(-1), 0, 1, 1, 0, 1, 0)
	})
}

func TestDerivativesAreFiniteAtZero(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for name, f := range map[string]func(x ten) ten{
			"Norm":             func(x ten) ten { return x.Norm(2, 1) },
			"a fractional one": func(x ten) ten { return x.Norm(0.5, 1) },
			"Normalize":        func(x ten) ten { return x.Normalize(1, 2, 1e-12) },
			"with no eps":      func(x ten) ten { return x.Normalize(1, 3, 0) },
			"CosineSimilarity": func(x ten) ten { return x.CosineSimilarity(1, x.Flip(0), 1e-8) },
			"Atan2":            func(x ten) ten { return x.Atan2(x.Flip(0)) },
			"KLDiv":            func(x ten) ten { return tensor.KLDiv(x.Detach().Log(), x) },
			"CrossEntropy":     func(x ten) ten { return tensor.CrossEntropy(x.Add(x.Detach().Select(0, 1).Log()), x) },
		} {
			x := tt.Leaf(s, 0, 0, 0, 0, 3, 4)
			y := f(x.View(2, 3))
			for order := range 3 {
				if !tensor.Item[bool](y.IsFinite().All()) {
					t.Errorf("derivative %d of %s is %v", order, name, y)
				}
				grads, err := tensor.Grad(weighted(y), []ten{x}, tensor.CreateGraph())
				tt.Must(t, err)
				y = grads[0]
			}
		}
	})
}

func TestIndexPutOverlapsItsOperands(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		leaf := tt.Leaf(s, 1, 2, 3, 4)
		x := leaf.Exp().Log()
		x.IndexPutInPlace(x.Slice(0, 0, 3), tensor.FromSlice(s, []int{1, 2, 1}))
		tt.Near(t, "the result", x, 1, 3, 2, 4)
		tt.Must(t, x.Backward(tensor.Seed(tt.Vector(s, 1, 10, 100, 1000))))
		tt.Near(t, "the gradient", leaf.Grad(), 1, 100, 10, 1000)

		order := tensor.FromSlice(s, []int{2, 0, 1})
		wantInts(t, "a scatter by itself", order.ScatterInPlace(0, order, order), 0, 1, 2)
	})
}

func TestEinsumMultipliesTheSmallestPairFirst(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const n = 2048
		tall, v := tensor.Ones(s, dtype.Float32, n, 2), tensor.Ones(s, dtype.Float32, n)
		tt.Near(t, "the product", tensor.Einsum("ia,ja,j->i", tall, tall, v).Mean(), 2*n)
	}, tensor.MemoryLimit(1<<20))
}

func TestEverydayOpsRefuseMisuse(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g, x, v := tensor.NewGenerator(1), tensor.Ones(s, dtype.Float32, 2, 3), tensor.Ones(s, dtype.Float32, 3)
		ids := func(values ...int) ten { return tensor.FromSlice(s, values) }
		einsum := func(equation string, operands ...ten) func() { return func() { tensor.Einsum(equation, operands...) } }
		for kind, calls := range map[error][]func(){
			tensor.ErrShape: {
				func() { x.Pad(0, -2, -2) }, func() { x.Pad(0, math.MaxInt, 1) }, func() { x.PadReflect(3, 0) }, func() { x.PadCircular(0, 4) },
				func() { x.Slice(1, 0, 0).PadReplicate(1, 0) }, func() { x.Repeat(2) }, func() { x.Repeat(1<<40, 1<<40) },
				func() { x.RepeatInterleave(0, math.MaxInt) }, func() { x.RepeatInterleaveBy(1, ids(1, 2)) }, func() { x.Unfold(1, 4, 1) },
				func() { x.Outer(v) }, func() { x.GLU(1) }, func() { x.Lerp(x, x.T()) }, func() { x.AllClose(x.T(), 0, 0) },
				einsum("ij,jk", x), einsum("i", x), einsum("ijk", x), einsum("ii", x), einsum("ij,ij", x, x.T()), einsum("...,...", x, x.T()),
				func() { x.Scatter(1, ids(0), x) }, func() { x.IndexAdd(0, ids(0), x) }, func() { x.IndexPut(x, ids(0)) },
				func() { v.Index(ids(0), ids(0)) }, func() { x.Index(v.GtScalar(0)) }, func() { x.Index(ids(0, 1), ids(0, 1, 2)) },
				func() { x.SearchSorted(v, tensor.Left) }, func() { ids(1, 2).BinCount(v, 0) }, func() { v.Multinomial(4, g) },
				func() { x.CosineSimilarity(0, x.T(), 0) }, func() { tensor.KLDiv(v, x) }, func() { tensor.CrossEntropy(x, x, tensor.ClassWeights(x)) },
			},
			tensor.ErrDType: {
				func() { x.BitwiseNot() }, func() { ids(1).BitwiseAnd(v) }, func() { ids(1).Norm(2) }, func() { x.MaskedSelect(x) },
				func() { v.Index(v) }, func() { v.Index(ids(1).To(dtype.Uint8)) }, func() { v.IndexPut(ids(1), ids(1)) },
				func() { v.BinCount(nil, 0) }, func() { v.RepeatInterleaveBy(0, v) }, func() { tensor.CrossEntropy(x, v) },
			},
			tensor.ErrIndex: {
				func() { x.Roll(2, 1) }, func() { x.CumProd(2) }, func() { x.Norm(2, 0, 0) }, func() { ids(-1).BinCount(nil, 0) },
				func() { x.Index(ids(0), ids(3)) }, func() { x.Index(ids(-3)) }, func() { v.ScatterInPlace(0, ids(0, 3), v.MulScalar(2)) },
				func() { v.IndexPutAddInPlace(v, ids(0, 1, -4)) }, func() { v.IndexAddInPlace(0, ids(0, 1, -1), v) },
			},
			tensor.ErrArgument: {
				func() { x.Pad(0, 1) }, func() { v.Pad(0, 1, 1, 1, 1) }, func() { x.Repeat(1, -1) }, func() { v.RepeatInterleaveBy(0, ids(1, -1, 1)) },
				func() { x.Unfold(1, 1, 0) }, func() { x.Index(nil) }, func() { x.Norm(math.NaN()) }, func() { x.Normalize(1, 2, -1) },
				einsum("i"), einsum("i1", x), einsum("é", v), einsum("i..", v), einsum("i->j", v), einsum("i->ii", v), einsum("i->i->i", v),
				func() { x.IsClose(x, -1, 0) }, func() { ids(1).BinCount(nil, -1) }, func() { v.Multinomial(0, g) }, func() { v.Multinomial(1, nil) },
				func() { v.Neg().Multinomial(1, g) }, func() { v.DivScalar(0).MultinomialWithReplacement(1, g) }, func() { x.Tril(0).Multinomial(2, g) },
				func() { tensor.SmoothL1Loss(x, x, -1) }, func() { tensor.MSELoss(x, x, tensor.LogTarget()) }, func() { tensor.CrossEntropy(x, x, tensor.IgnoreIndex(0)) },
			},
		} {
			for i, call := range calls {
				if err := s.Do(func() error { call(); return nil }); !errors.Is(err, kind) || !strings.Contains(err.Error(), "op_everyday_test.go") {
					t.Errorf("misuse %d of the kind %q gave %v", i, kind, err)
				}
			}
		}
		if tt.Near(t, "a destination after refusals", v, 1, 1, 1); v.Version() != 0 || g.State().Offset != 0 {
			t.Error("a refusal moved a version or the generator")
		}
	})
}
