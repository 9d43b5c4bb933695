package main

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// model is a stack of gated layers, written with two habits that cost memory.
type model struct{ weights []*tensor.Param }

func newModel(s *tensor.Scope, g *tensor.Generator, depth, width int) *model {
	m := &model{}
	for range depth {
		w := tensor.Randn(s, g, dtype.Float32, width, width).DivScalarInPlace(math.Sqrt(float64(width)))
		m.weights = append(m.weights, tensor.NewParam(w.Donate()))
	}
	return m
}

func (m *model) loss(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	for _, w := range m.weights {
		// The first habit: this is outside the Nest, so its handle stays open for the whole step.
		h := x.Linear(s.Use(w), nil)
		x = s.Nest(func() *tensor.Tensor {
			gate := h.Sigmoid()
			gate.AddScalarInPlace(0.5) // The second: this overwrites what Sigmoid saved.
			return h.Tanh().Mul(gate)
		})
	}
	return x.Square().Mean()
}
