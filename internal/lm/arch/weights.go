package arch

import (
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Weight is one tensor of transformers' checkpoints: some rows of a Param, since the layers here
// keep together what one product computes.
type Weight struct {
	Name  string
	Ties  []string // the names of other layers that share it, which a checkpoint leaves out
	Shape []int    // as it is stored

	Param      *tensor.Param // nil until the model is built, and if it is quantized
	Linear     *nn.Linear    // the layer that computes it, if it is the matrix of a projection
	First      int           // row of the Param
	Transposed bool          // a projection's matrix is stored as [in, out]
}

// Of returns the weight's view of t, which is the value or the gradient of its Param.
func (w Weight) Of(t *tensor.Tensor) *tensor.Tensor {
	switch {
	case w.Transposed:
		return t.T()
	case len(w.Shape) == 0:
		return t
	}
	return t.Narrow(0, w.First, w.Shape[0])
}

// Module returns transformers' name for the layer that has w.
func (w Weight) Module() string { return strings.TrimSuffix(w.Name, ".weight") }

// Features returns the sizes of the input and the output of a projection's matrix.
func (w Weight) Features() (in, out int) {
	if w.Transposed {
		return w.Shape[0], w.Shape[1]
	}
	return w.Shape[1], w.Shape[0]
}

// Value returns the weight as a checkpoint has it. A quantized one comes back in type d.
func (w Weight) Value(s *tensor.Scope, d dtype.DType) *tensor.Tensor {
	if w.Param == nil {
		return w.Of(w.Linear.NF4.Dequantize(s, d))
	}
	return w.Of(w.Param.Value(s))
}

// Count returns the number of its elements.
func (w Weight) Count() int {
	count := 1
	for _, size := range w.Shape {
		count *= size
	}
	return count
}

// OutputName is that of the output layer's weight.
const OutputName = "lm_head.weight"

// Weights lists a model's tensors under transformers' names. It needs only the config, so a file is checked
// before anything is allocated. For an [Outside] family it is nil: see [Decoder.Weights].
func Weights(c *config.Model) []Weight {
	if _, outside := c.Format.(*Outside); outside {
		return nil
	}
	b := Builder{workshop: &workshop{c: c}}
	c.Format.(Family).Build(b)
	return b.weights
}

// Part is a family whose checkpoints hold it among other models.
type Part interface {
	// OwnName returns the name that a tensor of such a checkpoint would have in one of the family's alone, if it belongs there.
	OwnName(stored string) (name string, isOwn bool)
}
