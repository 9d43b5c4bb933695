package devicetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Product describes a matrix product of seeded random operands.
type Product struct {
	In, Out        dtype.DType
	Batch, M, N, K int
	ColumnMajor    [3]bool // of A, B and C
	Shared         [2]bool // A or B has a batch stride of 0
	Gap            int     // unused elements before each matrix and between its rows or columns
	Alpha, Beta    float64
	Bias           bool
}

// MatMul checks Queue.MatMul on every type, order of strides and kind of shape.
func MatMul(t *testing.T, d device.Device) {
	shapes := [][4]int{
		{1, 1, 1, 1}, {1, 4, 4, 4}, {3, 5, 7, 3}, {1, 1, 70, 130}, {2, 67, 1, 33}, {1, 3, 41, 100}, {1, 19, 23, 1},
		{2, 32, 48, 16}, {1, 37, 71, 45}, {1, 9, 10, 700}, {2, 3, 4, 0}, {0, 3, 4, 5}, {1, 0, 4, 5}, {1, 3, 0, 5},
	}
	random := rand.New(rand.NewPCG(3, 4))
	for _, in := range Floats {
		for _, shape := range shapes {
			for orders := range 8 {
				p := Product{In: in, Batch: shape[0], M: shape[1], N: shape[2], K: shape[3]}
				p.ColumnMajor = [3]bool{orders&1 != 0, orders&2 != 0, orders&4 != 0}
				p.Vary(random)
				t.Run(p.String(), func(t *testing.T) { p.Check(t, d) })
			}
		}
	}
}

// Vary picks the output type, the sharing, the gap, the factors and the bias at random.
func (p *Product) Vary(random *rand.Rand) {
	p.Out = []dtype.DType{p.In, sumType(p.In)}[random.IntN(2)]
	p.Shared = [2]bool{random.IntN(4) == 0, random.IntN(4) == 0}
	p.Gap = []int{0, 0, 3, 8}[random.IntN(4)]
	p.Alpha = []float64{1, 1, -0.75}[random.IntN(3)]
	p.Beta = []float64{0, 0, 1, 0.5}[random.IntN(4)]
	p.Bias = random.IntN(3) == 0
}

func (p Product) String() string {
	type fields Product
	return fmt.Sprintf("%+v", fields(p))
}

// Run computes the product and returns C's elements in row-major order.
func (p Product) Run(t *testing.T, d device.Device) []float64 {
	f := newFixture(t, d)
	x := p.operands(f)
	f.must(f.MatMul(&x.call))
	return f.download(x.c)
}

// Check computes the product and compares it with the reference. It returns a
// function that computes it again, and reports whether every bit is the same.
func (p Product) Check(t *testing.T, d device.Device) (repeats func() bool) {
	f := newFixture(t, d)
	x := p.operands(f)
	f.must(f.MatMul(&x.call))
	got, want := f.download(x.c), make([]float64, len(x.c.values))
	for at := range want {
		batch, row, column := at/(p.M*p.N), at/p.N, at%p.N
		for k, a := range x.a.values[row*p.K:][:p.K] {
			want[at] += a * x.b.values[(batch*p.K+k)*p.N+column]
		}
		want[at] *= p.Alpha
		if p.Beta != 0 {
			want[at] += p.Beta * x.c.values[at]
		}
		if p.Bias {
			want[at] += x.bias.values[column]
		}
	}
	// Each of K roundings is of a partial sum near √K, and they add up as a random walk.
	summing := 2 * epsilon[sumType(p.In)] * float64(p.K+2)
	f.compare("C", got, want, func(i int) float64 { return summing + epsilon[p.Out]*(math.Abs(want[i])+1) })
	first := f.bytes(x.c)
	return func() bool {
		f.must(f.Upload(x.c.Base, x.c.buffer))
		f.must(f.MatMul(&x.call))
		return slices.Equal(f.bytes(x.c), first)
	}
}

type productOperands struct {
	a, b, c, bias *array
	call          device.MatMul
}

func (p Product) operands(f *fixture) (x productOperands) {
	initial := f.uniform
	if p.Beta == 0 {
		initial = notANumber
	}
	x.a = f.array(p.In, p.matrix(p.M, p.K, p.ColumnMajor[0], p.Shared[0]), f.uniform)
	x.b = f.array(p.In, p.matrix(p.K, p.N, p.ColumnMajor[1], p.Shared[1]), f.uniform)
	x.c = f.array(p.Out, p.matrix(p.M, p.N, p.ColumnMajor[2], false), initial)
	x.call = device.MatMul{A: x.a.View, B: x.b.View, C: x.c.View, Alpha: p.Alpha, Beta: p.Beta}
	if p.Bias {
		x.bias = f.array(p.Out, padded(p.Gap, p.N), f.uniform)
		x.call.Bias = x.bias.View
	}
	return x
}

func (p Product) matrix(rows, columns int, columnMajor, shared bool) layout.Layout {
	l := padded(p.Gap, p.Batch, rows, columns)
	if columnMajor {
		l = padded(p.Gap, p.Batch, columns, rows).Transpose(1, 2)
	}
	if shared {
		l.Strides[0] = 0
	}
	for d, size := range l.Shape() {
		if size == 1 && p.Gap > 0 {
			l.Strides[d] = p.Gap % 3 // the stride of such a dimension means nothing
		}
	}
	return l
}
