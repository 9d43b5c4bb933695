package cuda

import (
	"errors"
	"fmt"
	"os"

	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/cudnn"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Convolution runs a pass on cuDNN, or on the built-in kernels if that is missing or does not take it.
func (q *Queue) Convolution(c *device.Convolution) error {
	dnn, err := q.dev.dnn()
	if err != nil {
		q.dev.warnedOfConvolution.Do(func() { fmt.Fprintf(os.Stderr, "slate: convolutions will be slower, because %v\n", err) })
	} else if err := q.convolveOn(dnn, c); !errors.Is(err, cudnn.ErrNoEngine) {
		return err
	}
	return q.dev.builtin.Convolution(c, q.scratch)
}

// convolveOn gives cuDNN the weight with its channels last, like the other operands.
func (q *Queue) convolveOn(dnn *cudnn.Handle, c *device.Convolution) error {
	folded, block := fold(c)
	foldsImages, imageBytes, weightBytes := block != [2]int{1, 1}, 0, folded.W.Len()*c.W.DType.Size()
	switch {
	case !cudnn.TakesConvolution(c) || !cudnn.TakesConvolution(&folded):
		return cudnn.ErrNoEngine
	case foldsImages:
		imageBytes = layout.RoundUp(folded.X.Len()*c.X.DType.Size(), arena.Alignment)
	case !folded.W.IsChannelsLast(): // it has one channel or one tap, so the two orders are the same
		return dnn.Convolution(c, q.scratch)
	}
	return arena.Borrow(q.scratch, imageBytes+weightBytes, func(room device.Ptr) (err error) {
		if folded.W.Base = room + device.Ptr(imageBytes); foldsImages {
			folded.X.Base = room
			err = q.dev.builtin.FoldImages(&folded.X, &c.X, block, [2]int{block[0], c.Stride[1]}, c.Padding)
		}
		if err == nil && c.Pass != device.WeightGradient {
			err = q.dev.builtin.FoldWeight(&folded.W, &c.W, block, false)
		}
		if err == nil {
			err = dnn.Convolution(&folded, q.scratch)
		}
		if err == nil && c.Pass == device.WeightGradient {
			err = q.dev.builtin.FoldWeight(&folded.W, &c.W, block, true)
		}
		return err
	})
}

// fold returns the convolution to give cuDNN, but for the addresses of the copies. Tensor cores take the channels 8 or more at a time,
// so an input with fewer, as a photograph has, gets a block of taps in each position, unless that copy would dwarf the operands.
func fold(c *device.Convolution) (folded device.Convolution, block [2]int) {
	const thin, unit, growth = 4, 16, 2
	folded, block = *c, [2]int{1, 1}
	x, w := c.X.Sizes, c.W.Sizes
	if x[1] <= thin && w[3] > 1 && c.X.DType.Size() == 2 && c.Groups == 1 && c.Dilation == [2]int{1, 1} && c.Pass != device.InputGradient {
		taps := [2]int{c.Stride[0], w[3]}
		channels, rows := layout.RoundUp(taps[0]*taps[1]*w[1], unit), layout.CeilDiv(w[2], taps[0])
		images := new(layout.RowMajor(x[0], channels, c.Y.Sizes[2]-1+rows, c.Y.Sizes[3])).ChannelsLast()
		if images.Len() <= growth*(c.X.Len()+c.Y.Len()) {
			block, w[1], w[2], w[3] = taps, channels, rows, 1
			folded.X.Layout, folded.Stride, folded.Padding = images, [2]int{1, 1}, [2]int{}
		}
	}
	folded.W.Layout = new(layout.RowMajor(w[:4]...)).ChannelsLast()
	return folded, block
}
