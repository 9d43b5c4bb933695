package slatetest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// Inputs makes the inputs of a check. Gradients are checked for those that track one.
// It is called once: each trial gets copies. An optional input may be nil.
type Inputs func(s *tensor.Scope) []*tensor.Tensor

// Option changes a check.
type Option func(*subject)

// Tolerance sets the error to allow, as a share of the largest element of a result or a gradient.
// It otherwise follows the least precise dtype: 1e-6 for float64, 1e-3 for float32,
// 5e-3 for float16 and 3e-2 for bfloat16.
func Tolerance(share float64) Option { return func(u *subject) { u.tolerance = share } }

// subject is a computation under test, with all that a trial of it starts from.
type subject struct {
	f         func(in ...*tensor.Tensor) []*tensor.Tensor
	device    tensor.Device
	inputs    []sample
	seed      func(k int, output sample) sample // gives the gradient of output k
	tolerance float64
	plain     outcome // of the plainest call, against which all others are judged
}

// outcome is what a trial computed. There is a gradient for each input, which is zero if it got none.
type outcome struct{ outputs, grads []sample }

// newSubject notes the inputs, and makes the plain call.
func newSubject(d tensor.Device, f func(...*tensor.Tensor) []*tensor.Tensor, inputs Inputs, opts []Option) (subject, error) {
	const op = "slatetest"
	u := subject{f: f, device: d, seed: weights}
	for _, set := range opts {
		if set == nil {
			return u, tensor.NewError(tensor.ErrArgument, op, "an option is nil")
		}
		set(&u)
	}
	if inputs == nil || !(u.tolerance >= 0) {
		return u, tensor.NewError(tensor.ErrArgument, op, "the inputs must not be nil, nor the tolerance negative")
	}
	err := tensor.Run(d, func(s *tensor.Scope) error {
		u.noteInputs(s, inputs(s))
		return nil
	})
	if err != nil {
		return u, fmt.Errorf("making the inputs: %w", err)
	}
	if !slices.ContainsFunc(u.inputs, func(x sample) bool { return x.tracked && len(x.values) > 0 }) {
		return u, errors.New("no element of an input tracks a gradient, so there is nothing to check: call RequireGrad on one")
	}
	if u.plain, err = u.callPlainly(); err != nil {
		return u, fmt.Errorf("a plain call, on contiguous inputs with reuse off: %w", err)
	}
	u.tolerance = cmp.Or(u.tolerance, coarsest(u.inputs, u.plain.outputs).tolerance)
	return u, nil
}

// noteInputs samples the inputs. An empty tensor holds the place of a nil one, up to the call itself.
func (u *subject) noteInputs(s *tensor.Scope, inputs []*tensor.Tensor) {
	for i, t := range inputs {
		if f := u.f; t == nil {
			t = tensor.Empty(s, dtype.Bool, 0)
			u.f = func(in ...*tensor.Tensor) []*tensor.Tensor {
				return f(slices.Replace(slices.Clone(in), i, i+1, nil)...)
			}
		}
		u.inputs = append(u.inputs, sampleOf(t))
	}
}

func (u subject) callPlainly() (outcome, error) { return u.try((*trial).once, tensor.Reuse(false)) }

// trial is one use of the subject, in a root scope of its own.
type trial struct {
	subject
	s       *tensor.Scope
	leaves  []*tensor.Tensor
	outputs []sample // of the latest call
}

// try runs body, and collects what it computed.
func (u subject) try(body func(*trial) error, opts ...tensor.Option) (result outcome, err error) {
	err = tensor.Run(u.device, func(s *tensor.Scope) error {
		t := &trial{subject: u, s: s}
		for _, x := range u.inputs {
			t.leaves = append(t.leaves, x.upload(s))
		}
		if err := body(t); err != nil {
			return err
		}
		result = t.outcome()
		return nil
	}, opts...)
	return result, err
}

// agrees runs body, and compares what it computed with want.
func (u subject) agrees(want outcome, body func(*trial) error, opts ...tensor.Option) error {
	got, err := u.try(body, opts...)
	if err != nil {
		return err
	}
	return u.compare(got, want)
}

func (u subject) compare(got, want outcome) error {
	if len(got.outputs) != len(want.outputs) {
		return fmt.Errorf("there are %d outputs, but should be %d", len(got.outputs), len(want.outputs))
	}
	for k, output := range got.outputs {
		if err := output.match(fmt.Sprint("output ", k), want.outputs[k], u.allowed(want.outputs[k], u.plain.outputs[k])); err != nil {
			return err
		}
	}
	for i, grad := range got.grads {
		if !u.inputs[i].tracked {
			continue
		}
		if err := grad.match(fmt.Sprint("the gradient of input ", i), want.grads[i], u.allowed(want.grads[i], u.plain.grads[i])); err != nil {
			return err
		}
	}
	return nil
}

// allowed takes the plain call's magnitude into account, since want may be what is left after terms cancel.
func (u subject) allowed(want, plain sample) float64 {
	if !want.dtype.IsFloat() {
		return 0
	}
	return u.tolerance * max(want.largest(), plain.largest())
}

func (t *trial) outcome() outcome {
	result := outcome{outputs: t.outputs}
	for i, leaf := range t.leaves {
		if grad := leaf.Grad(); grad != nil {
			result.grads = append(result.grads, sampleOf(grad))
		} else {
			result.grads = append(result.grads, t.inputs[i].with(func(int) float64 { return 0 }))
		}
	}
	return result
}

// args returns the inputs as intermediate results, which an in-place op may write to, unlike leaves.
func (t *trial) args() []*tensor.Tensor {
	args := make([]*tensor.Tensor, len(t.leaves))
	for i, leaf := range t.leaves {
		args[i] = leaf.Clone()
	}
	return args
}

// call runs the forward, and notes its outputs.
func (t *trial) call(args []*tensor.Tensor) []*tensor.Tensor {
	t.poisonFreeMemory()
	outputs := t.f(args...)
	t.outputs = samplesOf(outputs)
	return outputs
}

// poisonFreeMemory leaves NaN in the memory that the scope is likely to hand out next, so that code
// which expects Empty to give zeros goes wrong here.
func (t *trial) poisonFreeMemory() {
	const buffers = 4
	t.s.Nest(func() *tensor.Tensor {
		for _, x := range slices.Concat(t.inputs, t.plain.outputs) {
			for i := 0; i < buffers && x.dtype.IsFloat(); i++ {
				tensor.Full(t.s, x.dtype, math.NaN(), x.shape...)
			}
		}
		return nil
	})
}

// weigh returns a number whose gradient with respect to each of the latest call's outputs is that one's seed.
func (t *trial) weigh(outputs []*tensor.Tensor) *tensor.Tensor {
	loss := tensor.Zeros(t.s, dtype.Float64)
	for k, output := range outputs {
		if output.RequiresGrad() {
			loss = loss.Add(output.Mul(t.seed(k, t.outputs[k]).upload(t.s)).Sum())
		}
	}
	return loss
}

// loss calls the subject on what args makes, and releases every handle but that of the weighed outputs.
func (t *trial) loss(args func() []*tensor.Tensor) *tensor.Tensor {
	return t.s.Nest(func() *tensor.Tensor { return t.weigh(t.call(args())) })
}

func (t *trial) backward(root *tensor.Tensor, opts ...tensor.BackwardOption) error {
	if !root.RequiresGrad() {
		return nil
	}
	t.poisonFreeMemory()
	return root.Backward(opts...)
}

// once is one forward and one backward.
func (t *trial) once() error { return t.backward(t.loss(t.args)) }
