package tensor

import (
	"slices"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Conv1d is [Tensor.Conv2d] in one dimension: t is [N, C, L] or [C, L], and weight is [K, C/groups, S].
func (t *Tensor) Conv1d(weight, bias *Tensor, opts ...WindowOption) *Tensor {
	return t.conv("Conv1d", 1, device.Forward, weight, bias, opts)
}

// Conv2d slides the K kernels in weight, [K, C/groups, R, S], over the images t, [N, C, H, W] or [C, H, W],
// and adds bias, which is [K] or nil. As in PyTorch the kernels are not flipped. The result is [N, K, P, Q],
// where P is (H + 2·padding - dilation·(R-1) - 1)/stride + 1, rounded down, and Q likewise.
//
// It takes the options [Stride], [Padding], [SamePadding], [Dilation] and [Groups].
//
// The result has its channels last in memory, which is the order that convolutions are fastest in. Pointwise ops,
// norms and pools keep that order. To merge the channels with the positions, use Flatten or Reshape, not View.
func (t *Tensor) Conv2d(weight, bias *Tensor, opts ...WindowOption) *Tensor {
	return t.conv("Conv2d", 2, device.Forward, weight, bias, opts)
}

// ConvTranspose1d is [Tensor.ConvTranspose2d] in one dimension: t is [N, C, L] or [C, L], and weight is [C, K/groups, S].
func (t *Tensor) ConvTranspose1d(weight, bias *Tensor, opts ...WindowOption) *Tensor {
	return t.conv("ConvTranspose1d", 1, device.InputGradient, weight, bias, opts)
}

// ConvTranspose2d applies the transpose of [Tensor.Conv2d] to t, which is [N, C, H, W] or [C, H, W], and adds bias,
// which is [K] or nil. The weight is [C, K/groups, R, S]. The result is [N, K, P, Q], with its channels last in
// memory, where P is (H-1)·stride - 2·padding + dilation·(R-1) + output padding + 1, and Q likewise.
//
// It takes the options [Stride], [Padding], [OutputPadding], [Dilation] and [Groups].
func (t *Tensor) ConvTranspose2d(weight, bias *Tensor, opts ...WindowOption) *Tensor {
	return t.conv("ConvTranspose2d", 2, device.InputGradient, weight, bias, opts)
}

// conv checks the operands, and hands them to convolve as batches of images.
func (t *Tensor) conv(op string, dims int, pass device.ConvolutionPass, weight, bias *Tensor, opts []WindowOption) *Tensor {
	c := begin(op, t, weight)
	defer c.end()
	c.accept(bias)
	if t.l.Rank != dims+1 && t.l.Rank != dims+2 || weight.l.Rank != dims+2 {
		c.fail(ErrShape, "it needs an input of %d dimensions, or %d without a batch, and a weight of %d", dims+2, dims+1, dims+2)
	}
	batched := t.l.Rank == dims+2
	t, weight = c.productOperands(t, weight)
	if !batched {
		t = t.Unsqueeze(0)
	}
	if dims == 1 {
		t, weight = t.Unsqueeze(2), weight.Unsqueeze(2)
	}
	var out *Tensor
	if pass == device.Forward {
		v, x := c.forwardConvolution(t, weight, dims, opts)
		out = c.convolve(v, pass, [3]*Tensor{x, weight, nil})
	} else {
		out = c.convolve(c.transposedConvolution(t, weight, dims, opts), pass, [3]*Tensor{nil, weight, t})
	}
	if bias != nil {
		if bias.l.Rank != 1 || bias.Size(0) != out.Size(1) {
			c.fail(ErrShape, "the bias must be [%d], with an element for each channel of the result", out.Size(1))
		}
		c.mustBeFloat(bias)
		out.AddInPlace(bias.To(out.dtype).Unsqueeze(1).Unsqueeze(2)).fresh()
	}
	if dims == 1 {
		out = out.Squeeze(2)
	}
	if !batched {
		out = out.Squeeze(0)
	}
	return c.yield(out)
}

// convolutionOf returns a convolution with the settings that both directions have, and with no shapes but the weight's.
func (s *Scope) convolutionOf(weight *Tensor, dims int, o *windowOptions) *convolution {
	if o.groups < 1 {
		s.fail(ErrArgument, "the number of groups must be at least 1, not %d", o.groups)
	}
	if weight.l.Len() == 0 || weight.Size(0)%o.groups != 0 {
		s.fail(ErrShape, "no size of the weight may be 0, and its first must be a multiple of the %d groups", o.groups)
	}
	v := &convolution{groups: o.groups, Window: device.Window{
		Stride:   s.perDimension("Stride", o.stride, dims, 1),
		Dilation: s.perDimension("Dilation", o.dilation, dims, 1),
		Padding:  s.perDimension("Padding", o.padding, dims, 0),
	}}
	v.layouts[device.WeightGradient] = s.packed(weight.l)
	return v
}

// reach returns how many positions the kernel spans along a spatial dimension.
func (s *Scope) reach(v *convolution, d int) int {
	return s.scaled(v.layouts[device.WeightGradient].Sizes[2+d]-1, v.Dilation[d]) + 1
}

// scaled returns a size times a setting, unless that could overflow.
func (s *Scope) scaled(size, factor int) int {
	if size > layout.MaxElements/factor {
		s.fail(ErrShape, "%d positions at a distance of %d overflow the limit of %d elements", size, factor, layout.MaxElements)
	}
	return size * factor
}

// forwardConvolution returns the convolution, and its input with any zeros that only the far edges have.
func (s *Scope) forwardConvolution(x, weight *Tensor, dims int, opts []WindowOption) (*convolution, *Tensor) {
	o := s.windowOptions(opts, "Stride", "Padding", "SamePadding", "Dilation", "Groups")
	v := s.convolutionOf(weight, dims, &o)
	if want := weight.Size(1) * v.groups; x.Size(1) != want {
		s.fail(ErrShape, "the input has %d channels, but the weight takes %d: its second size times the %d groups", x.Size(1), want, v.groups)
	}
	if o.same && v.Stride != [2]int{1, 1} {
		s.fail(ErrArgument, "SamePadding needs a stride of 1, not %v: give Padding", o.stride)
	}
	shape, extra := []int{x.Size(0), weight.Size(0), x.Size(2), x.Size(3)}, [2]int{}
	for d := range 2 {
		reach, padded := s.reach(v, d), x.Size(2+d)+2*v.Padding[d]
		switch {
		case x.Size(2+d) == 0 && x.Size(0) > 0:
			s.fail(ErrShape, "no spatial size of the input may be 0")
		case o.same:
			v.Padding[d], extra[d] = (reach-1)/2, (reach-1)%2
		case padded < reach:
			s.fail(ErrShape, "the kernel spans %d positions, but the input has only %d with its padding", reach, padded)
		default:
			shape[2+d] = (padded-reach)/v.Stride[d] + 1
		}
	}
	if extra != [2]int{} {
		x = x.Pad(0, 0, extra[1], 0, extra[0])
	}
	v.layouts[device.InputGradient], v.layouts[device.Forward] = s.channelsLast(x.l.Shape()...), s.channelsLast(shape...)
	return v, x
}

// transposedConvolution returns the convolution whose result would have the shape of y.
func (s *Scope) transposedConvolution(y, weight *Tensor, dims int, opts []WindowOption) *convolution {
	o := s.windowOptions(opts, "Stride", "Padding", "OutputPadding", "Dilation", "Groups")
	v := s.convolutionOf(weight, dims, &o)
	if y.Size(1) != weight.Size(0) {
		s.fail(ErrShape, "the input has %d channels, but the weight takes %d, which is its first size", y.Size(1), weight.Size(0))
	}
	if slices.Contains(y.l.Sizes[2:4], 0) && y.Size(0) > 0 {
		s.fail(ErrShape, "no spatial size of the input may be 0")
	}
	extra := s.perDimension("OutputPadding", o.outputPadding, dims, 0)
	shape := []int{y.Size(0), weight.Size(1) * v.groups, 0, 0}
	for d := range 2 {
		if extra[d] >= max(v.Stride[d], v.Dilation[d]) {
			s.fail(ErrArgument, "the output padding, %d, must be less than the stride or the dilation", extra[d])
		}
		shape[2+d] = s.scaled(y.Size(2+d)-1, v.Stride[d]) + s.reach(v, d) + extra[d] - 2*v.Padding[d]
		if shape[2+d] < 1 {
			s.fail(ErrShape, "a padding of %d leaves nothing of the result", v.Padding[d])
		}
	}
	v.layouts[device.InputGradient], v.layouts[device.Forward] = s.channelsLast(shape...), s.channelsLast(y.l.Shape()...)
	return v
}
