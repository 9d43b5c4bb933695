package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// KernelSize gives a pool a window that is not square. It takes the place of the size that the op is called with.
func KernelSize(sizes ...int) WindowOption {
	sizes = ownSizes(sizes)
	return windowOption("KernelSize", func(o *windowOptions) { o.kernel = sizes })
}

// CeilMode lets the last window of a pool hang over the end, so that no element is left out.
func CeilMode() WindowOption {
	return windowOption("CeilMode", func(o *windowOptions) { o.ceil = true })
}

// ExcludePadding makes an average pool divide by the count of the input's elements in each window.
// Otherwise the padding counts too, as zeros.
func ExcludePadding() WindowOption {
	return windowOption("ExcludePadding", func(o *windowOptions) { o.excludePadding = true })
}

// MaxPool2d returns the largest element of each window of size×size, for t of shape [N, C, H, W] or [C, H, W].
// It takes [Stride], which is otherwise the window's size, [Padding], [Dilation], [CeilMode] and [KernelSize].
//
// NaN counts as largest, and of equal elements the first gets the gradient. It saves neither t nor
// the result for that, but a byte for each choice. The result has its channels last if t does.
func (t *Tensor) MaxPool2d(size int, opts ...WindowOption) *Tensor {
	return t.maxPool("MaxPool2d", 2, size, opts)
}

// MaxPool1d is [Tensor.MaxPool2d] for t of shape [N, C, L] or [C, L].
func (t *Tensor) MaxPool1d(size int, opts ...WindowOption) *Tensor {
	return t.maxPool("MaxPool1d", 1, size, opts)
}

// MaxPool3d is [Tensor.MaxPool2d] for t of shape [N, C, D, H, W] or [C, D, H, W].
func (t *Tensor) MaxPool3d(size int, opts ...WindowOption) *Tensor {
	return t.maxPool("MaxPool3d", 3, size, opts)
}

// AvgPool2d returns the mean of each window of size×size, for t of shape [N, C, H, W] or [C, H, W].
// It takes [Stride], which is otherwise the window's size, [Padding], [ExcludePadding], [CeilMode] and [KernelSize].
func (t *Tensor) AvgPool2d(size int, opts ...WindowOption) *Tensor {
	return t.avgPool("AvgPool2d", 2, size, opts)
}

// AvgPool1d is [Tensor.AvgPool2d] for t of shape [N, C, L] or [C, L].
func (t *Tensor) AvgPool1d(size int, opts ...WindowOption) *Tensor {
	return t.avgPool("AvgPool1d", 1, size, opts)
}

// AvgPool3d is [Tensor.AvgPool2d] for t of shape [N, C, D, H, W] or [C, D, H, W].
func (t *Tensor) AvgPool3d(size int, opts ...WindowOption) *Tensor {
	return t.avgPool("AvgPool3d", 3, size, opts)
}

func (t *Tensor) maxPool(op string, dims, size int, opts []WindowOption) *Tensor {
	c := begin(op, t)
	defer c.end()
	c.mustBeNumbers(t)
	o := c.windowOptions(opts, "Stride", "Padding", "Dilation", "CeilMode", "KernelSize")
	return c.yield(resamplingOf(t, dims).maxima(c, t, c.poolTaps(t, dims, size, o)))
}

func (t *Tensor) avgPool(op string, dims, size int, opts []WindowOption) *Tensor {
	c := begin(op, t)
	defer c.end()
	c.mustBeFloat(t)
	o := c.windowOptions(opts, "Stride", "Padding", "ExcludePadding", "CeilMode", "KernelSize")
	return c.yield(resamplingOf(t, dims).mix(c, t, c.poolTaps(t, dims, size, o)))
}

func (s *Scope) mustBeNumbers(t *Tensor) {
	if t.dtype == dtype.Bool {
		s.fail(ErrDType, "it needs numbers, not bools: convert them with To")
	}
}

// mustBeSpatial refuses t unless it is [N, C, ...] or [C, ...] with so many more dimensions, none of them empty.
func (s *Scope) mustBeSpatial(t *Tensor, dims int) {
	if t.l.Rank != dims+1 && t.l.Rank != dims+2 {
		s.fail(ErrShape, "the input must be [batch, channels] or [channels], and then %d spatial dimensions", dims)
	}
	if product(t.l.Shape()[t.l.Rank-dims:]) == 0 {
		s.fail(ErrShape, "a spatial dimension is empty")
	}
}

// poolWindow is the window of a pool along one dimension.
type poolWindow struct{ size, stride, padding, dilation int }

func (s *Scope) poolTaps(t *Tensor, dims, size int, o windowOptions) []taps {
	s.mustBeSpatial(t, dims)
	if o.kernel == nil {
		o.kernel = []int{size}
	}
	if o.stride == nil {
		o.stride = o.kernel
	}
	sizes, strides := s.forEachDimension("the window", o.kernel, dims, 1), s.forEachDimension("Stride", o.stride, dims, 1)
	paddings, dilations := s.forEachDimension("Padding", o.padding, dims, 0), s.forEachDimension("Dilation", o.dilation, dims, 1)
	tables := make([]taps, dims)
	for d := range tables {
		w, dim := poolWindow{sizes[d], strides[d], paddings[d], dilations[d]}, t.l.Rank-dims+d
		length := t.l.Sizes[dim]
		tables[d] = s.newTaps(t, dim, s.windowCount(w, length, o.ceil), min(w.size, length), func(result int, add func(int, float64)) {
			start := result*w.stride - w.padding
			first, end := layout.CeilDiv(max(-start, 0), w.dilation), min(w.size, layout.CeilDiv(length-start, w.dilation))
			count := min(w.size, length+w.padding-start)
			if o.excludePadding {
				count = end - first
			}
			for i := first; i < end; i++ {
				add(start+i*w.dilation, 1/float64(count))
			}
		})
	}
	return tables
}

// windowCount returns how many windows a dimension has. None starts in the padding at its end.
func (s *Scope) windowCount(w poolWindow, length int, ceil bool) int {
	if w.padding > w.size/2 {
		s.fail(ErrArgument, "a padding of %d is more than half of a window of %d", w.padding, w.size)
	}
	span := (w.size-1)*w.dilation + 1
	room := length + 2*w.padding - span
	if ceil {
		room += w.stride - 1
	}
	if room < 0 {
		s.fail(ErrShape, "a window that spans %d does not fit a dimension of %d with a padding of %d", span, length, w.padding)
	}
	return min(room, length+w.padding-1)/w.stride + 1
}

// AdaptiveAvgPool returns means over windows that it chooses so that the spatial dimensions of t, which is
// [N, C, ...] or [C, ...], have the given sizes. AdaptiveAvgPool(1, 1) is the mean of each channel of an image.
func (t *Tensor) AdaptiveAvgPool(sizes ...int) *Tensor {
	c := begin("AdaptiveAvgPool", t)
	defer c.end()
	c.mustBeFloat(t)
	c.mustResize(t, sizes)
	r := resamplingOf(t, len(sizes))
	if product(sizes) == 1 && !r.channelsLast {
		dims := make([]int, len(sizes))
		for d := range dims {
			dims[d] = -1 - d
		}
		return c.yield(t.MeanKeepDim(dims...))
	}
	return c.yield(r.mix(c, t, c.adaptiveTaps(t, sizes)))
}

// AdaptiveMaxPool returns the maxima of the windows of [Tensor.AdaptiveAvgPool], as [Tensor.MaxPool2d] finds them.
func (t *Tensor) AdaptiveMaxPool(sizes ...int) *Tensor {
	c := begin("AdaptiveMaxPool", t)
	defer c.end()
	c.mustBeNumbers(t)
	c.mustResize(t, sizes)
	return c.yield(resamplingOf(t, len(sizes)).maxima(c, t, c.adaptiveTaps(t, sizes)))
}

// mustResize refuses sizes unless the spatial dimensions of t can be given them.
func (s *Scope) mustResize(t *Tensor, sizes []int) {
	if len(sizes) < max(t.l.Rank-2, 1) {
		s.fail(ErrArgument, "it needs a size for each dimension after the batch and the channels, not %v", sizes)
	}
	s.mustBeSpatial(t, len(sizes))
	s.forEachDimension("the result", sizes, len(sizes), 1)
	s.rowMajor(append(t.Shape()[:t.l.Rank-len(sizes)], sizes...)...)
}

func (s *Scope) adaptiveTaps(t *Tensor, sizes []int) []taps {
	tables := make([]taps, len(sizes))
	for d, results := range sizes {
		dim := t.l.Rank - len(sizes) + d
		length := t.l.Sizes[dim]
		tables[d] = s.newTaps(t, dim, results, length/results+2, func(result int, add func(int, float64)) {
			start, end := result*length/results, layout.CeilDiv((result+1)*length, results)
			for i := start; i < end; i++ {
				add(i, 1/float64(end-start))
			}
		})
	}
	return tables
}
