package tutorial

import "github.com/slate/slate/kernel"

// DepthwiseKernel stores to y each channel of x convolved with its own 3 × 3 weights, with a padding of one.
var DepthwiseKernel = kernel.New("depthwise", func(k *kernel.Builder) {
	y, x := k.Tensor("y", "batch", "channels", "rows", "cols"), k.Tensor("x", "batch", "channels", "rows", "cols")
	w := k.Tensor("w", "channels", "taps", "taps")
	b, c, i, j := k.Grid("batch"), k.Grid("channels"), k.GridTiles("rows"), k.GridTiles("cols")
	sum := k.Number(0)
	for tap := range int64(9) {
		pixel := x.Load(b, c, i.Shift(k.Int(tap/3-1)), j.Shift(k.Int(tap%3-1)))
		sum = sum.Add(pixel.Mul(w.Load(c, k.Int(tap/3), k.Int(tap%3))))
	}
	y.Store(sum, b, c, i, j)
})
