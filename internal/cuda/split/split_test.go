package split

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

// splitting is a device whose forward passes of few queries are this package's.
type splitting struct{ device.Device }

type queue struct {
	device.Queue
	scratch device.Allocator
}

func (d splitting) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return queue{q, scratch}, err
}

func (q queue) Attention(a *device.Attention) error {
	if !Suits(a) {
		return q.Queue.Attention(a)
	}
	return Attention(q.Queue, q.scratch, a, 32)
}

func TestKeepsTheContractOnTheCPU(t *testing.T) {
	devicetest.Attention(t, splitting{testenv.Must(cpu.Get())})
}

// classes notes what the code of each launch would depend on.
type classes struct {
	device.Queue
	seen map[codegen.Class]bool
}

func (c classes) Launch(l *device.Launch) error {
	c.seen[codegen.Classify(l)] = true
	return nil
}

func TestALongerCacheCompilesNothing(t *testing.T) {
	heads := func(d dtype.DType, shape ...int) device.View {
		return device.View{Base: 1 << 20, DType: d, Layout: layout.RowMajor(shape...)}
	}
	q, query := classes{seen: map[codegen.Class]bool{}}, heads(dtype.BFloat16, 1, 32, 1, 64)
	for keys := 1; keys < 100_000; keys += 1 + keys/7 {
		cache := heads(dtype.BFloat16, 1, 8, 100_000, 64)
		cache.Sizes[2] = keys
		a := device.Attention{Q: query, K: cache, V: cache, Out: query, LogSumExp: heads(dtype.Float32, 1, 32, 1), Causal: true, Window: keys / 1000 * 1000}
		testenv.Check(t, Attention(q, testenv.Must(cpu.Get()), &a, 256))
	}
	if len(q.seen) != 2 {
		t.Errorf("two kernels were launched in %d classes", len(q.seen))
	}
}
