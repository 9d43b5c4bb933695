package nn

import (
	"math"

	"github.com/slate/slate/tensor"
)

// Linear computes x·Weightᵀ + Bias.
type Linear struct {
	Weight *tensor.Param // [out, in]
	Bias   *tensor.Param // [out], or nil
}

// NewLinear returns a layer from in features to out. As in PyTorch it has a bias,
// and its Params start uniform within ±1/√in.
func NewLinear(s *tensor.Scope, g *tensor.Generator, in, out int, opts ...Option) *Linear {
	set := configure("NewLinear", opts, in, out)
	usual := Uniform(g, 1/math.Sqrt(float64(in)))
	return &Linear{Weight: set.weight(s, usual, out, in), Bias: set.biasOrNil(s, usual, out)}
}

// Forward maps [..., in] to [..., out].
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor { return x.Linear(s.Use(l.Weight), useOrNil(s, l.Bias)) })
}

// Split returns layers that each give a run of l's features, of the given sizes. Their Params are copies.
func (l *Linear) Split(s *tensor.Scope, sizes ...int) []*Linear {
	configure("Split", nil, sizes...)
	piece := func(p *tensor.Param, i int) *tensor.Param {
		if p == nil {
			return nil
		}
		copied := newParam(s, func() *tensor.Tensor { return p.Value(s).Split(0, sizes...)[i].Clone() })
		copied.SetRequiresGrad(p.RequiresGrad())
		return copied
	}
	if len(sizes) == 0 {
		panic(tensor.NewError(tensor.ErrShape, "Split", "it needs at least one size"))
	}
	parts := make([]*Linear, len(sizes))
	for i := range parts {
		parts[i] = &Linear{Weight: piece(l.Weight, i), Bias: piece(l.Bias, i)}
	}
	return parts
}

// withoutBias makes no bias the default of a constructor that passes its options on.
func withoutBias(opts []Option) []Option { return append([]Option{Bias(false)}, opts...) }
