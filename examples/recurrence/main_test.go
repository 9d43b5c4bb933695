package main

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func TestItLearnsWithNoCopies(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		tensortest.Must(t, tensor.Run(d, func(s *tensor.Scope) error {
			losses, err := train(s, 100)
			tensortest.Must(t, err)
			if first, last := losses[0], losses[len(losses)-1]; first < 0.5 || last > 0.05 || s.Stats().Copies != 0 {
				t.Errorf("the loss went from %v to %v, with %d copies", first, last, s.Stats().Copies)
			}
			return nil
		}))
	})
}

func TestTheGradientIsThatOfAListOfStates(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		net, x := newNetwork(s, g), tensor.Randn(s, g, dtype.Float32, 2, 5, 1).RequireGrad()
		for _, p := range nn.Params(net) {
			t.Cleanup(p.Release)
		}
		states := []*tensor.Tensor{tensor.Zeros(s, dtype.Float32, 2, width)}
		for i, input := range x.Unbind(1) {
			states = append(states, net.in.Forward(input).Add(net.recur.Forward(states[i])).Tanh())
		}
		gradient := func(y *tensor.Tensor) *tensor.Tensor {
			grads, err := tensor.Grad(y.Square().Sum(), []*tensor.Tensor{x})
			tensortest.Must(t, err)
			return grads[0]
		}
		tensortest.Same(t, "the gradient", gradient(net.Forward(x)), gradient(net.out.Forward(tensor.Stack(1, states[1:]...))), 1e-5)
	})
}
