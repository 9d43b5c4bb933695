package tensor_test

import (
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// checkpointedGrad returns the gradient of the weight of some checkpointed layers, whose inputs have no recipe.
// It calls between after the first of two steps.
func checkpointedGrad(t *testing.T, d tensor.Device, budget int64, between func()) (grad []float32, stats tensor.Stats) {
	const layers = 12
	tt.Run(t, d, func(s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		weight := tensor.Randn(s, g, dtype.Float32, unitColumns, unitColumns).MulScalar(0.125)
		mask := tensor.FromSlice(s, slices.Repeat([]float32{0.5}, unitRows*unitColumns), unitRows, unitColumns) // which all the layers read
		for step := range 2 {
			tt.Must(t, s.Do(func() error {
				w, x := weight.Clone().RequireGrad(), tensor.Ones(s, dtype.Float32, unitColumns)
				for i := range layers {
					in := tensor.FromSlice(s, slices.Repeat([]float32{float32(i) / layers}, unitRows*unitColumns), unitRows, unitColumns)
					x = s.Checkpoint(func() *tensor.Tensor { return in.Add(x).MatMul(w).Mul(mask).Tanh().MatMul(w).Mean(0) })
					in.Release()
				}
				err := x.Square().Sum().Backward()
				grad = tensor.ToSlice[float32](w.Grad())
				return err
			}))
			if step == 0 {
				between()
			}
		}
		stats = s.Stats()
	}, tensor.MemoryBudget(budget))
	return grad, stats
}

func TestWhatCheckpointsKeepTravelsBesideTheWork(t *testing.T) {
	testenv.Cores(t, 2)
	const budget = 11 * unitBytes
	check := func(t *testing.T, d tensor.Device, between func()) {
		want, _ := checkpointedGrad(t, d, 0, func() {})
		got, stats := checkpointedGrad(t, d, budget, between)
		if !slices.Equal(got, want) || stats.OffloadedBytes == 0 || stats.PeakBytes > budget {
			t.Errorf("the gradient starts %v, want %v, with %+v", got[:4], want[:4], stats)
		}
	}
	d, bus := tensor.SlowBus()
	check(t, d, func() { *bus = tensor.Bus{} })
	if bus.Hidden < 6 || bus.Awaited*3 > bus.Hidden {
		t.Errorf("the copies of a steady step are %+v", *bus)
	}
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		if !d.IsCPU() {
			check(t, d, func() {})
		}
	})
}

// Each block is two checkpoints, which meet at its attention. The loss takes so much that all they keep must leave for a while.
func TestTheResultOfAttentionCanWaitOnTheHost(t *testing.T) {
	testenv.Cores(t, 2)
	testenv.Unhurried(t)
	const layers = 8
	d, bus := tensor.SlowBus()
	grad := func(budget int64) (grad []float32) {
		tt.Run(t, d, func(s *tensor.Scope) {
			g := tensor.NewGenerator(1)
			weight, first := tensor.Randn(s, g, dtype.Float32, unitColumns, unitColumns).MulScalar(0.05), tensor.Randn(s, g, dtype.Float32, 1, 1, 16, unitColumns)
			for range 2 {
				*bus = tensor.Bus{}
				tt.Must(t, s.Do(func() error {
					w, x := weight.Clone().RequireGrad(), first.Expand(unitRows/16, 1, 16, unitColumns).Clone()
					for range layers {
						in := x
						x = s.Nest(func() *tensor.Tensor {
							mixed := s.Checkpoint(func() *tensor.Tensor { q := in.MatMul(w); return tensor.Attention(q, q, q) })
							return s.Checkpoint(func() *tensor.Tensor { return in.Add(mixed.MatMul(w).Tanh().MatMul(w)) })
						})
						in.Release()
					}
					err := tensor.LinearCrossEntropy(x, weight.Repeat(9, 1), nil, tensor.Zeros(s, dtype.Int64, unitRows/16, 1, 16)).Backward()
					grad = tensor.ToSlice[float32](w.Grad())
					return err
				}))
			}
		}, tensor.MemoryBudget(budget))
		return grad
	}
	if want, got := grad(0), grad(13*unitBytes); !slices.Equal(got, want) || bus.Attentions != layers || bus.Hidden < 2*layers || bus.Awaited*4 > bus.Hidden {
		t.Errorf("the gradient starts %v, want %v, after %+v", got[:4], want[:4], *bus)
	}
}

func TestAWriteOutdatesTheCopyOnTheHost(t *testing.T) {
	slow, _ := tensor.SlowBus()
	for _, d := range append(tensor.Devices()[1:], slow) {
		tt.Run(t, d, func(s *tensor.Scope) {
			var parts []*tensor.Tensor
			for i := range 8 {
				parts = append(parts, tensor.FromSlice(s, slices.Repeat([]float32{float32(i)}, unitRows*unitColumns)))
			}
			for round := range 3 {
				for i, part := range parts {
					tt.Near(t, "a part", part.Min(), float64(i+round))
					part.AddScalarInPlace(1)
					tt.Must(t, s.Sync())
				}
			}
		}, tensor.MemoryBudget(3*unitBytes))
	}
}
