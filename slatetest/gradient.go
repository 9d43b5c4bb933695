package slatetest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// maxProbes is how many elements of one input are moved. Each costs two calls.
const maxProbes = 256

// CheckGradient compares the gradient of f on device d with central finite differences, for a
// random weighting of its result. It probes up to 256 elements of each input, chosen at random from
// a fixed seed. The differences of half inputs are taken in float32.
//
// f may be any computation, such as the Apply of a tensor.Function. It may write to its inputs.
func CheckGradient(d tensor.Device, f func(in ...*tensor.Tensor) *tensor.Tensor, inputs Inputs, opts ...Option) error {
	if f == nil {
		return tensor.NewError(tensor.ErrArgument, "CheckGradient", "the function is nil")
	}
	u, err := newSubject(d, func(in ...*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{f(in...)} }, inputs, opts)
	if err == nil {
		err = u.finiteDifferences()
	}
	if err != nil {
		return fmt.Errorf("CheckGradient: %w", err)
	}
	return nil
}

func (u subject) finiteDifferences() error {
	fine := u
	fine.inputs = slices.Clone(u.inputs)
	for i, x := range u.inputs {
		if x.dtype.IsFloat() {
			fine.inputs[i].dtype = dtype.Promote(x.dtype, dtype.Float32)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i, x := range u.inputs {
		if !x.tracked {
			continue
		}
		probes := random.Perm(len(x.values))[:min(len(x.values), maxProbes)]
		slices.Sort(probes)
		for _, element := range probes {
			if err := fine.probe(i, element); err != nil {
				return err
			}
		}
	}
	return nil
}

// probe checks one element of a gradient. A step may be too long for the curvature or cross a kink,
// so a difference that disagrees is taken again over shorter ones.
func (u subject) probe(input, element int) error {
	grad := u.plain.grads[input]
	step := coarsest(u.inputs).step
	var first float64
	for i, shorter := range []float64{1, 8, 64} {
		slope, noise, err := u.slope(input, element, step/shorter)
		if err != nil {
			return fmt.Errorf("with input %d moved a little: %w", input, err)
		}
		if math.Abs(grad.values[element]-slope) <= u.tolerance*grad.largest()+noise {
			return nil
		}
		if i == 0 {
			first = slope
		}
	}
	return fmt.Errorf("the gradient of input %d is %.7g at %v, but finite differences give %.7g",
		input, grad.values[element], grad.position(element), first)
}

// slope returns the central difference of the weighed outputs, and how much of it may be due to rounding.
func (u subject) slope(input, element int, step float64) (slope, noise float64, err error) {
	x := u.inputs[input].values[element]
	if math.IsInf(x, 0) {
		return 0, 0, nil // as a masked logit is: no step moves it
	}
	// A power of two, so that x ± step is all but exact.
	step = math.Exp2(math.Round(math.Log2(step * max(1, math.Abs(x)))))
	above, err := u.outputsAt(input, element, x+step)
	if err != nil {
		return 0, 0, err
	}
	below, err := u.outputsAt(input, element, x-step)
	if err != nil {
		return 0, 0, err
	}
	epsilon := coarsest(u.inputs, above).epsilon
	for k, output := range u.plain.outputs {
		if len(above[k].values) != len(output.values) || len(below[k].values) != len(output.values) {
			return 0, 0, fmt.Errorf("output %d changed its shape", k)
		}
		for j, weight := range u.seed(k, output).values {
			if a, b := above[k].values[j], below[k].values[j]; a != b && output.dtype.IsFloat() {
				slope += weight * (a - b)
				noise += epsilon * math.Abs(weight) * (math.Abs(a) + math.Abs(b))
			}
		}
	}
	return slope / (2 * step), noise / (2 * step), nil
}

func (u subject) outputsAt(input, element int, value float64) ([]sample, error) {
	u.inputs = slices.Clone(u.inputs)
	moved := &u.inputs[input]
	moved.values = slices.Clone(moved.values)
	moved.values[element] = value
	result, err := u.try(func(t *trial) error {
		t.outputs = samplesOf(t.f(t.args()...))
		return nil
	})
	if err == nil && len(result.outputs) != len(u.plain.outputs) {
		err = errors.New("the number of outputs changed")
	}
	return result.outputs, err
}

// secondDerivatives checks the gradient of the gradient.
func (u subject) secondDerivatives() error {
	first := u
	u.f = func(in ...*tensor.Tensor) (grads []*tensor.Tensor) {
		t := &trial{subject: first, s: in[0].Scope(), leaves: in}
		tracked := slices.DeleteFunc(slices.Clone(in), func(x *tensor.Tensor) bool { return !x.RequiresGrad() })
		grads, err := tensor.Grad(t.loss(t.args), tracked, tensor.CreateGraph())
		if err != nil {
			panic(tensor.NewError(tensor.ErrNoGradient, "Grad", "%v", err))
		}
		return slices.DeleteFunc(grads, func(g *tensor.Tensor) bool { return g == nil })
	}
	var err error
	if u.plain, err = u.callPlainly(); err != nil {
		return err
	}
	return u.finiteDifferences()
}
