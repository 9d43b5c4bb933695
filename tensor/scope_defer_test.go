package tensor_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// A unit is a float32 matrix that is large enough to be deferred on every device.
const unitRows, unitColumns, unitBytes = 4096, 64, 1 << 20

func unit(s *tensor.Scope, seed uint64) *tensor.Tensor {
	return tensor.Randn(s, tensor.NewGenerator(seed), dtype.Float32, unitRows, unitColumns)
}

func smallWeight(s *tensor.Scope, seed uint64) *tensor.Tensor {
	return tensor.Randn(s, tensor.NewGenerator(seed), dtype.Float32, unitColumns, unitColumns).MulScalarInPlace(0.1)
}

// cost is what a step adds to a scope's counters.
type cost struct {
	peak, recomputed float64 // in units
	fused            int64
}

func costOf(t *testing.T, s *tensor.Scope, step func() error) cost {
	t.Helper()
	s.ResetPeak()
	before := s.Stats()
	tt.Must(t, s.Do(step))
	after := s.Stats()
	return cost{
		float64(after.PeakBytes-before.InUseBytes) / unitBytes, float64(after.RecomputedBytes-before.RecomputedBytes) / unitBytes,
		after.FusedOps - before.FusedOps,
	}
}

func atMost(t *testing.T, what string, got, most float64) {
	t.Helper()
	if got > most {
		t.Errorf("%s is %.2f, want at most %.2f", what, got, most)
	}
}

func TestAChainOfWritesMakesNoTemporary(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		a, b, c, d := unit(s, 1).RequireGrad(), unit(s, 2), unit(s, 3).RequireGrad(), unit(s, 4).RequireGrad()
		got := costOf(t, s, func() error {
			x := a.Mul(b)
			x.MulInPlace(c)
			x.MulInPlace(d)
			tt.Equal(t, "the version", x.Version(), 2)
			return s.Sync()
		})
		tt.Equal(t, "the peak", got.peak, 1)
	})
}

func TestOpenHandlesHoldNoMemoryAndCanStillBeRead(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const steps = 1200 // more than one stretch holds
		x, w := unit(s, 1), smallWeight(s, 2)
		next := func(h *tensor.Tensor) *tensor.Tensor { return h.MatMul(w).Tanh().MulScalar(0.01).Add(h) }
		want := next(next(x))
		var states []*tensor.Tensor
		got := costOf(t, s, func() error {
			for h := x; len(states) < steps; states = append(states, h) {
				h = next(h)
			}
			tensor.Item[float64](states[steps-1].Sum())
			tt.Same(t, "an early state", states[1], want, 1e-6)
			return nil
		})
		atMost(t, "the peak", got.peak, 12)
		atMost(t, "what was recomputed", got.recomputed, 8)
	})
}

func TestAWrongGuessIsNotMadeAgain(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, w := unit(s, 1), smallWeight(s, 2)
		step := func() error {
			first := x.MatMul(w)
			h := first.MatMul(w)
			for range 4 {
				h = h.MatMul(w).Add(h.MatMul(w.T()))
			}
			tensor.Item[float64](h.Sum())
			tensor.Item[float64](first.Max())
			return nil
		}
		tt.Equal(t, "what the first step recomputes", costOf(t, s, step).recomputed, 1)
		tt.Equal(t, "what the second does", costOf(t, s, step).recomputed, 0)
	})
}

func TestWhatIsReadAgainAndAgainStaysInMemory(t *testing.T) {
	gather := kernel.New("gather", func(k *kernel.Builder) {
		y, x, r := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols"), k.Grid("rows")
		k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r.Iota().DivScalar(2), c), r, c) })
	})
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.FromSlice(s, make([]float32, unitRows*unitColumns), unitRows, unitColumns)
		y, rows := tensor.ZerosLike(x), tensor.Arange(s, dtype.Int64, 0, unitRows, 1)
		check := func(name string, table *tensor.Tensor, read func(*tensor.Tensor)) {
			for range 8 {
				read(table)
			}
			held := s.Stats().InUseBytes
			table.Release()
			tt.Equal(t, "whether "+name+" was in memory", s.Stats().InUseBytes < held, true)
		}
		check("what a kernel inlines", x.To(dtype.BFloat16), func(table *tensor.Tensor) { tensor.Launch(gather, y, table) })
		check("what is cheap to compute again", x.Exp(), func(table *tensor.Tensor) { tensor.Embedding(table, rows).Release() })
	})
}

func TestReadsThatShareOneComputationCountAsOne(t *testing.T) {
	tt.Run(t, tensor.LateCPU(), func(s *tensor.Scope) {
		x := tensor.FromSlice(s, make([]float32, unitRows*unitColumns), unitRows, unitColumns)
		y, w, normed := tensor.ZerosLike(x), tensor.Ones(s, dtype.Float32, unitColumns, unitColumns), x.RequireGrad().RMSNorm(nil, 1e-6).Detach()
		var held []int64
		for range 3 {
			for range 2 {
				tensor.AddMatMulInto(y, normed, w)
			}
			held = append(held, s.Stats().InUseBytes/unitBytes)
		}
		tt.Equal(t, "the large tensors in memory after each turn", fmt.Sprint(held), "[2 2 2]")
	})
}

// plainModel is blocks with a hand-written norm and a gated activation, and no Nest.
type plainModel struct {
	x       *tensor.Tensor
	weights [][3]*tensor.Param
}

const plainLayers = 8

func newPlainModel(t *testing.T, s *tensor.Scope) *plainModel {
	m := &plainModel{x: unit(s, 0), weights: make([][3]*tensor.Param, plainLayers)}
	for i := range m.weights {
		for j := range m.weights[i] {
			m.weights[i][j] = tt.Param(t, smallWeight(s, uint64(1+3*i+j)))
		}
	}
	return m
}

// step trains, and returns the loss and a weight.
func (m *plainModel) step() ([]float32, error) {
	s, h := m.x.Scope(), m.x
	for _, w := range m.weights {
		n := h.Mul(h.Square().MeanKeepDim(-1).AddScalar(1e-6).Rsqrt())
		gate := n.MatMul(s.Use(w[0]))
		h = h.Add(gate.Mul(gate.Sigmoid()).Mul(n.MatMul(s.Use(w[1]))).MatMul(s.Use(w[2])))
	}
	loss := h.Square().Mean()
	if err := loss.Backward(); err != nil {
		return nil, err
	}
	for _, layer := range m.weights {
		for _, p := range layer {
			g := p.Grad(s)
			s.Update(p, func(w *tensor.Tensor) { w.SubInPlace(g.MulScalar(0.1)) })
			p.ZeroGrad()
		}
	}
	return slices.Concat(tensor.ToSlice[float32](loss), tensor.ToSlice[float32](m.weights[0][0].Value(s)), tensor.ToSlice[float32](h.Select(0, 7))), nil
}

func trainPlainModel(t *testing.T, d tensor.Device, opts ...tensor.Option) (results []float32, last cost, stats tensor.Stats) {
	testenv.Cores(t, 1)
	tt.Run(t, d, func(s *tensor.Scope) {
		m := newPlainModel(t, s)
		for range 2 {
			last = costOf(t, s, func() (err error) {
				results, err = m.step()
				return err
			})
		}
		stats = s.Stats()
	}, opts...)
	return results, last, stats
}

func TestPlainTrainingKeepsOnlyWhatIsDear(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		want, eager, _ := trainPlainModel(t, d, tensor.Defer(false))
		tt.Equal(t, "the ops fused with deferral off", eager.fused, 0)
		check := func(what string, got []float32) {
			for i := range want {
				if difference := max(got[i]-want[i], want[i]-got[i]); difference > 1e-3 || d.IsCPU() && got[i] != want[i] {
					t.Fatalf("%s: result %d is %v, want %v", what, i, got[i], want[i])
				}
			}
		}
		got, deferred, _ := trainPlainModel(t, d)
		check("deferred", got)
		// A block keeps its input and its two products.
		atMost(t, "the peak", deferred.peak, 3*plainLayers+5)

		const budget = 14 * unitBytes
		for _, deferring := range []bool{true, false} {
			got, _, stats := trainPlainModel(t, d, tensor.MemoryBudget(budget), tensor.Defer(deferring))
			check("under a budget", got)
			atMost(t, "the peak under a budget", float64(stats.PeakBytes), budget)
		}
	})
}

func TestABudgetThatIsTooSmallSaysWhatIsNeeded(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		product := func(budget int64) (err error) {
			tt.Run(t, d, func(s *tensor.Scope) {
				w := smallWeight(s, 2)
				err = s.Do(func() error {
					y := unit(s, 1).MatMul(w)
					tensor.Item[float64](y.Select(0, 0).Sum())
					return nil
				})
				tt.Near(t, "the work of a later op", tt.Vector(s, 2).Square(), 4)
			}, tensor.MemoryBudget(budget))
			return err
		}
		full, ok := errors.AsType[*tensor.MemoryError](product(3 * unitBytes / 2))
		if !ok || full.Op != "MatMul" || !strings.Contains(full.Error(), "scope_defer_test.go") || full.Needed < 2*unitBytes {
			t.Fatalf("got %v", full)
		}
		if !d.IsCPU() {
			full.Needed += 32 << 20 // the workspace of a product that has yet to be planned
		}
		tt.Must(t, product(full.Needed))
	})
}

func TestAFullDeviceEvictsWithNoBudget(t *testing.T) {
	want, _, _ := trainPlainModel(t, tensor.CPU())
	got, _, stats := trainPlainModel(t, tensor.Small(tensor.CPU(), 14*unitBytes))
	tt.Equal(t, "whether the results are the same", slices.Equal(got, want), true)
	atMost(t, "the peak", float64(stats.PeakBytes), 14*unitBytes)
}

func TestTheErrorOfDeferredWorkComesFromItsOwnDo(t *testing.T) {
	tt.Run(t, tensor.Small(tensor.CPU(), 5*unitBytes/2), func(s *tensor.Scope) {
		x, sum := unit(s, 1), tt.Vector(s, 0)
		err := s.Do(func() error {
			sum.AddInPlace(x.MatMul(tensor.Ones(s, dtype.Float32, unitColumns, 2*unitColumns)).CumSum(0).Sum().To(dtype.Float64))
			return nil
		})
		if full, ok := errors.AsType[*tensor.MemoryError](err); !ok || full.Op != "MatMul" && full.Op != "CumSum" {
			t.Errorf("got %v", err)
		}
		tt.Must(t, s.Do(func() error { return nil }))
	})
}

func TestLostHandlesThatCannotBeRecomputedAreCollected(t *testing.T) {
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		ones := slices.Repeat([]float32{1}, unitRows*unitColumns)
		kept, sum := tensor.FromSlice(s, ones), tensor.Zeros(s, dtype.Float32, len(ones))
		for range 40 {
			sum = sum.Add(tensor.FromSlice(s, ones))
		}
		tt.Near(t, "the mean", sum.Add(kept).Mean(), 41)
	}, tensor.MemoryBudget(8*unitBytes))
}

func TestANewLengthCompilesNothing(t *testing.T) {
	d, kernels := tensor.Counting(tensor.CPU())
	tt.Run(t, d, func(s *tensor.Scope) {
		step := func(rows int) {
			tt.Must(t, s.Do(func() error {
				x := tensor.FromSlice(s, make([]float32, rows*96), rows, 96).RequireGrad()
				return x.Mul(x.Cos().Square().MeanKeepDim(-1).AddScalar(float64(rows)).Rsqrt()).Sum(0).Sum().Backward()
			}))
		}
		step(1024)
		first := kernels()
		step(1536)
		tt.Equal(t, "whether anything was fused", s.Stats().FusedOps > 0, true)
		tt.Equal(t, "the number of kernels", kernels(), first)
	})
}

// A GPU's plans may split the lanes of a sum, run work ahead of a read, and move values to the host.
func TestPlainTrainingAsAGPUPlansIt(t *testing.T) {
	want, _, _ := trainPlainModel(t, tensor.CPU())
	for _, budget := range []int64{0, 14 * unitBytes} {
		got, last, _ := trainPlainModel(t, tensor.LateCPU(), tensor.MemoryBudget(budget))
		atMost(t, "the peak", last.peak, 3*plainLayers+5)
		for i := range want {
			atMost(t, "a difference", float64(max(got[i]-want[i], want[i]-got[i])), 1e-4)
		}
	}
}

func TestWhatCannotBeRecomputedWaitsOnTheHost(t *testing.T) {
	tt.Run(t, tensor.LateCPU(), func(s *tensor.Scope) {
		var parts []*tensor.Tensor
		for i := range 10 {
			parts = append(parts, tensor.FromSlice(s, slices.Repeat([]float32{float32(i)}, unitRows*unitColumns)))
		}
		for i, part := range parts {
			tt.Near(t, "a part", part.Max(), float64(i))
		}
		atMost(t, "the peak", float64(s.Stats().PeakBytes), 4*unitBytes)
		tt.Equal(t, "whether any were moved", s.Stats().OffloadedBytes >= 6*unitBytes, true)
	}, tensor.MemoryBudget(4*unitBytes))
}

// Each state of this stream could be computed again from the products before it, which the backward keeps anyway.
func TestAResidualStreamIsNotRecomputedFromItsStart(t *testing.T) {
	testenv.Cores(t, 2)
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, w := unit(s, 1), smallWeight(s, 2).RequireGrad()
		got := costOf(t, s, func() error {
			for range 16 {
				h := x.Mul(x.Square().Mean(-1).Unsqueeze(-1).AddScalar(1e-5).Rsqrt()).MatMul(w)
				x = h.Sigmoid().Mul(h).Add(x)
			}
			return x.Mean().Backward()
		})
		atMost(t, "the peak", got.peak, 9)
	}, tensor.MemoryBudget(9*unitBytes))
}

func TestOperandsThatDoNotFitTogetherAreNotFused(t *testing.T) {
	sum := func(opts ...tensor.Option) (values []float32) {
		tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
			x, w := unit(s, 1), smallWeight(s, 2)
			var terms []*tensor.Tensor
			for i := range 20 {
				terms = append(terms, x.MatMul(w.MulScalar(float64(i))))
			}
			for _, term := range terms {
				x = x.Add(term)
			}
			values = tensor.ToSlice[float32](x)
		}, opts...)
		return values
	}
	if !slices.Equal(sum(tensor.MemoryBudget(5*unitBytes)), sum()) {
		t.Error("the budget changed the sum")
	}
}

func TestReadingTheLossEarlySavesNothing(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, w := unit(s, 1), tt.Param(t, smallWeight(s, 2))
		peak := func(early bool) float64 {
			return costOf(t, s, func() error {
				h := x
				for range 6 {
					h = h.Add(h.LayerNorm(nil, nil, 1e-5).MatMul(s.Use(w)).SiLU().MatMul(s.Use(w)))
				}
				loss := h.Square().Mean()
				if early {
					tensor.Item[float64](loss)
				}
				return loss.Backward()
			}).peak
		}
		atMost(t, "the peak", peak(false), peak(true)+1.5)
	})
}

func TestAnOptimizerInPlainOpsMakesNoTemporary(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g, params := unit(s, 1), []*tensor.Param{tt.Param(t, unit(s, 2)), tt.Param(t, unit(s, 3)), tt.Param(t, unit(s, 4).Abs())}
		got := costOf(t, s, func() error {
			s.UpdateAll(params, func(w []*tensor.Tensor) {
				w[1].MulScalarInPlace(0.9).AddInPlace(g.MulScalar(0.1))
				w[2].MulScalarInPlace(0.99).AddInPlace(g.Square().MulScalar(0.01))
				w[0].SubInPlace(w[1].Div(w[2].Sqrt().AddScalar(1e-8)).MulScalar(1e-3))
			})
			return nil
		})
		tt.Equal(t, "the peak", got.peak, 0)
	})
}

func TestAnUpdateAfterAnUnreportedFaultChangesNothing(t *testing.T) {
	tt.Run(t, tensor.LateCPU(), func(s *tensor.Scope) {
		full := func(value float64) *tensor.Tensor { return tensor.Full(s, dtype.Float32, value, unitRows, unitColumns) }
		p := tt.Param(t, full(1))
		stored, pending, step := full(2), full(3), full(4).Sqrt()
		tensor.Item[float64](stored.Sum())
		tt.Vector(s, 1, 2).IndexSelect(0, tensor.FromSlice(s, []int64{1}).AddScalar(5))
		late, unused := full(5).AddScalar(1), full(6)
		s.Update(p, func(w *tensor.Tensor) {
			stored.CopyFrom(step.MulScalar(7))
			pending.MulInPlace(step)
			w.SubInPlace(late.Mul(step))
			unused.CopyFrom(w)
		})
		if err := s.Sync(); !errors.Is(err, tensor.ErrIndex) {
			t.Fatalf("got %v", err)
		}
		for i, x := range []*tensor.Tensor{p.Value(s), stored, pending, step.Square(), late.SubScalar(1), unused} {
			tt.Near(t, "a mean", x.Mean(), float64(i+1))
		}
	})
}

func TestALoopOfTinyTensorsNeedsNoFrame(t *testing.T) {
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		const steps = 4000
		x := tensor.Zeros(s, dtype.Float32, 1024)
		for range steps {
			x = tensor.FromSlice(s, make([]float32, 1024)).AddInPlace(x).AddScalarInPlace(1)
		}
		tt.Near(t, "the mean", x.Mean(), steps)
		atMost(t, "the number of handles", float64(tensor.OpenHandles(s)), steps/2)
	}, tensor.MemoryBudget(6*unitBytes))
}

func TestLostValuesDoNotPileUpOnTheHost(t *testing.T) {
	tt.Run(t, tensor.LateCPU(), func(s *tensor.Scope) {
		// Collections are rationed by time, so the loop goes on until one has had its turn.
		values := make([]float32, unitRows*unitColumns)
		for turn := 1; turn < 16 || tensor.OpenHandles(s) > turn/2; turn++ {
			if tensor.FromSlice(s, values); turn == 1000 {
				t.Fatal("no upload was found lost")
			}
			time.Sleep(time.Duration(turn) * 100 * time.Microsecond)
		}
	}, tensor.MemoryBudget(3*unitBytes))
}

// Each pair of products cancels exactly, unless a sum takes one of them before it has been rounded.
func TestAFusedSumKeepsTheRoundingOfAProduct(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, d := range []dtype.DType{dtype.Float32, dtype.Float64} {
			pairs := func(seed uint64, second float64) *tensor.Tensor {
				x := unit(s, seed).View(-1).To(d).Tanh()
				return tensor.Stack(1, x, x.MulScalar(second))
			}
			a, b := pairs(1, 1), pairs(2, -1)
			for name, sum := range map[string]func(*tensor.Tensor) *tensor.Tensor{
				"Sum":    func(x *tensor.Tensor) *tensor.Tensor { return x.Sum(1) },
				"CumSum": func(x *tensor.Tensor) *tensor.Tensor { return x.CumSum(1).Select(1, 1) },
			} {
				tt.Must(t, s.Sync())
				sums := s.Nest(func() *tensor.Tensor { return sum(a.Mul(b)) })
				if i := slices.IndexFunc(tensor.ToSlice[float64](sums), func(x float64) bool { return x != 0 }); i >= 0 {
					t.Errorf("%s in %v leaves something of pair %d", name, d, i)
				}
			}
		}
	})
}

// The sum is allocated at the peak, beside results whose handles are lost.
func TestASteadyStepOfInferenceAsksForNoCollection(t *testing.T) {
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		w, x := tensor.Ones(s, dtype.Float32, 4, 4), tensor.Ones(s, dtype.Float32, 1<<19, 4)
		steps := func(count int) {
			for range count {
				tt.Must(t, s.Do(func() error {
					tt.Equal(t, "the sum", tensor.Item[float64](x.MatMul(w).ReLU().MatMul(w).ReLU().Sum()), 16<<21)
					return nil
				}))
			}
		}
		steps(2)
		atMost(t, "the collections", float64(collections(func() { steps(12) })), 2)
	})
}
