package nn

import "github.com/slate/slate/tensor"

// LSTMCell is one step of an LSTM, in plain ops. With i, f, g and o the quarters of x·WeightIHᵀ + BiasIH + h·WeightHHᵀ + BiasHH:
//
//	c = σ(f)·c + σ(i)·tanh(g)
//	h = σ(o)·tanh(c)
type LSTMCell struct {
	WeightIH, WeightHH *tensor.Param // [4·width, in] and [4·width, width]
	BiasIH, BiasHH     *tensor.Param // each [4·width], or nil
}

// GRUCell is one step of a GRU, in plain ops. With the thirds r, z and n of a = x·WeightIHᵀ + BiasIH and of b = h·WeightHHᵀ + BiasHH:
//
//	candidate = tanh(a.n + σ(a.r + b.r)·b.n)
//	h = candidate + σ(a.z + b.z)·(h - candidate)
type GRUCell struct {
	WeightIH, WeightHH *tensor.Param // [3·width, in] and [3·width, width]
	BiasIH, BiasHH     *tensor.Param // each [3·width], or nil
}

// cell is either of those.
type cell struct{ WeightIH, WeightHH, BiasIH, BiasHH *tensor.Param }

// NewLSTMCell returns a cell whose Params start as those of [NewLSTM] do.
func NewLSTMCell(s *tensor.Scope, g *tensor.Generator, in, width int, opts ...Option) *LSTMCell {
	return new(LSTMCell(lstmKind.newCell(s, g, configure("NewLSTMCell", opts, in, width), in, width)))
}

// NewGRUCell returns a cell whose Params start as those of [NewGRU] do.
func NewGRUCell(s *tensor.Scope, g *tensor.Generator, in, width int, opts ...Option) *GRUCell {
	return new(GRUCell(gruKind.newCell(s, g, configure("NewGRUCell", opts, in, width), in, width)))
}

// Step returns the state after x, which is [batch, in]. h and c are [batch, width], or nil for zeros.
func (l *LSTMCell) Step(x, h, c *tensor.Tensor) (nextH, nextC *tensor.Tensor) {
	next := x.Scope().NestAll(func() []*tensor.Tensor {
		a, b, state := lstmKind.terms(cell(*l), x, h, c)
		gate := a.Add(b).Chunk(1, 4)
		c := gate[1].Sigmoid().Mul(state[1]).Add(gate[0].Sigmoid().Mul(gate[2].Tanh()))
		return []*tensor.Tensor{gate[3].Sigmoid().Mul(c.Tanh()), c}
	})
	return next[0], next[1]
}

// Step returns the state after x, which is [batch, in]. h is [batch, width], or nil for zeros.
func (l *GRUCell) Step(x, h *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		fromInput, fromState, state := gruKind.terms(cell(*l), x, h, nil)
		a, b := fromInput.Chunk(1, 3), fromState.Chunk(1, 3)
		candidate := a[2].Add(a[0].Add(b[0]).Sigmoid().Mul(b[2])).Tanh()
		return candidate.Add(a[1].Add(b[1]).Sigmoid().Mul(state[0].Sub(candidate)))
	})
}

// terms returns what the input and the state each add to the gates, and the state with zeros for nil.
func (kind cellKind) terms(params cell, x, h, c *tensor.Tensor) (fromInput, fromState *tensor.Tensor, state []*tensor.Tensor) {
	if x.Dim() != 2 {
		kind.fail(tensor.ErrShape, "the input of a cell must be [batch, features], not %v", x.Shape())
	}
	s := x.Scope()
	state = kind.firstState(x, h, c, x.Size(0), kind.width(params, x.Size(1)))
	return x.Linear(s.Use(params.WeightIH), useOrNil(s, params.BiasIH)), state[0].Linear(s.Use(params.WeightHH), useOrNil(s, params.BiasHH)), state
}
