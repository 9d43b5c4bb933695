package gemm_test

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

// Each shape crosses one of the limits in the plan.
var shapes = []struct {
	name           string
	batch, m, n, k int
}{
	{"rectangles", 1, 200, 150, 50},
	{"blocks of k", 1, 25, 70, 700},
	{"blocks of k apart", 1, 19, 20, 2000},
	{"blocks of n", 1, 19, 260, 520},
	{"many narrow rows", 1, 2060, 3, 3},
	{"parts of A packed ahead", 1, 293, 70, 660},
	{"a last part with no whole sliver", 1, 25, 330, 1400},
	{"one row", 1, 1, 333, 200},
	{"few rows", 1, 7, 333, 99},
	{"one column", 2, 300, 1, 170},
	{"many products", 50, 9, 20, 17},
	{"few products", 3, 50, 70, 60},
	{"many single rows", 30, 1, 40, 20},
}

func TestEveryPlanIsRightAndTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	d, random := testenv.Must(cpu.Get()), rand.New(rand.NewPCG(5, 6))
	highest := isa.Current()
	for level := range isa.Each {
		if !testenv.Thorough() && level != highest {
			continue // every level shares its work out by the same code, and package tile tests the routines of each
		}
		for i, s := range shapes {
			for orders := range 4 {
				p := devicetest.Product{In: devicetest.Floats[(i+orders+int(level))%4], Batch: s.batch, M: s.m, N: s.n, K: s.k}
				p.ColumnMajor = [3]bool{orders&1 != 0, orders&2 != 0, random.IntN(4) == 0}
				p.Vary(random)
				t.Run(level.String()+"/"+s.name+"/"+p.String(), func(t *testing.T) { checkOnThreads(t, d, p) })
			}
		}
	}
}

func checkOnThreads(t *testing.T, d device.Device, p devicetest.Product) {
	runtime.GOMAXPROCS(1)
	repeats := p.Check(t, d)
	for _, threads := range []int{2, 3, 16} {
		runtime.GOMAXPROCS(threads)
		if !repeats() {
			t.Errorf("%d threads changed the result", threads)
		}
	}
}

func TestBatchesThatShareB(t *testing.T) {
	for _, rows := range []int{1, 3} {
		devicetest.Product{
			In: dtype.Float32, Out: dtype.Float32, Batch: 30, M: rows, N: 40, K: 20, Alpha: 1, Shared: [2]bool{false, true},
		}.Check(t, testenv.Must(cpu.Get()))
	}
}

func TestProductsLargerThanTheWorkspace(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for _, p := range []devicetest.Product{
		{In: dtype.Float16, Out: dtype.Float32, Batch: 1, M: 19, N: 2, K: 30000},
		{In: dtype.BFloat16, Out: dtype.BFloat16, Batch: 1, M: 1540, N: 1540, K: 1},
	} {
		p.Alpha, p.Beta, p.Bias = 2, 0.5, true
		t.Run(p.String(), func(t *testing.T) { p.Check(t, testenv.Must(cpu.Get())) })
	}
}

type refuser struct{ device.Allocator }

func (refuser) Alloc(bytes int) (device.Ptr, error) {
	return 0, &device.MemoryError{Requested: int64(bytes)}
}

// square returns x·xᵀ for a matrix of zeros, and a queue that draws on scratch.
func square(t *testing.T, scratch device.Allocator) (device.Queue, *device.MatMul) {
	const side, bytes = 20, 2 * 20 * 20 * 4
	d := testenv.Must(cpu.Get())
	base, err := d.Alloc(bytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Free(base, bytes) })
	q, err := d.Open(scratch)
	if err != nil || q.Upload(base, make([]byte, bytes)) != nil {
		t.Fatal("no queue:", err)
	}
	a := device.View{Base: base, DType: dtype.Float32, Layout: layout.RowMajor(1, side, side)}
	m := &device.MatMul{A: a, B: a, C: a, Alpha: 1}
	m.B.Layout, m.C.Offset = a.Transpose(1, 2), side*side
	return q, m
}

func TestSmallProductStaysOffTheHeap(t *testing.T) {
	q, m := square(t, testenv.Must(cpu.Get()))
	if n := testing.AllocsPerRun(20, func() {
		if err := q.MatMul(m); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("a product made %v allocations", n)
	}
}

func TestLackOfWorkspaceIsReported(t *testing.T) {
	q, m := square(t, refuser{})
	if _, ok := q.MatMul(m).(*device.MemoryError); !ok {
		t.Error("the product ran without its workspace")
	}
}
