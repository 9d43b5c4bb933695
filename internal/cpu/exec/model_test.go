package exec_test

import (
	"errors"
	"math"
	"testing"

	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel/paralleltest"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/kernel"
)

func element(view *device.View, i int) float64 {
	return interp.Decode(view.Base+device.Ptr(i*view.DType.Size()), view.DType).Float
}

func TestModelKernels(t *testing.T) {
	exec.SetGrain(t, 500)
	for _, m := range modelKernels {
		k := kernel.New(m.name, m.define)
		want := prepare(t, k, m.small...)
		if err := interp.Run(want); err != nil {
			t.Fatal(err)
		}
		for level := range isa.Each {
			got := prepare(t, k, m.small...)
			if err := exec.Run(got, host(t)); err != nil {
				t.Fatal(err)
			}
			for n, tensor := range got.Program.Tensors {
				for i := range got.Args[n].Len() {
					if x, y := element(&got.Args[n], i), element(&want.Args[n], i); !(math.Abs(x-y) <= 2e-6*math.Abs(y)+1e-6) {
						t.Fatalf("%s at %s: %s[%d] = %v, want %v", m.name, level, tensor.Name, i, x, y)
					}
				}
			}
		}
	}
}

// A float32 total that is added to term by term is out by about 1e-4 here.
func TestLongSumsAreAccurate(t *testing.T) {
	const n = 1 << 20
	for name, define := range map[string]func(*kernel.Builder){
		"fold": func(k *kernel.Builder) {
			x, total := k.Tensor("x", "n"), k.Tensor("total")
			total.Store(total.Load().Add(k.Sum("n", func(i kernel.Range) kernel.Value { return x.Load(i) })))
		},
		"adds of lanes": func(k *kernel.Builder) {
			x, total := k.Tensor("x", "n"), k.Tensor("total")
			k.Tiles("n", func(i kernel.Range) { total.AtomicAdd(x.Load(i)) })
		},
		"adds of programs": func(k *kernel.Builder) {
			x, total := k.Tensor("x", "n"), k.Tensor("total")
			total.AtomicAdd(x.Load(k.Grid("n")))
		},
	} {
		l := prepare(t, kernel.New(name, define), n)
		sum := 0.0
		for i := range n {
			sum += element(&l.Args[0], i)
		}
		for level := range isa.Each {
			want := element(&l.Args[1], 0) + sum
			if err := exec.Run(l, host(t)); err != nil {
				t.Fatal(err)
			}
			if got := element(&l.Args[1], 0); math.Abs(got-want) > 5e-7*want {
				t.Errorf("%s at %s: %v, want %v", name, level, got, want)
			}
		}
	}
}

func TestSmallLaunchAllocatesNothing(t *testing.T) {
	l, d := prepare(t, kernel.New("rmsnorm", rmsNormBackward), 4, 16), host(t)
	// The best of several, because the race detector makes a sync.Pool drop things at random.
	least := math.Inf(1)
	for range 20 {
		least = min(least, testing.AllocsPerRun(1, func() {
			if err := exec.Run(l, d); err != nil {
				t.Fatal(err)
			}
		}))
	}
	if least != 0 {
		t.Errorf("%v allocations in a launch, want none", least)
	}
}

type exhausted struct{ device.Allocator }

func (exhausted) Alloc(bytes int) (device.Ptr, error) {
	return 0, &device.MemoryError{Requested: int64(bytes)}
}

func TestNoRoomForSumsChangesNothing(t *testing.T) {
	l := prepare(t, kernel.New("rmsnorm", rmsNormBackward), 2048, 64)
	dx, dw := element(&l.Args[3], 0), element(&l.Args[4], 0)
	if _, ok := errors.AsType[*device.MemoryError](exec.Run(l, exhausted{})); !ok {
		t.Fatal("want a MemoryError")
	}
	if element(&l.Args[3], 0) != dx || element(&l.Args[4], 0) != dw {
		t.Error("the launch failed, but wrote")
	}
}

// A worker that takes another's share does so from its end, and so meets the later fault first.
func TestTheEarliestFaultIsReportedInAnyOrderOfTasks(t *testing.T) {
	paralleltest.OccupyHelper(t)
	l := prepare(t, kernel.New("pick", func(k *kernel.Builder) {
		out, ids, table := k.Tensor("out", "rows", "cols"), k.Tensor("ids", "rows", "cols"), k.Tensor("table", "n")
		r := k.Grid("rows")
		k.Tiles("cols", func(c kernel.Range) { out.Store(table.Load(ids.Load(r, c)), r, c) })
	}), 1000, 500, 7)
	for _, row := range []int{600, 990} {
		*(*int64)((l.Args[1].Base + device.Ptr(8*500*row)).Host()) = 7
	}
	if fault, ok := errors.AsType[*device.Fault](exec.Run(l, host(t))); !ok || fault.Program != 600 {
		t.Errorf("got the fault %+v, want that of row 600", fault)
	}
}
