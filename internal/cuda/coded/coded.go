// Package coded is the product of a few rows with a weight in 4-bit codes, as one kernel that never expands the weight.
package coded

import (
	"math/bits"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
)

// maxRows is the most rows of the input that one launch takes.
const maxRows = 4

// product returns the kernel for up to so many rows. A program takes one row of the weight, and looks each level up once for them all.
var product = collect.Memo(func(rows int64) *kernel.Kernel {
	return kernel.New("matmul_codes", func(k *kernel.Builder) {
		const blockBytes = device.CodeBlock / 2
		y, codes, scales := k.Tensor("y", "rows", "features"), k.Tensor("codes", "features", "bytes"), k.Tensor("scales", "features", "blocks")
		low, high := k.Tensor("low", "rows", "blocks", "half"), k.Tensor("high", "rows", "blocks", "half")
		levels, feature := k.Tensor("levels", "levels"), k.Grid("features")
		ofRow := func(t kernel.Tensor, row int64) kernel.Tensor { return t.Masked(k.Int(row).Lt(k.Size("rows"))) }
		sums := make([]kernel.Value, rows)
		k.Tiles("bytes", func(i kernel.Range) {
			block, place := i.Iota().ShiftRight(k.Int(int64(bits.TrailingZeros(blockBytes)))), i.Iota().And(k.Int(blockBytes-1))
			code, scale := codes.Load(feature, i), scales.Load(feature, block)
			first, second := levels.Load(code.And(k.Int(15))), levels.Load(code.ShiftRight(k.Int(4)).And(k.Int(15)))
			for row := range rows {
				pair := first.Mul(ofRow(low, row).Load(k.Int(row), block, place)).Add(second.Mul(ofRow(high, row).Load(k.Int(row), block, place)))
				sums[row] = pair.Mul(scale).Sum()
			}
		})
		for row := range rows {
			ofRow(y, row).Store(sums[row], k.Int(row), feature)
		}
	})
})

// MatMul queues the product. Levels has those of m, in float32.
func MatMul(q device.Queue, m *device.CodeMatMul, levels device.View) error {
	features, blocks := m.C.Sizes[1], m.A.Sizes[1]/device.CodeBlock
	view := func(v device.View, start int, shape ...int) device.View {
		offset := v.Offset + start
		v.Layout = layout.RowMajor(shape...)
		v.Offset = offset
		return v
	}
	for first := 0; first < m.A.Sizes[0]; first += maxRows {
		rows := min(m.A.Sizes[0]-first, maxRows)
		low := view(m.A, first*m.A.Sizes[1], rows, blocks, 2, device.CodeBlock/2)
		high := low
		low.Layout, high.Layout = low.Select(2, 0), high.Select(2, 1)
		l, err := device.NewLaunch((*ir.Handle)(product(1<<bits.Len(uint(rows-1)))), nil, []device.View{
			view(m.C, first*features, rows, features), view(m.Codes, 0, features, blocks*device.CodeBlock/2), view(m.Scales, 0, features, blocks), low, high, levels,
		})
		if err == nil {
			err = q.Launch(l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
