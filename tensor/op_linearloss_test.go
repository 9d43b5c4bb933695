package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// wideLayer is an output layer in bfloat16 with a large vocabulary. Its sums are exact in float32, so every product has the same logits.
type wideLayer struct {
	x, weight, bias *tensor.Tensor
	target          []int
}

const wideRows, wideWidth = 6, 64

func newWideLayer(s *tensor.Scope, classes int) *wideLayer {
	r := rand.New(rand.NewPCG(1, 2))
	draw := func(rows int) *tensor.Tensor {
		return tabulate(s, rows, wideWidth, func(_, _ int) float64 { return float64(r.IntN(17)-8) / 8 }).To(dtype.BFloat16)
	}
	return &wideLayer{draw(wideRows), draw(classes), tensor.Zeros(s, dtype.BFloat16, classes), []int{3, -100, 300, classes - 1, 3, 9000}}
}

func (l *wideLayer) repeat(copies int) {
	l.x, l.target = l.x.Repeat(copies, 1), slices.Repeat(l.target, copies)
}

// wideLayers are changes that take its logits to where exponentials overflow, underflow or cancel.
var wideLayers = map[string]func(l *wideLayer){
	"as it is":                func(*wideLayer) {},
	"far below zero":          func(l *wideLayer) { l.bias.FillInPlace(-100) },
	"astride two shifts":      func(l *wideLayer) { l.bias.FillInPlace(40) },
	"spread over many shifts": func(l *wideLayer) { l.x.MulScalarInPlace(32) },
	"a hopeless target":       func(l *wideLayer) { l.bias.Narrow(0, 3, 1).FillInPlace(-500) },
	"a nearly certain target": func(l *wideLayer) {
		l.bias.Narrow(0, 3, 1).FillInPlace(20)
		l.target = []int{3, 3, 3, 3, 3, 3}
	},
	"impossible classes":   func(l *wideLayer) { l.bias.Slice(0, 400, 2000).FillInPlace(math.Inf(-1)) },
	"an impossible target": func(l *wideLayer) { l.bias.Narrow(0, 300, 1).FillInPlace(math.Inf(-1)) },
	"an infinite target":   func(l *wideLayer) { l.bias.Narrow(0, 3, 1).FillInPlace(math.Inf(1)) },
	"an ignored NaN":       func(l *wideLayer) { l.x.Select(0, 1).FillInPlace(math.NaN()) },
	"a NaN":                func(l *wideLayer) { l.x.Select(0, 2).FillInPlace(math.NaN()) },
}

// sameRows compares matrices to a share of the largest number in each row, or in all of it.
func sameRows(t *testing.T, what string, got, want *tensor.Tensor, share float64, dims ...int) {
	t.Helper()
	scale := want.Abs().MaxKeepDim(dims...).Clamp(1e-6, math.Inf(1))
	tt.Same(t, what, got.To(dtype.Float64).Div(scale), want.Div(scale), share)
}

func TestLinearCrossEntropyOfALargeVocabularyInBFloat16(t *testing.T) {
	for name, change := range wideLayers {
		for classes, o := range map[int]lossSetting{65 * 256: {}, 129 * 128: {reduction: tensor.ReduceNone, weighted: true}} {
			t.Run(fmt.Sprint(name, classes), func(t *testing.T) {
				t.Parallel()
				tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
					l := newWideLayer(s, classes)
					if change(l); !s.Device().IsCPU() {
						l.repeat(200) // so that the logits are too many for its cache
					}
					_, opts := o.options(l.x, classes)
					target := tensor.FromSlice(s, l.target)
					logits := l.x.Linear(l.weight, l.bias).To(dtype.Float64).RequireGrad()
					want := tensor.CrossEntropy(logits, target, opts...)
					seed := tensor.Arange(s, dtype.Float32, 1, float64(1+want.Numel()), 1).View(want.Shape()...)
					tt.Must(t, want.Backward(tensor.Seed(seed.To(dtype.Float64))))
					wantX, wantWeight := logits.Grad().MatMul(l.weight.To(dtype.Float64)), logits.Grad().T().MatMul(l.x.To(dtype.Float64))

					got := tensor.LinearCrossEntropy(l.x.RequireGrad(), l.weight.RequireGrad(), l.bias, target, opts...)
					tt.Must(t, got.Backward(tensor.Seed(seed)))
					tt.Same(t, "loss", got, want, 4e-3)
					sameRows(t, "gradient of x", l.x.Grad(), wantX, 0.02, 1)
					sameRows(t, "gradient of the weight", l.weight.Grad(), wantWeight, 0.02, 0, 1)
				})
			})
		}
	}
}

func TestLinearCrossEntropyInBFloat16SumsItsChunks(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		classes, copies := 1<<17, 100
		if !s.Device().IsCPU() {
			copies = 800
		}
		gradients := func(copies int) (loss, ofX, ofWeight *tensor.Tensor) {
			l := newWideLayer(s, classes)
			l.repeat(copies)
			x, weight := l.x.Narrow(1, 0, 8).RequireGrad(), l.weight.Narrow(1, 0, 8).RequireGrad()
			loss = tensor.LinearCrossEntropy(x, weight, nil, tensor.FromSlice(s, l.target))
			tt.Must(t, loss.Backward())
			return loss, x.Grad().To(dtype.Float64).MulScalar(float64(copies)).View(copies, wideRows, 8), weight.Grad().To(dtype.Float64)
		}
		wantLoss, wantX, wantWeight := gradients(1)
		loss, ofX, ofWeight := gradients(copies)
		tt.Same(t, "loss", loss, wantLoss, 1e-3)
		sameRows(t, "gradient of x", ofX, wantX.Expand(copies, -1, -1), 0.02, 2)
		sameRows(t, "gradient of the weight", ofWeight, wantWeight, 0.02, 0, 1)
	})
}

// Only a GPU's op takes these kernels.
func TestTermsTimesTheirFactorsAreTheGradientOfTheLogits(t *testing.T) {
	const groups, members = 72, 128
	for name, change := range wideLayers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				l := newWideLayer(s, groups*members)
				change(l)
				terms, target := l.x.Linear(l.weight, l.bias), tensor.FromSlice(s, l.target)
				logits := terms.To(dtype.Float64).RequireGrad()
				want := tensor.CrossEntropy(logits, target, tensor.Reduce(tensor.ReduceNone))
				tt.Must(t, want.Sum().Backward())

				ones := func(shape ...int) *tensor.Tensor { return tensor.Ones(s, dtype.Float32, shape...) }
				loss, factors, sums, levels := ones(wideRows), ones(wideRows), ones(wideRows, groups), ones(wideRows, groups).To(dtype.BFloat16)
				tensor.Launch(kernels.Exponentiate, sums, levels, terms.View(wideRows, groups, members))
				tensor.Launch(kernels.Reshift, levels, terms.View(wideRows, groups, members))
				tensor.Launch(kernels.LossOfTerms(kernels.LayerLossForm{Biased: true}).WithInt("ignore", -100),
					loss, factors, ones(wideRows), sums, levels, l.x, l.weight, l.bias, terms, target)
				tt.Same(t, "loss", loss, want, 4e-3)
				sameRows(t, "gradient", terms.Mul(factors.Unsqueeze(1)), logits.Grad(), 0.01, 1)
			})
		})
	}
}
