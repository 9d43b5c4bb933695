package nn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func tuple(sizes []int) string { return strings.ReplaceAll(fmt.Sprint(sizes), " ", ",") }

func draw(r *rand.Rand, count, least, most int) []int {
	sizes := make([]int, count)
	for i := range sizes {
		sizes[i] = least + r.IntN(most-least+1)
	}
	return sizes
}

// spatialShape has a batch now and then, and sometimes enough channels to fill a kernel's lanes.
func spatialShape(r *rand.Rand, dims int, batched bool) []int {
	shape := append([]int{[]int{1, 3, 17}[r.IntN(3)]}, draw(r, dims, 5, 4+24>>dims)...)
	if batched {
		return append([]int{2}, shape...)
	}
	return shape
}

func poolTwins(r *rand.Rand) (twins []twin) {
	type pool = func(*tensor.Tensor, int, ...tensor.WindowOption) *tensor.Tensor
	maxPools := []pool{(*tensor.Tensor).MaxPool1d, (*tensor.Tensor).MaxPool2d, (*tensor.Tensor).MaxPool3d}
	avgPools := []pool{(*tensor.Tensor).AvgPool1d, (*tensor.Tensor).AvgPool2d, (*tensor.Tensor).AvgPool3d}
	for i := range 24 {
		dims := []int{1, 2, 2, 1, 2, 3}[i%6]
		shape, size, stride, dilation := spatialShape(r, dims, i%5 > 0), draw(r, dims, 1, 3), draw(r, dims, 1, 3), draw(r, dims, 1, 2)
		padding, sizes, ceil, exclude := make([]int, dims), draw(r, dims, 1, 2+8>>dims*(i%3)), r.IntN(2), r.IntN(2)
		for d := range padding {
			padding[d] = r.IntN(size[d]/2 + 1)
		}
		opts := append([]tensor.WindowOption{tensor.KernelSize(size...), tensor.Stride(stride...), tensor.Padding(padding...)},
			slices.Repeat([]tensor.WindowOption{tensor.CeilMode()}, ceil)...)
		window := fmt.Sprintf("%dd(x[0], %s, %s, %s, ceil_mode=bool(%d)", dims, tuple(size), tuple(stride), tuple(padding), ceil)
		add := func(expression string, f func(x *tensor.Tensor) *tensor.Tensor) {
			twins = append(twins, newTwin(r, expression, single(func(x []*tensor.Tensor) *tensor.Tensor { return f(x[0]) }), shape))
		}
		add(fmt.Sprintf("F.max_pool%s, dilation=%s)", window, tuple(dilation)), func(x *tensor.Tensor) *tensor.Tensor {
			return maxPools[dims-1](x, 0, append(slices.Clip(opts), tensor.Dilation(dilation...))...)
		})
		add(fmt.Sprintf("F.avg_pool%s, count_include_pad=not %d)", window, exclude), func(x *tensor.Tensor) *tensor.Tensor {
			return avgPools[dims-1](x, 0, slices.Concat(opts, slices.Repeat([]tensor.WindowOption{tensor.ExcludePadding()}, exclude))...)
		})
		add(fmt.Sprintf("F.adaptive_avg_pool%dd(x[0], %s)", dims, tuple(sizes)), nn.AdaptiveAvgPool{Sizes: sizes}.Forward)
		add(fmt.Sprintf("F.adaptive_max_pool%dd(x[0], %s)", dims, tuple(sizes)), func(x *tensor.Tensor) *tensor.Tensor { return x.AdaptiveMaxPool(sizes...) })
	}
	head := nn.Sequential{nn.MaxPool2d{Size: 2}, nn.AvgPool2d{Size: 2}, nn.AdaptiveAvgPool{Sizes: []int{1, 1}}, nn.Flatten{}}
	return append(twins,
		newTwin(r, "F.adaptive_avg_pool2d(F.avg_pool2d(F.max_pool2d(x[0], 2), 2), 1).flatten(1)",
			single(func(x []*tensor.Tensor) *tensor.Tensor { return head.Forward(x[0]) }), []int{2, 3, 9, 8}),
		// A byte does not tell apart the elements of the second window, and wraps in the first.
		newTwin(r, "[F.max_pool1d(x[0], 7, 5), F.max_pool1d(x[0] * torch.arange(600), 300, 100) / 512]", func(x []*tensor.Tensor) []*tensor.Tensor {
			rising := x[0].To(dtype.Float64).Mul(tensor.Arange(x[0].Scope(), dtype.Float64, 0, 600, 1))
			return []*tensor.Tensor{x[0].MaxPool1d(7, tensor.Stride(5)), rising.MaxPool1d(300, tensor.Stride(100)).DivScalar(512).To(x[0].DType())}
		}, []int{1, 2, 600}),
	)
}

func resizeTwins(r *rand.Rand) (twins []twin) {
	for i := range 40 {
		mode, dims := tensor.Interpolation(i%8), 2
		if mode <= tensor.BilinearAlignCorners {
			dims = 1 + i/8%3
		}
		linear := fmt.Sprintf("mode=%q", []string{"linear", "bilinear", "trilinear"}[dims-1])
		settings := []string{
			`mode="nearest"`, `mode="nearest-exact"`, linear, linear + ", align_corners=True", linear + ", antialias=True",
			`mode="bicubic"`, `mode="bicubic", align_corners=True`, `mode="bicubic", antialias=True`,
		}[mode]
		sizes := draw(r, dims, 2, 4+48>>dims)
		twins = append(twins, newTwin(r, fmt.Sprintf("F.interpolate(x[0], %s, %s)", tuple(sizes), settings),
			single(func(x []*tensor.Tensor) *tensor.Tensor { return x[0].Interpolate(mode, sizes...) }), spatialShape(r, dims, true)))
	}
	return twins
}

// With windows that do not overlap, pools and the nearest resize are reductions and broadcasts of a view.
func TestPoolsAgreeWithPlainOps(t *testing.T) {
	windows := func(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(2, 20, 3, 2, 4, 2) }
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for name, pair := range map[string][2]nn.Func{
			"max":      {nn.MaxPool2d{Size: 2}.Forward, func(x *tensor.Tensor) *tensor.Tensor { return windows(x).Max(3, 5) }},
			"average":  {nn.AvgPool2d{Size: 2}.Forward, func(x *tensor.Tensor) *tensor.Tensor { return windows(x).Mean(3, 5) }},
			"adaptive": {nn.AdaptiveAvgPool{Sizes: []int{3, 4}}.Forward, func(x *tensor.Tensor) *tensor.Tensor { return windows(x).Mean(3, 5) }},
			"nearest": {
				func(x *tensor.Tensor) *tensor.Tensor { return x.Interpolate(tensor.Nearest, 12, 16) },
				func(x *tensor.Tensor) *tensor.Tensor {
					return x.Reshape(2, 20, 6, 1, 8, 1).Expand(2, 20, 6, 2, 8, 2).Reshape(2, 20, 12, 16)
				},
			},
		} {
			for _, arrange := range []arrangement{(*tensor.Tensor).Clone, channelsLast} {
				x := tensortest.Normal(s, rand.New(rand.NewPCG(1, 1)), dtype.Float64, 2, 20, 6, 8).RequireGrad()
				input := arrange(x)
				got := pair[0](input)
				tensortest.Equal(t, name+" keeps the order of memory", got.IsContiguous(), input.IsContiguous())
				sameWithGradients(t, name, got, pair[1](x), 1e-12, x)
			}
		}
	})
}

// sameWithGradients compares two results, and their gradients for one weighting.
func sameWithGradients(t *testing.T, name string, got, want *tensor.Tensor, tolerance float64, leaves ...*tensor.Tensor) {
	t.Helper()
	seed := tensor.Seed(tensor.Randn(got.Scope(), tensor.NewGenerator(3), got.DType(), got.Shape()...))
	grads, err := tensor.Grad(got, leaves, seed)
	tensortest.Must(t, err)
	wanted, err := tensor.Grad(want, leaves, seed)
	tensortest.Must(t, err)
	tensortest.Same(t, name, got, want, tolerance)
	for i := range leaves {
		tensortest.Same(t, fmt.Sprint(name, ": gradient ", i), grads[i], wanted[i], tolerance)
	}
}

func TestPoolsAtTheEdges(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensortest.Leaf(s, -inf, -inf, 1, nan, 2, 2)
		y := x.View(1, 6).MaxPool1d(3, tensor.Stride(2), tensor.Padding(1), tensor.CeilMode())
		tensortest.Near(t, "the maxima", y, -inf, nan, nan, 2)
		tensortest.Must(t, y.Sum().Backward())
		tensortest.Near(t, "their gradient", x.Grad(), 1, 0, 0, 2, 0, 1)
		tensortest.Near(t, "means beside an infinity", tensortest.Vector(s, inf, 1, 3).View(1, 3).AvgPool1d(2, tensor.CeilMode()), inf, 3)

		big := int64(1)<<60 + 1
		ids := tensor.FromSlice(s, []int64{-3, big}, 1, 2)
		tensortest.Equal(t, "a maximum of integers", tensor.Item[int64](ids.MaxPool1d(2)), big)
		tensortest.Equal(t, "resized integers", fmt.Sprint(tensor.ToSlice[int64](ids.Interpolate(tensor.Nearest, 3))), fmt.Sprint([]int64{-3, -3, big}))
		tensortest.Near(t, "a resized mask", ids.GtScalar(0).Interpolate(tensor.NearestExact, 4), 0, 0, 1, 1)

		none := tensor.Zeros(s, dtype.Float32, 0, 3, 4, 4).RequireGrad()
		pooled := none.MaxPool2d(2).Interpolate(tensor.Bilinear, 5, 3).AdaptiveAvgPool(2, 1)
		tensortest.Equal(t, "the shape of an empty batch", tuple(pooled.Shape()), "[0,3,2,1]")
		tensortest.Must(t, pooled.Sum().Backward())
	})
}

func TestPoolsRefuseMisuse(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float32, 1, 2, 4, 4)
		refusedHere(t, s, "pool_test.go", map[error][]func(){
			tensor.ErrArgument: {
				func() { x.MaxPool2d(0) },
				func() { x.MaxPool2d(2, tensor.Padding(2)) },
				func() { x.MaxPool2d(2, tensor.Stride(1, 1, 1)) },
				func() { x.MaxPool2d(2, tensor.ExcludePadding()) },
				func() { x.AvgPool2d(2, tensor.Dilation(2)) },
				func() { x.AdaptiveAvgPool() },
				func() { x.AdaptiveAvgPool(1) },
				func() { x.AdaptiveMaxPool(0, 1) },
				func() { x.Interpolate(tensor.Interpolation(99), 2, 2) },
				func() { x.Interpolate(tensor.Nearest, math.MaxInt, 2) },
			},
			tensor.ErrShape: {
				func() { x.MaxPool2d(5) },
				func() { x.MaxPool1d(2) },
				func() { x.Slice(2, 0, 0).AvgPool2d(1) },
				func() { x.MaxPool2d(2, tensor.Padding(1), tensor.Dilation(5)) },
				func() { x.Slice(3, 0, 1).Expand(1, 2, 4, 1<<40).AvgPool2d(2) },
			},
			tensor.ErrDType: {
				func() { x.To(dtype.Bool).MaxPool2d(2) },
				func() { x.To(dtype.Uint8).AvgPool2d(2) },
				func() { x.To(dtype.Uint8).Interpolate(tensor.Bilinear, 2, 2) },
			},
		})
	})
}

// refusedHere checks that each misuse is an error of its kind, which names a line of the file.
func refusedHere(t *testing.T, s *tensor.Scope, file string, misuses map[error][]func()) {
	t.Helper()
	for kind, list := range misuses {
		for _, misuse := range list {
			if err := tensortest.Refused(t, s, kind, misuse); !strings.Contains(err.Error(), file+":") {
				t.Errorf("%q does not name the caller's line", err)
			}
		}
	}
}
