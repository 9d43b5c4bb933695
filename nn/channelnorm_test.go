package nn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

func batchNorm(x, weight, bias *tensor.Tensor) *tensor.Tensor {
	y, _, _ := x.BatchNorm(weight, bias, 1e-2)
	return y
}

func normTwins(r *rand.Rand) (twins []twin) {
	for _, shape := range [][]int{{7, 6}, {3, 6, 5}, {2, 6, 3, 4}, {1, 18, 5, 1}, {2, 6, 2, 3, 2}} {
		add := func(expression string, f func(x []*tensor.Tensor) *tensor.Tensor) {
			twins = append(twins, newTwin(r, expression, single(f), shape, shape[1:2], shape[1:2]))
		}
		given := func(x, weight, bias *tensor.Tensor) *tensor.Tensor {
			count := tensor.Arange(x.Scope(), dtype.Promote(x.DType(), dtype.Float32), 1, float64(shape[1]+1), 1)
			return x.BatchNormEval(count.Sin(), count.Sqrt(), weight, bias, 1e-2)
		}
		count := fmt.Sprintf("torch.arange(1.0, %d).double()", shape[1]+1)
		statistics := count + ".sin(), " + count + ".sqrt()"
		add("F.batch_norm(x[0], None, None, x[1], x[2], True, eps=1e-2)", func(x []*tensor.Tensor) *tensor.Tensor { return batchNorm(x[0], x[1], x[2]) })
		add("F.batch_norm(x[0], None, None, None, None, True, eps=1e-2)", func(x []*tensor.Tensor) *tensor.Tensor { return batchNorm(x[0], nil, nil) })
		add("F.batch_norm(x[0], "+statistics+", x[1], x[2], eps=1e-2)", func(x []*tensor.Tensor) *tensor.Tensor { return given(x[0], x[1], x[2]) })
		add("F.batch_norm(x[0], "+statistics+", x[1].detach(), x[2], eps=1e-2)", func(x []*tensor.Tensor) *tensor.Tensor { return given(x[0], x[1].Detach(), x[2]) })
		for _, groups := range []int{1, 2, shape[1]}[:min(len(shape), 3)] {
			add(fmt.Sprintf("F.group_norm(x[0], %d, x[1], x[2], 1e-2)", groups), func(x []*tensor.Tensor) *tensor.Tensor { return x[0].GroupNorm(groups, x[1], x[2], 1e-2) })
		}
	}
	return twins
}

// plainNorm normalises [N, C, L] over some dimensions of [N, groups, C/groups, L].
func plainNorm(x, weight, bias *tensor.Tensor, groups int, dims ...int) *tensor.Tensor {
	grouped := x.To(dtype.Float64).Reshape(x.Size(0), groups, -1, x.Size(2))
	unit := grouped.Sub(grouped.MeanKeepDim(dims...)).Div(grouped.VarCorrectedKeepDim(0, dims...).AddScalar(1e-2).Sqrt())
	return unit.Reshape(x.Shape()...).Mul(weight.Unsqueeze(1)).Add(bias.Unsqueeze(1)).To(x.DType())
}

// The lengths are summed in several parts, with and without a shorter one at the end. The mean dwarfs the spread,
// and the first element is far from the others.
func TestLongNormsAgreeWithPlainOps(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		random := tensor.NewGenerator(1)
		for _, shape := range [][]int{{3, 8, 256}, {2, 24, 263}, {1, 2, 16411}} {
			for _, arrange := range []arrangement{(*tensor.Tensor).Clone, channelsLast} {
				x := tensor.Randn(s, random, dtype.Float32, shape...).AddScalarInPlace(300)
				x.Select(0, 0).Select(1, 0).AddScalarInPlace(100)
				x.RequireGrad()
				weight, bias := tensor.Randn(s, random, dtype.Float32, shape[1]).RequireGrad(), tensor.Randn(s, random, dtype.Float32, shape[1]).RequireGrad()
				input := arrange(x)
				y := batchNorm(input, weight, bias)
				tensortest.Equal(t, "the order of memory is kept", y.IsContiguous(), input.IsContiguous())
				sameWithGradients(t, fmt.Sprint("batch norm of ", shape), y, plainNorm(x, weight, bias, shape[1], 0, 3), 2e-3, x, weight, bias)
				sameWithGradients(t, fmt.Sprint("group norm of ", shape), arrange(x).GroupNorm(2, weight, bias, 1e-2), plainNorm(x, weight, bias, 2, 2, 3), 2e-3, x, weight, bias)
			}
		}
	})
}

func TestBatchNormTracksItsStatistics(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		norm := kept(t, nn.NewBatchNorm(s, 2))
		x := tensor.FromRows(s, [][]float32{{1, 10}, {3, 10}, {8, 10}}).RequireGrad()
		expect := func(when string) {
			t.Helper()
			tensortest.Near(t, "the running mean "+when, norm.RunningMean.Value(s), 0.4, 1)
			tensortest.Near(t, "the running variance "+when, norm.RunningVar.Value(s), 0.9+1.3, 0.9)
			tensortest.Near(t, "the count "+when, norm.NumBatchesTracked.Value(s), 1)
		}
		y := s.Checkpoint(func() *tensor.Tensor { return norm.Forward(x).Exp().Exp() })
		tensortest.Must(t, y.Sum().Backward())
		expect("after a checkpoint was recomputed")
		tensortest.Near(t, "the evaluation", nn.Predict(norm, x.Slice(0, 0, 1)), 0.6/math.Sqrt(2.2+1e-5), 9/math.Sqrt(0.9+1e-5))
		tensortest.Equal(t, "the size of an empty result", norm.Forward(x.Slice(0, 0, 0)).Numel(), 0)
		expect("after an evaluation and an empty batch")

		nn.Unfreeze(norm)
		opt := optim.AdamW(nn.Params(norm), 0.1, optim.WeightDecay(1))
		defer opt.Release()
		tensortest.Must(t, s.Use(norm.RunningVar).Mul(s.Use(norm.Weight)).Sum().Backward())
		tensortest.Must(t, opt.Step(s))
		tensortest.Near(t, "the weight", norm.Weight.Value(s), 0.8, 0.8)
		expect("after Unfreeze and a step")
		tensortest.Equal(t, "which are buffers", fmt.Sprint(norm.Weight.IsBuffer(), norm.RunningVar.IsBuffer()), "false true")
	})
}

// A product of each block's input stands for a convolution: it is dear, and saves its operand.
func TestResidualBlocksKeepOnlyTheInputsOfTheirNorms(t *testing.T) {
	testenv.Cores(t, 2)
	if testing.Short() {
		t.Skip("it needs tensors large enough to be deferred")
	}
	const blocks, channels = 6, 32
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var grads [2][]float64
		for i, deferred := range []bool{true, false} {
			tensortest.Run(t, d, func(s *tensor.Scope) {
				random := tensor.NewGenerator(1)
				linear, norm := kept(t, nn.NewLinear(s, random, channels, channels, nn.Bias(false))), kept(t, nn.NewBatchNorm(s, channels))
				layer := func(x *tensor.Tensor) *tensor.Tensor {
					return norm.Forward(linear.Forward(x.Permute(0, 2, 3, 1)).Permute(0, 3, 1, 2))
				}
				x := tensor.Randn(s, random, dtype.Float32, 8, 32, 32, channels).Permute(0, 3, 1, 2)
				size := float64(4 * x.Numel())
				tensortest.Must(t, s.Do(func() error {
					for range blocks {
						x = layer(layer(x).ReLUInPlace()).AddInPlace(x).ReLUInPlace()
					}
					return x.Square().Mean().Backward()
				}))
				grads[i] = tensor.ToSlice[float64](linear.Weight.Grad(s))
				if held := float64(s.Stats().PeakBytes) / size; deferred && held > 2*blocks+9 {
					t.Errorf("the peak was %.1f activations, for %d norms", held, 2*blocks)
				}
				if !deferred {
					tensortest.Values(t, "the gradient", linear.Weight.Grad(s), grads[0], 1e-3)
				}
			}, tensor.Defer(deferred))
		}
		if d.IsCPU() && !slices.Equal(grads[0], grads[1]) {
			t.Error("deferral changed the bits of the gradient")
		}
	})
}

func TestNormsRefuseMisuse(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, v := tensor.Ones(s, dtype.Float32, 2, 4, 3), tensor.Ones(s, dtype.Float32, 4)
		norm := kept(t, nn.NewBatchNorm(s, 3))
		refusedHere(t, s, "channelnorm_test.go", map[error][]func(){
			tensor.ErrShape: {
				func() { norm.Forward(x) },
				func() { (&nn.BatchNorm{RunningMean: norm.RunningMean, RunningVar: norm.RunningVar}).Forward(x) },
				func() { norm.Forward(x.Slice(0, 0, 1).Select(1, 0)) },
				func() { v.BatchNorm(nil, nil, 0) },
				func() { x.BatchNormEval(v, x, nil, nil, 0) },
				func() { x.GroupNorm(3, nil, nil, 0) },
				func() { nn.NewGroupNorm(s, 3, 4, 1e-5) },
			},
			tensor.ErrArgument: {
				func() { x.GroupNorm(0, nil, nil, 0) },
				func() { x.BatchNorm(nil, nil, math.NaN()) },
				func() { x.BatchNormEval(nil, v, nil, nil, 0) },
				func() {
					(&nn.BatchNorm{RunningMean: norm.RunningMean, RunningVar: norm.RunningVar, Momentum: 2}).Forward(x.T())
				},
			},
			tensor.ErrDType:      {func() { x.To(dtype.Int64).BatchNorm(nil, nil, 0) }},
			tensor.ErrNoGradient: {func() { x.BatchNormEval(v.Clone().RequireGrad(), v, nil, nil, 0) }},
		})
		tensortest.Near(t, "the running mean after those", norm.RunningMean.Value(s), 0, 0, 0)
	})
}

// It is computed inside the kernel that sums it for the norm, so the backward holds the norm's input and one gradient.
func TestAReLUsGradientIsStoredOverThatOfThePoolAfterIt(t *testing.T) {
	const batch, channels, side = 4, 32, 64
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x := tensor.Randn(s, tensor.NewGenerator(1), dtype.Float32, batch, side, side, channels).Permute(0, 3, 1, 2).Detach().RequireGrad()
		tensortest.Must(t, s.Do(func() error {
			return s.Nest(func() *tensor.Tensor {
				y, _, _ := x.BatchNorm(nil, nil, 1e-5)
				return y.ReLUInPlace().MaxPool2d(2).Sum()
			}).Backward()
		}))
		if held := float64(s.Stats().PeakBytes) / float64(4*x.Numel()); held > 2.8 {
			t.Errorf("the peak was %.1f activations", held)
		}
	})
}
