package gemm_test

import (
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/gemm"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
)

// A whole dimension makes a kernel's tiles longer than one block of k.
func TestTilesOfAnyDepthAreMultiplied(t *testing.T) { whileSplitting(t, checkDeepTiles) }

func checkDeepTiles(t *testing.T) {
	const m, n = 40, 70
	random := rand.New(rand.NewPCG(13, 14))
	small := func(int, int) float64 { return float64(random.IntN(9) - 4) }
	matrix := func(x *floats) tile.Matrix {
		return tile.Matrix{First: x.Base, Row: 4 * x.Strides[1], Column: 4 * x.Strides[2], DType: dtype.Float32}
	}
	room := func(bytes int) device.Ptr { return newFloats(t, 1, bytes/4, false, small).Base }
	for i, k := range []int{100, 400, 1100, 2101} {
		a, b, c := newFloats(t, m, k, i&1 != 0, small), newFloats(t, k, n, i&2 != 0, small), newFloats(t, m, n, false, small)
		gemm.MultiplyTiles(matrix(c), matrix(a), matrix(b), m, n, k, 0, room)
		checkElements(t, a, b, c, true)
	}
}
