package nn

import "github.com/slate/slate/tensor"

// Predict returns model.Forward(x), computed in evaluation mode and without gradients: inside Scope.Eval and Scope.NoGrad.
func Predict(model Layer, x *tensor.Tensor) *tensor.Tensor {
	if model == nil {
		panic(tensor.NewError(tensor.ErrArgument, "Predict", "the model is nil"))
	}
	s := x.Scope()
	return s.Nest(func() (y *tensor.Tensor) {
		s.Eval(func() { s.NoGrad(func() { y = model.Forward(x) }) })
		return y
	})
}

// Freeze stops later uses of a model's Params from tracking a gradient, and optimizers from changing
// them. The model may be any part of a larger one. Gradients still pass through it to what comes before.
func Freeze(model any) { setRequiresGrad(model, false) }

// Unfreeze undoes [Freeze], for each of the model's Params that is a float and not a buffer.
func Unfreeze(model any) { setRequiresGrad(model, true) }

func setRequiresGrad(model any, on bool) {
	for _, p := range Params(model) {
		p.SetRequiresGrad(on)
	}
}
