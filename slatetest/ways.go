package slatetest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

func (c checker) callersTensors() error {
	return c.agrees(c.plain, func(t *trial) error {
		args := t.args()
		outputs := t.call(args)
		afterForward := samplesOf(args)
		for i, x := range afterForward {
			if err := x.match(fmt.Sprint("after Forward, input ", i), t.inputs[i], 0); err != nil && !c.modified[i] {
				return err
			}
		}
		if err := t.backward(t.weigh(outputs)); err != nil {
			return err
		}
		return cmp.Or(unchanged("input", args, afterForward), unchanged("output", outputs, t.outputs))
	})
}

func unchanged(kind string, tensors []*tensor.Tensor, before []sample) error {
	for i, x := range samplesOf(tensors) {
		if err := x.match(fmt.Sprintf("after Backward, %s %d", kind, i), before[i], 0); err != nil {
			return err
		}
	}
	return nil
}

func (c checker) retainedGraph() error {
	_, err := c.try(func(t *trial) error {
		loss := t.loss(t.args)
		for pass, opts := range [][]tensor.BackwardOption{{tensor.RetainGraph()}, {tensor.RetainGraph()}, nil} {
			err := t.backward(loss, opts...)
			if err == nil {
				err = c.compare(t.outcome(), c.plain)
			}
			if err != nil {
				return fmt.Errorf("in backward %d, %w", pass+1, err)
			}
			for _, leaf := range t.leaves {
				leaf.ZeroGrad()
			}
		}
		return nil
	}, c.strict...)
	return err
}

// sharedGradient seeds one output at a time with a tensor that it keeps.
func (c checker) sharedGradient() error {
	for _, l := range layouts {
		err := c.agrees(c.plain, func(t *trial) error {
			for k, output := range t.call(t.args()) {
				if !output.RequiresGrad() {
					continue
				}
				want := t.seed(k, t.outputs[k])
				seed := l.arrange(want.upload(t.s))
				if err := t.backward(output, tensor.Seed(seed), tensor.RetainGraph()); err != nil {
					return err
				}
				if err := sampleOf(seed).match(fmt.Sprint("after Backward, the gradient of output ", k), want, 0); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("when it is %s, %w", l.name, err)
		}
	}
	return nil
}

func (c checker) broadcastGradient() error {
	const factor = 1.5 // not 1, which a shortcut might assume
	c.seed = func(_ int, output sample) sample { return output.with(func(int) float64 { return factor }) }
	want, err := c.callPlainly()
	if err != nil {
		return err
	}
	return c.agrees(want, func(t *trial) error {
		return t.backward(t.s.Nest(func() *tensor.Tensor {
			loss := tensor.Zeros(t.s, dtype.Float64)
			for _, output := range t.call(t.args()) {
				loss = loss.Add(output.Sum())
			}
			return loss.MulScalar(factor)
		}))
	})
}

func (c checker) stridedInputs() error {
	for _, l := range layouts[1:] {
		err := c.agrees(c.plain, func(t *trial) error {
			return t.backward(t.loss(func() []*tensor.Tensor { return each(t.args(), l.arrange) }))
		})
		if err != nil {
			return fmt.Errorf("when they are %s, %w", l.name, err)
		}
	}
	return nil
}

// alike yields the pairs of inputs that have one shape and dtype, and are not both modified.
func (c checker) alike(yield func(i, j int) bool) {
	for j, y := range c.inputs {
		for i, x := range c.inputs[:j] {
			if x.dtype == y.dtype && slices.Equal(x.shape, y.shape) && (!c.modified[i] || !c.modified[j]) && !yield(i, j) {
				return
			}
		}
	}
}

func (c checker) inputTwice() error {
	for i, j := range c.alike {
		if err := c.pair(i, j); err != nil {
			return fmt.Errorf("as inputs %d and %d, %w", i, j, err)
		}
	}
	return nil
}

// pair compares input i passed also as input j with a copy of it passed there.
func (c checker) pair(i, j int) error {
	passing := func(second func(*tensor.Tensor) *tensor.Tensor) func(*trial) error {
		return func(t *trial) error {
			return t.backward(t.loss(func() []*tensor.Tensor {
				args := t.args()
				args[j] = second(args[i])
				return args
			}))
		}
	}
	want, refusal := c.try(passing((*tensor.Tensor).Clone), tensor.Reuse(false))
	if refusal != nil {
		return nil // those values do not suit input j, shared or not
	}
	return c.agrees(want, passing(func(x *tensor.Tensor) *tensor.Tensor { return x }))
}

// savedElsewhere multiplies each input by a factor, whose gradient is then that input as it was saved.
func (c checker) savedElsewhere() error {
	return c.agrees(c.plain, func(t *trial) error {
		var saved []int
		var factors []*tensor.Tensor
		for i, x := range t.inputs {
			if x.dtype.IsFloat() && !c.modified[i] {
				saved, factors = append(saved, i), append(factors, tensor.Ones(t.s, x.dtype, x.shape...).RequireGrad())
			}
		}
		losses := t.s.NestAll(func() (losses []*tensor.Tensor) {
			args := t.args()
			for n, i := range saved {
				losses = append(losses, factors[n].Mul(args[i].Detach()).Sum())
			}
			return append(losses, t.weigh(t.call(args)))
		})
		for _, loss := range slices.Backward(losses) {
			if err := t.backward(loss); err != nil {
				return err
			}
		}
		for n, i := range saved {
			if err := sampleOf(factors[n].Grad()).match(fmt.Sprint("the other op's copy of input ", i), t.inputs[i], 0); err != nil {
				return err
			}
		}
		return nil
	}, c.strict...)
}

// gradientWaiting also sums each input times zero, after the call, so a buffer of zeros gets to it first.
// That is enough, since a Function cannot see what is waiting.
func (c checker) gradientWaiting() error {
	return c.agrees(c.plain, func(t *trial) error {
		return t.backward(t.s.Nest(func() *tensor.Tensor {
			args := t.args()
			loss := t.weigh(t.call(args))
			for _, x := range args {
				if x.RequiresGrad() {
					loss = loss.Add(x.Mul(tensor.ZerosLike(x)).Sum())
				}
			}
			return loss
		}))
	})
}

func (c checker) jointInputs() error {
	for i, j := range c.alike {
		if c.inputs[i].tracked != c.inputs[j].tracked || c.modified[i] || c.modified[j] {
			continue // views of one buffer have one history
		}
		err := c.agrees(c.plain, func(t *trial) error {
			return t.backward(t.loss(func() []*tensor.Tensor {
				args := t.args()
				shape, n := args[i].Shape(), args[i].Numel()
				joint := tensor.Stack(0, args[i].View(n), args[j].View(n))
				args[i], args[j] = joint.Select(0, 0).View(shape...), joint.Select(0, 1).View(shape...)
				return args
			}))
		})
		if err != nil {
			return fmt.Errorf("as inputs %d and %d, %w", i, j, err)
		}
	}
	return nil
}

func (c checker) fewerGradients() error {
	if err := c.wanting(-1).agrees(c.plain, (*trial).once); err != nil {
		return fmt.Errorf("with none wanted, %w", err)
	}
	for i, x := range c.inputs {
		if !x.tracked {
			continue
		}
		if err := c.wanting(i).agrees(c.plain, (*trial).once); err != nil {
			return fmt.Errorf("with only that of input %d wanted, %w", i, err)
		}
	}
	return nil
}

// wanting returns the subject with no input tracked but one.
func (u subject) wanting(only int) subject {
	u.inputs = slices.Clone(u.inputs)
	for i := range u.inputs {
		u.inputs[i].tracked = i == only
	}
	return u
}

func (c checker) reuse() error {
	return c.agrees(c.plain, func(t *trial) error {
		return t.backward(t.loss(func() []*tensor.Tensor {
			args := t.args()
			for i, x := range args {
				if !c.modified[i] {
					args[i] = x.Donate()
				}
			}
			return args
		}))
	})
}

func (c checker) secondCall() error {
	return c.agrees(c.plain, func(t *trial) error {
		loss := t.loss(t.args)
		// A shrunken value has the sign of the first, so is likely to be in the Function's domain. If not, no matter.
		_ = t.s.Do(func() error {
			t.f(each(t.args(), func(x *tensor.Tensor) *tensor.Tensor {
				if x.DType().IsFloat() {
					return x.MulScalar(0.75)
				}
				return x
			})...)
			return nil
		})
		return t.backward(loss)
	})
}

func (c checker) interpreted() error {
	c.device = tensor.CPU()
	return c.agrees(c.plain, (*trial).once, tensor.Interpret())
}

func each(tensors []*tensor.Tensor, change func(*tensor.Tensor) *tensor.Tensor) []*tensor.Tensor {
	for i, t := range tensors {
		tensors[i] = change(t)
	}
	return tensors
}
