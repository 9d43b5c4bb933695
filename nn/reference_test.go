package nn_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

//go:embed testdata/reference.py
var referenceProgram string

// twin is a computation in Slate and in PyTorch.
type twin struct {
	Expression string // of Python, over the list x
	Inputs     []array
	layer      func(x []*tensor.Tensor, params []*tensor.Param) []*tensor.Tensor
	params     int  // how many of the inputs, the last, are Params
	once       bool // it has no second derivative
}

type array struct {
	Shape  []int
	Values []float64
}

// outcome is what a twin gives: its results, the gradients of a sum of their squares, and those of a sum of the gradients.
type outcome struct{ Results, First, Second []array }

// newTwin draws inputs that every float type holds exactly. Many are equal, so maxima tie.
func newTwin(r *rand.Rand, expression string, f func(x []*tensor.Tensor) []*tensor.Tensor, shapes ...[]int) twin {
	w := twin{Expression: expression, layer: func(x []*tensor.Tensor, _ []*tensor.Param) []*tensor.Tensor { return f(x) }}
	for _, shape := range shapes {
		count := 1
		for _, size := range shape {
			count *= size
		}
		values := make([]float64, count)
		for i := range values {
			values[i] = float64(r.IntN(33)-16) / 16
		}
		w.Inputs = append(w.Inputs, array{shape, values})
	}
	return w
}

func single(f func(x []*tensor.Tensor) *tensor.Tensor) func(x []*tensor.Tensor) []*tensor.Tensor {
	return func(x []*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{f(x)} }
}

// An arrangement returns a copy of a tensor with other strides.
type arrangement func(*tensor.Tensor) *tensor.Tensor

func channelsLast(t *tensor.Tensor) *tensor.Tensor {
	if t.Dim() < 3 {
		return t
	}
	there, back := []int{0}, []int{0, t.Dim() - 1}
	for d := 2; d < t.Dim(); d++ {
		there, back = append(there, d), append(back, d-1)
	}
	return t.Permute(append(there, 1)...).Clone().Permute(back...)
}

func withGaps(t *tensor.Tensor) *tensor.Tensor { return tensor.Stack(-1, t, t).Select(-1, 1) }

func weightedSum(tensors []*tensor.Tensor) *tensor.Tensor {
	flat := make([]*tensor.Tensor, len(tensors))
	for i, t := range tensors {
		flat[i] = t.To(dtype.Float64).Reshape(t.Numel())
	}
	all := tensor.Cat(0, flat...)
	return all.Mul(tensor.Arange(all.Scope(), dtype.Float64, 0, float64(all.Numel()), 1).MulScalar(1.7).Sin()).Sum()
}

func (w twin) check(t *testing.T, s *tensor.Scope, want outcome, d dtype.DType, arrange arrangement, twice bool) {
	t.Helper()
	compare := func(what string, got []*tensor.Tensor, want []array) {
		t.Helper()
		tensortest.Equal(t, w.Expression+": the count of "+what, len(got), len(want))
		for i, a := range want {
			if got[i] == nil {
				got[i] = tensor.Zeros(s, d, a.Shape...)
			}
			name := fmt.Sprintf("%s on %s%v: %s %d", w.Expression, d, w.Inputs[0].Shape, what, i)
			scale := max(slices.Max(append(a.Values, 1)), -slices.Min(append(a.Values, -1)))
			tensortest.Same(t, name, got[i], tensor.FromSlice(s, a.Values).View(a.Shape...), scale*max(tensortest.Tolerance(d), 1e-7))
		}
	}
	var leaves, x, squares []*tensor.Tensor
	var params []*tensor.Param
	for i, a := range w.Inputs {
		values := tensor.FromSlice(s, a.Values, a.Shape...).To(d)
		if i < len(w.Inputs)-w.params {
			leaves, x = append(leaves, values.RequireGrad()), append(x, arrange(values))
		} else {
			params = append(params, tensortest.Param(t, values))
			leaves = append(leaves, s.Use(params[len(params)-1]))
		}
	}
	results := w.layer(x, params)
	compare("result", results, want.Results)
	for _, y := range results {
		tensortest.Equal(t, w.Expression+": the dtype", y.DType(), d)
		squares = append(squares, y.Square())
	}
	var opts []tensor.BackwardOption
	if twice {
		opts = append(opts, tensor.CreateGraph())
	}
	first, err := tensor.Grad(weightedSum(squares), leaves, opts...)
	tensortest.Must(t, err)
	if compare("gradient", first, want.First); twice {
		second, err := tensor.Grad(weightedSum(first), leaves)
		tensortest.Must(t, err)
		compare("second gradient", second, want.Second)
	}
}

func TestLayersAgreeWithPyTorch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	twins := slices.Concat(normTwins(r), poolTwins(r), resizeTwins(r), recurrentTwins(r))
	cases, err := json.Marshal(twins)
	tensortest.Must(t, err)
	path := filepath.Join(t.TempDir(), "cases.json")
	tensortest.Must(t, os.WriteFile(path, cases, 0o600))
	var outcomes []outcome
	tensortest.Must(t, json.Unmarshal(testenv.RunPython(t, referenceProgram, path), &outcomes))
	for i, w := range twins {
		name, _, _ := strings.Cut(w.Expression, "(")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				w.check(t, s, outcomes[i], dtype.Float64, (*tensor.Tensor).Clone, false)
				w.check(t, s, outcomes[i], dtype.Float64, withGaps, !w.once)
				w.check(t, s, outcomes[i], dtype.Float32, channelsLast, false)
				w.check(t, s, outcomes[i], dtype.BFloat16, channelsLast, false)
			})
		})
	}
}
