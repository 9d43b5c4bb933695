package nn

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// Layer is a step of a model that takes one tensor and gives one.
type Layer interface {
	Forward(x *tensor.Tensor) *tensor.Tensor
}

// Option changes how a constructor makes a layer's Params.
type Option func(*settings)

type settings struct {
	dtype dtype.DType
	bias  bool
	init  Initializer

	special []string // the names of those given options that only some layers take

	window      []tensor.WindowOption
	groups      int
	kernelWidth *int

	layers        *int
	bidirectional bool
}

// DType sets the type of the Params, which is float32 otherwise.
// For mixed precision leave it, and give tensor.ComputeDType to the scope.
func DType(d dtype.DType) Option { return func(s *settings) { s.dtype = d } }

// Bias says whether a layer that can have a bias has one.
func Bias(on bool) Option { return func(s *settings) { s.bias = on } }

// Init sets how a layer's weights start. Its biases then start at zero,
// and a constructor's generator is not used and may be nil. A nil init asks for the layer's usual values.
func Init(init Initializer) Option { return func(s *settings) { s.init = init } }

// specialOption is an option that a constructor refuses unless it names it.
func specialOption(name string, apply Option) Option {
	return func(s *settings) {
		s.special = append(s.special, name)
		apply(s)
	}
}

// configure applies a constructor's options, and checks them and its sizes.
func configure(op string, opts []Option, sizes ...int) settings {
	return configureTaking(op, nil, opts, sizes...)
}

// configureTaking is configure for a constructor that takes the special options with those names.
func configureTaking(op string, special []string, opts []Option, sizes ...int) settings {
	set := settings{dtype: dtype.Float32, bias: true, groups: 1}
	for _, apply := range opts {
		if apply == nil {
			panic(tensor.NewError(tensor.ErrArgument, op, "an option is nil"))
		}
		apply(&set)
	}
	for _, name := range set.special {
		if !slices.Contains(special, name) {
			panic(tensor.NewError(tensor.ErrArgument, op, "it does not take the option %s", name))
		}
	}
	if !set.dtype.IsFloat() {
		panic(tensor.NewError(tensor.ErrDType, op, "the Params must have a float type, not %s", set.dtype))
	}
	for _, size := range sizes {
		if size < 1 {
			panic(tensor.NewError(tensor.ErrShape, op, "each size must be at least 1, but they are %v", sizes))
		}
	}
	return set
}

// weight makes a Param, whose values come from usual unless Init was given.
func (set settings) weight(s *tensor.Scope, usual Initializer, shape ...int) *tensor.Param {
	if set.init != nil {
		usual = set.init
	}
	return newParam(s, func() *tensor.Tensor { return usual(s, set.dtype, shape...) })
}

// biasOrNil is weight for a bias.
func (set settings) biasOrNil(s *tensor.Scope, usual Initializer, size int) *tensor.Param {
	if !set.bias {
		return nil
	}
	if set.init != nil {
		set.init = tensor.Zeros
	}
	return set.weight(s, usual, size)
}

// newParam gives a Param the very memory that value returns.
func newParam(s *tensor.Scope, value func() *tensor.Tensor) *tensor.Param {
	return tensor.NewParam(s.Nest(value).Donate())
}

// useOrNil is Use for a Param that a layer may lack.
func useOrNil(s *tensor.Scope, p *tensor.Param) *tensor.Tensor {
	if p == nil {
		return nil
	}
	return s.Use(p)
}
