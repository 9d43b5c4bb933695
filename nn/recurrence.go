package nn

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// recurrence is one direction of one layer of an LSTM or a GRU, as a Function. A step is one product and one kernel,
// forward and backward, and the gradient of the weight is one product for all the steps.
//
// Its inputs are the input's terms of the gates, [batch, steps, gates·width], the weight and the bias of the state's terms,
// the first h, the first c of an LSTM, and whether each step of each sequence counts. The bias and the last may be nil.
// Its outputs are y, the last h, and the last c of an LSTM.
type recurrence struct {
	cellKind
	reversed bool
}

type cellKind struct {
	name           string
	gates          int
	hasCell        bool
	step, stepGrad func(padded bool) *kernel.Kernel
}

var (
	lstmKind = cellKind{"LSTM", 4, true, kernels.LSTMStep, kernels.LSTMStepGrad}
	gruKind  = cellKind{"GRU", 3, false, kernels.GRUStep, kernels.GRUStepGrad}
)

func (r recurrence) function() tensor.Function {
	return tensor.Function{Name: r.name, Forward: r.forward, Backward: r.backward}
}

// order returns the steps in the order of the forward.
func (r recurrence) order(steps int) []int {
	order := make([]int, steps)
	for t := range order {
		order[t] = t
	}
	if r.reversed {
		slices.Reverse(order)
	}
	return order
}

// launchStep runs the kernel of step t, which is padded unless runs is nil.
func launchStep(k func(padded bool) *kernel.Kernel, runs *tensor.Tensor, t int, args ...[]*tensor.Tensor) {
	if runs != nil {
		args = append(args, []*tensor.Tensor{runs.Select(1, t)})
	}
	tensor.Launch(k(runs != nil), slices.Concat(args...)...)
}

// atStep returns step t of each of some sequences.
func atStep(t int, sequences ...*tensor.Tensor) []*tensor.Tensor {
	steps := make([]*tensor.Tensor, len(sequences))
	for i, sequence := range sequences {
		steps[i] = sequence.Select(1, t)
	}
	return steps
}

func (r recurrence) forward(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
	s, gates, weight, bias, runs := c.Scope(), c.Take(in[0]), in[1], in[2], in[5]
	batch, steps, width, d := gates.Size(0), gates.Size(1), weight.Size(1), gates.DType()
	wide := dtype.Promote(d, dtype.Float32)
	if bias == nil {
		bias = tensor.Zeros(s, d, weight.Size(0))
	}
	// Before each step, hs has h. kept has an LSTM's c, or what the step of a GRU keeps for its derivative.
	y, hs, kept := tensor.Empty(s, d, batch, steps, width), tensor.Empty(s, d, batch, steps, width), tensor.Empty(s, wide, batch, steps, width)
	states, last := []*tensor.Tensor{hs}, []*tensor.Tensor{tensor.Empty(s, d, batch, width)}
	if r.hasCell {
		states, last = append(states, kept), append(last, tensor.Empty(s, wide, batch, width))
	}
	order := r.order(steps)
	for i, first := range atStep(order[0], states...) {
		first.CopyFrom(in[3+i])
	}
	product := tensor.Empty(s, wide, batch, weight.Size(0))
	terms, biases, transposed := product.Chunk(1, r.gates), bias.Expand(batch, -1).Chunk(1, r.gates), weight.T()
	for i, t := range order {
		s.Nest(func() *tensor.Tensor {
			state, next := atStep(t, states...), last
			if i+1 < steps {
				next = atStep(order[i+1], states...)
			}
			if !r.hasCell {
				next = append(slices.Clip(next), kept.Select(1, t))
			}
			tensor.MatMulInto(product, state[0], transposed)
			launchStep(r.step, runs, t, atStep(t, y), next, gates.Select(1, t).Chunk(1, r.gates), terms, biases, state)
			return nil
		})
	}
	c.Save(gates, weight, hs, kept, runs)
	return append([]*tensor.Tensor{y}, last...)
}

func (r recurrence) backward(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
	s, gates, weight, hs, kept, runs := c.Scope(), c.Take(c.Saved(0)), c.Saved(1), c.Saved(2), c.Saved(3), c.Saved(4)
	var carried []*tensor.Tensor // the gradients of the state
	for _, g := range grad[1:] {
		carried = append(carried, tensor.Empty(s, kept.DType(), g.Shape()...).CopyFrom(g))
	}
	dterms := gates // in an LSTM, the state's terms have the gradients of the input's
	if !r.hasCell {
		dterms = tensor.EmptyLike(gates)
	}
	for _, t := range slices.Backward(r.order(gates.Size(1))) {
		s.Nest(func() *tensor.Tensor {
			rest := atStep(t, grad[0], kept)
			if !r.hasCell {
				rest = slices.Concat(dterms.Select(1, t).Chunk(1, r.gates), rest, atStep(t, hs))
			}
			launchStep(r.stepGrad, runs, t, carried, gates.Select(1, t).Chunk(1, r.gates), rest)
			tensor.AddMatMulInto(carried[0], dterms.Select(1, t), weight)
			return nil
		})
	}
	grads, rows := make([]*tensor.Tensor, 6), dterms.Flatten(0, 1)
	grads[0] = gates
	if c.AddProduct(1, rows.T(), hs.Flatten(0, 1)); c.NeedsGrad(2) {
		grads[2] = rows.To(kept.DType()).Sum(0)
	}
	copy(grads[3:], carried)
	return grads
}
