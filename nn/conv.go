package nn

import (
	"math"

	"github.com/slate/slate/tensor"
)

// Stride gives a convolution the option [tensor.Stride].
func Stride(sizes ...int) Option { return windowOption("Stride", tensor.Stride(sizes...)) }

// Padding gives a convolution the option [tensor.Padding].
func Padding(sizes ...int) Option { return windowOption("Padding", tensor.Padding(sizes...)) }

// SamePadding gives a convolution the option [tensor.SamePadding].
func SamePadding() Option { return windowOption("SamePadding", tensor.SamePadding()) }

// Dilation gives a convolution the option [tensor.Dilation].
func Dilation(sizes ...int) Option { return windowOption("Dilation", tensor.Dilation(sizes...)) }

// OutputPadding gives a transposed convolution the option [tensor.OutputPadding].
func OutputPadding(sizes ...int) Option {
	return windowOption("OutputPadding", tensor.OutputPadding(sizes...))
}

// Groups gives a convolution the option [tensor.Groups]. It must divide the channels of both the input and the result.
func Groups(n int) Option {
	return specialOption("Groups", func(s *settings) { s.groups, s.window = n, append(s.window, tensor.Groups(n)) })
}

// KernelWidth makes a kernel in two dimensions that is not square: the constructor's size is then only its height.
func KernelWidth(width int) Option {
	return specialOption("KernelWidth", func(s *settings) { s.kernelWidth = &width })
}

func windowOption(name string, o tensor.WindowOption) Option {
	return specialOption(name, func(s *settings) { s.window = append(s.window, o) })
}

// Conv1d applies [tensor.Tensor.Conv1d].
type Conv1d struct {
	Weight  *tensor.Param // [out, in/groups, kernel]
	Bias    *tensor.Param // [out], or nil
	Options []tensor.WindowOption
}

// Conv2d applies [tensor.Tensor.Conv2d].
type Conv2d struct {
	Weight  *tensor.Param // [out, in/groups, kernel height, kernel width]
	Bias    *tensor.Param // [out], or nil
	Options []tensor.WindowOption
}

// ConvTranspose1d applies [tensor.Tensor.ConvTranspose1d].
type ConvTranspose1d struct {
	Weight  *tensor.Param // [in, out/groups, kernel]
	Bias    *tensor.Param // [out], or nil
	Options []tensor.WindowOption
}

// ConvTranspose2d applies [tensor.Tensor.ConvTranspose2d].
type ConvTranspose2d struct {
	Weight  *tensor.Param // [in, out/groups, kernel height, kernel width]
	Bias    *tensor.Param // [out], or nil
	Options []tensor.WindowOption
}

// NewConv1d is [NewConv2d] in one dimension.
func NewConv1d(s *tensor.Scope, g *tensor.Generator, in, out, kernel int, opts ...Option) *Conv1d {
	return (*Conv1d)(newConv("NewConv1d", s, g, convShape{in, out, kernel, 1, false}, opts))
}

// NewConv2d returns a layer from in channels to out, with a square kernel. As in PyTorch it has a bias, and its Params
// start uniform within ±1/√n, where n is the number of elements in a slice of the weight along its first dimension.
// It takes the options [Stride], [Padding], [SamePadding], [Dilation], [Groups] and [KernelWidth].
func NewConv2d(s *tensor.Scope, g *tensor.Generator, in, out, kernel int, opts ...Option) *Conv2d {
	return newConv("NewConv2d", s, g, convShape{in, out, kernel, 2, false}, opts)
}

// NewConvTranspose1d is [NewConvTranspose2d] in one dimension.
func NewConvTranspose1d(s *tensor.Scope, g *tensor.Generator, in, out, kernel int, opts ...Option) *ConvTranspose1d {
	return (*ConvTranspose1d)(newConv("NewConvTranspose1d", s, g, convShape{in, out, kernel, 1, true}, opts))
}

// NewConvTranspose2d is [NewConv2d] for a transposed convolution. It takes [OutputPadding], and not [SamePadding].
func NewConvTranspose2d(s *tensor.Scope, g *tensor.Generator, in, out, kernel int, opts ...Option) *ConvTranspose2d {
	return (*ConvTranspose2d)(newConv("NewConvTranspose2d", s, g, convShape{in, out, kernel, 2, true}, opts))
}

type convShape struct {
	in, out, kernel, dims int
	transposed            bool
}

// newConv returns the fields that all four layers have.
func newConv(op string, s *tensor.Scope, g *tensor.Generator, c convShape, opts []Option) *Conv2d {
	edges := "SamePadding"
	if c.transposed {
		edges = "OutputPadding"
	}
	set := configureTaking(op, []string{"Stride", "Padding", "Dilation", "Groups", "KernelWidth", edges}, opts, c.in, c.out, c.kernel)
	if set.groups < 1 || c.in%set.groups != 0 || c.out%set.groups != 0 {
		panic(tensor.NewError(tensor.ErrShape, op, "%d and %d channels cannot both be split into %d groups", c.in, c.out, set.groups))
	}
	shape := []int{c.out, c.in / set.groups, c.kernel, c.kernel}
	if c.transposed {
		shape[0], shape[1] = c.in, c.out/set.groups
	}
	if set.kernelWidth != nil {
		if shape[3] = *set.kernelWidth; shape[3] < 1 || c.dims == 1 {
			panic(tensor.NewError(tensor.ErrArgument, op, "KernelWidth needs a layer in two dimensions and a width of at least 1, but is %d", shape[3]))
		}
	}
	shape = shape[:2+c.dims]
	fanIn := 1.0
	for _, size := range shape[1:] {
		fanIn *= float64(size)
	}
	usual := Uniform(g, 1/math.Sqrt(fanIn))
	return &Conv2d{Weight: set.weight(s, usual, shape...), Bias: set.biasOrNil(s, usual, c.out), Options: set.window}
}

// Forward maps [N, in, L] to [N, out, L′], with or without N.
func (c *Conv1d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return (*Conv2d)(c).apply(x, x.Conv1d)
}

// Forward maps [N, in, H, W] to [N, out, H′, W′], with or without N.
func (c *Conv2d) Forward(x *tensor.Tensor) *tensor.Tensor { return c.apply(x, x.Conv2d) }

// Forward maps [N, in, L] to [N, out, L′], with or without N.
func (c *ConvTranspose1d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return (*Conv2d)(c).apply(x, x.ConvTranspose1d)
}

// Forward maps [N, in, H, W] to [N, out, H′, W′], with or without N.
func (c *ConvTranspose2d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return (*Conv2d)(c).apply(x, x.ConvTranspose2d)
}

func (c *Conv2d) apply(x *tensor.Tensor, op func(weight, bias *tensor.Tensor, opts ...tensor.WindowOption) *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor { return op(s.Use(c.Weight), useOrNil(s, c.Bias), c.Options...) })
}
