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
	"github.com/slate/slate/tensor"
)

// releaseLater releases the Params that a model has now, when the test ends.
func releaseLater(t *testing.T, model any) {
	for _, p := range nn.Params(model) {
		t.Cleanup(p.Release)
	}
}

// adapted returns a layer from 24 features to 20, with adapters of these sizes that have been trained a little.
func adapted(t *testing.T, s *tensor.Scope, d dtype.DType, bias, quantized bool, sizes ...int) *nn.Linear {
	g := tensor.NewGenerator(1)
	l := nn.NewLinear(s, g, 24, 20, nn.DType(d), nn.Bias(bias))
	if releaseLater(t, l); quantized {
		l.QuantizeNF4(s)
	}
	if sizes != nil {
		l.AddLoRA(s, g, 3, 5, sizes...)
		for _, a := range l.LoRA.Adapters {
			s.Update(a.B, func(b *tensor.Tensor) { b.CopyFrom(tensor.Randn(s, g, dtype.Float32, b.Shape()...).MulScalar(0.2)) })
		}
	}
	releaseLater(t, []any{l.NF4, l.LoRA})
	return l
}

// inPlainOps is what a layer should compute, in float64.
func inPlainOps(l *nn.Linear, x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	use := func(p *tensor.Param) *tensor.Tensor { return s.UseUncast(p).To(dtype.Float64) }
	x = x.To(dtype.Float64)
	var y *tensor.Tensor
	if l.NF4 != nil {
		y = x.Linear(l.NF4.Dequantize(s, dtype.Float64), nil)
	} else {
		y = x.Linear(use(l.Weight), nil)
	}
	if l.Bias != nil {
		y = y.Add(use(l.Bias))
	}
	if l.LoRA != nil {
		for _, a := range l.LoRA.Adapters {
			y.Narrow(-1, a.First, a.B.Shape()[0]).AddInPlace(x.Linear(use(a.A), nil).Linear(use(a.B), nil).MulScalar(a.Scale))
		}
	}
	return y
}

// lossAndGrads returns the loss, and its gradient for x and each Param that is not frozen.
func lossAndGrads(t *testing.T, l nn.Layer, x *tensor.Tensor, loss func(x *tensor.Tensor) *tensor.Tensor) []*tensor.Tensor {
	x = x.Clone().RequireGrad()
	total := loss(x)
	tensortest.Must(t, total.Backward())
	results := []*tensor.Tensor{total.Detach(), x.Grad()}
	for _, p := range nn.Params(l) {
		if p.RequiresGrad() {
			results = append(results, p.Grad(x.Scope()).Clone())
			p.ZeroGrad()
		}
	}
	return results
}

func TestAStoredWeightAndItsAdaptersMatchPlainOps(t *testing.T) {
	for _, c := range []struct {
		stored, compute       dtype.DType
		bias, quantized, thaw bool
		sizes                 []int
	}{
		{stored: dtype.Float64, sizes: []int{20}},
		{stored: dtype.Float64, sizes: slices.Repeat([]int{2}, 10)},
		{stored: dtype.Float64, bias: true, quantized: true},
		{stored: dtype.Float64, bias: true, thaw: true, sizes: []int{12, 4, 4}},
		{stored: dtype.Float64, compute: dtype.Float32, sizes: []int{12, 8}},
		{stored: dtype.BFloat16, compute: dtype.Float32, bias: true},
		{stored: dtype.BFloat16, compute: dtype.Float32, quantized: true, sizes: []int{10, 10}},
		{stored: dtype.BFloat16, compute: dtype.BFloat16, bias: true, sizes: []int{12, 4, 4}},
		{stored: dtype.Float16, compute: dtype.BFloat16, quantized: true},
	} {
		t.Run(fmt.Sprintf("%v in %v", c.stored, c.compute), func(t *testing.T) {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				l, d := adapted(t, s, c.stored, c.bias, c.quantized, c.sizes...), c.stored
				if c.thaw {
					nn.Unfreeze(l)
					l.LoRA.Adapters = slices.Delete(l.LoRA.Adapters, 1, 2)
				}
				if c.compute != 0 {
					d = c.compute
				}
				x, target := tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), d, 2, 3, 24), tensor.FromSlice(s, []int64{0, 19, 3, 13, 17, 5}, 2, 3)
				want := lossAndGrads(t, l, x, func(x *tensor.Tensor) *tensor.Tensor { return nn.CrossEntropy(inPlainOps(l, x), target) })
				tensortest.Misbehave(s, 1)
				for name, loss := range map[string]func(x *tensor.Tensor) *tensor.Tensor{
					"Forward":            func(x *tensor.Tensor) *tensor.Tensor { return nn.CrossEntropy(l.Forward(x), target) },
					"LinearCrossEntropy": func(x *tensor.Tensor) *tensor.Tensor { return nn.LinearCrossEntropy(l, x, target) },
					"Checkpoint": func(x *tensor.Tensor) *tensor.Tensor {
						return s.Checkpoint(func() *tensor.Tensor { return nn.CrossEntropy(l.Forward(x), target) })
					},
				} {
					for i, got := range lossAndGrads(t, l, x, loss) {
						tensortest.Same(t, fmt.Sprint(name, ", result ", i), got, want[i], tensortest.Tolerance(d))
					}
				}
			}, tensor.ComputeDType(c.compute))
		})
	}
}

func TestAnAdaptedLayerHasSecondDerivatives(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		l, x := adapted(t, s, dtype.Float64, true, true, 10, 10), tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.Float64, 3, 24)
		penalty := func(forward func(*tensor.Tensor) *tensor.Tensor) []*tensor.Tensor {
			return lossAndGrads(t, l, x, func(x *tensor.Tensor) *tensor.Tensor {
				grads, err := tensor.Grad(forward(x).Tanh().Sum(), []*tensor.Tensor{x}, tensor.CreateGraph())
				tensortest.Must(t, err)
				return grads[0].Square().Sum()
			})
		}
		want := penalty(func(x *tensor.Tensor) *tensor.Tensor { return inPlainOps(l, x) })
		for i, got := range penalty(l.Forward) {
			tensortest.Same(t, fmt.Sprint("result ", i), got, want[i], 1e-9)
		}
	})
}

func TestMergeLoRAKeepsTheResult(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, quantized := range []bool{false, true} {
			l, x := adapted(t, s, dtype.Float32, true, quantized, 12, 8), tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.Float32, 3, 24)
			want := l.Forward(x)
			l.MergeLoRA(s)
			t.Cleanup(l.Weight.Release)
			if tensortest.Same(t, "the merged layer", l.Forward(x), want, 1e-5); len(nn.Params(l)) != 2 {
				t.Errorf("the merged layer has %d Params", len(nn.Params(l)))
			}
		}
	})
}

func TestLoRADropoutTouchesOnlyTheAdapters(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		l, x := adapted(t, s, dtype.Float32, true, false, 12, 8), tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.Float32, 3, 24)
		whole, base := l.Forward(x), (&nn.Linear{Weight: l.Weight, Bias: l.Bias}).Forward(x)
		l.LoRA.Dropout = nn.NewDropout(tensor.NewGenerator(1), 1)
		tensortest.Same(t, "with all dropped", l.Forward(x), base, 1e-5)
		tensortest.Same(t, "in evaluation", nn.Predict(l, x), whole, 1e-5)
		l.LoRA.Dropout.P = 1e-12
		tensortest.Same(t, "with none dropped", l.Forward(x), whole, 1e-5)
	})
}

func TestStoredWeightsNeverExistAllAtFullSize(t *testing.T) {
	const layers, width = 8, 512
	for _, quantized := range []bool{false, true} {
		tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			g := tensor.NewGenerator(1)
			var model nn.Sequential
			for range layers {
				model = append(model, nn.NewLinear(s, nil, width, width, nn.DType(dtype.BFloat16), nn.Init(nn.Constant(1e-3))))
			}
			for _, l := range nn.Linears(model) {
				if weight := l.Weight; quantized {
					l.QuantizeNF4(s)
					weight.Release()
				}
				l.AddLoRA(s, g, 2, 4)
			}
			releaseLater(t, model)
			s.ResetPeak()
			before := s.Stats().InUseBytes
			tensortest.Must(t, s.Do(func() error { return model.Forward(tensor.Ones(s, dtype.Float32, 4, width)).Sum().Backward() }))
			const oneWeight = 4 * width * width
			if grown := s.Stats().PeakBytes - before; s.Device().IsCPU() && grown > 2*oneWeight || quantized && before > layers*oneWeight/6 {
				t.Errorf("the model takes %d bytes, and a step %d more", before, grown)
			}
		}, tensor.ComputeDType(dtype.Float32))
	}
}

func TestNF4RoundsEachElementToTheNearestLevelOfItsBlock(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		// The levels are what a fine ramp comes back as.
		ramp := make([]float64, 64)
		for i := range ramp {
			ramp[i] = max(float64(i-32)/31, -1)
		}
		roundTrip := func(matrix *tensor.Tensor) []float64 {
			q := nn.NewNF4(matrix)
			releaseLater(t, q)
			return tensor.ToSlice[float64](q.Dequantize(s, dtype.Float32))
		}
		levels := slices.Compact(roundTrip(tensor.FromSlice(s, ramp, 1, 64)))
		if len(levels) != 16 || levels[0] != -1 || levels[7] != 0 || levels[15] != 1 || !slices.IsSorted(levels) {
			t.Fatalf("the levels are %v", levels)
		}
		matrix := tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.BFloat16, 70, 9).T()
		matrix.Narrow(0, 0, 1).MulScalarInPlace(0)
		original, got := tensor.ToSlice[float64](matrix), roundTrip(matrix)
		for i, x := range original {
			block := original[i/64*64 : min(i/64*64+64, len(original))]
			scale := max(slices.Max(block), -slices.Min(block))
			for _, level := range levels {
				if !(math.Abs(got[i]-x) <= math.Abs(level*scale-x)+1e-6) {
					t.Fatalf("element %d, %v, became %v, but %v is nearer", i, x, got[i], level*scale)
				}
			}
		}
	})
}

func TestLinearsFindsEachLayerOnce(t *testing.T) {
	shared := &nn.Linear{}
	model := &struct {
		byValue nn.Linear
		layers  nn.Sequential
		mlp     *nn.SwiGLU
	}{layers: nn.Sequential{shared, nn.ReLU{}}, mlp: &nn.SwiGLU{GateUp: &nn.Linear{}, Down: shared}}
	if got, want := nn.Linears(model), []*nn.Linear{&model.byValue, shared, model.mlp.GateUp}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMisuseOfLoRAAndNF4IsRefused(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g, plain, l := tensor.NewGenerator(1), adapted(t, s, dtype.Float32, true, false), adapted(t, s, dtype.Float32, true, true, 12, 8)
		tensortest.Refused(t, s, tensor.ErrShape, func() { plain.AddLoRA(s, g, 0, 1) })
		tensortest.Refused(t, s, tensor.ErrShape, func() { plain.AddLoRA(s, g, 2, 1, 12, 9) })
		tensortest.Refused(t, s, tensor.ErrArgument, func() { plain.AddLoRA(s, g, 2, math.NaN()) })
		tensortest.Refused(t, s, tensor.ErrArgument, func() { l.AddLoRA(s, g, 2, 1) })
		tensortest.Refused(t, s, tensor.ErrArgument, func() { l.Split(s, 12, 8) })
		tensortest.Refused(t, s, tensor.ErrShape, func() { l.Forward(tensor.Ones(s, dtype.Float32, 2, 12)) })
		tensortest.Refused(t, s, tensor.ErrDType, func() { l.Forward(tensor.Ones(s, dtype.Int64, 24)) })
		tensortest.Refused(t, s, tensor.ErrShape, func() { nn.NewNF4(tensor.Ones(s, dtype.Float32, 64)) })
		l.LoRA.Adapters[1].First = 11
		tensortest.Refused(t, s, tensor.ErrShape, func() { l.Forward(tensor.Ones(s, dtype.Float32, 24)) })
		if !plain.Weight.RequiresGrad() {
			t.Error("a refusal froze the layer")
		}
	})
}

// adaptedMLP returns one whose layers have adapters that have been trained a little.
func adaptedMLP(t *testing.T, s *tensor.Scope, width, inner, rank int, sizes ...int) *nn.SwiGLU {
	g := tensor.NewGenerator(1)
	m := nn.NewSwiGLU(s, g, width, inner, nn.DType(dtype.BFloat16), nn.Bias(len(sizes) == 1))
	m.GateUp.AddLoRA(s, g, rank, 5, sizes...)
	m.Down.AddLoRA(s, g, rank, 3)
	for _, a := range slices.Concat(m.GateUp.LoRA.Adapters, m.Down.LoRA.Adapters) {
		s.Update(a.B, func(b *tensor.Tensor) { b.CopyFrom(tensor.Randn(s, g, dtype.Float32, b.Shape()...).MulScalar(0.5)) })
	}
	releaseLater(t, m)
	return m
}

func TestAnMLPThatFusesItsAdaptersMatchesPlainOps(t *testing.T) {
	for _, c := range []struct {
		rows, inner, rank int
		sizes             []int
	}{{32, 64, 3, []int{128}}, {608, 384, 16, []int{384, 384}}, {96, 128, 32, []int{128, 128}}} {
		t.Run(fmt.Sprint(c.rows, " rows"), func(t *testing.T) {
			if c.rows > 32 {
				testenv.Unhurried(t)
			}
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				m, random := adaptedMLP(t, s, 16, c.inner, c.rank, c.sizes...), rand.New(rand.NewPCG(1, 2))
				x, weights := tensortest.Normal(s, random, dtype.BFloat16, 2, c.rows/2, 16), tensortest.Normal(s, random, dtype.Float64, 2, c.rows/2, 16)
				results := func(forward nn.Func) []*tensor.Tensor {
					loss := func(x *tensor.Tensor) *tensor.Tensor { return forward(x).To(dtype.Float64).Mul(weights).Sum() }
					penalty := func(x *tensor.Tensor) *tensor.Tensor {
						return testenv.Must(tensor.Grad(loss(x), []*tensor.Tensor{x}, tensor.CreateGraph()))[0].To(dtype.Float64).Square().Sum()
					}
					return slices.Concat([]*tensor.Tensor{forward(x).Detach()}, lossAndGrads(t, m, x, loss)[1:], lossAndGrads(t, m, x, penalty))
				}
				want := results(func(x *tensor.Tensor) *tensor.Tensor {
					halves := inPlainOps(m.GateUp, x).Chunk(-1, 2)
					return inPlainOps(m.Down, halves[0].SiLU().Mul(halves[1]))
				})
				for name, forward := range map[string]nn.Func{
					"Forward": m.ForwardFused,
					"Checkpoint": func(x *tensor.Tensor) *tensor.Tensor {
						return s.Checkpoint(func() *tensor.Tensor { return m.ForwardFused(x) })
					},
				} {
					for i, got := range results(forward) {
						got, want := got.To(dtype.Float64), want[i].To(dtype.Float64)
						if gap := math.Sqrt(tensor.Item[float64](got.Sub(want).Square().Sum().Div(want.Square().Sum()))); !(gap < 0.02) {
							t.Errorf("%s: result %d is off by %.3g of its norm", name, i, gap)
						}
					}
				}
			})
		})
	}
}
