package main

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// model is a stack of gated layers, written with no thought for memory.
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
		h := x.Linear(s.Use(w), nil)
		gate := h.Sigmoid().AddScalar(0.5)
		x = h.Tanh().Mul(gate)
	}
	return x.Square().Mean()
}
