package tensor_test

import (
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestRoundingAtTheEdges(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.FromSlice(s, []float32{0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999997, -0.49999997, 8388609, -1e-30})
		tensortest.Values(t, "Round", x.Round(), []float64{0, 2, 2, 0, -2, -2, 0, 0, 8388609, 0}, 0)
		tensortest.Values(t, "1 // 0.1", tensor.Scalar(s, 1.0).FloorDivScalar(0.1), []float64{9}, 0)

		const big = 1<<60 + 1 // no float holds it
		n := tensor.FromSlice(s, []int64{big, -big})
		fused := tensor.Fuse(func(x ...ten) ten { return x[0].Floor().FloorDivScalar(2) })
		for name, c := range map[string]struct {
			got  ten
			want []int64
		}{
			"Floor":     {n.Floor(), []int64{big, -big}},
			"in place":  {n.Clone().RoundInPlace(), []int64{big, -big}},
			"fused":     {fused(n), []int64{1 << 59, -1<<59 - 1}},
			"Remainder": {n.RemainderScalar(-4), []int64{-3, -1}},
		} {
			if got := tensor.ToSlice[int64](c.got); c.got.DType() != dtype.Int64 || !slices.Equal(got, c.want) {
				t.Errorf("%s gave %s %v, want %v", name, c.got.DType(), got, c.want)
			}
		}
	})
}

func TestLogarithmsAreWholeAtPowers(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		var exponents, twos, tens []float64
		for n := range 100 {
			exponents, twos, tens = append(exponents, float64(n)), append(twos, math.Ldexp(1, n)), append(tens, math.Pow10(n))
		}
		for _, d := range []dtype.DType{dtype.Float32, dtype.Float64} {
			tensortest.Values(t, "Log2", tensor.FromSlice(s, twos).To(d).Log2(), exponents, 0)
			tensortest.Values(t, "Log10", tensor.FromSlice(s, tens[:10]).To(d).Log10(), exponents[:10], 0)
		}
	})
}

func TestBoolsStayBools(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		a, b := tensor.FromSlice(s, []bool{true, true, false, false}), tensor.FromSlice(s, []bool{true, false, true, false})
		fused := tensor.Fuse(func(x ...ten) ten { return x[0].Add(x[1]).AddScalar(1) })
		tensortest.Values(t, "fused", fused(a, b), []float64{2, 2, 2, 1}, 0)
		tensortest.Values(t, "in place", a.MulInPlace(b), []float64{1, 0, 0, 0}, 0)
	})
}
