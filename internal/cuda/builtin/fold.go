package builtin

import (
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
)

// foldArgs is FoldArgs in fold.cu.
type foldArgs struct {
	plain, folded        device.Ptr
	count, channels      int
	size                 [2]int
	foldedChannels       int
	foldedSize           [2]int
	block, step, padding [2]int
	unfold               int
}

func foldArgsOf(folded, plain *device.View, block [2]int) foldArgs {
	return foldArgs{
		plain: plain.First(), count: plain.Sizes[0], channels: plain.Sizes[1], size: [2]int(plain.Sizes[2:]),
		folded: folded.First(), foldedChannels: folded.Sizes[1], foldedSize: [2]int(folded.Sizes[2:]), block: block,
	}
}

// FoldImages queues a copy between images with their channels last. Each position of folded gets a block of the
// positions of plain, which starts at its own times step, less padding. Its channels fill a multiple of 16 bytes.
func (k *Kernels) FoldImages(folded, plain *device.View, block, step, padding [2]int) error {
	const threads = 128
	a := foldArgsOf(folded, plain, block)
	a.step, a.padding = step, padding
	pieces := min(a.foldedChannels*folded.DType.Size()/16, threads)
	shape := driver.Shape{Grid: k.covering(a.count*a.foldedSize[0], 1, threads).Grid, Block: [3]int{pieces, threads / pieces}}
	return k.launch(module{family: foldFamily, element: plain.DType}, "fold_images", shape, wordsOf(&a))
}

// FoldWeight queues a copy from a row-major weight to one that has its channels last, and a block
// of taps at each position. With unfold it copies the other way.
func (k *Kernels) FoldWeight(folded, plain *device.View, block [2]int, unfold bool) error {
	const threads = 256
	a := foldArgsOf(folded, plain, block)
	if unfold {
		a.unfold = 1
	}
	return k.launch(module{family: foldFamily, element: plain.DType}, "fold_weight", k.covering(folded.Len(), 2*threads, threads), wordsOf(&a))
}
