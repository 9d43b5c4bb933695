package proof

import (
	"math"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// Each test here is a fault that users of other frameworks have reported in a loss
// that stores its gradient over the logits.

func classes(s *tensor.Scope, targets ...int) *T { return tensor.FromSlice(s, targets) }

func TestALossLeavesWhatThePreviousOpSaved(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 1, 2, 3)
		tt.Must(t, s.Nest(func() *T { return tensor.CrossEntropy(x.View(1, 3).Softmax(1), classes(s, 0)) }).Backward())
		tt.Near(t, "the gradient", x.Grad(), -0.09466397, -0.002215592, 0.09687957)
	})
}

func TestAGradientNeverLivesInItsParam(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		w := tt.Param(t, tt.Vector(s, 1, 2, 3).View(1, 3))
		tt.Must(t, tensor.CrossEntropy(s.Use(w).Donate(), classes(s, 0)).Backward())
		tt.Near(t, "the gradient", w.Grad(s), -0.9099694, 0.2447285, 0.665241)
		tt.Must(t, optim.SGD([]*tensor.Param{w}, 0.1).Step(s))
		s.UpdateGrad(w, func(g *T) { g.ZeroInPlace() })
		tt.Near(t, "the weight", w.Value(s), 1.090997, 1.975527, 2.933476)
	})
}

func TestALossReadsStridedLogitsTargetsAndGradients(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		z := tt.Leaf(s, 1, 0, 2, 5, 3, 1).View(3, 2).T()
		loss := tensor.CrossEntropy(z, classes(s, 0, 1, 2, 1).SliceStep(0, 0, 4, 2), tensor.Reduce(tensor.ReduceNone))
		tt.Must(t, loss.Sum().Backward())
		tt.Near(t, "the loss", loss, 2.407606, 4.024745)
		tt.Near(t, "the gradient", z.Grad(), -0.9099694, 0.2447285, 0.665241, 0.006573263, 0.9755588, -0.982132)
	})
}

func TestAMeanOverNoTargetsIsZero(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		none, eye := classes(s, -100, -100), tt.Vector(s, 1, 0, 0, 0, 1, 0, 0, 0, 1).View(3, 3)
		for name, mean := range map[string]func(z *T) *T{
			"plain":   func(z *T) *T { return tensor.CrossEntropy(z, none) },
			"by hand": func(z *T) *T { return tensor.CrossEntropy(z, none, tensor.MeanOver(0)) },
			"chunked": func(z *T) *T { return tensor.LinearCrossEntropy(z, eye, nil, none) },
		} {
			z := tt.Leaf(s, 1, 2, 3, 0, 1, -1).View(2, 3)
			loss := mean(z)
			tt.Must(t, loss.Backward())
			tt.Values(t, name, loss, []float64{0}, 0)
			tt.Values(t, name+": the gradient", z.Grad(), make([]float64, 6), 0)
		}
		z := tt.Leaf(s, 1, 2, 3, 0, 1, -1).View(2, 3)
		tt.Must(t, tensor.CrossEntropy(z, none, tensor.Reduce(tensor.ReduceSum)).DivScalar(0).Backward())
		tt.Values(t, "the gradient of a sum divided by 0", z.Grad(), make([]float64, 6), 0)
	})
}

func TestATargetOutOfRangeIsRefusedInEveryReduction(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		z := tt.Leaf(s, 1, 2, 3, 0, 1, -1).View(2, 3)
		for bad, message := range map[int]string{3: "index 3 at position [1]", -4: "index -4 at position [1]"} {
			for _, r := range []tensor.Reduction{tensor.ReduceNone, tensor.ReduceMean, tensor.ReduceSum} {
				err := tt.Refused(t, s, tensor.ErrIndex, func() { tensor.CrossEntropy(z, classes(s, 0, bad), tensor.Reduce(r)) })
				tt.Equal(t, "whether it names the row and the value", strings.Contains(err.Error(), message), true)
				tt.Near(t, "the logits", z, 1, 2, 3, 0, 1, -1)
			}
		}
	})
}

func TestMaskedLogitsCountForNothingWhereverTheyLie(t *testing.T) {
	masked := math.Inf(-1)
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, width := range []int{4, 10_000} { // the second has whole tiles of them
			z := tensor.Full(s, dtype.Float64, masked, 1, width)
			z.Slice(1, -2, width).CopyFrom(tt.Vector(s, 1, 2))
			loss := tensor.CrossEntropy(z.RequireGrad(), classes(s, width-2))
			tt.Must(t, loss.Backward())
			tt.Near(t, "the loss", loss, 1.313262)
			tt.Near(t, "the gradient", z.Grad(), append(make([]float64, width-2), -0.7310586, 0.7310586)...)
		}
		z := tt.Leaf(s, 1, 2, 3, masked, masked, masked).View(2, 3)
		loss := tensor.CrossEntropy(z, classes(s, 0, -100))
		tt.Must(t, loss.Backward())
		tt.Near(t, "the loss with an ignored row", loss, 2.407606)
		tt.Near(t, "its gradient", z.Grad(), -0.9099694, 0.2447285, 0.665241, 0, 0, 0)
	})
}

func TestASumOfHalfGradientsKeepsGrowing(t *testing.T) {
	const rows = 1024
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		h, target := tensor.Ones(s, dtype.BFloat16, rows, 1), tensor.Zeros(s, dtype.Int64, rows)
		sum := tensor.Reduce(tensor.ReduceSum)
		rowLoss := func(w *T, i int) *T {
			return tensor.CrossEntropy(h.Narrow(0, i, 1).Linear(w, nil), target.Narrow(0, i, 1), sum)
		}
		for name, backward := range map[string]func(w *T){
			"the chunked loss": func(w *T) { tt.Must(t, tensor.LinearCrossEntropy(h, w, nil, target, sum).Backward()) },
			"many backwards": func(w *T) {
				for i := range rows {
					tt.Must(t, s.Do(func() error { return rowLoss(w, i).Backward() }))
				}
			},
			"one backward": func(w *T) {
				total := tensor.Zeros(s, dtype.Float32)
				for i := range rows {
					total.AddInPlace(rowLoss(w, i))
				}
				tt.Must(t, total.Backward())
			},
		} {
			leaf, param := tensor.Zeros(s, dtype.BFloat16, 2, 1).RequireGrad(), tt.Param(t, tensor.Zeros(s, dtype.BFloat16, 2, 1))
			part := tensor.Zeros(s, dtype.BFloat16, 2, 500).RequireGrad().Narrow(1, 7, 1)
			backward(leaf)
			backward(part)
			backward(s.Use(param))
			tt.Near(t, name+", to a leaf", leaf.Grad(), -512, 512)
			tt.Near(t, name+", to part of one", part.Grad(), -512, 512)
			tt.Near(t, name+", to a Param", param.Grad(s), -512, 512)
		}
	})
}

func TestAHalfGradientIsRoundedOnce(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		z := tt.Vector(s, 7, 0).View(1, 2).To(dtype.BFloat16).RequireGrad()
		tt.Must(t, tensor.CrossEntropy(z.Clone().Donate(), classes(s, 0)).Backward())
		tt.Same(t, "the gradient", z.Grad(), tt.Vector(s, -0.000911051, 0.000911051).View(1, 2).To(dtype.BFloat16), 0)
		tt.Equal(t, "whether it was stored over the logits", s.Stats().ReusedBytes >= 4, true)
	})
}

func TestALossWithNoGradientWritesNothing(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		z := tt.Vector(s, 1, 2, 3, 4, 5, 6).View(2, 3)
		s.NoGrad(func() {
			for range 2 {
				tt.Near(t, "the loss", tensor.CrossEntropy(z, classes(s, 2, -100)), 0.407606)
			}
		})
		tt.Near(t, "the logits", z, 1, 2, 3, 4, 5, 6)
		tt.Equal(t, "their version", z.Version(), 0)
	})
}

func TestATiedParamHasOneGradientAndOneStep(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		weights := tt.Vector(s, 1, 0, 0, 1, 1, 1).View(3, 2)
		embedding := tt.Param(t, tensor.ZerosLike(weights))
		named := []*tensor.Param{embedding, embedding}
		for _, p := range named { // as loading does, once for each name
			s.Restore(p, func(w *T) { w.CopyFrom(weights) })
		}
		logits := tensor.Embedding(s.Use(named[0]), classes(s, 0, 0, 1)).Linear(s.Use(named[1]), nil)
		tt.Must(t, tensor.CrossEntropy(logits, classes(s, 1, 2, 0)).Backward())
		tt.Near(t, "the gradient", embedding.Grad(s), 0.5113043, -0.5630917, -0.3705313, 0.4223188, -0.05178747, 0.1407729)
		tt.Must(t, optim.SGD(named, 1).Step(s))
		tt.Near(t, "the weight", embedding.Value(s), 0.4886957, 0.5630917, 0.3705313, 0.5776812, 1.051787, 0.8592271)
	})
}

func TestUnequalBatchesAddUpToTheMeanOverAllTokens(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for name, loss := range map[string]func(h, w, target *T) *T{
			"plain":   func(h, w, target *T) *T { return tensor.CrossEntropy(h.Linear(w, nil), target, tensor.MeanOver(4)) },
			"chunked": func(h, w, target *T) *T { return tensor.LinearCrossEntropy(h, w, nil, target, tensor.MeanOver(4)) },
			"divided by hand": func(h, w, target *T) *T {
				return tensor.LinearCrossEntropy(h, w, nil, target, tensor.Reduce(tensor.ReduceSum)).DivScalar(4)
			},
		} {
			w := tt.Leaf(s, 0.5, 0).View(2, 1)
			first := loss(tt.Vector(s, 1).View(1, 1), w, classes(s, 1))
			second := loss(tt.Vector(s, 1, 2, 3).View(3, 1), w, classes(s, 0, 0, 0))
			tt.Must(t, first.Backward())
			tt.Must(t, second.Backward())
			tt.Near(t, name, first.Add(second), 0.4907072)
			tt.Near(t, name+": the gradient", w.Grad(), -0.2100602, 0.2100602)
		}
	})
}
