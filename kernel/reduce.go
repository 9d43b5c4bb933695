package kernel

import "github.com/slate/slate/internal/ir"

// Sum returns the sum of v over the whole dimension of the enclosing Tiles. Like Max, Min, ArgMax
// and ArgMin, it has no lanes along that range, and may be used only after that loop has ended.
func (v Value) Sum() Value { return v.apply(ir.OpSum) }

// Max returns the largest v over the whole dimension, or NaN if there is one.
func (v Value) Max() Value { return v.apply(ir.OpMax) }

// Min returns the smallest v over the whole dimension, or NaN if there is one.
func (v Value) Min() Value { return v.apply(ir.OpMin) }

// ArgMax returns the first index of the dimension at which v is largest.
func (v Value) ArgMax() Value { return v.apply(ir.OpArgMax) }

// ArgMin returns the first index of the dimension at which v is smallest.
func (v Value) ArgMin() Value { return v.apply(ir.OpArgMin) }

// TileSum returns the sum of v over the current tile. Like TileMax and TileMin, it may be
// used at once, typically to update a [Var].
func (v Value) TileSum() Value { return v.apply(ir.OpTileSum) }

// TileMax returns the largest v in the current tile.
func (v Value) TileMax() Value { return v.apply(ir.OpTileMax) }

// TileMin returns the smallest v in the current tile.
func (v Value) TileMin() Value { return v.apply(ir.OpTileMin) }

// CumSum returns, for each lane, the sum of v from the start of the dimension up to and including that lane.
// It is a mistake in a kernel that has tiles of the grid or of two dimensions, bounds, a shifted range or AtomicMax.
func (v Value) CumSum() Value { return v.apply(ir.OpCumSum) }
