package device

// ConvolutionPass names the operand that a Convolution computes from the other two.
type ConvolutionPass uint8

// The passes, in the order of Convolution.Operands.
const (
	InputGradient ConvolutionPass = iota
	WeightGradient
	Forward
)

func (p ConvolutionPass) String() string {
	return [...]string{InputGradient: "conv_input_grad", WeightGradient: "conv_weight_grad", Forward: "conv"}[p]
}

// Window says where a kernel meets its input, along the height and the width: at position p of the
// result, tap r reads position p·Stride + r·Dilation - Padding. Beyond either edge, that is zero.
type Window struct {
	Stride, Dilation, Padding [2]int
}

// Convolution overwrites one of X, W and Y with the gradient, for that operand, of the sum of
// Y[n, k, p, q]·W[k, c, r, s]·X[n, g·C/Groups + c, h, w], where k is in group g and the Window
// gives h and w. For Y that is the convolution itself, and for X the transposed convolution.
//
// X is [N, C, H, W] and Y is [N, K, P, Q], both dense with their channels last. W is
// [K, C/Groups, R, S], packed in row-major order. No size is 0. All have one float type, and
// half types are summed in float32. Float32 is not rounded to a shorter type on the way.
type Convolution struct {
	X, W, Y View
	Window
	Groups int
	Pass   ConvolutionPass
}

// Operands returns X, W and Y. The one that Pass indexes is the result.
func (c *Convolution) Operands() [3]*View { return [3]*View{&c.X, &c.W, &c.Y} }

// MultiplyAdds counts the arithmetic of any pass.
func (c *Convolution) MultiplyAdds() int { return c.Y.Len() * (c.W.Len() / c.W.Sizes[0]) }
