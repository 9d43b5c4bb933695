package tile

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
)

var floats = []dtype.DType{dtype.Float32, dtype.Float64, dtype.BFloat16, dtype.Float16}

// fenced is memory between two pages that fault when touched.
type fenced struct {
	memory  []byte
	pattern []byte // what memory holds at first
}

// margin is how many bytes around a destination are compared too.
const margin = 128

// newFenced fills memory with small whole numbers, so that sums are exact in any order.
func newFenced(t *testing.T, element dtype.DType) *fenced {
	const size = 64 << 10
	page := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(all) })
	f := &fenced{memory: all[page : page+size]}
	if err := unix.Mprotect(f.memory, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(7, uint64(element)))
	for offset := 0; offset < size; offset += element.Size() {
		switch x, p := float32(random.IntN(15)-7), f.start(); element {
		case dtype.Float64:
			*at[float64](p, offset) = float64(x)
		case dtype.Float32:
			*at[float32](p, offset) = x
		case dtype.BFloat16:
			*at[uint16](p, offset) = half.ToBFloat16(x)
		default:
			*at[uint16](p, offset) = half.ToFloat16(x)
		}
	}
	f.pattern = bytes.Clone(f.memory)
	return f
}

func (f *fenced) start() device.Ptr { return device.Ptr(unsafe.Pointer(&f.memory[0])) }

// last returns the address from which that many bytes reach the fence. As sizes vary, so does its alignment.
func (f *fenced) last(bytes int) device.Ptr { return f.start() + device.Ptr(len(f.memory)-bytes) }

// after resets the last bytes and a margin, runs a routine, and returns what they then hold.
func (f *fenced) after(span int, routine func()) []byte {
	from := len(f.memory) - span - margin
	copy(f.memory[from:], f.pattern[from:])
	routine()
	return bytes.Clone(f.memory[from:])
}

// eachTwin runs test with the routines of each assembly level, and their plain Go twins.
func eachTwin(t *testing.T, types []dtype.DType, test func(t *testing.T, r, twin *Routines, element dtype.DType)) {
	if len(isa.Available()) == 1 {
		t.Log("there is no assembly for this processor")
	}
	for _, element := range types {
		twin := singles[isa.Portable]
		if element == dtype.Float64 {
			twin = doubles[isa.Portable]
		}
		for level := range isa.Each {
			if r := For(element); level != isa.Portable {
				t.Run(fmt.Sprint(level, "/", element), func(t *testing.T) { test(t, r, twin, element) })
			}
		}
	}
}

// ending picks the factors and the bias for the nth case.
func ending(n int, bias device.Ptr) (alpha, beta float64, _ device.Ptr) {
	return []float64{1, 0.5}[n%2], []float64{0, 1, -2, math.Copysign(0, -1), 0}[n%5], []device.Ptr{0, bias, 0}[n%3]
}

func TestMultiplyMatchesItsTwin(t *testing.T) {
	eachTwin(t, floats[:2], func(t *testing.T, r, _ *Routines, element dtype.DType) {
		a, b, c, bias := newFenced(t, element), newFenced(t, element), newFenced(t, element), newFenced(t, element)
		size, twin := r.Size, multiply[float32]
		if element == dtype.Float64 {
			twin = multiply[float64]
		}
		for m := 1; m <= 2*Sliver+1; m++ {
			for n := 1; n <= 2*r.Panel+1; n++ {
				k := []int{1, 2, 5, 16, 17, 3, 35}[(m+n)%7]
				x := Block{M: m, N: n, K: k, CRow: (n + m%3) * size}
				if x.SetA(r.Packed(a.last(m*k*size), k)); n%4 == 1 {
					x.SetA(r.Packed(x.A, m).T())
				}
				x.SetB(r.Packed(b.last(k*n*size), n), r.Panel)
				span := (m-1)*x.CRow + n*size
				x.C = c.last(span)
				x.Alpha, x.Beta, x.Bias = ending(m*7+n, bias.last(n*size))
				if !bytes.Equal(c.after(span, func() { r.Multiply(x) }), c.after(span, func() { twin(&x, r.Panel) })) {
					t.Fatalf("they differ on %+v", x)
				}
			}
		}
	})
}

// A product may end before the packing that it carries, or after it.
func TestPackingMatchesItsTwinAloneAndInsideAProduct(t *testing.T) {
	eachTwin(t, floats[:2], func(t *testing.T, r, twin *Routines, element dtype.DType) {
		dst, src, operands, c := newFenced(t, element), newFenced(t, element), newFenced(t, element), newFenced(t, element)
		product := Block{M: Sliver + 1, N: r.Panel + 1, K: 70, Alpha: 1, CRow: (r.Panel + 1) * r.Size}
		product.SetA(r.Packed(operands.start(), product.K))
		product.SetB(r.Packed(operands.start(), product.N), r.Panel)
		spanOfC := product.M * product.CRow
		product.C = c.last(spanOfC)
		sums := c.after(spanOfC, func() { r.Multiply(product) })
		for count := 1; count <= 17; count++ {
			for steps := 1; steps <= 17; steps++ {
				width := Sliver * r.Size
				x := Slivers{Count: count, Steps: steps, DstSliver: steps*width + count%3*r.Size, SrcStep: count*width + steps%3*r.Size}
				span := (count-1)*x.DstSliver + steps*width
				x.Dst, x.Src = dst.last(span), src.last((steps-1)*x.SrcStep+count*width)
				want := dst.after(span, func() { twin.Pack(x) })
				if !bytes.Equal(dst.after(span, func() { r.Pack(x) }), want) {
					t.Fatalf("they differ on %+v", x)
				}
				product.Next = x
				var got []byte
				packed := dst.after(span, func() { got = c.after(spanOfC, func() { r.Multiply(product) }) })
				if !bytes.Equal(packed, want) || !bytes.Equal(got, sums) {
					t.Fatalf("they differ on %+v", product)
				}
			}
		}
	})
}

func TestDotsMatchesItsTwin(t *testing.T) {
	eachTwin(t, floats, func(t *testing.T, r, twin *Routines, element dtype.DType) {
		a, b, c, bias := newFenced(t, r.DType), newFenced(t, element), newFenced(t, r.DType), newFenced(t, r.DType)
		for k := MinDot; k < 5*MinDot; k += 1 + k/(3*MinDot)*14 { // the last has two cache lines of any type, and a tail
			for i := range 7 * 9 {
				m, n := 1+i/9, 1+i%9
				x := Dots{M: m, N: n, K: k, ARow: k * r.Size, BColumn: k * element.Size(), CRow: (n + k%2) * r.Size}
				span := (m-1)*x.CRow + n*r.Size
				x.A, x.B, x.C = a.last(m*x.ARow), b.last(n*x.BColumn), c.last(span)
				x.Alpha, x.Beta, x.Bias = ending(i+k, bias.last(n*r.Size))
				if !bytes.Equal(c.after(span, func() { r.Dots(&x, element) }), c.after(span, func() { twin.Dots(&x, element) })) {
					t.Fatalf("they differ on %+v", x)
				}
			}
		}
	})
}

// lastMatrices places two matrices with gaps between their rows against the fence, and returns the bytes from one to the other.
func (f *fenced) lastMatrices(element dtype.DType, rows, columns int) (m Matrix, next, span int) {
	m = Matrix{Row: (columns + rows%3) * element.Size(), Column: element.Size(), DType: element}
	next = rows * m.Row
	span = next + (rows-1)*m.Row + columns*m.Column
	m.First = f.last(span)
	return m, next, span
}

func TestCopyMatchesItsTwin(t *testing.T) {
	eachTwin(t, floats, func(t *testing.T, r, twin *Routines, element dtype.DType) {
		for _, c := range []struct {
			to, from   dtype.DType
			transposed bool
		}{{r.DType, element, false}, {r.DType, element, true}, {element, r.DType, false}} {
			to, from := newFenced(t, c.to), newFenced(t, c.from)
			for i := range 34 * 34 {
				rows, columns := 1+i/34, 1+i%34
				dst, dstNext, span := to.lastMatrices(c.to, rows, columns)
				src, srcNext, _ := from.lastMatrices(c.from, rows, columns)
				if c.transposed {
					src, srcNext, _ = from.lastMatrices(c.from, columns, rows)
					src = src.T()
				}
				by := func(r *Routines) []byte {
					return to.after(span, func() { r.CopyRun(dst, src, rows, columns, Run{2, dstNext, srcNext}) })
				}
				if !bytes.Equal(by(r), by(twin)) {
					t.Fatalf("they differ on %d×%d of %+v", rows, columns, c)
				}
			}
		}
	})
}

func TestNarrowingRoundsAsItsTwinDoes(t *testing.T) {
	eachTwin(t, floats[2:], func(t *testing.T, r, twin *Routines, element dtype.DType) {
		const n = 16 << 10
		to, from, random := newFenced(t, element), newFenced(t, dtype.Float32), rand.New(rand.NewPCG(8, 9))
		for i := range n {
			// Clearing low bits makes ties, and random exponents make subnormals, overflows and NaN.
			Slice[uint32](from.start(), n)[i] = random.Uint32() &^ (1<<[]int{0, 12, 15, 23}[i%4] - 1)
		}
		by := func(r *Routines) []byte {
			return to.after(2*n, func() { r.Copy(Matrix{to.last(2 * n), 0, 2, element}, r.Packed(from.start(), n), 1, n) })
		}
		if !bytes.Equal(by(r), by(twin)) {
			t.Fatal("they differ")
		}
	})
}

func TestSoftmaxStepsMatchTheirTwins(t *testing.T) {
	special := []float64{math.Inf(-1), math.Inf(1), math.NaN(), -800, 800, -1e30, 0}
	eachTwin(t, floats[:1], func(t *testing.T, r, twin *Routines, element dtype.DType) {
		operands := []*fenced{newFenced(t, element), newFenced(t, element), newFenced(t, element), newFenced(t, element)}
		random := rand.New(rand.NewPCG(10, 11))
		for _, f := range operands {
			for i := range len(f.memory) / 4 {
				x := random.Float64()*70 - 35
				if i%41 == 0 {
					x = special[random.IntN(len(special))]
				}
				*at[float32](f.start(), 4*i) = float32(x)
			}
			f.pattern = bytes.Clone(f.memory)
		}
		steps := func(r *Routines) []func(Columns) {
			return []func(Columns){r.Maximum, r.Scale, r.Exponentiate, r.Differentiate}
		}
		for i := range 9 * 4 {
			x := Columns{Rows: 1 + i/4, Columns: (1 + i%4) * ColumnGroup}
			x.Stride = 4 * (x.Columns + i%17)
			span := (x.Rows-1)*x.Stride + 4*x.Columns
			x.X, x.Y, x.U, x.V = operands[0].last(span), operands[1].last(span), operands[2].last(4*x.Columns), operands[3].last(4*x.Columns)
			by := func(step func(Columns)) (results []float32) {
				for _, f := range operands {
					f.after(span, func() {})
				}
				step(x)
				for _, f := range operands {
					results = append(results, Slice[float32](f.last(span+margin), (span+margin)/4)...)
				}
				return results
			}
			for s, step := range steps(r) {
				requireClose(t, by(step), by(steps(twin)[s]), fmt.Sprintf("step %d of %+v", s, x))
			}
		}
	})
}

func requireClose(t *testing.T, got, want []float32, what string) {
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		if g != w && (!math.IsNaN(g) || !math.IsNaN(w)) && !(math.Abs(g-w) < 0x1p-20*math.Abs(w)) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, g, w)
		}
	}
}
