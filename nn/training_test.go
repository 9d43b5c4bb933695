package nn_test

import (
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// The values are PyTorch's.
func TestActivationsAndLosses(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, y := tensor.FromRows(s, [][]float64{{-1, 2}}), tensor.FromRows(s, [][]float64{{0.25, 1}})
		for name, c := range map[string]struct {
			got  *tensor.Tensor
			want []float64
		}{
			"ReLU":       {nn.ReLU{}.Forward(x), []float64{0, 2}},
			"LeakyReLU":  {nn.LeakyReLU{Slope: 0.1}.Forward(x), []float64{-0.1, 2}},
			"GELU":       {nn.GELU{}.Forward(x), []float64{-0.158655, 1.954500}},
			"SiLU":       {nn.SiLU{}.Forward(x), []float64{-0.268941, 1.761594}},
			"Sigmoid":    {nn.Sigmoid{}.Forward(x), []float64{0.268941, 0.880797}},
			"Tanh":       {nn.Tanh{}.Forward(x), []float64{-0.761594, 0.964028}},
			"Softmax":    {nn.Softmax{}.Forward(x), []float64{0.047426, 0.952574}},
			"LogSoftmax": {nn.LogSoftmax{}.Forward(x), []float64{-3.048587, -0.048587}},
			"MSELoss":    {nn.MSELoss(x, y), []float64{1.28125}},
			"L1Loss":     {nn.L1Loss(x, y), []float64{1.125}},
			"HuberLoss":  {nn.HuberLoss(x, y, 1.1), []float64{0.635}},
			"binary":     {nn.BinaryCrossEntropyWithLogits(x, y), []float64{0.345095}},
			"NLLLoss":    {nn.NLLLoss(x, tensor.FromSlice(s, []int{1})), []float64{-2}},
		} {
			tensortest.Values(t, name, c.got, c.want, 1e-6)
		}
	})
}

func TestInitializersByShape(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		const in, out = 20 * 5, 60 * 5
		xavier, kaiming := 2*math.Sqrt(2.0/(in+out)), math.Sqrt(2/(1.25*in))
		for name, c := range map[string]struct {
			init    nn.Initializer
			std     float64
			bounded bool
		}{
			"XavierNormal": {nn.XavierNormal(g, 2), xavier, false}, "XavierUniform": {nn.XavierUniform(g, 2), xavier, true},
			"KaimingNormal": {nn.KaimingNormal(g, 0.5), kaiming, false}, "KaimingUniform": {nn.KaimingUniform(g, 0.5), kaiming, true},
		} {
			w := c.init(s, dtype.Float64, 60, 20, 5).DivScalar(c.std)
			tensortest.Values(t, name, tensor.Stack(0, w.Mean(), w.Std()), []float64{0, 1}, 0.03)
			if largest := tensor.Item[float64](w.Abs().Max()); largest <= math.Sqrt(3) != c.bounded {
				t.Errorf("%s reaches %v standard deviations", name, largest)
			}
			_ = tensortest.Refused(t, s, tensor.ErrShape, func() { c.init(s, dtype.Float32, 5) })
		}
		tensortest.Values(t, "Constant", nn.Constant(0.5)(s, dtype.BFloat16, 2), []float64{0.5, 0.5}, 0)
	})
}

func TestSequentialReleasesOnlyItsOwnHandles(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, other := tensor.Ones(s, dtype.Float32, 1024), tensor.Zeros(s, dtype.Float32, 1024)
		same := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x })
		captured := nn.Func(func(*tensor.Tensor) *tensor.Tensor { return other })
		increment := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.AddScalar(1) })
		model := append(nn.Sequential{same, nn.Sequential{}, captured, same}, slices.Repeat(nn.Sequential{increment}, 20)...)
		y := nn.Predict(model, x)
		if peak := s.Stats().PeakBytes; peak > 4*4096 {
			t.Errorf("the peak is %d bytes, but only two results exist at once", peak)
		}
		tensortest.Values(t, "the result and the caller's tensors", tensor.Stack(0, y, x, other).Mean(1), []float64{20, 1, 0}, 0)
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.Sequential{nil}.Forward(x) })
		nothing := nn.Func(func(*tensor.Tensor) *tensor.Tensor { return nil })
		if err := tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.Sequential{same, nothing}.Forward(x) }); !strings.Contains(err.Error(), "layer 1") {
			t.Errorf("the error does not name the layer: %v", err)
		}
	})
}

func TestFreezing(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		first, last := nn.NewLinear(s, nil, 2, 2, nn.Init(tensor.Ones)), nn.NewLinear(s, nil, 2, 1, nn.Init(tensor.Ones))
		model := kept(t, nn.Sequential{first, nn.ReLU{}, last})
		if name := nn.NamedParams(model)[3].Name; name != "2.bias" {
			t.Errorf("the last Param is %q", name)
		}
		opt := optim.SGD(nn.Params(model), 0.25)
		step := func() {
			tensortest.Must(t, model.Forward(tensor.Ones(s, dtype.Float32, 2)).Backward())
			tensortest.Must(t, opt.Step(s))
			opt.ZeroGrad()
		}
		nn.Freeze(last)
		step()
		tensortest.Values(t, "the bias before the frozen layer", first.Bias.Value(s), []float64{-0.25, -0.25}, 0)
		tensortest.Values(t, "the frozen bias", last.Bias.Value(s), []float64{0}, 0)
		nn.Unfreeze(model)
		step()
		tensortest.Values(t, "the thawed bias", last.Bias.Value(s), []float64{-0.25}, 0)
	})
}

func TestTheModeBelongsToTheScope(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		dropout, x := nn.NewDropout(g, 0.25), tensor.Ones(s, dtype.Float32, 2000).RequireGrad()
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { s.Eval(func() { x.View(3) }) })
		y := dropout.Forward(x)
		tensortest.Values(t, "the share dropped and the mean", tensor.Stack(0, y.EqScalar(0).To(dtype.Float32).Mean(), y.Mean()), []float64{0.25, 1}, 0.03)

		drawn := g.State()
		s.Eval(func() { tensortest.Must(t, dropout.Forward(x).Sum().Backward()) })
		tensortest.Same(t, "the gradient in evaluation", x.Grad(), x, 0)
		y = nn.Predict(nn.Sequential{dropout, nn.ReLU{}}, x)
		if tensortest.Same(t, "the prediction", y, x, 0); y.RequiresGrad() || g.State() != drawn {
			t.Error("evaluation tracked a gradient, or drew numbers")
		}
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.NewDropout(g, 1.5) })
	})
}

func TestEvaluationDuringTraining(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		// Whatever the first layer holds, the outputs add up to 1 unless some are dropped.
		model := kept(t, nn.Sequential{nn.NewLinear(s, g, 4, 8), nn.Softmax{}, nn.NewDropout(g, 0.5)})
		total := func(s *tensor.Scope, forward nn.Func) float64 {
			return tensor.Item[float64](forward(tensor.Ones(s, dtype.Float32, 4)).Sum())
		}
		var readers sync.WaitGroup
		defer readers.Wait()
		for range 4 {
			readers.Go(func() {
				for range 20 {
					var sum float64
					err := tensor.Run(s.Device(), func(s *tensor.Scope) error {
						sum = total(s, func(x *tensor.Tensor) *tensor.Tensor { return nn.Predict(model, x) })
						return nil
					})
					if err != nil || math.Abs(sum-1) > 1e-5 {
						t.Errorf("a prediction adds up to %v, with error %v", sum, err)
					}
				}
			})
		}
		opt := optim.SGD(nn.Params(model), 0.1)
		for range 20 {
			tensortest.Must(t, model.Forward(tensor.Ones(s, dtype.Float32, 4)).Sum().Backward())
			tensortest.Must(t, opt.Step(s))
			opt.ZeroGrad()
		}
		if sum := total(s, model.Forward); math.Abs(sum-1) < 1e-5 {
			t.Error("the scope that trains dropped nothing")
		}
	})
}

func TestBatches(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		labels := tensor.Arange(s, dtype.Int64, 0, 10, 1)
		inputs := labels.MulScalar(0.5).Unsqueeze(1).Expand(10, 3)
		inUse, inOrder := s.Stats().InUseBytes, tensor.ToSlice[int](labels)
		epoch := func(g *tensor.Generator) (seen []int) {
			var sizes []int
			for batch := range nn.Batches(g, 4, inputs, labels) {
				picked := tensor.ToSlice[int](batch[1])
				for i, row := range tensor.ToRows[float64](batch[0]) {
					if row[2] != float64(picked[i])/2 {
						t.Errorf("the input %v came with the label %d", row, picked[i])
					}
				}
				seen, sizes = append(seen, picked...), append(sizes, len(picked))
			}
			if !slices.Equal(sizes, []int{4, 4, 2}) || !slices.Equal(slices.Sorted(slices.Values(seen)), inOrder) {
				t.Errorf("batches of sizes %v had the examples %v", sizes, seen)
			}
			return seen
		}
		g := tensor.NewGenerator(1)
		first, second := epoch(g), epoch(g)
		if slices.Equal(first, second) || !slices.Equal(first, epoch(tensor.NewGenerator(1))) || !slices.Equal(epoch(nil), inOrder) {
			t.Errorf("the order must follow the generator, but two epochs had %v and %v", first, second)
		}
		var stale *tensor.Tensor
		for batch := range nn.Batches(g, 4, inputs) {
			stale = batch[0]
			break
		}
		if err := tensortest.Refused(t, s, tensor.ErrReleased, func() { stale.Sum() }); !strings.Contains(err.Error(), "released at training_test.go") {
			t.Errorf("the error does not name the loop: %v", err)
		}
		for range nn.Batches(g, 4, inputs.Narrow(0, 0, 0)) {
			t.Error("no examples gave a batch")
		}
		if now := s.Stats().InUseBytes; now != inUse {
			t.Errorf("the batches kept %d bytes", now-inUse)
		}
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.Batches(g, 4, inputs, inputs.T()) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.Batches(g, 0, inputs) })
	})
}

func TestSequentialSavesTheMemoryThatNestDoes(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		cost := func(forward func(model nn.Sequential, x *tensor.Tensor) *tensor.Tensor) (stats tensor.Stats) {
			tensortest.Run(t, d, func(s *tensor.Scope) {
				g := tensor.NewGenerator(1)
				model := kept(t, nn.Sequential{nn.NewLayerNorm(s, 8, 1e-5), nn.NewLinear(s, g, 8, 8), nn.Tanh{}})
				x := tensor.Randn(s, g, dtype.Float32, 32, 8)
				tensortest.Must(t, s.Nest(func() *tensor.Tensor { return forward(model, x).Sum() }).Backward())
				stats = s.Stats()
			})
			return stats
		}
		got := cost(nn.Sequential.Forward)
		want := cost(func(m nn.Sequential, x *tensor.Tensor) *tensor.Tensor {
			return m[2].Forward(m[1].Forward(m[0].Forward(x)))
		})
		if got.PeakBytes > want.PeakBytes || got.ReusedBytes < want.ReusedBytes || got.RecomputedBytes != want.RecomputedBytes || want.RecomputedBytes == 0 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
