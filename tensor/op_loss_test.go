package tensor_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestLossesOfLargeInputs(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		target := tensor.FromSlice(s, []float32{1, 0, 1, 0, 1})
		check := func(name string, loss func(x ten) ten, values, grads []float64) {
			x := tensor.FromSlice(s, []float32{1e30, 1e30, -1e30, -200, 0}).RequireGrad()
			terms := loss(x)
			tensortest.Values(t, name, terms, values, 1e-6)
			tensortest.Must(t, terms.Sum().Backward())
			tensortest.Values(t, name+"'s gradient", x.Grad(), grads, 1e-6)
		}
		each := tensor.Reduce(tensor.ReduceNone)
		check("binary cross-entropy", func(x ten) ten { return tensor.BinaryCrossEntropyWithLogits(x, target, each) },
			[]float64{0, 1e30, 1e30, 0, math.Ln2}, []float64{0, 1, -1, 0, -0.5})
		check("Huber", func(x ten) ten { return tensor.HuberLoss(x, target, 1, each) },
			[]float64{1e30, 1e30, 1e30, 199.5, 0.5}, []float64{1, 1, -1, -1, -1})
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { tensor.HuberLoss(target, target, 0) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { tensor.L1Loss(target, target.Unsqueeze(1)) })
	})
}

func TestNLLLossOfLogSoftmaxIsCrossEntropy(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.Float64, 2, 3, 4).RequireGrad()
		target := tensor.FromRows(s, [][]int32{{3, 0}, {-100, 1}, {2, 2}}).T()
		weights := tensor.ClassWeights(tensor.FromSlice(s, []float64{0.5, 1, 2, 3}))
		for _, opts := range [][]tensor.LossOption{
			nil, {weights}, {weights, tensor.Reduce(tensor.ReduceNone)}, {tensor.Reduce(tensor.ReduceSum)}, {tensor.MeanOver(7)},
		} {
			got, want := tensor.NLLLoss(x.LogSoftmax(-1), target, opts...), tensor.CrossEntropy(x, target, opts...)
			tensortest.Same(t, "the loss", got, want, 1e-12)
			difference, err := tensor.Grad(got.Sub(want).Sum(), []ten{x})
			tensortest.Must(t, err)
			tensortest.Same(t, "the difference of the gradients", difference[0], tensor.ZerosLike(x), 1e-12)
		}
		impossible := tensor.FromRows(s, [][]float64{{math.Inf(-1), 0}, {math.Inf(-1), -2}})
		tensortest.Values(t, "with classes of probability 0", tensor.NLLLoss(impossible, tensor.FromSlice(s, []int{-100, 1})), []float64{2}, 0)
		_ = tensortest.Refused(t, s, tensor.ErrIndex, func() { tensor.NLLLoss(impossible, tensor.FromSlice(s, []int{0, 2})) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { tensor.NLLLoss(x, target, tensor.LabelSmoothing(0.1)) })
	})
}
