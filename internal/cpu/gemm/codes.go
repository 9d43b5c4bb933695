package gemm

import (
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// RunCodes multiplies a few rows by a weight in 4-bit codes, which it reads from memory once and never expands.
// A task takes as many rows of the weight as stay in the first cache for all the rows of A.
func RunCodes(x *device.CodeMatMul, scratch device.Allocator) error {
	const taskCodes, unit = 32 << 10, 16
	r, m, n, k := tile.For(dtype.Float32), x.C.Sizes[0], x.C.Sizes[1], x.A.Sizes[1]
	blocks, columns := k/device.CodeBlock, layout.RoundUp(layout.CeilDiv(taskCodes, k), unit)
	tasks := layout.CeilDiv(n, columns)
	workers := parallel.Workers(min(tasks, m*n*k*4/grain))

	// The workspace has the levels and A, and for each worker the scales of its task and a row of sums.
	levelBytes, scaleBytes := lines(int(unsafe.Sizeof(tile.Levels{}))), lines(4*columns*blocks)
	shared, each := levelBytes+4*m*k, scaleBytes+4*columns
	workspace, err := scratch.Alloc(shared + workers*each)
	if err != nil {
		return err
	}
	defer scratch.Free(workspace, shared+workers*each)
	(*tile.Levels)(workspace.Host()).Set(x.Levels)
	rowsOf := func(v *device.View, columns int) tile.Matrix {
		return tile.Matrix{First: v.First(), Row: columns * v.DType.Size(), Column: v.DType.Size(), DType: v.DType}
	}
	a, c, scales, codes := r.Packed(workspace+device.Ptr(levelBytes), k), rowsOf(&x.C, n), rowsOf(&x.Scales, blocks), rowsOf(&x.Codes, k/2)
	r.Copy(a, rowsOf(&x.A, k), m, k)

	parallel.For(workers, tasks, func(worker, task int) {
		own, j := workspace+device.Ptr(shared+worker*each), task*columns
		d := tile.CodeDots{Codes: codes.From(j, 0).First, Scales: own, C: own + device.Ptr(scaleBytes), Levels: workspace, N: min(columns, n-j), Blocks: blocks}
		r.Copy(r.Packed(d.Scales, 0), scales.From(j, 0), 1, d.N*blocks)
		for i := range m {
			d.A = a.From(i, 0).First
			r.CodeDots(&d)
			r.Copy(c.From(i, j), r.Packed(d.C, 0), 1, d.N)
		}
	})
	return nil
}
