package nn

import "github.com/slate/slate/tensor"

// RMSNorm computes x / √(mean(x²) + Eps) · Weight, over the last dimension.
type RMSNorm struct {
	Weight *tensor.Param // [width], or nil
	Eps    float64
}

// NewRMSNorm returns a norm whose weight starts at 1.
func NewRMSNorm(s *tensor.Scope, width int, eps float64, opts ...Option) *RMSNorm {
	return &RMSNorm{Weight: configure("NewRMSNorm", opts, width).weight(s, tensor.Ones, width), Eps: eps}
}

// Forward maps [..., width] to the same shape.
func (n *RMSNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor { return x.RMSNorm(useOrNil(s, n.Weight), n.Eps) })
}

// LayerNorm computes (x - mean(x)) / √(variance(x) + Eps) · Weight + Bias, over the last dimension.
type LayerNorm struct {
	Weight, Bias *tensor.Param // each [width], or nil
	Eps          float64
}

// NewLayerNorm returns a norm whose weight starts at 1 and whose bias starts at 0.
func NewLayerNorm(s *tensor.Scope, width int, eps float64, opts ...Option) *LayerNorm {
	set := configure("NewLayerNorm", opts, width)
	return &LayerNorm{Weight: set.weight(s, tensor.Ones, width), Bias: set.biasOrNil(s, tensor.Zeros, width), Eps: eps}
}

// Forward maps [..., width] to the same shape.
func (n *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor { return x.LayerNorm(useOrNil(s, n.Weight), useOrNil(s, n.Bias), n.Eps) })
}
