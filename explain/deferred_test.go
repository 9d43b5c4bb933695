package explain_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// Work on a float32[tall broad], of big bytes, is deferred on every device.
const (
	tall, broad = 8192, 64
	big         = 4 * tall * broad
	bigType     = "float32[8192 64]"
)

func batch(s *tensor.Scope) *tensor.Tensor {
	return tensor.FromSlice(s, slices.Repeat([]float32{0.1, -0.2, 0.3, 0.4}, tall*broad/4), tall, broad)
}

// plain is a model with a hand-written norm and gate, and no thought for memory.
type plain struct {
	nest, noBackward, noGrad, noResidual bool
	norm, product, gate                  explain.Line
}

func (m *plain) block(x, w *tensor.Tensor) *tensor.Tensor {
	h := at(&m.norm, x.Mul(x.Square().Mean(-1).Unsqueeze(-1).AddScalar(1e-5).Rsqrt()))
	h = at(&m.product, h.MatMul(w))
	if m.noResidual {
		return h.Tanh()
	}
	return at(&m.gate, h.Sigmoid().Mul(h).Add(x))
}

func (m *plain) program(t *testing.T, s *tensor.Scope) func() error {
	var weights []*tensor.Param
	for range 12 {
		weights = append(weights, tensortest.Param(t, tensor.Full(s, dtype.Float32, 0.01, broad, broad).Donate()))
	}
	input := batch(s)
	forward := func() *tensor.Tensor {
		x := input
		for _, w := range weights {
			if m.nest {
				x = s.Nest(func() *tensor.Tensor { return m.block(x, s.Use(w)) })
			} else {
				x = m.block(x, s.Use(w))
			}
		}
		return x.Mean()
	}
	return func() error {
		switch {
		case m.noGrad:
			s.NoGrad(func() { tensor.ToSlice[float32](forward()) })
		case m.noBackward:
			tensor.ToSlice[float32](forward())
		default:
			return forward().Backward()
		}
		return nil
	}
}

func withAndWithoutNest(t *testing.T, test func(t *testing.T, d tensor.Device, m *plain)) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		t.Run("plain", func(t *testing.T) { test(t, d, &plain{}) })
		t.Run("nest", func(t *testing.T) { test(t, d, &plain{nest: true}) })
	})
}

func TestDeferredWorkGoesToTheLineThatAskedForIt(t *testing.T) {
	testenv.Cores(t, 2)
	withAndWithoutNest(t, func(t *testing.T, d tensor.Device, m *plain) {
		r := record(t, d, m.program)
		i := slices.IndexFunc(r.Alive, func(o explain.Origin) bool { return o.Line == m.product })
		if i < 0 {
			t.Fatalf("nothing from %v is alive in %+v", m.product, r.Alive)
		}
		want := explain.Call{Op: "MatMul", Line: m.product}
		if b := r.Alive[i].Buffers[0]; b.Maker != want || b.Type != bigType || b.Kind != explain.SavedActivations || b.Count < 11 {
			t.Errorf("got %+v, want the saved results of %v", b, want)
		}
		if at := r.Timeline[r.Peak].Bytes; at[explain.Gradients] < big || at[explain.Temporaries] > 3*big {
			t.Errorf("got %v at the peak", at)
		}
		for _, op := range r.Ops {
			hasProduct := slices.ContainsFunc(op.Kernels, func(k explain.KernelTime) bool { return strings.HasPrefix(k.Name, "matmul") })
			if hasProduct != (op.Op == "MatMul") || hasProduct && (op.Calls != 12 || op.Phase == explain.Recompute) {
				t.Errorf("got %+v, want the products under MatMul, 12 each way", op)
			}
		}
		backward := slices.IndexFunc(r.Timeline, func(s explain.Sample) bool { return s.In.Backward && s.In.Line == m.gate })
		forward := slices.DeleteFunc(slices.Clone(r.Timeline[:backward]), func(s explain.Sample) bool { return s.In != want || s.Phase != explain.Forward })
		if len(forward) < 12 {
			t.Errorf("%d samples are in the forward of %v, want one for each call", len(forward), want)
		}
		gate := []explain.Call{{Op: "Sigmoid", Line: m.gate}, {Op: "Mul", Line: m.gate}, {Op: "Add", Line: m.gate}}
		if !slices.ContainsFunc(r.Fusions, func(f explain.Fusion) bool { return len(f.Ops) >= 3 && slices.Equal(f.Ops[:3], gate) }) {
			t.Errorf("no kernel starts with %v in %v", gate, r.Fusions)
		}
	})
}

func TestTheAdvisedBudgetIsKeptByRecomputing(t *testing.T) {
	testenv.Cores(t, 2)
	withAndWithoutNest(t, func(t *testing.T, d tensor.Device, m *plain) {
		m.noResidual = true
		before := record(t, d, m.program)
		a := adviceOf(t, before, "budget")
		if len(before.Advice) != 1 || a.Bytes < before.PeakBytes/5 {
			t.Errorf("got %+v, want only a budget that saves a fifth of %d", before.Advice, before.PeakBytes)
		}
		after := record(t, d, m.program, tensor.MemoryBudget(before.PeakBytes-a.Bytes))
		kept(t, a, explain.AtLeast, before, after)
		evicted := slices.Concat(after.Recomputed, after.Offloaded)
		if len(evicted) == 0 || evicted[0].Type != bigType || !slices.ContainsFunc(evicted, func(e explain.Traffic) bool { return e.By.Line == m.product }) {
			t.Errorf("got %+v, want results of the products", evicted)
		}
		if after.Advice != nil {
			t.Errorf("got %+v under the budget", after.Advice)
		}
	})
}

func TestAdviceOfNoGradHoldsForDeferredWork(t *testing.T) {
	withAndWithoutNest(t, func(t *testing.T, d tensor.Device, m *plain) {
		m.noBackward = true
		before := record(t, d, m.program)
		m.noGrad = true
		after := record(t, d, m.program)
		kept(t, adviceOf(t, before, "no grad"), explain.AtMost, before, after)
		// The statistics of rows are too small to be planned, so their handles do keep them.
		if slices.ContainsFunc(after.Advice, func(a explain.Advice) bool { return a.Bytes >= big/2 }) {
			t.Errorf("got %+v, though no handle keeps a large result in memory", after.Advice)
		}
	})
}

func TestAResultStoredOverItsOperandShowsAsReused(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var made, stored explain.Line
		r := record(t, d, func(_ *testing.T, s *tensor.Scope) func() error {
			x, w := batch(s), tensor.Ones(s, dtype.Float32, broad, broad)
			return func() error {
				y := s.Nest(func() *tensor.Tensor {
					h := at(&made, x.MatMul(w))
					return at(&stored, h.Tanh().Exp())
				})
				tensor.ToSlice[float32](y)
				return nil
			}
		})
		want := explain.Reuse{
			Amount: explain.Amount{Type: bigType, Count: 1, Bytes: big},
			By:     explain.Call{Op: "Exp", Line: stored}, Maker: explain.Call{Op: "MatMul", Line: made},
		}
		if len(r.PlannedReuses) != 1 || r.PlannedReuses[0] != want || !strings.Contains(written(t, r.WriteText), "wrote over what "+want.Maker.String()) {
			t.Errorf("got %+v, want %+v", r.PlannedReuses, want)
		}
	})
}

func TestAStretchNamesTheLineThatEndedIt(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var read, counted explain.Line
		r := record(t, d, func(_ *testing.T, s *tensor.Scope) func() error {
			x := batch(s)
			return func() error {
				for range 3 {
					tensor.ToSlice[float32](at(&read, x.Exp().Sum()))
				}
				at(&counted, x.Exp()).Scope().Stats()
				x.MulScalarInPlace(2)
				return nil
			}
		})
		if len(r.Stretches) != 3 {
			t.Fatalf("got %+v", r.Stretches)
		}
		if s := r.Stretches[0]; s.Reason != "read" || s.By.Line != read || s.Count != 3 || s.Cure == "" {
			t.Errorf("got %+v, want 3 reads at %v", s, read)
		}
		if s := r.Stretches[1]; s.Reason != "sync" || s.By.Line != counted || s.Cure == "" {
			t.Errorf("got %+v, want Stats at %v", s, counted)
		}
		if s := r.Stretches[2]; s.Reason != "frame" || s.Cure != "" || !slices.ContainsFunc(r.Ops, func(op explain.OpTime) bool { return op.Op == "MulScalarInPlace" }) {
			t.Errorf("got %+v and %+v, want the end of the recording to run the last write", s, r.Ops)
		}
	})
}

func TestASnapshotNamesTheWrite(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var wrote explain.Line
		r := record(t, d, func(_ *testing.T, s *tensor.Scope) func() error {
			x := batch(s)
			return func() error {
				y := x.Exp()
				tensor.ToSlice[float32](y.Sum())
				at(&wrote, x.Slice(0, 0, tall/5).ZeroInPlace())
				tensor.ToSlice[float32](x.Sum())
				tensor.ToSlice[float32](y.Sum())
				return nil
			}
		})
		if len(r.Snapshots) != 1 || r.Snapshots[0].By != (explain.Call{Op: "ZeroInPlace", Line: wrote}) || r.Snapshots[0].Type != bigType {
			t.Errorf("got %+v, want one by the write at %v", r.Snapshots, wrote)
		}
	})
}

func TestAdviceHoldsInRandomDeferredPrograms(t *testing.T) {
	rng, followed := rand.New(rand.NewPCG(3, 4)), 0
	for range 30 {
		p := randomScript(rng)
		run := func(advice string, opts ...tensor.Option) *explain.Report {
			return record(t, tensor.CPU(), func(_ *testing.T, s *tensor.Scope) func() error {
				x := tensor.Full(s, dtype.Float32, 0.001, 512, 512).RequireGrad()
				return func() error {
					data := batch(s) // which nothing can compute again, so its handle decides how long it stays
					if tensor.ToSlice[float32](data.Sum()); strings.Contains(advice, "FromSlice") {
						data.Release()
					}
					defer data.Release()
					return p.run(x, advice)
				}
			}, opts...)
		}
		before := run("")
		if weights := before.Timeline[0].Bytes[explain.Weights]; weights != 4*512*512 {
			t.Fatalf("in program %v, the leaf has %d bytes", p.choices, weights)
		}
		for _, a := range before.Advice {
			var opts []tensor.Option
			if a.Kind == "budget" {
				opts = append(opts, tensor.MemoryBudget(before.PeakBytes-a.Bytes))
			}
			if kept(t, a, a.Bound, before, run(a.Text, opts...)); t.Failed() {
				t.Fatalf("in program %v: %s", p.choices, a.Text)
			}
			followed++
		}
	}
	if followed < 15 {
		t.Errorf("only %d pieces of advice were given", followed)
	}
}

// Under Misbehave all work is deferred, and values are evicted and moved to the host at random.
func TestTheReportAgreesWithStatsWhateverThePlan(t *testing.T) {
	rng, moved := rand.New(rand.NewPCG(5, 6)), 0
	for seed := range uint64(200) {
		p := randomScript(rng)
		r := record(t, tensor.CPU(), func(_ *testing.T, s *tensor.Scope) func() error {
			bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]().Misbehave(s, seed)
			x := matrix(s).RequireGrad()
			return func() error { return p.run(x, "") }
		})
		for _, e := range slices.Concat(r.Recomputed, r.Offloaded) {
			if e.By.Line == (explain.Line{}) || !strings.HasPrefix(e.Type, "float32") || e.Type == "float32[1024]" {
				t.Errorf("got %+v, want a line and a shape", e)
			}
		}
		if moved += len(r.Offloaded); t.Failed() {
			t.Fatalf("with seed %d, in program %v", seed, p.choices)
		}
	}
	if moved == 0 {
		t.Error("nothing was moved to the host")
	}
}
