package nn

import "github.com/slate/slate/tensor"

// SwiGLU is the gated MLP of the Llama family: Down(SiLU(gate) · up).
type SwiGLU struct {
	GateUp *Linear // one product gives both: the gate's rows, and then as many for up
	Down   *Linear
}

// NewSwiGLU returns an MLP with hidden features inside it. It has no biases unless [Bias] says so.
func NewSwiGLU(s *tensor.Scope, g *tensor.Generator, width, hidden int, opts ...Option) *SwiGLU {
	configure("NewSwiGLU", opts, width, hidden)
	opts = withoutBias(opts)
	return &SwiGLU{GateUp: NewLinear(s, g, width, 2*hidden, opts...), Down: NewLinear(s, g, hidden, width, opts...)}
}

// Forward maps [..., width] to the same shape.
func (m *SwiGLU) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		halves := m.GateUp.Forward(x).Chunk(-1, 2)
		return m.Down.Forward(tensor.SwiGLU(halves[0], halves[1]))
	})
}
