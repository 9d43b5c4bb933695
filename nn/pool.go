package nn

import "github.com/slate/slate/tensor"

// MaxPool2d takes the largest element of each window of Size×Size.
type MaxPool2d struct {
	Size    int
	Options []tensor.WindowOption
}

// Forward is x.MaxPool2d.
func (p MaxPool2d) Forward(x *tensor.Tensor) *tensor.Tensor { return x.MaxPool2d(p.Size, p.Options...) }

// AvgPool2d takes the mean of each window of Size×Size.
type AvgPool2d struct {
	Size    int
	Options []tensor.WindowOption
}

// Forward is x.AvgPool2d.
func (p AvgPool2d) Forward(x *tensor.Tensor) *tensor.Tensor { return x.AvgPool2d(p.Size, p.Options...) }

// AdaptiveAvgPool averages the spatial dimensions down to Sizes.
type AdaptiveAvgPool struct{ Sizes []int }

// Forward is x.AdaptiveAvgPool.
func (p AdaptiveAvgPool) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.AdaptiveAvgPool(p.Sizes...)
}

// Flatten makes a vector of each item of a batch.
type Flatten struct{}

// Forward maps [N, ...] to [N, the product of the rest].
func (Flatten) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Flatten(1, -1) }
