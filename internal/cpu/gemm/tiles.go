package gemm

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// TilesSuitPairs reports whether the processor's instructions for bfloat16 are the best way to multiply a series of tiles of m×k and k×n.
func TilesSuitPairs(t dtype.DType, m, n, k int) bool {
	if t == dtype.Float32 && !repaysSplitting(m, n, k) {
		return false
	}
	return min(m, n, k) >= side/2 && tile.PairsFor(t) != nil
}

// MultiplyTiles sets c = a·b + beta·c with those instructions, on the calling core. C is row-major, and float32.
// Room returns a workspace of that many bytes, on a line of the cache.
func MultiplyTiles(c, a, b tile.Matrix, m, n, k int, beta float64, room func(bytes int) device.Ptr) {
	j := pairJob{pairs: tile.PairsFor(a.DType), taskRows: layout.RoundUp(m, side), taskColumns: layout.RoundUp(n, side)}
	j.product = product{Routines: tile.For(c.DType), a: a, b: b, c: c, m: m, n: n, k: k, alpha: 1, beta: beta}
	j.cutDepth()
	j.depth = k // one task does it all, however long the sum
	j.workspace = room(j.workerBytes())
	*j.spaceOf(0).held = -1
	j.task(0, 0)
}
