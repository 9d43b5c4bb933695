package tensor_test

import (
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// cheapLayer is a result that is not kept, though the next product's backward needs it.
type cheapLayer struct {
	name    string
	widen   int  // how many times wider its input is
	summing bool // its backward adds to a weight's gradient, in an order that the CPU must keep
	run     func(x, weight *tensor.Tensor) *tensor.Tensor
}

var cheapLayers = []cheapLayer{
	{"a squared ReLU", 1, false, func(x, _ *tensor.Tensor) *tensor.Tensor { return x.ReLU().Square() }},
	{"a norm in plain ops", 1, false, func(x, _ *tensor.Tensor) *tensor.Tensor {
		return x.Mul(x.Square().MeanKeepDim(-1).AddScalar(1e-6).Rsqrt())
	}},
	{"RMSNorm", 1, true, func(x, weight *tensor.Tensor) *tensor.Tensor { return x.RMSNorm(weight, 1e-6) }},
	{"SwiGLU", 2, false, func(x, _ *tensor.Tensor) *tensor.Tensor {
		halves := x.Chunk(-1, 2)
		return tensor.SwiGLU(halves[0], halves[1])
	}},
}

// differentiate returns the gradients of two residual blocks around the layer, in the order in which a hook gets them.
func (l cheapLayer) differentiate(t *testing.T, s *tensor.Scope, rows int) (grads []float32, report *explain.Report) {
	g := tensor.NewGenerator(1)
	param := func(shape ...int) *tensor.Param {
		return tt.Param(t, tensor.Randn(s, g, dtype.Float32, shape...).MulScalarInPlace(0.1))
	}
	var blocks [2][4]*tensor.Param
	for i := range blocks {
		blocks[i] = [4]*tensor.Param{param(l.widen*unitColumns, unitColumns), param(unitColumns), param(unitColumns, unitColumns), param(unitColumns)}
	}
	x := tensor.Randn(s, g, dtype.Float32, rows, unitColumns)
	var order []*tensor.Param
	report, err := explain.Record(s, func() error {
		h := x
		for _, w := range blocks {
			h = s.Nest(func() *tensor.Tensor {
				return h.Add(l.run(h.Linear(s.Use(w[0]), nil), s.Use(w[1])).Linear(s.Use(w[2]), s.Use(w[3])))
			})
		}
		return h.Square().Mean().Backward(tensor.OnGrad(func(p *tensor.Param) { order = append(order, p) }))
	})
	tt.Must(t, err)
	for _, p := range order {
		grads = append(grads, tensor.ToSlice[float32](p.Grad(s))...)
	}
	return grads, report
}

func (l cheapLayer) check(t *testing.T, d tensor.Device, rows int, prepare func(*tensor.Scope)) (report *explain.Report) {
	var got, want []float32
	tt.Run(t, d, func(s *tensor.Scope) { want, _ = l.differentiate(t, s, rows) }, tensor.Defer(false))
	tt.Run(t, d, func(s *tensor.Scope) {
		prepare(s)
		got, report = l.differentiate(t, s, rows)
	})
	tt.Equal(t, l.name+": the elements of the gradients", len(got), len(want))
	for i := range want {
		if difference := max(got[i]-want[i], want[i]-got[i]); difference > 1e-5 || d.IsCPU() && difference != 0 {
			t.Fatalf("%s: element %d of the gradients is %v, want %v", l.name, i, got[i], want[i])
		}
	}
	return report
}

func TestABackwardKernelComputesAgainWhatTheNextWeightsGradientNeeds(t *testing.T) {
	test := func(t *testing.T, d tensor.Device) {
		for _, l := range cheapLayers {
			report := l.check(t, d, unitRows, func(*tensor.Scope) {})
			tt.Equal(t, l.name+" is computed again", len(report.Recomputed) > 0, true)
			apart := slices.ContainsFunc(report.Ops, func(op explain.OpTime) bool { return op.Phase == explain.Recompute })
			tt.Equal(t, l.name+" has a launch of its own for that", apart, l.summing && d.IsCPU())
		}
	}
	tt.Devices(t, test)
	t.Run("late", func(t *testing.T) { test(t, tensor.LateCPU()) })
}

func TestCompanionsSurviveCutsAndEvictions(t *testing.T) {
	for seed := range uint64(24) {
		d := []tensor.Device{tensor.CPU(), tensor.LateCPU()}[seed/4%2]
		cheapLayers[seed%4].check(t, d, 8, func(s *tensor.Scope) { tt.Misbehave(s, seed) })
	}
}
