package tensor_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// A GPU divides by a scalar through its inverse.
func TestDivisionByAScalarRoundsAsGosDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	special := []float32{0, float32(math.Copysign(0, -1)), inf, -inf, nan, math.MaxFloat32, -math.MaxFloat32, 1e-45, -1e-39, 1, -3, 7, 15, 0x1.fffffep0}
	anyFloat := func() float32 { return math.Float32frombits(r.Uint32()) }
	dividends, divisors := slices.Clone(special), slices.Clone(special)
	for range 1 << 12 {
		dividends = append(dividends, anyFloat(), float32(r.IntN(1000)), float32(r.NormFloat64()))
	}
	for range 40 {
		divisors = append(divisors, anyFloat(), float32(r.NormFloat64()))
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.FromSlice(s, dividends)
		for _, b := range divisors {
			for i, got := range tensor.ToSlice[float32](x.DivScalar(float64(b))) {
				a := dividends[i]
				want, places := a/b, int64(0)
				if min(math.Abs(float64(a)), math.Abs(float64(want))) < 0x1p-60 && a != 0 {
					places = 1
				}
				off := int64(math.Float32bits(got)) - int64(math.Float32bits(want))
				if bothNaN := math.IsNaN(float64(got)) && math.IsNaN(float64(want)); !bothNaN && max(off, -off) > places {
					t.Fatalf("%g / %g is %g, want %g", a, b, got, want)
				}
			}
		}
	})
}
