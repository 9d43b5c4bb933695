package arch

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// NewQuantized is New with each projection but the output layer in NF4. It shows the weights of one to fill, which may
// overwrite them, and quantizes that before it makes the next: so only one ever exists in type d.
func NewQuantized(s *tensor.Scope, c *config.Model, positions int, d dtype.DType, init nn.Initializer, fill func(Weight)) *Decoder {
	return build(&workshop{s: s, c: c, dtype: d, init: init, fill: fill}, positions)
}

// finished returns a projection whose weights have just been listed, quantized if the model is.
func (b Builder) finished(l *nn.Linear) *nn.Linear {
	if b.fill == nil {
		return l
	}
	for i := range b.weights {
		if w := &b.weights[i]; w.Linear == l && w.Quantizable() {
			b.fill(*w)
			w.Param = nil
		}
	}
	if whole := l.Weight; !slices.ContainsFunc(b.weights, func(w Weight) bool { return w.Param == whole }) {
		l.QuantizeNF4(b.s)
		whole.Release()
	}
	return l
}

// Quantizable reports whether w is one of those that [NewQuantized] quantizes.
func (w Weight) Quantizable() bool { return w.Linear != nil && w.Name != OutputName }
