package nn

import "github.com/slate/slate/tensor"

// SwiGLU is the gated MLP of the Llama family: Down(SiLU(gate) · up).
type SwiGLU struct {
	GateUp *Linear // one product gives both: the gate's rows, and then as many for up
	Down   *Linear

	// GateUpLayer and DownLayer, unless they are nil, run in place of GateUp and Down.
	// One may wrap its Linear, or replace it, which may then be nil.
	GateUpLayer, DownLayer Layer
	// Activation, unless it is nil, runs in place of SiLU. [GELU] makes the MLP a GeGLU.
	Activation Layer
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
		if !x.Scope().Device().IsCPU() && m.fusesAdapters(x) {
			return m.forwardAdapted(x)
		}
		both := project("SwiGLU", "GateUp", either(m.GateUpLayer, m.GateUp), x)
		if both.Size(-1)%2 != 0 {
			panic(tensor.NewError(tensor.ErrShape, "SwiGLU", "GateUp must give as many features for up as for the gate, not %d in all", both.Size(-1)))
		}
		halves := both.Chunk(-1, 2)
		return project("SwiGLU", "Down", either(m.DownLayer, m.Down), m.gate(halves[0], halves[1]))
	})
}

func (m *SwiGLU) gate(gate, up *tensor.Tensor) *tensor.Tensor {
	if m.Activation == nil {
		return tensor.SwiGLU(gate, up)
	}
	return project("SwiGLU", "Activation", m.Activation, gate).Mul(up)
}
