// Package gemm multiplies matrices on the CPU.
//
// A worker packs a block of B into its core's L2 cache, and streams rows of A past it, a few to a
// task. A is read where it lies if its rows are contiguous. Otherwise each task packs the next one's
// part between its own multiply-adds. A few rows of A are instead multiplied as B streams from memory.
// Where the processor has instructions for bfloat16, its products have a plan of their own, as have large ones of float32 under isa.SplitAMX.
//
// The order of each element's sum depends on the shapes and strides alone. The number of
// threads changes only how C is cut, so results are the same to the bit.
package gemm

import (
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// grain is the fewest multiply-adds that are worth waking a core for.
	grain = 1 << 19
	// touchCost is about how many multiply-adds take as long as fetching an element from memory.
	touchCost = 32
)

// product is C = alpha·A·B + beta·C + bias, where A is m×k and B is k×n.
type product struct {
	*tile.Routines
	a, b, c     tile.Matrix
	bias        device.Ptr
	m, n, k     int
	alpha, beta float64
}

// batch is count products of one shape, with the bytes from each one's operands to the next's.
type batch struct {
	product
	count               int
	aNext, bNext, cNext int
}

// Run computes a product, with workspace from scratch.
func Run(x *device.MatMul, scratch device.Allocator) error {
	var b batch
	b.Routines = tile.For(x.A.DType)
	b.count, b.m, b.n, b.k = x.C.Sizes[0], x.C.Sizes[1], x.C.Sizes[2], x.A.Sizes[2]
	if b.count == 0 || b.m == 0 || b.n == 0 {
		return nil
	}
	b.alpha, b.beta = x.Alpha, x.Beta
	b.a, b.aNext = matrices(&x.A)
	b.b, b.bNext = matrices(&x.B)
	b.c, b.cNext = matrices(&x.C)
	if x.Bias.Base != 0 {
		b.bias = x.Bias.First()
	}
	b.stack()
	if routines := tile.PairsFor(b.a.DType); routines != nil && b.suitsPairs() {
		return b.runPairs(routines, scratch)
	}
	if b.c.DType != b.DType {
		return b.runHalf(scratch)
	}
	return b.run(scratch)
}

// matrices returns the first matrix of a view and the bytes to the next. A dimension of size 1 is given stride 1.
func matrices(v *device.View) (tile.Matrix, int) {
	size := v.DType.Size()
	m := tile.Matrix{First: v.First(), Row: size, Column: size, DType: v.DType}
	if v.Sizes[1] != 1 {
		m.Row *= v.Strides[1]
	}
	if v.Sizes[2] != 1 {
		m.Column *= v.Strides[2]
	}
	return m, v.Strides[0] * size
}

// stack makes one tall product of a batch that shares B, if the rows of A and C are evenly spaced.
func (b *batch) stack() {
	if b.count == 1 || b.bNext != 0 || !b.a.RowMajor() || !b.c.RowMajor() {
		return
	}
	if b.m == 1 {
		b.a.Row, b.c.Row = b.aNext, b.cNext
	}
	if b.aNext == b.m*b.a.Row && b.cNext == b.m*b.c.Row {
		b.m, b.count = b.m*b.count, 1
	}
}

// item returns one product of the batch.
func (b *batch) item(i int) product {
	p := b.product
	p.a.First += device.Ptr(i * b.aNext)
	p.b.First += device.Ptr(i * b.bNext)
	p.c.First += device.Ptr(i * b.cNext)
	return p
}

// transpose restates a batch that has no bias as Cᵀ = Bᵀ·Aᵀ.
func (b *batch) transpose() {
	b.a, b.b, b.c = b.b.T(), b.a.T(), b.c.T()
	b.m, b.n, b.aNext, b.bNext = b.n, b.m, b.bNext, b.aNext
}

// run computes a batch whose C has the type of the sums.
func (b *batch) run(scratch device.Allocator) error {
	if b.k == 0 {
		b.addBiasApart()
		return nil
	}
	// The routines write rows, and are best when those are long.
	transposed := !b.c.RowMajor() || b.n == 1 && b.m > 1 && b.c.T().RowMajor()
	if transposed {
		if b.bias != 0 {
			b.addBiasApart()
		}
		b.transpose()
	}

	// Cores share each product, or else take whole ones.
	var j job
	j.product = b.product
	j.choose()
	work := b.k*(b.m*b.n+touchCost*(b.m+b.n)) + touchCost*b.m*b.n
	across := parallel.Workers(min(b.count, work/(grain/b.count+1)))
	j.workers = parallel.Workers(work / grain)
	if across > 1 && (across > j.workers || across == j.workers && (b.count%across == 0 || b.count >= 8*across)) {
		j.workers = 1
	} else {
		across = 1
	}
	j.divide()

	each := j.workspaceBytes()
	if each > 0 {
		workspace, err := scratch.Alloc(across * each)
		if err != nil {
			return err
		}
		defer scratch.Free(workspace, across*each)
		j.workspace = workspace
	}
	if across > 1 {
		runAcross(*b, j, across)
		return nil
	}
	for i := range b.count {
		j.run(b.item(i))
	}
	return nil
}

// runAcross gives whole products to each worker. It takes copies, so that small products stay off the heap.
func runAcross(b batch, j job, workers int) {
	perTask := max(b.count/(8*workers), 1)
	parallel.For(workers, layout.CeilDiv(b.count, perTask), func(worker, task int) {
		own := j
		own.workspace += device.Ptr(worker * j.workspaceBytes())
		for i := task * perTask; i < min((task+1)*perTask, b.count); i++ {
			own.run(b.item(i))
		}
	})
}

// addBiasApart sets C = beta·C + bias, and leaves only the product to be added.
func (b *batch) addBiasApart() {
	for i := range b.count {
		if p := b.item(i); b.Size == 4 {
			addBias[float32](&p)
		} else {
			addBias[float64](&p)
		}
	}
	b.beta, b.bias = 1, 0
}

func addBias[T tile.Float](p *product) {
	for j := range p.n {
		var bias T
		if p.bias != 0 {
			bias = tile.Slice[T](p.bias, p.n)[j]
		}
		for i := range p.m {
			if c := (*T)(p.c.From(i, j).First.Host()); p.beta == 0 {
				*c = bias
			} else {
				*c = T(p.beta)**c + bias
			}
		}
	}
}
