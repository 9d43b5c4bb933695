package builtin

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"math"
	"math/bits"
)

const (
	tiledThreads  = 256
	decodeThreads = 512
	// Up to this many queries, a block for each beats a tile that is almost empty.
	maxDecodeQueries = 8
)

// tileSize returns the side of a tile of scores, which with its operands must fit 48 KiB of shared memory.
func tileSize(t dtype.DType) int {
	if t == dtype.Float64 {
		return 32
	}
	return 64
}

// columnsFor returns how many columns of a result of the given width one block writes.
func columnsFor(width int) int {
	switch {
	case width <= 32:
		return 32
	case width <= 64:
		return 64
	}
	return 128
}

// heads is Heads in attention.cu.
type heads struct {
	first                   device.Ptr
	stride, count, width    int
	batchStride, headStride int
}

func headsOf(v *device.View) heads {
	return heads{v.First(), v.Strides[2], v.Sizes[2], v.Sizes[3], v.Strides[0], v.Strides[1]}
}

// attentionArgs is AttentionArgs in attention.cu.
type attentionArgs struct {
	q, k, v, out, outGrad, qGrad, kGrad, vGrad heads
	logSumExp, statistics                      device.Ptr
	heads, group, lead                         int
	scale, coarse, shrink                      float64
}

func argsOf(a *device.Attention) *attentionArgs {
	args := &attentionArgs{
		q: headsOf(&a.Q), k: headsOf(&a.K), v: headsOf(&a.V), out: headsOf(&a.Out),
		logSumExp: a.LogSumExp.First(),
		heads:     a.Q.Sizes[1], group: a.Q.Sizes[1] / a.K.Sizes[1], lead: a.K.Sizes[2],
		scale: a.Scale, coarse: device.CoarseLogSumExp, shrink: math.Ldexp(1, -bits.Len(uint(a.K.Sizes[2]))),
	}
	if a.Causal {
		args.lead -= a.Q.Sizes[2]
	}
	return args
}

// tiling returns a block for each tile of v's rows and each m.columns of width.
func (m module) tiling(v *device.View, width int) driver.Shape {
	return driver.Shape{
		Grid:  [3]int{v.Sizes[0] * v.Sizes[1] * layout.CeilDiv(v.Sizes[2], tileSize(m.element)), layout.CeilDiv(width, m.columns)},
		Block: [3]int{tiledThreads},
	}
}

// Attention queues the forward pass, which needs no workspace.
func (k *Kernels) Attention(a *device.Attention) error {
	args := argsOf(a)
	m := module{forwardFamily, a.Q.DType, columnsFor(args.v.width)}
	if args.q.count > maxDecodeQueries {
		return k.launch(m, "forward", m.tiling(&a.Q, args.v.width), copyOf(*args))
	}
	m.family = decodeFamily
	shape := driver.Shape{Grid: [3]int{a.LogSumExp.Len(), layout.CeilDiv(args.v.width, m.columns)}, Block: [3]int{decodeThreads}}
	return k.launch(m, "decode", shape, copyOf(*args))
}

// AttentionBackward queues the backward pass, which borrows three numbers for each query.
func (k *Kernels) AttentionBackward(a *device.Attention, g *device.AttentionGrads, scratch device.Allocator) error {
	args := argsOf(a)
	args.outGrad, args.qGrad, args.kGrad, args.vGrad = headsOf(&g.Out), headsOf(&g.Q), headsOf(&g.K), headsOf(&g.V)
	width := max(args.k.width, args.v.width)
	m := module{backwardFamily, a.Q.DType, columnsFor(width)}
	return arena.Borrow(scratch, 3*a.LogSumExp.Len()*a.LogSumExp.DType.Size(), func(statistics device.Ptr) error {
		args.statistics = statistics
		if err := k.launch(m, "sum_rows", m.tiling(&a.Q, 1), copyOf(*args)); err != nil {
			return err
		}
		if err := k.launch(m, "backward_queries", m.tiling(&a.Q, args.q.width), copyOf(*args)); err != nil {
			return err
		}
		return k.launch(m, "backward_keys", m.tiling(&a.K, width), copyOf(*args))
	})
}
