package tensor_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// failing returns a copy of x whose backward fails with ErrIndex, after it has read what it saved.
func failing(x *tensor.Tensor) *tensor.Tensor {
	return withBackward(x, func(c *tensor.Context, _ *tensor.Tensor) *tensor.Tensor { return c.Saved(0).Select(0, 99) })
}

func TestASecondBackwardNeedsRetainGraph(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 3)
		y := x.Square()
		tt.Must(t, y.Backward(tensor.RetainGraph()))
		tt.Must(t, y.Backward())
		tt.Refused(t, s, tensor.ErrFreed, func() { raise(y.Backward()) })
		tt.Near(t, "the gradient", x.Grad(), 12)
	})
}

func TestAFailedBackwardMarksTheGradients(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, p := tt.Leaf(s, 1), tt.Param(t, tt.Vector(s, 2))
		loss := failing(x).Mul(x).Mul(s.Use(p))
		tt.Must(t, x.Backward())
		tt.Refused(t, s, tensor.ErrIndex, func() { raise(loss.Backward()) })
		tt.Refused(t, s, tensor.ErrFailedBackward, func() { x.Grad() })
		tt.Refused(t, s, tensor.ErrFailedBackward, func() { s.Update(p, func(*tensor.Tensor) { t.Error("it was updated") }) })
		x.ZeroGrad()
		p.ZeroGrad()
		tt.Equal(t, "the gradient", x.Grad(), nil)
		tt.Must(t, p.Err())

		alone := failing(x)
		tt.Refused(t, s, tensor.ErrIndex, func() { raise(alone.Backward()) })
		tt.Refused(t, s, tensor.ErrFreed, func() { raise(alone.Backward()) })
	})
}

func TestASeedMayBeAGradientThatTheBackwardAddsTo(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		a, b := tt.Param(t, tt.Vector(s, 0)), tt.Leaf(s, 0)
		tt.Must(t, s.Use(a).Add(b).Backward())
		tt.Must(t, b.Clone().Add(s.Use(a)).Backward(tensor.Seed(a.Grad(s))))
		tt.Must(t, s.Use(a).Clone().Add(b).Backward(tensor.Seed(b.Grad())))
		tt.Near(t, "the Param's gradient", a.Grad(s), 4)
		tt.Near(t, "the leaf's", b.Grad(), 4)
	})
}

func TestGradientsShareNoMemory(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		a, b, seed := tt.Leaf(s, 0, 0), tt.Leaf(s, 0, 0), tt.Vector(s, 1, 2)
		tt.Must(t, a.Add(b).Backward(tensor.Seed(seed)))
		a.Grad().ZeroInPlace()
		b.Grad().NegInPlace()
		tt.Near(t, "the other gradient", b.Grad(), -1, -2)
		tt.Near(t, "the seed", seed, 1, 2)
	})
}

func TestOnGradUpdatesEachParamAsSoonAsItCan(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		first, last := tt.Param(t, tt.Vector(s, 2)), tt.Param(t, tt.Vector(s, 3))
		var order []*tensor.Param
		step := tensor.OnGrad(func(p *tensor.Param) {
			if order = append(order, p); p == last {
				tt.Equal(t, "the gradient that is still to come", first.Grad(s), nil)
			}
			s.Update(p, func(w *tensor.Tensor) { w.SubInPlace(p.Grad(s)) })
			p.ZeroGrad()
		})
		tt.Must(t, s.Use(first).Square().Mul(s.Use(last)).Mul(s.Use(last)).Backward(step))
		tt.Equal(t, "whether each came once, the last first", slices.Equal(order, []*tensor.Param{last, first}), true)
		tt.Near(t, "the first", first.Value(s), 2-36)
		tt.Near(t, "the last", last.Value(s), 3-24)
		tt.Equal(t, "the count of copies", s.Stats().Copies, 0)

		tt.Refused(t, s, tensor.ErrIndex, func() { raise(failing(s.Use(first)).Mul(s.Use(last)).Backward(step)) })
		for _, p := range order[:2] {
			p.ZeroGrad()
			tt.Refused(t, s, tensor.ErrInvalid, func() { s.Use(p) })
			tt.Refused(t, s, tensor.ErrInvalid, func() { p.Value(s) })
			s.Restore(p, func(w *tensor.Tensor) { w.FillInPlace(7) })
			tt.Near(t, "a restored Param", s.Use(p), 7)
		}
	})
}

func TestAnomalyNamesTheOpAndItsForwardCall(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 0, 1)
		divideByZero := func(_ *tensor.Context, g *tensor.Tensor) *tensor.Tensor { return g.DivScalar(0) }
		for _, c := range []struct {
			op       string
			backward bool
			program  func()
		}{
			{"Log", false, func() { x.Log() }},
			{"SqrtInPlace", false, func() { x.Neg().SqrtInPlace() }},
			{"store_at", false, func() { tensor.Launch(storeAt, tt.Vector(s, 0, math.NaN()), tensor.FromSlice(s, []int{0})) }},
			{"Sqrt", true, func() { raise(x.Sqrt().Exp().Sum().Backward()) }},
			{"custom", true, func() { raise(withBackward(x, divideByZero).Sum().Backward()) }},
		} {
			err := s.Do(func() error { c.program(); return nil })
			e, ok := errors.AsType[*tensor.AnomalyError](err)
			if !ok || e.Op != c.op || e.Backward != c.backward || !strings.Contains(e.Stack, lineOf(c.program).String()) {
				t.Errorf("%s: got %v", c.op, err)
			}
		}
		h := tensor.Full(s, dtype.Float64, math.NaN(), 2, 2) // what is never computed with is no anomaly
		tt.Must(t, s.Checkpoint(func() *tensor.Tensor { return h.Select(0, 0).CopyFrom(x).Exp() }).Sum().Backward())
		tt.Near(t, "the gradient of a sound program", x.Grad(), 1, math.E)
	}, tensor.DetectAnomaly())
}

// Under ComputeDType the gradient of a Param waits in a type that its uses do not have.
func TestAnOpAddsToAWaitingGradientOfAnotherWidth(t *testing.T) {
	floats := []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16}
	ids := func(x ten) ten { return tensor.FromSlice(x.Scope(), []int{1, 0, 1, 1}) }
	for name, op := range map[string]func(x ten) ten{
		"RMSNorm":   func(x ten) ten { return x.RMSNorm(nil, 1e-5) },
		"LayerNorm": func(x ten) ten { return x.LayerNorm(x.Select(0, 0), x.Select(0, 1), 1e-5) },
		"a part":    func(x ten) ten { return x.Narrow(0, 1, 2).RMSNorm(x.Select(0, 0), 1e-5) },
		"MatMul":    func(x ten) ten { return x.MatMul(x) },
		"Linear":    func(x ten) ten { return x.Linear(x, x.Select(0, 0)) },
		"Embedding": func(x ten) ten { return tensor.Embedding(x, ids(x)) },
		"Gather":    func(x ten) ten { return x.IndexSelect(1, ids(x)) },
		"SwiGLU":    func(x ten) ten { return tensor.SwiGLU(x.Narrow(1, 0, 2), x.Narrow(1, 2, 2)) },
		"RoPE":      func(x ten) ten { return x.RoPE(x.Detach().Narrow(1, 0, 2), x.Detach().Narrow(1, 2, 2)) },
		"the loss":  func(x ten) ten { return tensor.LinearCrossEntropy(x, x, nil, ids(x)) },
	} {
		t.Run(name, func(t *testing.T) {
			tt.Devices(t, func(t *testing.T, d tensor.Device) {
				gradient := func(own, compute dtype.DType) (values []float64) {
					tt.Run(t, d, func(s *tensor.Scope) {
						p := tensor.NewParam(tt.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.BFloat16, 4, 4).To(own))
						defer p.Release()
						for range 2 { // the second time, the Param has a gradient too
							x := s.Use(p)
							tt.Must(t, weighted(op(x)).Add(x.Tanh().Add(x.Sin()).Sum()).Backward())
						}
						values = tensor.ToSlice[float64](p.Grad(s).To(dtype.Float64))
					}, tensor.ComputeDType(compute))
					return values
				}
				want := gradient(dtype.Float64, dtype.Float64)
				for _, own := range floats {
					for _, compute := range floats {
						tolerance := 4 * max(tt.Tolerance(compute), tt.Tolerance(dtype.Float32))
						got := gradient(own, compute)
						if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance*(1+math.Abs(b)) }) {
							t.Errorf("a %s Param used as %s:\n got %.4g\nwant %.4g", own, compute, got, want)
						}
					}
				}
			})
		})
	}
}
