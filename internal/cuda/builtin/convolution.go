package builtin

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// convolutionTile is the side of the part of a product that one block computes.
const convolutionTile = 64

// convolutionArgs is ConvolutionArgs in convolution.cu.
type convolutionArgs struct {
	x, w, y, partial          device.Ptr
	groups, channels, kernels int
	image, result, kernel     [2]int
	device.Window
	m, n, k, parts int
}

// Convolution queues a pass. Where the result is too small to occupy the GPU, its sums are split into parts.
func (k *Kernels) Convolution(c *device.Convolution, scratch device.Allocator) error {
	const threads, narrow, busyBlocks, shortestPart = 256, 4, 1024, 512
	a := convolutionArgs{
		x: c.X.First(), w: c.W.First(), y: c.Y.First(), groups: c.Groups, channels: c.W.Sizes[1], kernels: c.W.Sizes[0] / c.Groups,
		image: [2]int(c.X.Sizes[2:]), result: [2]int(c.Y.Sizes[2:]), kernel: [2]int(c.W.Sizes[2:]), Window: c.Window,
	}
	switch taps, positions := a.kernel[0]*a.kernel[1], c.Y.Len()/c.Y.Sizes[1]; c.Pass {
	case device.InputGradient:
		a.m, a.n, a.k = c.X.Len()/c.X.Sizes[1], a.channels, taps*a.kernels
	case device.WeightGradient:
		a.m, a.n, a.k = taps*a.channels, a.kernels, positions
	default:
		a.m, a.n, a.k = positions, a.kernels, taps*a.channels
	}
	elements := a.groups * a.m * a.n
	name, blocks := "convolve_tiles", a.groups*layout.CeilDiv(a.m, convolutionTile)*layout.CeilDiv(a.n, convolutionTile)
	if a.n <= narrow {
		name, blocks = "convolve_elements", layout.CeilDiv(elements, threads)
	}
	a.parts = max(min(busyBlocks/blocks, a.k/shortestPart), 1)
	m, bytes := module{family: inputGradientFamily + family(c.Pass), element: c.X.DType}, 0
	if a.parts > 1 {
		bytes = a.parts * elements * dtype.Promote(c.X.DType, dtype.Float32).Size()
	}
	return arena.Borrow(scratch, bytes, func(partial device.Ptr) error {
		a.partial = partial
		if err := k.launch(m, name, k.covering(a.parts*blocks, 1, threads), wordsOf(&a)); err != nil || a.parts == 1 {
			return err
		}
		return k.launch(m, "add_parts", k.covering(elements, threads, threads), wordsOf(&a))
	})
}
