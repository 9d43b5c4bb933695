package kernels

import "github.com/slate/slate/kernel"

// Standard finds how to bring each of some rows near 1, given whether they are to be centred. It takes scale,
// and the least and the greatest element of each row; then, if centred, pivot and the mean, which may have overflowed.
// A row is scaled as if it reached at least the scalar floor.
var Standard = variants("standard", func(k *kernel.Builder, centred bool) {
	scale, lows, highs := k.Tensor("scale", "rows"), k.Tensor("low", "rows"), k.Tensor("high", "rows")
	floor := k.Scalar("floor")
	k.Tiles("rows", func(r kernel.Range) {
		low, high := lows.Load(r), highs.Load(r)
		extent := high.Maximum(low.Neg())
		if centred {
			pivot, mean := k.Tensor("pivot", "rows"), k.Tensor("mean", "rows").Load(r)
			pivot.Store(k.Where(mean.IsNaN(), low, mean).Maximum(low).Minimum(high), r)
			extent = high.Sub(low)
		}
		scale.Store(powerNearInverse(k, extent.Maximum(floor)), r)
	})
})

// powerNearInverse returns a power of 2 near 1/x, by a binary search of the exponent. It is 1 for 0, and finite for ∞.
func powerNearInverse(k *kernel.Builder, x kernel.Value) kernel.Value {
	one := k.Number(1).Float()
	x, power := k.Where(x.EqScalar(0), one, x), one
	for _, steps := range [][2]float64{{0x1p64, 0x1p512}, {0x1p32, 0x1p256}, {0x1p16, 0x1p128}, {0x1p8, 0x1p64}, {1, 0x1p32}, {1, 0x1p16}, {1, 0x1p8}} {
		up, down := byPrecision(k, steps[0], steps[1]), byPrecision(k, 1/steps[0], 1/steps[1])
		scaled := x.Mul(power)
		power = power.Mul(k.Where(scaled.Lt(down), up, k.Where(scaled.Gt(up), down, one)))
	}
	return power
}
