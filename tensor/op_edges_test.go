package tensor_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// refusesAll checks that each misuse fails with the given kind, and leaves no memory behind.
func refusesAll(t *testing.T, s *tensor.Scope, kind error, misuses ...func()) {
	t.Helper()
	for i, misuse := range misuses {
		t.Run(fmt.Sprint(kind, " ", i), func(t *testing.T) {
			before := s.Stats().InUseBytes
			if _ = tensortest.Refused(t, s, kind, misuse); s.Stats().InUseBytes != before {
				t.Errorf("%d bytes leaked", s.Stats().InUseBytes-before)
			}
		})
	}
}

// These are the values that no row of the table reaches.
func TestOpsAtEdges(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		inf := math.Inf(1)
		of := func(x ...float64) ten { return tensor.FromSlice(s, x).To(dtype.Float32) }
		zero, three := tensor.Scalar(s, 0), tensor.Scalar(s, float32(3))
		gradient := func(x ten, f func(x ten) ten) ten {
			tensortest.Must(t, f(x.RequireGrad()).Backward())
			return x.Grad()
		}
		long := tensor.Arange(s, dtype.Int32, 0, 100_001, 1)
		for name, c := range map[string]struct {
			got  ten
			want []float64
		}{
			"Arange":                  {tensor.Arange(s, dtype.Float32, 1, 0, -0.4), []float64{1, 0.6, 0.2}},
			"Arange past float32":     {tensor.Arange(s, dtype.Int64, 1<<40, 1<<40+2, 1).SubScalar(1 << 40), []float64{0, 1}},
			"empty Arange":            {tensor.Arange(s, dtype.Int64, 2, 2, 1), nil},
			"Linspace":                {tensor.Linspace(s, dtype.Float64, 1, -2, 4), []float64{1, 0, -1, -2}},
			"Linspace of one":         {tensor.Linspace(s, dtype.Float64, 1, -2, 1), []float64{1}},
			"empty Linspace":          {tensor.Linspace(s, dtype.Float64, 1, -2, 0), nil},
			"Eye":                     {tensor.Eye(s, dtype.Uint8, 2), []float64{1, 0, 0, 1}},
			"OneHot":                  {tensor.FromSlice(s, []int{2, 0}).OneHot(3), []float64{0, 0, 1, 1, 0, 0}},
			"OneHot of a scalar":      {zero.OneHot(2), []float64{1, 0}},
			"large Softmax":           {of(800, -inf, 800, -800).Softmax(0), []float64{0.5, 0, 0.5, 0}},
			"small LogSoftmax":        {of(-inf, -800, -1600).LogSoftmax(0), []float64{-inf, 0, -800}},
			"masked Softmax gradient": {gradient(of(-inf, 0, 0), func(x ten) ten { return x.Softmax(0).Select(0, 1) }), []float64{0, 0.25, -0.25}},
			"large LogSumExp":         {of(800, 800).LogSumExp(), []float64{800 + math.Ln2}},
			"LogSumExp of -∞":         {of(-inf, -inf).LogSumExp(), []float64{-inf}},
			"Var far from zero":       {of(1e6+1, 1e6+2, 1e6+3).Var(), []float64{1}},
			"gradient of Std at 0":    {gradient(of(2, 2), func(x ten) ten { return x.Std() }), []float64{0, 0}},
			"gradient of tied Max":    {gradient(of(3, 1, 3), func(x ten) ten { return x.Max() }), []float64{0.5, 0, 0.5}},
			"Max of many":             {tensor.Stack(0, long, long.Flip(0)).Max(1), []float64{100_000, 100_000}},
			"Min of many":             {tensor.Stack(1, long, long.Flip(0)).Min(0), []float64{0, 0}},
			"Flip of two":             {of(1, 2, 3, 4).View(2, 2).Flip(0, 1), []float64{4, 3, 2, 1}},
			"Gather of a scalar":      {three.Gather(0, tensor.FromSlice(s, []int{0, 0})), []float64{3, 3}},
			"IndexSelect by a scalar": {of(5, 6).IndexSelect(0, zero), []float64{5}},
			"IndexSelect of a scalar": {three.IndexSelect(0, zero), []float64{3}},
			"ScatterAdd of a scalar":  {gradient(of(5, 6), func(x ten) ten { return three.ScatterAdd(0, zero, x) }), []float64{1, 0}},
			"Cat that promotes":       {tensor.Cat(1, tensor.Empty(s, dtype.Bool, 0), tensor.Ones(s, dtype.Int32, 1, 1), of(0.5).View(1, 1)), []float64{1, 0.5}},
			"MSELoss":                 {tensor.MSELoss(of(1, 6), three), []float64{6.5}},
			"MSELoss summed":          {tensor.MSELoss(of(1, 6), three, tensor.Reduce(tensor.ReduceSum)), []float64{13}},
			"MSELoss over a count":    {tensor.MSELoss(of(1, 6), three, tensor.MeanOver(4)), []float64{3.25}},
			"MSELoss of nothing":      {tensor.MSELoss(of(), of()), []float64{0}},
		} {
			tensortest.Values(t, name, c.got, c.want, 1e-6)
		}
	})
}

func TestOpsRefuseMisuse(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, none := tensor.Zeros(s, dtype.Float32, 2, 3), tensor.Zeros(s, dtype.Float32, 2, 0)
		index := func(i ...int) ten { return tensor.FromSlice(s, i) }
		refusesAll(t, s, tensor.ErrIndex,
			func() { x.Softmax(2) },
			func() { x.Max(0, -2) },
			func() { x.TopK(1, 4) },
			func() { x.TopK(1, -1) },
			func() { tensor.Stack(3, x) },
			func() { x.Gather(1, index(0, 3).View(2, 1)) },
			func() { x.IndexSelect(0, index(-1)) },
			func() { none.IndexSelect(0, index(2)) },
			func() { none.IndexSelect(1, index(0)) },
			func() { x.ScatterAddInPlace(0, index(0, 1, 2).View(1, 3), tensor.OnesLike(x)) },
			func() { index(3).OneHot(3) })
		refusesAll(t, s, tensor.ErrShape,
			func() { none.Max() },
			func() { none.ArgMin(1) },
			func() { index(1).Tril(0) },
			func() { tensor.Cat(0, x, none) },
			func() { tensor.Cat(1, x, index(1)) },
			func() { tensor.Cat(0, x.Sum()) },
			func() { tensor.Stack(0, x, x.T()) },
			func() { x.Gather(0, index(0)) },
			func() { x.Gather(1, index(0, 0, 0).View(3, 1)) },
			func() { x.IndexSelect(0, index(0).View(1, 1)) },
			func() { x.ScatterAdd(1, index(0, 0).View(2, 1), none) },
			func() { index(0).OneHot(-1) },
			func() { tensor.MSELoss(x.Sum(1), x.SumKeepDim(1)) },
			func() { tensor.Eye(s, dtype.Float32, -1) },
			func() { tensor.Linspace(s, dtype.Float32, 0, 1, -1) },
			func() { tensor.Arange(s, dtype.Float32, 0, 1e300, 1) })
		refusesAll(t, s, tensor.ErrDType,
			func() { x.Gather(0, x) },
			func() { x.OneHot(2) },
			func() { x.ScatterAdd(0, index(0).View(1, 1), x.To(dtype.Float64)) },
			func() { x.GtScalar(0).CumSumInPlace(0) },
			func() { tensor.Arange(s, 0, 0, 1, 1) })
		refusesAll(t, s, tensor.ErrArgument,
			func() { tensor.Cat(0) },
			func() { tensor.Stack(0, x, nil) },
			func() { tensor.MSELoss(x, x, tensor.LabelSmoothing(0.1)) },
			func() { tensor.Arange(s, dtype.Float32, 0, 1, 0) },
			func() { tensor.Arange(s, dtype.Float32, 1, 0, 1) })
		if tensortest.Values(t, "the operand", x, make([]float64, 6), 0); x.Version() != 0 {
			t.Error("a refusal moved the version")
		}
	})
}

func TestComputedIndexOutOfRangeIsAnError(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float32, 3)
		refusesAll(t, s, tensor.ErrIndex, func() { tensor.ToSlice[float32](x.Gather(0, tensor.Arange(s, dtype.Int64, 0, 4, 1))) })
		tensortest.Values(t, "the next op", x.Sum(), []float64{3}, 0)
	})
}

func TestBackwardsOverwriteDeadBuffers(t *testing.T) {
	const size = 64 * 64 * 4
	for name, op := range map[string]func(x ten) ten{
		"Softmax":    func(x ten) ten { return x.Softmax(0) },
		"LogSoftmax": func(x ten) ten { return x.LogSoftmax(1) },
		"LogSumExp":  func(x ten) ten { return x.LogSumExp(1) },
		"Var":        func(x ten) ten { return x.Var(0) },
		"Max":        func(x ten) ten { return x.Max(1) },
		"Dropout":    func(x ten) ten { return x.Dropout(0.5, tensor.NewGenerator(1)).Exp() },
		"Tril":       func(x ten) ten { return x.Tril(0).Exp() },
		"MSELoss":    func(x ten) ten { return tensor.MSELoss(x, tensor.Scalar(x.Scope(), float32(1))) },
	} {
		t.Run(name, func(t *testing.T) {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				x := tensor.Ones(s, dtype.Float32, 64, 64).RequireGrad()
				loss := s.Nest(func() ten { return op(x.Clone()).Sum() })
				s.ResetPeak()
				before := s.Stats().InUseBytes
				if tensortest.Must(t, loss.Backward()); s.Stats().PeakBytes-before >= size {
					t.Errorf("the backward took %d bytes more", s.Stats().PeakBytes-before)
				}
			})
		})
	}
}

func TestTransfer(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, far *tensor.Scope) {
		tensortest.Run(t, tensor.CPU(), func(near *tensor.Scope) {
			x := tensor.Arange(near, dtype.BFloat16, 0, 6, 1).View(2, 3).RequireGrad()
			for _, sent := range []ten{x.Detach().T(), x.Detach().Sum(), x.Detach().Narrow(0, 0, 0), tensor.Arange(near, dtype.Int64, 0, 1<<21+5, 1)} {
				there := tensor.Transfer(far, sent)
				back := tensor.Transfer(near, there)
				if there.Scope() != far || back.DType() != sent.DType() || !slices.Equal(back.Shape(), sent.Shape()) || !tensor.Item[bool](back.Eq(sent).All()) {
					t.Errorf("%v came back as %v", sent, back)
				}
			}
			if tensor.Transfer(near, x.Detach()).SharesStorage(x) {
				t.Error("a transfer within a scope made no copy")
			}
			refusesAll(t, near, tensor.ErrNoGradient, func() { tensor.Transfer(far, x) })
			refusesAll(t, near, tensor.ErrReleased, func() { tensor.Transfer(nil, x.Detach()) })
		})
	})
}

func TestPaddingRowCountsFromTheEnd(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		weight, ids := tensortest.Leaf(s, 1, 2, 3), tensor.FromSlice(s, []int{0, 2, 2, 1})
		tensortest.Must(t, tensor.Embedding(weight.View(3, 1), ids, tensor.PaddingRow(-1)).Sum().Backward())
		tensortest.Near(t, "the gradient", weight.Grad(), 1, 1, 0)
		tensortest.Refused(t, s, tensor.ErrIndex, func() { tensor.Embedding(weight.View(3, 1), ids, tensor.PaddingRow(-4)) })
	})
}
