package nn

import (
	"math"

	"github.com/slate/slate/tensor"
)

// Linear computes x·Weightᵀ + Bias.
type Linear struct {
	Weight *tensor.Param // [out, in]
	Bias   *tensor.Param // [out], or nil

	// NF4, unless it is nil, stands in for Weight, which is then nil. See [Linear.QuantizeNF4].
	NF4 *NF4
	// LoRA, unless it is nil, adds to the result. See [Linear.AddLoRA].
	LoRA *LoRA `slate:"lora"`
}

// NewLinear returns a layer from in features to out. As in PyTorch it has a bias,
// and its Params start uniform within ±1/√in.
func NewLinear(s *tensor.Scope, g *tensor.Generator, in, out int, opts ...Option) *Linear {
	set := configure("NewLinear", opts, in, out)
	usual := Uniform(g, 1/math.Sqrt(float64(in)))
	return &Linear{Weight: set.weight(s, usual, out, in), Bias: set.biasOrNil(s, usual, out)}
}

// Features returns the sizes of the layer's input and output.
func (l *Linear) Features() (in, out int) {
	if l.NF4 != nil {
		return l.NF4.columns, l.NF4.rows
	}
	shape := l.Weight.Shape()
	if len(shape) != 2 {
		panic(tensor.NewError(tensor.ErrShape, "Linear", "the weight must be [out, in], not %v", shape))
	}
	return shape[1], shape[0]
}

// Forward maps [..., in] to [..., out]. A weight of a half type is converted for each
// product if the compute dtype is another, and so never has a lasting copy in that.
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		if !l.isPlain(s) {
			return l.forwardStored(x)
		}
		return x.Linear(s.Use(l.Weight), useOrNil(s, l.Bias))
	})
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
	if l.NF4 != nil || l.LoRA != nil {
		panic(tensor.NewError(tensor.ErrArgument, "Split", "the layer is quantized or has adapters: split it first"))
	}
	parts := make([]*Linear, len(sizes))
	for i := range parts {
		parts[i] = &Linear{Weight: piece(l.Weight, i), Bias: piece(l.Bias, i)}
	}
	return parts
}

// withoutBias makes no bias the default of a constructor that passes its options on.
func withoutBias(opts []Option) []Option { return append([]Option{Bias(false)}, opts...) }
