package main

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/examples/kernels/tutorial"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

func TestTheTutorialRuns(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var out strings.Builder
		tensortest.Must(t, run(&out, d, true))
		for want, count := range map[string]int{"finds no fault": len(lessons), `stores to ["logits"]`: 1, "over 256000 bytes": 2, `kernel "`: 8} {
			if strings.Count(out.String(), want) != count {
				t.Errorf("want %d of %q in\n%s", count, want, &out)
			}
		}
	})
}

func TestLessonsHoldInEveryFloatTypeAndOnLongRows(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for d, tolerance := range map[dtype.DType]float64{dtype.Float64: 1e-12, dtype.BFloat16: 2e-2, dtype.Float16: 2e-3} {
			for _, l := range lessons {
				if _, _, err := l.compare(data{s, tensor.NewGenerator(3), d, 3, 20_001}, tolerance); err != nil {
					t.Errorf("%s: %v", d, err)
				}
			}
		}
	})
}

func TestProductsHoldOnAlignedTilesOfHalves(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, rows := range []int{64, 128} {
			for _, l := range lessons[4:] {
				if _, _, err := l.compare(data{s, tensor.NewGenerator(3), dtype.BFloat16, rows, 328}, 2e-2); err != nil {
					t.Errorf("%d rows: %v", rows, err)
				}
			}
		}
	})
}

func TestDepthwiseIsAConvolution(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		random := tensor.NewGenerator(1)
		for _, size := range [][2]int{{1, 1}, {7, 32}, {150, 301}} {
			x, w := tensor.Randn(s, random, dtype.Float32, 2, 3, size[0], size[1]), tensor.Randn(s, random, dtype.Float32, 3, 3, 3)
			y := tensor.EmptyLike(x)
			tensor.Launch(tutorial.DepthwiseKernel, y, x, w)
			want := x.To(dtype.Float64).Conv2d(w.Unsqueeze(1).To(dtype.Float64), nil, tensor.Padding(1), tensor.Groups(3))
			if d := distance(y, want); !(d < 1e-6) {
				t.Errorf("%v: it differs by %g", size, d)
			}
		}
	})
}

func TestALessonThatDiffersFromPlainOpsFails(t *testing.T) {
	wrong := lessons[2]
	wrong.function = tutorial.RMSNorm(1e-2)
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		if _, _, err := wrong.compare(data{s, tensor.NewGenerator(1), dtype.Float32, 2, 8}, 1e-5); err == nil {
			t.Error("another eps went unnoticed")
		}
	})
}

func TestCrossEntropyTakesMaskedClassesAndRefusesAStrayTarget(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		logits := tensor.Full(s, dtype.Float32, math.Inf(-1), 1, 20_000)
		logits.Narrow(1, -2, 2).FillInPlace(100)
		tensortest.Values(t, "loss", tutorial.CrossEntropy.Apply(logits, tensor.FromSlice(s, []int64{19_999})), []float64{math.Ln2}, 1e-5)
		err := s.Do(func() error {
			tutorial.CrossEntropy.Apply(logits, tensor.FromSlice(s, []int64{20_000}))
			return s.Sync()
		})
		if !errors.Is(err, tensor.ErrIndex) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCrossEntropyOfLargeLogits(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		logits := tensor.Full(s, dtype.Float32, -1e9, 1, 4).RequireGrad()
		loss := tutorial.CrossEntropy.Apply(logits, tensor.FromSlice(s, []int64{1}))
		tensortest.Values(t, "loss", loss, []float64{2 * math.Ln2}, 1e-6)
		tensortest.Must(t, loss.Backward())
		tensortest.Values(t, "gradient", logits.Grad(), []float64{0.25, -0.75, 0.25, 0.25}, 1e-6)
	})
}

func TestTheExportedCrossEntropyKernelsWorkAsAPair(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		logits, targets := tensor.Full(s, dtype.Float32, 3, 1, 2), tensor.FromSlice(s, []int64{1})
		losses, logSums := tensor.Empty(s, dtype.Float32, 1), tensor.Empty(s, dtype.Float32, 1)
		tensor.Launch(tutorial.CrossEntropyKernel, losses, logSums, logits, targets)
		tensortest.Values(t, "loss and log-sum", tensor.Cat(0, losses, logSums), []float64{math.Ln2, 3 + math.Ln2}, 1e-6)
		tensor.Launch(tutorial.CrossEntropyGradKernel, logits, targets, logSums, tensor.FullLike(losses, 4))
		tensortest.Values(t, "gradient", logits, []float64{2, -2}, 1e-6)
	})
}

func TestTheManualQuotesCodeThatRuns(t *testing.T) {
	if blocks := testenv.Quotes(t, "../../docs/kernels.md", "tutorial/*.go"); blocks < len(lessons) {
		t.Errorf("the manual has only %d blocks of Go", blocks)
	}
}
