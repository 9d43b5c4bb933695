package cuda

import (
	"errors"
	"fmt"
	"os"

	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/cudnn"
	"github.com/slate/slate/internal/device"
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
	kernels, channels, taps := c.W.Sizes[0], c.W.Sizes[1], c.W.Sizes[2]*c.W.Sizes[3]
	if !cudnn.TakesConvolution(c) {
		return cudnn.ErrNoEngine
	}
	if channels == 1 || taps == 1 {
		return dnn.Convolution(c, q.scratch)
	}
	return arena.Borrow(q.scratch, c.W.Len()*c.W.DType.Size(), func(weight device.Ptr) error {
		moved := *c
		moved.W.Base, moved.W.Layout = weight, c.W.ChannelsLast()
		if c.Pass != device.WeightGradient {
			if err := q.dev.builtin.Transpose(c.W.DType, weight, c.W.First(), kernels, channels, taps); err != nil {
				return err
			}
		}
		if err := dnn.Convolution(&moved, q.scratch); err != nil || c.Pass != device.WeightGradient {
			return err
		}
		return q.dev.builtin.Transpose(c.W.DType, c.W.First(), weight, kernels, taps, channels)
	})
}
