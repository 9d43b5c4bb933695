package kernels

import (
	"fmt"
	"slices"
	"sync"

	"github.com/slate/slate/kernel"
)

// maxBatchDims leaves one of a tensor's dimensions for the kernel to work along.
const maxBatchDims = 7

// Family is one kernel for each number of batch dimensions, from 1 on. Those lead every tensor, and
// are the grid. So an op along one dimension needs no copy, whatever the strides of the others.
type Family func(batchDims int) *kernel.Kernel

// With is [kernel.Kernel.With] for the whole family.
func (f Family) With(name string, value float64) Family {
	return func(batchDims int) *kernel.Kernel { return f(batchDims).With(name, value) }
}

// WithInt is [kernel.Kernel.WithInt] for the whole family.
func (f Family) WithInt(name string, value int64) Family {
	return func(batchDims int) *kernel.Kernel { return f(batchDims).WithInt(name, value) }
}

// newFamily builds each member when it is first needed.
func newFamily(name string, define func(k *batchBuilder)) Family {
	var members [maxBatchDims + 1]func() *kernel.Kernel
	for batchDims := range members {
		members[batchDims] = sync.OnceValue(func() *kernel.Kernel {
			dims := make([]string, batchDims)
			for d := range dims {
				dims[d] = fmt.Sprint("batch", d)
			}
			return kernel.New(name, func(k *kernel.Builder) { define(&batchBuilder{Builder: k, dims: dims}) })
		})
	}
	return func(batchDims int) *kernel.Kernel { return members[batchDims]() }
}

// batchBuilder defines a kernel as if there were no batch.
type batchBuilder struct {
	*kernel.Builder
	dims []string
	grid []kernel.Range
}

// item declares a tensor with the batch dimensions and then dims, and returns this program's part of it.
func (k *batchBuilder) item(name string, dims ...string) batchItem {
	t := batchItem{whole: k.Tensor(name, slices.Concat(k.dims, dims)...)}
	for d, dim := range k.dims {
		if d == len(k.grid) {
			k.grid = append(k.grid, k.Grid(dim))
		}
		t.batch = append(t.batch, k.grid[d])
	}
	return t
}

// lineStart returns how many elements come before this program's line along dim, in row-major order, and how many there are in all.
func (k *batchBuilder) lineStart(dim string) (before, all kernel.Value) {
	before, all = k.Int(0), k.Size(dim)
	for d, batchDim := range slices.Backward(k.dims) {
		before, all = before.Add(k.grid[d].Iota().Mul(all)), all.Mul(k.Size(batchDim))
	}
	return before, all
}

// batchItem is a tensor with its batch indices filled in.
type batchItem struct {
	whole kernel.Tensor
	batch []kernel.Index
	lane  []kernel.Index // the last index, if that is filled in too
}

func (t batchItem) Masked(mask kernel.Value) batchItem {
	return batchItem{t.whole.Masked(mask), t.batch, t.lane}
}

func (t batchItem) Load(index ...kernel.Index) kernel.Value {
	return t.whole.Load(slices.Concat(t.batch, index, t.lane)...)
}

func (t batchItem) Store(v kernel.Value, index ...kernel.Index) {
	t.whole.Store(v, slices.Concat(t.batch, index, t.lane)...)
}

func (t batchItem) AtomicAdd(v kernel.Value, index ...kernel.Index) {
	t.whole.AtomicAdd(v, slices.Concat(t.batch, index, t.lane)...)
}

func (t batchItem) AtomicMax(v kernel.Value, index ...kernel.Index) {
	t.whole.AtomicMax(v, slices.Concat(t.batch, index, t.lane)...)
}
