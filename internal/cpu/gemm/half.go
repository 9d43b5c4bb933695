package gemm

import (
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// wideSide bounds the part of a half C that is held in float32 at once: it has at most wideSide² elements.
const wideSide = 1536

// runHalf computes a batch whose C has a half type. The sums of each part are
// completed in float32, so that they are rounded once.
func (b *batch) runHalf(scratch device.Allocator) error {
	rows := min(b.m, wideSide)
	columns := min(b.n, wideSide*wideSide/rows)
	count := min(b.count, wideSide*wideSide/(rows*columns))
	bytes := (count*rows + 1) * columns * b.Size
	wide, err := scratch.Alloc(bytes)
	if err != nil {
		return err
	}
	defer scratch.Free(wide, bytes)

	for first := 0; first < b.count; first += count {
		for i := 0; i < b.m; i += rows {
			for j := 0; j < b.n; j += columns {
				part := *b
				part.product, part.count = b.item(first), min(count, b.count-first)
				part.crop(i, j, rows, columns)
				if err := part.runThrough(wide, scratch); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// crop restricts the product to at most that many rows and columns of C, from element (i, j).
func (p *product) crop(i, j, rows, columns int) {
	p.a, p.b, p.c = p.a.From(i, 0), p.b.From(0, j), p.c.From(i, j)
	p.m, p.n = min(rows, p.m-i), min(columns, p.n-j)
	if p.bias != 0 {
		p.bias += device.Ptr(j * p.c.DType.Size())
	}
}

// runThrough computes the batch in float32 at wide, which has room for C and then the bias.
func (b *batch) runThrough(wide device.Ptr, scratch device.Allocator) error {
	inner := *b
	inner.c, inner.cNext = b.Packed(wide, b.n), b.m*b.n*b.Size
	if !b.c.RowMajor() {
		inner.c = b.Packed(wide, b.m).T()
	}
	if b.bias != 0 {
		inner.bias = wide + device.Ptr(b.count*inner.cNext)
		size := b.c.DType.Size()
		b.Copy(b.Packed(inner.bias, b.n), tile.Matrix{First: b.bias, Column: size, DType: b.c.DType}, 1, b.n)
	}
	if b.beta != 0 {
		copyC(inner, *b)
	}
	sums := inner
	if err := inner.run(scratch); err != nil {
		return err
	}
	copyC(*b, sums)
	return nil
}

// copyC copies C between two batches that keep it in the same order.
func copyC(to, from batch) {
	dst, src, rows, columns := to.c, from.c, to.m, to.n
	if !dst.RowMajor() || !src.RowMajor() {
		dst, src, rows, columns = dst.T(), src.T(), columns, rows
	}
	run := tile.Run{Count: to.count, DstNext: to.cNext, SrcNext: from.cNext}
	perTask := layout.CeilDiv(grain/touchCost, columns*run.Count)
	tasks, r := layout.CeilDiv(rows, perTask), to.Routines
	parallel.For(parallel.Workers(tasks), tasks, func(_, task int) {
		i := task * perTask
		r.CopyRun(dst.From(i, 0), src.From(i, 0), min(perTask, rows-i), columns, run)
	})
}
