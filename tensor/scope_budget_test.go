package tensor_test

import (
	"errors"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// trainRecurrence takes two steps of AdamW on a gated recurrence, beside a wide layer that has most of the weights.
func trainRecurrence(t *testing.T, budget int64) (stats tensor.Stats, full *tensor.MemoryError) {
	const rows, width, length = 256, 16, 24
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		gates := tt.Param(t, tensor.Randn(s, g, dtype.Float32, width, 4*width).MulScalarInPlace(0.2).Donate())
		table := tt.Param(t, tensor.Zeros(s, dtype.Float32, 512, width).Donate())
		opt := optim.AdamW([]*tensor.Param{gates, table}, 1e-3)
		defer opt.Release()
		for step := 0; step < 2 && full == nil; step++ {
			err := s.Do(func() error {
				defer opt.ZeroGrad()
				h := tensor.Randn(s, g, dtype.Float32, rows, width).Add(s.Use(table).Mean(0))
				c := h
				for range length {
					z := h.MatMul(s.Use(gates)).Chunk(1, 4)
					c = z[1].Sigmoid().Mul(c).Add(z[0].Sigmoid().Mul(z[2].Tanh()))
					h = z[3].Sigmoid().Mul(c.Tanh())
				}
				if err := h.Square().Mean().Backward(); err != nil {
					return err
				}
				return opt.Step(s)
			})
			if !errors.As(err, &full) {
				tt.Must(t, err)
			}
		}
		stats = s.Stats()
	}, tensor.MemoryBudget(budget))
	return stats, full
}

func TestTheBudgetThatAnErrorNamesIsEnough(t *testing.T) {
	free, _ := trainRecurrence(t, 8<<20)
	for _, budget := range []int64{100 << 10, 250 << 10, 400 << 10} {
		failed, full := trainRecurrence(t, budget)
		if full == nil {
			t.Fatalf("a budget of %d bytes was enough", budget)
		}
		// Values that evict each other without end would make it thousands.
		atMost(t, "what was recomputed before the error, in peaks", float64(failed.RecomputedBytes)/float64(free.PeakBytes), 50)
		atMost(t, "what is needed, in peaks", float64(full.Needed)/float64(free.PeakBytes), 0.75)
		if _, again := trainRecurrence(t, full.Needed); again != nil {
			t.Errorf("after %v\ngot %v", full, again)
		}
	}
}
