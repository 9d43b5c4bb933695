package kernel_test

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// A GPU has quick forms for each of this kernel's computed indices.
var inBlocks = kernel.New("in_blocks", func(k *kernel.Builder) {
	y, x, scales, table := k.Tensor("y", "n"), k.Tensor("x", "blocks", "places"), k.Tensor("scales", "blocks"), k.Tensor("table", "codes")
	k.Tiles("n", func(i kernel.Range) {
		block, place := i.Iota().ShiftRight(k.Int(3)), i.Iota().And(k.Int(7))
		y.Store(x.Load(block, place).Mul(scales.Load(block)).Add(table.Load(i.Iota().MulScalar(3).And(k.Int(3)))), i)
	})
})

func TestIndicesOfBlocksAndTablesAreReadAndChecked(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		all := tensor.Arange(s, dtype.Float32, 0, 4096, 1)
		launch := func(n int, x, table *tensor.Tensor) *tensor.Tensor {
			y := tensor.Empty(s, dtype.Float32, n)
			tensor.Launch(inBlocks, y, x, all.Narrow(0, 1, x.Size(0)), table)
			return y
		}
		packed, table := all.Narrow(0, 0, 800).View(100, 8), all.Narrow(0, 5, 4)
		for _, x := range []*tensor.Tensor{packed, all.Narrow(0, 1, 900).View(100, 9), all.Narrow(0, 0, 800).View(8, 100).T()} {
			for _, table := range []*tensor.Tensor{table, all.View(4, -1).Select(1, 0)} {
				rows, codes, want := tensor.ToRows[float64](x), tensor.ToSlice[float64](table), make([]float64, 795)
				for i := range want {
					want[i] = rows[i/8][i%8]*float64(1+i/8) + codes[i*3%4]
				}
				tensortest.Values(t, "y", launch(len(want), x, table), want, 0)
			}
		}
		tensortest.Near(t, "lanes that stay within short tensors", launch(1, packed.Narrow(1, 0, 1), table.Narrow(0, 0, 1)), 5)
		for _, beyond := range []func() *tensor.Tensor{
			func() *tensor.Tensor { return launch(801, packed, table) },
			func() *tensor.Tensor { return launch(800, packed.Narrow(1, 0, 7), table) },
			func() *tensor.Tensor { return launch(800, packed, table.Narrow(0, 0, 3)) },
		} {
			tensortest.Refused(t, s, tensor.ErrIndex, func() { tensor.ToSlice[float32](beyond()) })
		}
	})
}
