package nn

import "github.com/slate/slate/tensor"

// Sequential applies its layers in order. As in PyTorch, its Params are named "0.weight" and so on.
//
// Each result is released as soon as the next layer has run. So without gradients, the memory that it
// needs does not grow with its length.
type Sequential []Layer

// Forward returns the result of the last layer, or x if there is none.
func (layers Sequential) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		for i, layer := range layers {
			if layer == nil {
				panic(tensor.NewError(tensor.ErrArgument, "Sequential", "layer %d is nil", i))
			}
			y := s.Nest(func() *tensor.Tensor {
				y := layer.Forward(x)
				if y == nil {
					panic(tensor.NewError(tensor.ErrArgument, "Sequential", "layer %d, a %T, returned nil", i, layer))
				}
				// A new view is ours to release, even if the layer returns a handle of the caller's.
				return y.To(y.DType())
			})
			if i > 0 {
				x.Release()
			}
			x = y
		}
		return x
	})
}

// Func makes a layer of a function, such as (*tensor.Tensor).Softplus.
// [Params] cannot see what the function captures, so a layer with Params must be a struct.
type Func func(x *tensor.Tensor) *tensor.Tensor

// Forward calls f in a Nest.
func (f Func) Forward(x *tensor.Tensor) *tensor.Tensor {
	if f == nil {
		panic(tensor.NewError(tensor.ErrArgument, "Func", "the function is nil"))
	}
	return x.Scope().Nest(func() *tensor.Tensor { return f(x) })
}
