package tensor_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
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
	for _, budget := range []int64{100 << 10, 250 << 10, 300 << 10} {
		_, full := trainRecurrence(t, budget)
		if full == nil {
			t.Fatalf("a budget of %d bytes was enough", budget)
		}
		atMost(t, "what is needed, in peaks", float64(full.Needed)/float64(free.PeakBytes), 0.75)
		if _, again := trainRecurrence(t, full.Needed); again != nil {
			t.Errorf("after %v\ngot %v", full, again)
		}
	}
}

// The states of this recurrence, their stack and its gradient leave almost no room to compute the states again.
func TestValuesDoNotEvictEachOtherWithoutEnd(t *testing.T) {
	testenv.Cores(t, 2)
	const rows, width, length = 128, 16, 24
	const budget = 76 * rows * width * 4
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		weight := func() *tensor.Param { return tt.Param(t, tensor.Randn(s, g, dtype.Float32, width, 4*width).Donate()) }
		u, w := weight(), weight()
		err := s.Do(func() error {
			inputs := tensor.Randn(s, g, dtype.Float32, length, rows, width)
			h, c := tensor.Zeros(s, dtype.Float32, rows, width), tensor.Zeros(s, dtype.Float32, rows, width)
			var states []*tensor.Tensor
			for _, x := range inputs.Unbind(0) {
				z := x.MatMul(s.Use(u)).Add(h.MatMul(s.Use(w))).Chunk(1, 4)
				c = z[1].Sigmoid().Mul(c).Add(z[0].Sigmoid().Mul(z[2].Tanh()))
				h = z[3].Sigmoid().Mul(c.Tanh())
				states = append(states, h)
			}
			return tensor.Stack(0, states...).Sub(inputs).Square().Mean().Backward()
		})
		if _, full := errors.AsType[*tensor.MemoryError](err); !full {
			tt.Must(t, err)
		}
		atMost(t, "what was recomputed, in budgets", float64(s.Stats().RecomputedBytes)/budget, 450)
	}, tensor.MemoryBudget(budget))
}

// A block's forward makes 15 units. If the old blocks lost their inputs, each would be computed more than once again.
func TestABudgetKeepsTheInputsOfOldBlocksToo(t *testing.T) {
	testenv.Cores(t, 2)
	const blocks = 12
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, w := unit(s, 1), smallWeight(s, 2).RequireGrad()
		up := smallWeight(s, 3).Repeat(1, 4).MulScalarInPlace(0.1).RequireGrad()
		got := costOf(t, s, func() error {
			for range blocks {
				x = x.Add(x.MatMul(w).Mul(x.MatMul(w.T())).MatMul(w))
				x = x.Add(x.MatMul(up).ReLU().MatMul(up.T()))
			}
			return x.MatMul(w.Repeat(1, 8)).Tanh().Mean().Backward()
		})
		atMost(t, "what a block recomputes", got.recomputed/blocks, 20)
	}, tensor.MemoryBudget(2*blocks*unitBytes))
}

// A collection stops the program for milliseconds, while a GPU runs out of work.
func TestASteadyStepUnderABudgetAsksForNoCollection(t *testing.T) {
	const rows, width, layers, budget = 1 << 16, 4, 16, 12 << 20
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		w := tt.Param(t, tensor.Zeros(s, dtype.Float32, width, width).Donate())
		x := tensor.Ones(s, dtype.Float32, rows, width)
		steps := func(count int) {
			for range count {
				tt.Must(t, s.Do(func() error {
					h := x
					for range layers {
						h = h.Add(h.MatMul(s.Use(w)).ReLU())
					}
					return h.Mean().Backward()
				}))
			}
		}
		steps(1)
		before := s.Stats().RecomputedBytes
		// Those that the first step could not afford may come later, one for each 4 MiB.
		atMost(t, "the collections", float64(collections(func() { steps(8) })), 3)
		tt.Equal(t, "whether the budget binds", s.Stats().RecomputedBytes > before, true)
	}, tensor.MemoryBudget(budget))
}

func TestARecurrenceThatKeepsItsOutputsIsComputedAboutOnceMore(t *testing.T) {
	testenv.Cores(t, 2)
	const rows, width, length = 256, 128, 24
	step := func(budget int64) (stats tensor.Stats) {
		tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
			g := tensor.NewGenerator(1)
			weight := func() *tensor.Param {
				return tt.Param(t, tensor.Randn(s, g, dtype.Float32, 4*width, width).MulScalarInPlace(0.1).Donate())
			}
			w, u := weight(), weight()
			tt.Must(t, s.Do(func() error {
				x, h := tensor.Randn(s, g, dtype.Float32, length, rows, width), tensor.Zeros(s, dtype.Float32, rows, width)
				c, outputs := tensor.ZerosLike(h), []*tensor.Tensor{}
				for i := range length {
					z := x.Select(0, i).Linear(s.Use(w), nil).Add(h.Linear(s.Use(u), nil)).Chunk(1, 4)
					c = z[0].Sigmoid().Mul(c).Add(z[1].Sigmoid().Mul(z[2].Tanh()))
					h = z[3].Sigmoid().Mul(c.Tanh())
					outputs = append(outputs, h)
				}
				return tensor.Stack(0, outputs...).Sub(x).Square().Mean().Backward()
			}))
			stats = s.Stats()
		}, tensor.MemoryBudget(budget))
		return stats
	}
	peak := step(0).PeakBytes
	for _, percent := range []int64{70, 60} {
		atMost(t, "the multiple of the peak that is computed again", float64(step(peak*percent/100).RecomputedBytes)/float64(peak), 3)
	}
}

// checkBudgetKeepsGradients compares the gradients of two Params of a shape under a budget with those under none.
func checkBudgetKeepsGradients(t *testing.T, budget int64, loss func(s *tensor.Scope, g *tensor.Generator, a, b *tensor.Param) *tensor.Tensor, shape ...int) {
	gradients := func(budget int64) (values []float32) {
		tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
			g := tensor.NewGenerator(1)
			a := tt.Param(t, tensor.Randn(s, g, dtype.Float32, shape...).Donate())
			b := tt.Param(t, tensor.Randn(s, g, dtype.Float32, shape...).Donate())
			tt.Must(t, s.Do(func() error { return loss(s, g, a, b).Backward() }))
			values = append(tensor.ToSlice[float32](a.Grad(s)), tensor.ToSlice[float32](b.Grad(s))...)
		}, tensor.MemoryBudget(budget))
		return values
	}
	tt.Equal(t, "whether the gradients are those of no budget", slices.Equal(gradients(budget), gradients(0)), true)
}

// Nothing in these is dear, so all of a backward would be computed depth first, from its last result.
func TestALongPointwiseRecurrenceFitsInAFewOfItsStates(t *testing.T) {
	const side, state = 192, 192 * 192 * 4
	for name, loss := range map[string]func(s *tensor.Scope, g *tensor.Generator, a, b *tensor.Param) *tensor.Tensor{
		"a loss at each step": func(s *tensor.Scope, g *tensor.Generator, a, b *tensor.Param) *tensor.Tensor {
			h, sum := tensor.Zeros(s, dtype.Float32, side, side), tensor.Zeros(s, dtype.Float32)
			for range 40 {
				x := tensor.Randn(s, g, dtype.Float32, side, side)
				h = h.Mul(x.Mul(s.Use(a)).Softplus().Neg().Exp()).Add(x.Mul(s.Use(b)))
				sum = sum.Add(h.Tanh().Square().Mean())
			}
			return sum
		},
		"two gradients that are summed all along": func(s *tensor.Scope, g *tensor.Generator, a, b *tensor.Param) *tensor.Tensor {
			x, u, v := tensor.Randn(s, g, dtype.Float32, side, side), s.Use(a), s.Use(b)
			for range 100 {
				x = x.Mul(u).Tanh().Add(v.Mul(x.Cos()))
			}
			return x.Square().Mean()
		},
	} {
		t.Run(name, func(t *testing.T) { checkBudgetKeepsGradients(t, 22*state, loss, side, side) })
	}
}

func TestAValueWithASmallPartCanBeComputedAgain(t *testing.T) {
	const side, state = 192, 192 * 192 * 4
	for name, change := range map[string]func(u *tensor.Tensor) *tensor.Tensor{
		"rolled":            func(u *tensor.Tensor) *tensor.Tensor { return u.Roll(1, 1) },
		"rolled back":       func(u *tensor.Tensor) *tensor.Tensor { return u.Roll(0, -1) },
		"padded":            func(u *tensor.Tensor) *tensor.Tensor { return u.Slice(1, 1, side-1).Pad(0, 1, 1) },
		"joined from heads": func(u *tensor.Tensor) *tensor.Tensor { return tensor.Cat(1, u.Neg().Chunk(1, 48)...) },
		"with a boundary": func(u *tensor.Tensor) *tensor.Tensor {
			v := u.Neg()
			v.Select(0, 0).FillInPlace(0)
			return v
		},
	} {
		loss := func(s *tensor.Scope, g *tensor.Generator, speed, gain *tensor.Param) *tensor.Tensor {
			u := tensor.Randn(s, g, dtype.Float32, side, side).Mul(s.Use(gain))
			for range 40 {
				u = u.Add(change(u).Mul(s.Use(speed)).Sin().MulScalar(0.1))
			}
			return u.Square().Mean()
		}
		t.Run(name, func(t *testing.T) { checkBudgetKeepsGradients(t, 32*state, loss, side) })
	}
}

func TestOpsAreFusedAgainAfterAStepThatDidNotFit(t *testing.T) {
	const side, state = 192, 192 * 192 * 4
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, first := tensor.Ones(s, dtype.Float32, 1, side, side), tensor.Zeros(s, dtype.Int64, 40)
		tt.Must(t, s.Sync())
		_, full := errors.AsType[*tensor.MemoryError](s.Do(func() error { x.IndexSelect(0, first); return nil }))
		tt.Equal(t, "whether the first step is refused", full, true)
		before := s.Stats().FusedOps
		tt.Must(t, s.Do(func() error { tensor.ToSlice[float32](x.Sin().AddScalar(1).Exp()); return nil }))
		tt.Equal(t, "the ops that were fused", s.Stats().FusedOps-before, 2)
	}, tensor.MemoryBudget(10*state))
}

// Among these budgets, some refuse a convolution its workspace after making room has evicted what reads its result.
func TestAWorkspaceThatDoesNotFitEndsInAnError(t *testing.T) {
	for budget := int64(1088 << 10); budget < 1216<<10; budget += 8 << 10 {
		err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			g := tensor.NewGenerator(1)
			weight := func(shape ...int) *tensor.Tensor { return tensor.Randn(s, g, dtype.Float32, shape...).RequireGrad() }
			x := tensor.Randn(s, g, dtype.Float32, 8, 3, 32, 32)
			h := x.Conv2d(weight(16, 3, 3, 3), nil, tensor.Padding(1)).GroupNorm(4, nil, nil, 1e-5).SiLU()
			up := h.MaxPool2d(2).ConvTranspose2d(weight(16, 16, 2, 2), nil, tensor.Stride(2))
			y := tensor.Cat(1, h, up).Conv2d(weight(16, 32, 3, 3), nil, tensor.Padding(1))
			return y.SiLU().Add(h).Conv2d(weight(3, 16, 1, 1), nil).Square().Mean().Backward()
		}, tensor.MemoryBudget(budget))
		if full, ok := errors.AsType[*tensor.MemoryError](err); !ok || full.Needed <= budget {
			t.Errorf("a budget of %d gives %v", budget, err)
		}
	}
}
