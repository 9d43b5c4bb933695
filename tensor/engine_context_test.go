package tensor_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// copyWith is a Function that copies and saves its input, and whose Backward runs body and returns no gradient.
func copyWith(body func(c *tensor.Context, g *tensor.Tensor)) tensor.Function {
	return tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return []*tensor.Tensor{in[0].Clone()}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			body(c, grad[0])
			return []*tensor.Tensor{nil}
		},
	}
}

// refusedHere checks that misuse fails with the given kind of error, at a line of the tests, and says so.
func refusedHere(t *testing.T, s *tensor.Scope, kind error, says string, misuse func()) {
	t.Helper()
	err := tt.Refused(t, s, kind, misuse)
	if e, ok := errors.AsType[*tensor.Error](err); !ok || e.At != lineOf(misuse) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error at %s that says %q", err, lineOf(misuse), says)
	}
}

func TestAKernelMayOnlyAddToAGradient(t *testing.T) {
	type body = func(sum kernel.Tensor, g kernel.Value, i kernel.Range, other kernel.Tensor)
	type (
		T = kernel.Tensor
		V = kernel.Value
		R = kernel.Range
	)
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		gradient := func(define body) (*tensor.Tensor, error) {
			k := kernel.New("term", func(k *kernel.Builder) {
				sum, g, other := k.Tensor("sum", "n"), k.Tensor("g", "n"), k.Tensor("other", "n")
				k.Tiles("n", func(i R) { define(sum, g.Load(i), i, other) })
			})
			x := tt.Leaf(s, 1, 2)
			y := copyWith(func(c *tensor.Context, g *tensor.Tensor) { c.AddKernel(0, k, g, tensor.ZerosLike(g)) }).Apply(x)
			if err := y.Add(x.Square()).Sum().Backward(); err != nil {
				return nil, err
			}
			return x.Grad(), nil
		}
		for name, define := range map[string]body{
			"an atomic add":    func(sum T, g V, i R, _ T) { sum.AtomicAdd(g, i) },
			"the load first":   func(sum T, g V, i R, _ T) { sum.Store(sum.Load(i).Add(g), i) },
			"the term first":   func(sum T, g V, i R, _ T) { sum.Store(g.Add(sum.Load(i)), i) },
			"one mask on both": func(sum T, g V, i R, _ T) { m := sum.Masked(g.GtScalar(0)); m.Store(m.Load(i).Add(g), i) },
		} {
			grad, err := gradient(define)
			tt.Must(t, err)
			tt.Near(t, name, grad, 3, 5)
		}
		for name, define := range map[string]body{
			"a store":         func(sum T, g V, i R, _ T) { sum.Store(g, i) },
			"a product":       func(sum T, g V, i R, _ T) { sum.Store(sum.Load(i).Mul(g), i) },
			"a doubling":      func(sum T, _ V, i R, _ T) { sum.Store(sum.Load(i).Add(sum.Load(i)), i) },
			"a sum as a term": func(sum T, g V, i R, _ T) { sum.Store(sum.Load(i).Add(sum.Load(i).Add(g)), i) },
			"an atomic copy":  func(sum T, _ V, i R, _ T) { sum.AtomicAdd(sum.Load(i), i) },
			"another element": func(sum T, g V, i R, _ T) { sum.Store(sum.Load(i.Iota().MulScalar(0)).Add(g), i) },
			"a masked load":   func(sum T, g V, i R, _ T) { sum.Store(sum.Masked(g.LtScalar(0)).Load(i).Add(g), i) },
			"a leaked load":   func(sum T, _ V, i R, other T) { other.Store(sum.Load(i), i) },
			"a leaked sum":    func(sum T, g V, i R, other T) { other.Store(sum.Load(i).Add(g), i) },
		} {
			if _, err := gradient(define); !errors.Is(err, tensor.ErrKernel) || !strings.Contains(err.Error(), "otherwise at engine_context_test.go") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestManyTermsOfAHalfTypeDoNotStall(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.BFloat16, 1, 1).RequireGrad()
		tt.Must(t, copyWith(func(c *tensor.Context, g *tensor.Tensor) {
			for range 512 {
				c.AddProduct(0, g, g)
			}
		}).Apply(x).Backward())
		tt.Near(t, "the gradient", x.Grad(), 512)
	})
}

func TestAFunctionsPowersRefuseMisuse(t *testing.T) {
	type (
		C = tensor.Context
		T = tensor.Tensor
	)
	add := kernel.New("add", func(k *kernel.Builder) {
		sum, g := k.Tensor("sum", "rows", "cols"), k.Tensor("g", "rows", "cols")
		r := k.Grid("rows")
		k.Tiles("cols", func(c kernel.Range) { sum.AtomicAdd(g.Load(r, c), r, c) })
	})
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		plain := tensor.Ones(s, dtype.Float64, 2, 2)
		x := plain.Clone().RequireGrad()
		backward := func(body func(*C, *T)) { raise(copyWith(body).Apply(x).Sum().Backward()) }
		grad := func(y, x *T, opts ...tensor.BackwardOption) { _, err := tensor.Grad(y, []*T{x}, opts...); raise(err) }
		recorded := func(body func(*C, *T)) {
			f := copyWith(body)
			f.HigherOrder = true
			grad(f.Apply(x).Sum(), x, tensor.CreateGraph())
		}
		type Ts = []*T
		refused := func(kind error, says string, misuse func()) { t.Helper(); refusedHere(t, s, kind, says, misuse) }
		refused(tensor.ErrArgument, "only inside Backward", func() { inForward(x, func(c *C, in *T) { c.AddProduct(0, in, in) }) })
		refused(tensor.ErrArgument, "only inside Backward", func() { inForward(x, func(c *C, _ *T) { c.GradWaiting(0) }) })
		refused(tensor.ErrArgument, "only inside Forward", func() { backward(func(c *C, g *T) { c.Recomputable(g.Clone) }) })
		refused(tensor.ErrArgument, "nil", func() { inForward(x, func(c *C, _ *T) { c.Recomputable(nil) }) })
		refused(tensor.ErrArgument, "nil", func() { inForward(x, func(c *C, _ *T) { c.Recomputable(func() *T { return nil }) }) })
		refused(tensor.ErrIndex, "among the 1", func() { backward(func(c *C, g *T) { c.AddProduct(1, g, g) }) })
		refused(tensor.ErrShape, "[2 2]", func() { backward(func(c *C, g *T) { c.AddProduct(0, g.Narrow(0, 0, 1), g) }) })
		refused(tensor.ErrScope, "captured", func() { backward(func(c *C, g *T) { c.AddProduct(0, g, plain) }) })
		refused(tensor.ErrKernel, "takes 2", func() { backward(func(c *C, _ *T) { c.AddKernel(0, add) }) })
		refused(tensor.ErrShape, "rows", func() { backward(func(c *C, g *T) { c.AddKernel(0, add, g.Narrow(0, 0, 1)) }) })
		refused(tensor.ErrNoGradient, "only once", func() { recorded(func(c *C, g *T) { c.AddKernel(0, add, g) }) })
		refused(tensor.ErrArgument, "twice", func() { backward(func(c *C, g *T) { c.TakeAll(g, g) }) })
		refused(tensor.ErrDonated, "Take", func() { backward(func(c *C, g *T) { c.TakeAll(g, c.Saved(0)); g.Neg() }) })

		refused(tensor.ErrNoGradient, "Function", func() { tensor.MatMulInto(plain.Clone(), x, plain) })
		refused(tensor.ErrNoGradient, "Function", func() { tensor.AddMatMulInto(x.Clone(), plain, plain) })
		refused(tensor.ErrReadOnly, "Take", func() { inForward(x, func(_ *C, in *T) { tensor.MatMulInto(in, in, in) }) })
		refused(tensor.ErrDType, "destination", func() { tensor.MatMulInto(plain.To(dtype.Float32), plain, plain) })
		refused(tensor.ErrDType, "factors", func() { tensor.MatMulInto(plain.Clone(), plain.To(dtype.Float32), plain) })
		refused(tensor.ErrShape, "factors", func() { tensor.MatMulInto(plain.Clone(), plain.Select(0, 0), plain) })

		sum := func(in *T) (y *T) { s.EnableGrad(func() { y = in.Sum() }); return y }
		errOf := func(_ Ts, err error) error { return err }
		outside := "outside the Function"
		refused(tensor.ErrNoGradient, outside, func() { inForward(x.Exp(), func(_ *C, in *T) { raise(errOf(tensor.Grad(in, Ts{in}))) }) })
		refused(tensor.ErrNoGradient, outside, func() { inForward(x, func(_ *C, in *T) { raise(errOf(tensor.Grad(sum(in), Ts{in}))) }) })
		refused(tensor.ErrNoGradient, "only once", func() { recorded(func(_ *C, g *T) { raise(errOf(tensor.Grad(g, Ts{g}))) }) })
		fused := tensor.Fuse(func(in ...*T) (y *T) { s.EnableGrad(func() { y = in[0].Exp() }); return y })
		err := tt.Refused(t, s, tensor.ErrNoGradient, func() { s.NoGrad(func() { fused(x) }) })
		tt.Equal(t, "whether Fuse names the cure", strings.Contains(err.Error(), "EnableGrad"), true)
	})
}

func TestAProductGoesIntoAnyBuffer(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		random := rand.New(rand.NewPCG(1, 2))
		a, b := tt.Normal(s, random, dtype.BFloat16, 2, 3, 5), tt.Normal(s, random, dtype.BFloat16, 2, 5, 4)
		want := a.To(dtype.Float32).MatMul(b.To(dtype.Float32))
		for name, dst := range map[string]*tensor.Tensor{
			"packed":     tensor.Ones(s, dtype.Float32, 2, 3, 4),
			"transposed": tensor.Ones(s, dtype.Float32, 2, 4, 3).T(),
			"strided":    tensor.Ones(s, dtype.Float32, 2, 3, 4, 2).Select(3, 0),
		} {
			tt.Same(t, name, tensor.AddMatMulInto(dst, a, b), want.AddScalar(1), 1e-6)
			tt.Same(t, name, tensor.MatMulInto(dst, a, b), want, 1e-6)
		}
		x, w := tt.Normal(s, random, dtype.Float64, 40, 40), tensor.Ones(s, dtype.Float64, 40, 40).RequireGrad()
		before, loss := x.Clone(), w.Mul(x).Sum()
		tt.Same(t, "a product over its factors", tensor.MatMulInto(x, x.T(), x), before.T().MatMul(before), 1e-12)
		tt.Must(t, loss.Backward())
		tt.Same(t, "what was saved of the destination", w.Grad(), before, 0)
		empty := tensor.Ones(s, dtype.Float64, 1, 0)
		tt.Near(t, "an empty sum", tensor.MatMulInto(tensor.Ones(s, dtype.Float64, 1, 1), empty, empty.T()), 0)
	})
}

func TestUseUncastKeepsTheDTypeAndTheGradient(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tt.Param(t, tensor.FromSlice(s, []float32{257}))
		tt.Must(t, s.UseUncast(p).Square().Add(s.Use(p)).Backward())
		tt.Near(t, "the gradient", p.Grad(s), 515)
	}, tensor.ComputeDType(dtype.BFloat16))
}

func TestRecomputableKeepsStatisticsAndLeavesInputsAlone(t *testing.T) {
	scaled := tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			var size *tensor.Tensor
			y := c.Recomputable(func() *tensor.Tensor {
				size = tensor.OnesLike(in[0]).Sum()
				return in[0].View(-1).Mul(size)
			})
			c.Save(size)
			return []*tensor.Tensor{y}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{grad[0].Mul(c.Saved(0))}
		},
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 1, 1)
		tt.Must(t, s.Nest(func() *tensor.Tensor { return scaled.Apply(x.RMSNorm(nil, 0)).Square().Sum() }).Backward())
		tt.Equal(t, "the bytes recomputed, of the two results", s.Stats().RecomputedBytes, 2*16)
	})
}

func TestTakeAllHandsAJointBufferOnWithNoCopy(t *testing.T) {
	product := tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in...)
			return []*tensor.Tensor{in[0].Mul(in[1]).Sum()}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			own := c.TakeAll(c.Saved(0), c.Saved(1))
			first := own[0].Mul(grad[0])
			return []*tensor.Tensor{own[0].CopyFrom(own[1]).MulInPlace(grad[0]), own[1].CopyFrom(first)}
		},
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const bytes = 8 << 10
		x := tensor.Ones(s, dtype.Float64, bytes/16, 2).RequireGrad()
		loss := s.Nest(func() *tensor.Tensor { return product.Apply(x.Clone().Unbind(1)...) })
		s.ResetPeak()
		before := s.Stats().InUseBytes
		tt.Must(t, loss.Backward())
		if stats := s.Stats(); stats.TakeCopiedBytes != 0 || stats.PeakBytes-before >= bytes {
			t.Errorf("from %d bytes, the backward came to %+v", before, stats)
		}
		tt.Same(t, "the gradient", x.Grad(), x, 0)
	})
}

func TestAnInnerGradLeavesTheCallersTensorsAlone(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, w := tt.Vector(s, 3), tt.Leaf(s, 2)
		y := w.Exp()
		tensor.Function{
			Forward: func(_ *tensor.Context, in []*tensor.Tensor) (grads []*tensor.Tensor) {
				s.EnableGrad(func() {
					var err error
					grads, err = tensor.Grad(in[0].RequireGrad().Mul(in[1]), in[:1])
					tt.Must(t, err)
					tt.Same(t, "the inner gradient", grads[0], in[1], 0)
				})
				return grads
			},
			Backward: func(*tensor.Context, []*tensor.Tensor) []*tensor.Tensor { return nil },
		}.Apply(x, y)
		tt.Equal(t, "whether the input became a leaf", x.RequiresGrad(), false)
		tt.Must(t, y.Backward())
		tt.Same(t, "the outer gradient", w.Grad(), y, 0)
	})
}
