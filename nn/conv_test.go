package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func TestConvolutionsHavePyTorchsShapesAndBounds(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		for _, c := range []struct {
			layer           nn.Layer
			weight, in, out []int
			fanIn           float64
		}{
			{nn.NewConv1d(s, g, 8, 12, 4, nn.SamePadding(), nn.Dilation(2)), []int{12, 8, 4}, []int{2, 8, 9}, []int{2, 12, 9}, 32},
			{nn.NewConv2d(s, g, 8, 12, 3, nn.KernelWidth(5), nn.Groups(2), nn.Stride(2, 1), nn.Padding(1)), []int{12, 4, 3, 5}, []int{8, 7, 7}, []int{12, 4, 5}, 60},
			{nn.NewConvTranspose1d(s, g, 8, 12, 4, nn.Groups(4)), []int{8, 3, 4}, []int{8, 5}, []int{12, 8}, 12},
			{nn.NewConvTranspose2d(s, g, 8, 12, 3, nn.Stride(2), nn.OutputPadding(1, 0)), []int{8, 12, 3, 3}, []int{1, 8, 2, 2}, []int{1, 12, 6, 5}, 108},
		} {
			params := nn.Params(c.layer)
			weight, y := s.Use(params[0]), c.layer.Forward(tensor.Ones(s, dtype.Float32, c.in...))
			if !slices.Equal(weight.Shape(), c.weight) || s.Use(params[1]).Size(0) != 12 || !slices.Equal(y.Shape(), c.out) || y.DType() != dtype.BFloat16 {
				t.Errorf("%T has the weight %v and gives %s%v", c.layer, weight.Shape(), y.DType(), y.Shape())
			}
			if largest := tensor.Item[float64](weight.Abs().Max()) * math.Sqrt(c.fanIn); largest < 0.9 || largest > 1.01 {
				t.Errorf("the largest weight of %T is %v of its bound", c.layer, largest)
			}
			for _, p := range params {
				p.Release()
			}
		}
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.NewConv2d(s, g, 8, 12, 3, nn.Groups(8)) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.NewConv2d(s, g, 8, 12, 0) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.NewConv1d(s, g, 8, 12, 3, nn.KernelWidth(2)) })
	}, tensor.ComputeDType(dtype.BFloat16))
}
