package opinfo

import (
	"slices"

	"github.com/slate/slate/tensor"
)

// windowOptions returns an option for each setting that the call gives.
func (c *call) windowOptions() (opts []tensor.WindowOption) {
	if c.get("padding").Kind == "str" {
		return append(c.sizeOptions("stride", "dilation"), choose(c.text("padding", "") == "same", tensor.SamePadding(), tensor.Padding(0)))
	}
	return c.sizeOptions("kernel_size", "stride", "padding", "dilation", "output_padding")
}

func (c *call) sizeOptions(names ...string) (opts []tensor.WindowOption) {
	for _, name := range names {
		if sizes := c.ints(name); len(sizes) > 0 {
			opts = append(opts, map[string]func(...int) tensor.WindowOption{
				"kernel_size": tensor.KernelSize, "stride": tensor.Stride, "padding": tensor.Padding,
				"dilation": tensor.Dilation, "output_padding": tensor.OutputPadding,
			}[name](sizes...))
		}
	}
	return opts
}

func convolution(f func(x, weight, bias T, opts ...tensor.WindowOption) T) entry {
	return op("input weight bias", func(c *call) T {
		return f(c.input(), c.tensor("weight"), c.tensor("bias"), append(c.windowOptions(), tensor.Groups(c.int("groups", 1)))...)
	})
}

func pool(f func(x T, size int, opts ...tensor.WindowOption) T) entry {
	return op("input kernel_size stride padding ceil_mode count_include_pad divisor_override", func(c *call) T {
		c.differs(c.bool("return_indices", false), "return_indices")
		c.differs(c.has("divisor_override"), "divisor_override")
		opts := c.windowOptions()
		if c.bool("ceil_mode", false) {
			opts = append(opts, tensor.CeilMode())
		}
		if !c.bool("count_include_pad", true) {
			opts = append(opts, tensor.ExcludePadding())
		}
		return f(c.input(), 1, opts...)
	})
}

// spatialSizes reads a size for each of the last dims dimensions. One number is for all, and None keeps the input's.
func (c *call) spatialSizes(name string, dims int) []int {
	a, sizes := c.get(name), c.input().Shape()[c.input().Dim()-dims:]
	if a.Kind != "list" {
		return slices.Repeat(a.ints(), dims)
	}
	for d, item := range a.items {
		if item.given() {
			sizes[d] = int(item.number())
		}
	}
	return sizes
}

func adaptive(dims int, f func(x T, sizes ...int) T) entry {
	return op("input size return_indices", func(c *call) T {
		c.differs(c.bool("return_indices", false), "return_indices")
		return f(c.input(), c.spatialSizes("size", dims)...)
	})
}

// resizing takes the ratio from the sizes, as PyTorch does when it is told to recompute the scale.
func resizing(f func(c *call, x T, sizes ...int) T) entry {
	return op("input size", func(c *call) T {
		c.ignore("mode", "recompute_scale_factor", "align_corners")
		dims := c.input().Dim() - 2
		if !c.has("scale_factor") {
			return f(c, c.input(), c.spatialSizes("size", dims)...)
		}
		c.ignore("size")
		c.differs(!c.bool("recompute_scale_factor", false), "scale_factor")
		sizes := c.input().Shape()[2:]
		for d, size := range sizes {
			sizes[d] = int(float64(size) * c.float("scale_factor", 1))
		}
		return f(c, c.input(), sizes...)
	})
}

func nearest(mode tensor.Interpolation) entry {
	return resizing(func(_ *call, x T, sizes ...int) T { return x.Interpolate(mode, sizes...) })
}

func smooth(plain, aligned, antialiased tensor.Interpolation) entry {
	return resizing(func(c *call, _ T, sizes ...int) T {
		return c.input().Interpolate(choose(c.bool("antialias", false), antialiased, choose(c.bool("align_corners", false), aligned, plain)), sizes...)
	})
}

var linear = smooth(tensor.Bilinear, tensor.BilinearAlignCorners, tensor.BilinearAntialias)

var windows = map[string]entry{
	"nn.functional.conv1d": convolution(T.Conv1d), "nn.functional.conv_transpose1d": convolution(T.ConvTranspose1d),
	"nn.functional.conv2d": convolution(T.Conv2d), "nn.functional.conv_transpose2d": convolution(T.ConvTranspose2d),

	"nn.functional.max_pool1d": pool(T.MaxPool1d), "nn.functional.max_pool2d": pool(T.MaxPool2d), "nn.functional.max_pool3d": pool(T.MaxPool3d),
	"nn.functional.avg_pool1d": pool(T.AvgPool1d), "nn.functional.avg_pool2d": pool(T.AvgPool2d), "nn.functional.avg_pool3d": pool(T.AvgPool3d),
	"nn.functional.adaptive_avg_pool1d": adaptive(1, T.AdaptiveAvgPool), "nn.functional.adaptive_max_pool1d": adaptive(1, T.AdaptiveMaxPool),
	"nn.functional.adaptive_avg_pool2d": adaptive(2, T.AdaptiveAvgPool), "nn.functional.adaptive_max_pool2d": adaptive(2, T.AdaptiveMaxPool),
	"nn.functional.adaptive_avg_pool3d": adaptive(3, T.AdaptiveAvgPool), "nn.functional.adaptive_max_pool3d": adaptive(3, T.AdaptiveMaxPool),

	"nn.functional.interpolate.nearest": nearest(tensor.Nearest), "nn.functional.upsample_nearest": nearest(tensor.Nearest),
	"nn.functional.interpolate.nearest-exact": nearest(tensor.NearestExact),
	"nn.functional.interpolate.linear":        linear, "nn.functional.interpolate.bilinear": linear, "nn.functional.interpolate.trilinear": linear,
	"nn.functional.upsample_bilinear":   smooth(tensor.BilinearAlignCorners, 0, 0),
	"nn.functional.interpolate.bicubic": smooth(tensor.Bicubic, tensor.BicubicAlignCorners, tensor.BicubicAntialias),
	"nn.functional.interpolate.area":    resizing(func(_ *call, x T, sizes ...int) T { return x.AdaptiveAvgPool(sizes...) }),
}
