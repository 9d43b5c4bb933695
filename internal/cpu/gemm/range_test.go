package gemm_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/gemm"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

// floats is a matrix of float32 in the CPU's memory.
type floats struct {
	device.View
	all []float32
}

func newFloats(t *testing.T, rows, columns int, byColumns bool, value func(i, j int) float64) *floats {
	d, bytes := testenv.Must(cpu.Get()), 4*rows*columns
	base := testenv.Must(d.Alloc(bytes))
	t.Cleanup(func() { d.Free(base, bytes) })
	m := &floats{device.View{Base: base, DType: dtype.Float32, Layout: layout.RowMajor(1, rows, columns)}, tile.Slice[float32](base, rows*columns)}
	if byColumns {
		m.Layout = layout.RowMajor(1, columns, rows).Transpose(1, 2)
	}
	for i := range m.all {
		*m.at(i/columns, i%columns) = float32(value(i/columns, i%columns))
	}
	return m
}

func (m *floats) at(i, j int) *float32 { return &m.all[i*m.Strides[1]+j*m.Strides[2]] }

// SplitAMX multiplies float32 as parts of bfloat16, and drops what is subnormal. Nothing of that may show in a result.
func TestProductsKeepTheRangeAndPrecisionOfFloat32(t *testing.T) {
	checkRange(t)
	whileSplitting(t, checkRange)
}

func checkRange(t *testing.T) {
	testenv.Unhurried(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const m, n = 258, 513
	random := rand.New(rand.NewPCG(9, 10))
	scaled := func(exponent int) func(i, j int) float64 {
		return func(int, int) float64 { return math.Ldexp(random.NormFloat64(), exponent) }
	}
	someOf := func(odd ...float64) func(i, j int) float64 {
		return func(i, j int) float64 {
			if i%67 == 3 && j%67 == 5 {
				return odd[random.IntN(len(odd))]
			}
			return random.NormFloat64()
		}
	}
	diagonal := func(i, j int) float64 { return float64(1 - min((i-j)*(i-j), 1)) }
	for number, c := range []struct {
		name  string
		a, b  func(i, j int) float64
		exact bool
	}{
		{"ordinary", scaled(0), scaled(0), false},
		{"rows of any size", func(i, j int) float64 { return scaled(i*200/m-100)(i, j) }, scaled(0), false},
		{"subnormal by large", scaled(-135), scaled(60), false},
		{"large by subnormal", scaled(120), scaled(-130), false},
		{"subnormal results", scaled(-70), scaled(-70), false},
		{"large results", scaled(55), scaled(55), false},
		{"infinities", someOf(math.Inf(1), math.Inf(-1)), scaled(0), false},
		{"not numbers", scaled(0), someOf(math.NaN(), math.Inf(1)), false},
		{"by the identity", func(i, j int) float64 { return scaled(i*270/m-150)(i, j) }, diagonal, true},
		{"of the identity", diagonal, scaled(0), true},
	} {
		k := []int{65, 65, 200}[number%3]
		t.Run(fmt.Sprint(c.name, "/", k), func(t *testing.T) {
			a, b := newFloats(t, m, k, number&1 != 0, c.a), newFloats(t, k, n, number&2 != 0, c.b)
			var first *floats
			for _, threads := range []int{1, 3} {
				runtime.GOMAXPROCS(threads)
				got := newFloats(t, m, n, false, func(int, int) float64 { return 0 })
				if err := gemm.Run(&device.MatMul{A: a.View, B: b.View, C: got.View, Alpha: 1, Beta: 1}, testenv.Must(cpu.Get())); err != nil {
					t.Fatal(err)
				}
				if first == nil {
					first = got
					checkElements(t, a, b, got, c.exact)
				} else if !slices.EqualFunc(first.all, got.all, func(x, y float32) bool { return x == y || x != x && y != y }) {
					t.Errorf("%d threads changed the result", threads)
				}
			}
		})
	}
}

// checkElements holds each element of a product to a few roundings of its own terms.
func checkElements(t *testing.T, a, b, c *floats, exact bool) {
	m, k, n := a.Sizes[1], a.Sizes[2], b.Sizes[2]
	for at := range m * n {
		var want, terms float64
		for s := range k {
			term := float64(*a.at(at/n, s)) * float64(*b.at(s, at%n))
			want, terms = want+term, terms+math.Abs(term)
		}
		got, most := float64(c.all[at]), 0x1p-21*terms+float64(k)*math.SmallestNonzeroFloat32
		if exact || math.IsInf(terms, 0) {
			most = 0
		}
		if got != want && math.IsNaN(got) != math.IsNaN(want) || math.Abs(got-want) > most {
			t.Fatalf("element (%d, %d) is %g, want %g", at/n, at%n, got, want)
		}
	}
}

// In a sum of squares every term has one sign, so that what each addition drops builds up.
func TestLongSumsOfSquaresKeepTheirPrecision(t *testing.T) {
	checkSumsOfSquares(t)
	whileSplitting(t, checkSumsOfSquares)
}

func checkSumsOfSquares(t *testing.T) {
	testenv.Unhurried(t)
	const n, k = 384, 4096
	random := rand.New(rand.NewPCG(13, 14))
	a, c := newFloats(t, n, k, false, func(int, int) float64 { return random.NormFloat64() }), newFloats(t, n, n, false, func(int, int) float64 { return 0 })
	product := device.MatMul{A: a.View, B: a.View, C: c.View, Alpha: 1}
	product.B.Layout = a.Transpose(1, 2)
	if err := gemm.Run(&product, testenv.Must(cpu.Get())); err != nil {
		t.Fatal(err)
	}
	var mean, worst float64
	for i := range n {
		want := 0.0
		for _, x := range a.all[i*k:][:k] {
			want += float64(x) * float64(x)
		}
		relative := float64(*c.at(i, i))/want - 1
		mean, worst = mean+relative/n, max(worst, math.Abs(relative))
	}
	if t.Logf("the relative error is %.1e on average, and at most %.1e", mean, worst); math.Abs(mean) > 0x1p-22 || worst > 0x1p-20 {
		t.Error("that is too much")
	}
}
