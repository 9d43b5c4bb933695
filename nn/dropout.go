package nn

import "github.com/slate/slate/tensor"

// Dropout zeroes each element with probability P and scales the rest by 1/(1-P), unless the scope is in Scope.Eval.
type Dropout struct {
	P         float64
	Generator *tensor.Generator // evaluation draws nothing from it
}

// NewDropout returns a layer that draws its masks from g.
func NewDropout(g *tensor.Generator, p float64) *Dropout {
	if valid := g != nil && p >= 0 && p <= 1; !valid {
		panic(tensor.NewError(tensor.ErrArgument, "NewDropout", "it needs a generator, and a probability from 0 to 1; that is %v", p))
	}
	return &Dropout{P: p, Generator: g}
}

// Forward keeps the shape of x. When there is nothing to drop, it returns x itself.
func (d *Dropout) Forward(x *tensor.Tensor) *tensor.Tensor {
	if d.P == 0 || !x.Scope().Training() {
		return x
	}
	return x.Dropout(d.P, d.Generator)
}
