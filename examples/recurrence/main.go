// Recurrence trains a recurrent network to recall what it saw two steps before. Each step writes its
// state into one buffer, while the backward still needs the states beside it. That copies nothing,
// because what is saved for a backward is a region of the buffer, and no write meets one.
//
//	go run ./examples/recurrence
package main

import (
	"fmt"
	"log"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

const batch, length, width, delay = 16, 12, 16, 2

type network struct{ in, recur, out *nn.Linear }

func newNetwork(s *tensor.Scope, g *tensor.Generator) *network {
	return &network{
		in:    nn.NewLinear(s, g, 1, width),
		recur: nn.NewLinear(s, g, width, width, nn.Bias(false)),
		out:   nn.NewLinear(s, g, width, 1),
	}
}

// Forward maps [batch, length, 1] to the same shape.
func (n *network) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		states := n.in.Forward(x) // what each input adds, until its step makes that the state
		for t := range x.Size(1) {
			state := states.Select(1, t)
			if t > 0 {
				state.AddInPlace(n.recur.Forward(states.Select(1, t-1)))
			}
			state.TanhInPlace()
		}
		return n.out.Forward(states)
	})
}

// train returns the loss of each step.
func train(s *tensor.Scope, steps int) (losses []float64, err error) {
	g := tensor.NewGenerator(1)
	net := newNetwork(s, g)
	opt := optim.AdamW(nn.Params(net), 0.02)
	step := func() error {
		defer opt.ZeroGrad()
		x := tensor.Randn(s, g, dtype.Float32, batch, length, 1)
		loss := nn.MSELoss(net.Forward(x).Slice(1, delay, length), x.Slice(1, 0, length-delay))
		losses = append(losses, tensor.Item[float64](loss))
		if err := loss.Backward(); err != nil {
			return err
		}
		return opt.Step(s)
	}
	for len(losses) < steps && err == nil {
		err = s.Do(step)
	}
	return losses, err
}

func main() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		losses, err := train(s, 100)
		if err != nil {
			return err
		}
		fmt.Printf("loss: %.3f at first, %.3f after %d steps\n", losses[0], losses[len(losses)-1], len(losses))
		fmt.Println("copies made to preserve saved values:", s.Stats().Copies)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
