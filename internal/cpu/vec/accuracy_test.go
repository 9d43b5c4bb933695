package vec

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/ir"
)

func TestAccuracyOfFloat32(t *testing.T) {
	var inputs []float32
	for bits := uint64(0); bits < 1<<32; bits += 40009 {
		inputs = append(inputs, math.Float32frombits(uint32(bits)))
	}
	for i := range 100_000 {
		u := float32(i)/50_000 - 1
		inputs = append(inputs, 110*u*u*u)
	}
	for n := range waveLimit { // where a sine or a cosine is nearly zero
		inputs = append(inputs, float32(float64(n)*math.Pi/2))
	}
	inputs = append(inputs, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.Copysign(0, -1)), math.MaxFloat32)
	for name, f := range map[string]struct {
		exact func(float64) float64
		ulps  float64
	}{
		"exp": {math.Exp, 1.2}, "log": {math.Log, 1}, "tanh": {math.Tanh, 1.5}, "erf": {math.Erf, 1.5}, "sqrt": {math.Sqrt, 0.5},
		"sin": {math.Sin, 2}, "cos": {math.Cos, 2}, "expm1": {math.Expm1, 2}, "log1p": {math.Log1p, 1.5},
		"rsqrt":   {func(x float64) float64 { return 1 / math.Sqrt(x) }, 1.5},
		"sigmoid": {func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, 2.5},
	} {
		for _, level := range isa.Available() {
			worst, at := 0.0, float32(0)
			for i, y := range mapped[float32](Find(level, name, F32), inputs) {
				if e := ulps(y, f.exact(float64(inputs[i]))); e > worst {
					worst, at = e, inputs[i]
				}
			}
			t.Logf("%s %s: %.2f ulps at %g", level, name, worst, at)
			if worst > f.ulps {
				t.Errorf("%s %s(%g) is %.2f ulps out, want at most %g", level, name, at, worst, f.ulps)
			}
		}
	}
}

func ulps(got float32, want float64) float64 {
	switch rounded := float64(float32(want)); {
	case math.IsNaN(want) && math.IsNaN(float64(got)), math.Float64bits(float64(got)) == math.Float64bits(rounded):
		return 0
	case math.IsNaN(float64(got)) || math.IsNaN(want) || want == 0:
		return math.Inf(1)
	}
	_, exponent := math.Frexp(want)
	return math.Abs(float64(got)-want) / math.Ldexp(1, max(exponent-24, -149))
}

// edges are where functions change their behaviour, with both signs.
func edges(more ...float64) []float64 {
	all := []float64{math.NaN()}
	for _, x := range append(more, 0, 0.5, 1, 2, 3, 2.5, 1-0x1p-24, 1+0x1p-23, 0x1p24+2, 0x1p-149, math.MaxFloat32, math.Inf(1)) {
		all = append(all, x, -x)
	}
	return all
}

// The reference is itself an ulp or so out, which the limits allow for.
func TestAccuracyOfFloat64(t *testing.T) {
	inputs := edges(0x1p-1074, 0x1p-1022, math.MaxFloat64, 1-0x1p-53, waveLimit, waveLimit+1)
	random := rand.New(rand.NewPCG(3, 4))
	for range 50_000 {
		u := 2*random.Float64() - 1
		inputs = append(inputs, math.Float64frombits(random.Uint64()), u, 750*u*u*u)
	}
	for name, exact := range map[string]func(float64) float64{
		"exp": ir.Exp, "expm1": math.Expm1, "log": ir.Log, "log1p": math.Log1p, "tanh": math.Tanh, "sin": math.Sin, "cos": math.Cos,
	} {
		for _, level := range isa.Available() {
			for i, y := range mapped[float64](Find(level, name, F64), inputs) {
				want := exact(inputs[i])
				// On arm64, math.Exp gives 0 for some results that round to the least subnormal.
				near := (want != 0 || name == "exp") && math.Abs(y-want) <= 0x1p-50*math.Abs(want)+0x1p-1074 && !math.IsInf(want, 0)
				if !near && !identical(y, want) {
					t.Fatalf("%s %s(%v) = %v, want %v", level, name, inputs[i], y, want)
				}
			}
		}
	}
}

func TestTheEndsOfFloat64(t *testing.T) {
	for level := range isa.Each {
		for _, c := range []struct {
			name       string
			x, y, want float64
		}{
			{"exp", 709.5, 0, 1.3549863193146328e308}, {"log", 0x1p-1074, 0, -1074 * math.Ln2},
			{"pow", 0x1p-1072, 0.25, 0x1p-268}, {"pow", 0x1p-1072, -0.75, 0x1p804},
		} {
			if got := mapped[float64](Find(level, c.name, F64), []float64{c.x}, []float64{c.y})[0]; !(math.Abs(got/c.want-1) < 1e-13) {
				t.Errorf("%s gives %v for %+v", level, got, c)
			}
		}
	}
}

func identical(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

// pairs returns every pair of edges, and then pairs that draw makes.
func pairs[T float](edges []float64, draw func(*rand.Rand) (x, y float64)) (xs, ys []T) {
	for _, x := range edges {
		for _, y := range edges {
			xs, ys = append(xs, T(x)), append(ys, T(y))
		}
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 50_000 {
		x, y := draw(random)
		xs, ys = append(xs, T(x)), append(ys, T(y))
	}
	return xs, ys
}

func TestAtan2IsWithinAFewUlps(t *testing.T) {
	draw := func(r *rand.Rand) (y, x float64) {
		return r.NormFloat64() * math.Exp(3*r.NormFloat64()), r.NormFloat64()
	}
	ys, xs := pairs[float32](edges(), draw)
	wideYs, wideXs := pairs[float64](edges(0x1p-1074, math.MaxFloat64), draw)
	for _, level := range isa.Available() {
		for i, got := range mapped[float32](Find(level, "atan2", F32), ys, xs) {
			if want := ir.Atan2(float64(ys[i]), float64(xs[i])); ulps(got, want) > 3.5 {
				t.Fatalf("%s atan2(%v, %v) = %v, want %v", level, ys[i], xs[i], got, want)
			}
		}
		for i, got := range mapped[float64](Find(level, "atan2", F64), wideYs, wideXs) {
			if want := ir.Atan2(wideYs[i], wideXs[i]); !identical(got, want) && !(math.Abs(got/want-1) <= 0x1p-50) {
				t.Fatalf("%s atan2(%v, %v) = %v, want %v", level, wideYs[i], wideXs[i], got, want)
			}
		}
	}
}

func TestPowerOfFloat32IsWithinHalfAnUlp(t *testing.T) {
	xs, ys := pairs[float32](edges(), func(r *rand.Rand) (x, y float64) {
		return r.NormFloat64() * math.Exp(3*r.NormFloat64()), math.Round(40*r.NormFloat64()) / 4
	})
	for _, level := range isa.Available() {
		for i, got := range mapped[float32](Find(level, "pow", F32), xs, ys) {
			if want := math.Pow(float64(xs[i]), float64(ys[i])); ulps(got, want) > 0.501 {
				t.Fatalf("%s pow(%v, %v) = %v, want %v", level, xs[i], ys[i], got, want)
			}
		}
	}
}

func TestModIsExact(t *testing.T) {
	xs, ys := pairs[float64](edges(0x1p-1074, math.MaxFloat64), func(r *rand.Rand) (x, y float64) {
		y = r.NormFloat64() // and x is nearly a multiple of it
		return y * math.Round(math.Ldexp(r.NormFloat64(), r.IntN(60))), y
	})
	for i, got := range mapped[float64](Find(isa.Portable, "mod", F64), xs, ys) {
		if want := math.Mod(xs[i], ys[i]); !identical(got, want) {
			t.Fatalf("mod(%v, %v) = %v, want %v", xs[i], ys[i], got, want)
		}
	}
}

func TestFloatsOutOfRangeBecomeTheNearestInteger(t *testing.T) {
	inputs := edges(0x1p63, 0x1p63-1024, 0x1p64)
	for _, level := range isa.Available() {
		for i, got := range mapped[int64](Find(level, To(I64), F64), inputs) {
			if want := ir.Truncate(inputs[i]); got != want {
				t.Errorf("%s makes %d of %v, want %d", level, got, inputs[i], want)
			}
		}
	}
}

// Random numbers are the same to the bit on every device and at every level.
func TestRandomNumbersAreThoseOfTheIR(t *testing.T) {
	seeds, counters := []int64{0, -1, 7, math.MaxInt64}, []int64{0, 1 << 40, -1, math.MinInt64}
	for i := range int64(61) {
		seeds, counters = append(seeds, 7), append(counters, i)
	}
	for _, level := range isa.Available() {
		singles, doubles := mapped[float32](Find(level, "random", F32), seeds, counters), mapped[float64](Find(level, "random", F64), seeds, counters)
		for i, seed := range seeds {
			if singles[i] != ir.Uniform32(seed, counters[i]) || doubles[i] != ir.Uniform(seed, counters[i]) {
				t.Errorf("%s draws %v and %v for seed %d and counter %d", level, singles[i], doubles[i], seed, counters[i])
			}
		}
	}
}
