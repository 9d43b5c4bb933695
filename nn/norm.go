package nn

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// RMSNorm computes x / √(mean(x²) + Eps) · Weight, over the last dimension.
// Under tensor.ComputeDType it reads a float32 weight unrounded, as [LayerNorm] does: near 1, a half type would hide many updates.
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
	return s.Nest(func() *tensor.Tensor { return x.RMSNorm(normWeight(s, n.Weight), n.Eps) })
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
	return s.Nest(func() *tensor.Tensor { return x.LayerNorm(normWeight(s, n.Weight), normWeight(s, n.Bias), n.Eps) })
}

// normWeight uses p, which may be nil, in its own dtype if the norm computes in that anyway.
func normWeight(s *tensor.Scope, p *tensor.Param) *tensor.Tensor {
	if p != nil && p.DType() == dtype.Float32 && core.ComputeDType(s) != dtype.Float64 {
		return s.UseUncast(p)
	}
	return useOrNil(s, p)
}
