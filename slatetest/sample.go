package slatetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// sample is a tensor's contents, kept on the host so that they outlive its scope.
type sample struct {
	dtype    dtype.DType
	shape    []int
	values   []float64
	integers []int64 // the same values exactly, unless they are floats
	tracked  bool
}

func sampleOf(t *tensor.Tensor) sample {
	x := sample{dtype: t.DType(), shape: t.Shape(), values: tensor.ToSlice[float64](t), tracked: t.RequiresGrad()}
	if !x.dtype.IsFloat() {
		x.integers = tensor.ToSlice[int64](t)
	}
	return x
}

func samplesOf(tensors []*tensor.Tensor) []sample {
	samples := make([]sample, len(tensors))
	for i, t := range tensors {
		samples[i] = sampleOf(t)
	}
	return samples
}

// upload returns a new contiguous tensor, which is a leaf if x is tracked.
func (x sample) upload(s *tensor.Scope) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor {
		t := tensor.Empty(s, x.dtype, x.shape...)
		if x.dtype.IsFloat() {
			t.CopyFrom(tensor.FromSlice(s, x.values).View(x.shape...))
		} else {
			t.CopyFrom(tensor.FromSlice(s, x.integers).View(x.shape...))
		}
		if x.tracked {
			t.RequireGrad()
		}
		return t
	})
}

// with returns an untracked sample of the same shape and type, whose element i is value(i).
func (x sample) with(value func(i int) float64) sample {
	y := sample{dtype: x.dtype, shape: x.shape, values: make([]float64, len(x.values))}
	for i := range y.values {
		y.values[i] = value(i)
	}
	return y
}

// weights returns the gradient to give output k. Its elements are irregular, so that mistakes
// do not cancel, and exact in every float type.
func weights(k int, output sample) sample {
	random := rand.New(rand.NewPCG(uint64(k), 1))
	return output.with(func(int) float64 { return float64((32+random.IntN(65))*(1-2*random.IntN(2))) / 64 })
}

// largest returns the largest finite magnitude.
func (x sample) largest() (size float64) {
	for _, v := range x.values {
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			size = max(size, math.Abs(v))
		}
	}
	return size
}

// position returns the index of element i along each dimension.
func (x sample) position(i int) []int {
	index := make([]int, len(x.shape))
	for d, size := range slices.Backward(x.shape) {
		index[d], i = i%size, i/size
	}
	return index
}

// match returns an error for the first element that is further from want's than allowed.
func (x sample) match(name string, want sample, allowed float64) error {
	if x.dtype != want.dtype || !slices.Equal(x.shape, want.shape) {
		return fmt.Errorf("%s is %s%v, but should be %s%v", name, x.dtype, x.shape, want.dtype, want.shape)
	}
	for i, v := range x.values {
		w := want.values[i]
		if same := v == w || math.IsNaN(v) && math.IsNaN(w); !same && !(math.Abs(v-w) <= allowed) {
			return fmt.Errorf("%s is %.7g at %v, but should be %.7g", name, v, x.position(i), w)
		}
	}
	return nil
}

// precision is what to expect of arithmetic in a float type.
type precision struct {
	epsilon   float64 // the distance from 1 to the next value
	tolerance float64 // between two right answers, as a share of the largest element
	step      float64 // of a finite difference
}

var precisions = map[dtype.DType]precision{
	dtype.Float64:  {0x1p-52, 1e-6, 1e-6},
	dtype.Float32:  {0x1p-23, 1e-3, 4e-3},
	dtype.Float16:  {0x1p-10, 5e-3, 6e-2},
	dtype.BFloat16: {0x1p-7, 3e-2, 1e-1},
}

// coarsest returns the precision of the least precise float among samples.
func coarsest(samples ...[]sample) precision {
	worst := precisions[dtype.Float64]
	for _, x := range slices.Concat(samples...) {
		if p := precisions[x.dtype]; p.epsilon > worst.epsilon {
			worst = p
		}
	}
	return worst
}
