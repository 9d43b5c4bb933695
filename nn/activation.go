package nn

import "github.com/slate/slate/tensor"

// ReLU computes max(x, 0).
type ReLU struct{}

// Forward keeps the shape of x.
func (ReLU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.ReLU() }

// LeakyReLU computes x where that is positive, and Slope·x elsewhere. PyTorch's slope is 0.01.
type LeakyReLU struct{ Slope float64 }

// Forward keeps the shape of x.
func (l LeakyReLU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.LeakyReLU(l.Slope) }

// GELU computes x·(1 + erf(x/√2))/2.
type GELU struct{}

// Forward keeps the shape of x.
func (GELU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.GELU() }

// SiLU computes x·sigmoid(x).
type SiLU struct{}

// Forward keeps the shape of x.
func (SiLU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.SiLU() }

// ELU computes x where that is positive, and Alpha·(eˣ - 1) elsewhere. PyTorch's alpha is 1.
type ELU struct{ Alpha float64 }

// Forward keeps the shape of x.
func (l ELU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.ELU(l.Alpha) }

// Mish computes x·tanh(softplus(x)).
type Mish struct{}

// Forward keeps the shape of x.
func (Mish) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Mish() }

// Hardswish computes x·min(max(x + 3, 0), 6)/6.
type Hardswish struct{}

// Forward keeps the shape of x.
func (Hardswish) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Hardswish() }

// GLU computes a·sigmoid(b), where a and b are the halves of the last dimension.
type GLU struct{}

// Forward halves the last dimension of x.
func (GLU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.GLU(-1) }

// Sigmoid computes 1/(1 + e⁻ˣ).
type Sigmoid struct{}

// Forward keeps the shape of x.
func (Sigmoid) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Sigmoid() }

// Tanh computes the hyperbolic tangent.
type Tanh struct{}

// Forward keeps the shape of x.
func (Tanh) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Tanh() }

// Softmax computes probabilities from the logits in the last dimension.
type Softmax struct{}

// Forward keeps the shape of x.
func (Softmax) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Softmax(-1) }

// LogSoftmax computes the logarithm of [Softmax].
type LogSoftmax struct{}

// Forward keeps the shape of x.
func (LogSoftmax) Forward(x *tensor.Tensor) *tensor.Tensor { return x.LogSoftmax(-1) }
