package tensor_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestGradCopiesAnAnswerOnlyIfSomethingElseSeesIt(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const n = 1024
		x, y := tensor.Ones(s, dtype.Float32, n).RequireGrad(), tensor.Ones(s, dtype.Float32, n).RequireGrad()
		product, sum, seed := x.Mul(y), x.Add(y), tensor.Ones(s, dtype.Float32, n)
		s.ResetPeak()
		before := s.Stats().InUseBytes
		_, err := tensor.Grad(product, []*tensor.Tensor{x, y}, tensor.Seed(seed))
		tensortest.Must(t, err)
		if grown := s.Stats().PeakBytes - before; grown != 2*4*n {
			t.Errorf("two gradients of %d bytes took %d", 4*n, grown)
		}

		// Add passes one gradient to both of its inputs.
		grads, err := tensor.Grad(sum.MulScalar(2), []*tensor.Tensor{x, x, y, sum}, tensor.Seed(seed))
		tensortest.Must(t, err)
		for i, g := range grads {
			if total := tensor.Item[float32](g.Sum()); total != 2*n || g.Version() != 0 {
				t.Errorf("gradient %d sums to %v, at version %d", i, total, g.Version())
			}
			g.ZeroInPlace() // which no later one may see
		}
	})
}

func gradOf(t *testing.T, output *tensor.Tensor, inputs ...*tensor.Tensor) []*tensor.Tensor {
	t.Helper()
	grads, err := tensor.Grad(output, inputs, tensor.CreateGraph())
	tensortest.Must(t, err)
	return grads
}

func TestGradOfAViewCountsTheReadsSinceEachElementWasWritten(t *testing.T) {
	triple := tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{c.Modify(in[0]).MulScalarInPlace(3)}
		},
		Backward: func(_ *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{grad[0].MulScalar(3)}
		},
	}
	for name, write := range map[string]func(part *tensor.Tensor){
		"a pointwise op": func(part *tensor.Tensor) { part.ReLUInPlace() },
		"a fill":         func(part *tensor.Tensor) { part.ZeroInPlace() },
		"a scan":         func(part *tensor.Tensor) { part.CumSumInPlace(0) },
		"a Function":     func(part *tensor.Tensor) { triple.Apply(part) },
		"a rotation": func(part *tensor.Tensor) {
			part.RoPEInPlace(tensortest.Vector(part.Scope(), 0), tensortest.Vector(part.Scope(), 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				h := tensortest.Leaf(s, 1, 2, 3, 4).Clone()
				kept, across, written := h.Slice(0, 0, 2), h.Slice(0, 1, 3), h.Slice(0, 2, 4)
				before := h.Square().Sum()
				write(written)
				both := before.Add(h.Sum().MulScalar(10))

				g := gradOf(t, both, kept, across, written, h)
				tensortest.Near(t, "the part that was kept", g[0], 12, 14)
				tensortest.Near(t, "a view across both", g[1], 14, 10)
				tensortest.Near(t, "the part that was written", g[2], 10, 10)
				tensortest.Near(t, "the whole", g[3], 12, 14, 10, 10)

				g = gradOf(t, before, kept, across, written)
				tensortest.Near(t, "the kept part, for an output from before", g[0], 2, 4)
				tensortest.Near(t, "the view across both", g[1], 4, 0)
				tensortest.Equal(t, "the written part", g[2], nil)
				tensortest.Near(t, "the second derivative", gradOf(t, g[1].Sum(), h)[0], 0, 2, 0, 0)
			})
		})
	}
}

func TestGradOfAViewCountsWhatItsWriterSavedOfIt(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensortest.Leaf(s, 0, 0)
		y := x.Clone().Slice(0, 0, 1).ExpInPlace()
		slope := gradOf(t, y.MulScalar(3), x)[0] // 3y
		tensortest.Near(t, "the gradient of the slope", gradOf(t, slope.Sum(), y)[0], 3)
	})
}

func TestGradOfAViewSurvivesAFailedWriteBesideIt(t *testing.T) {
	broken := tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{c.Modify(in[0]).ZeroInPlace().Select(0, 9)}
		},
		Backward: func(_ *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor { return grad },
	}
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensortest.Leaf(s, 1, 2)
		halves := x.Clone().Chunk(0, 2)
		loss := halves[0].Square()
		tensortest.Refused(t, s, tensor.ErrIndex, func() { broken.Apply(halves[1]) })
		tensortest.Near(t, "the gradient", gradOf(t, loss, halves[0])[0], 2)
		if _, err := tensor.Grad(halves[1], []*tensor.Tensor{x}); !errors.Is(err, tensor.ErrNoGradient) {
			t.Errorf("a backward through the failed write gave %v", err)
		}
	})
}

func TestGradOfAViewGoesNoFurtherBackThanItsLastWrites(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		h := tensortest.Leaf(s, 0, 0, 0).Clone()
		h.Slice(0, 0, 2).ExpInPlace()
		h.Select(0, 2).ExpInPlace()
		tensortest.Must(t, h.Sum().Backward()) // which frees what those saved
		h.Select(0, 0).FillInPlace(2)
		h.Select(0, 1).FillInPlace(3)
		tensortest.Near(t, "the gradient", gradOf(t, h.Square().Sum(), h.Slice(0, 0, 2))[0], 4, 6)
	})
}

func TestGradOfEveryStateOfARecurrenceTakesLinearMemory(t *testing.T) {
	const steps = 200
	for _, d := range []dtype.DType{dtype.Float64, dtype.BFloat16} {
		tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			h := tensor.Zeros(s, d, 16, steps)
			states := h.Unbind(1)
			states[0].CopyFrom(tensor.Ones(s, d).RequireGrad())
			for i := 1; i < steps; i++ {
				states[i].CopyFrom(states[i-1])
			}
			s.ResetPeak()
			before := s.Stats().InUseBytes
			for i, g := range gradOf(t, h.Sum(), states...) {
				tensortest.Equal(t, "the dtype", g.DType(), d)
				tensortest.Near(t, "the gradient of a state", g.Select(0, 5), float64(steps-i))
			}
			tensortest.Equal(t, "whether a few buffers served", s.Stats().PeakBytes-before < 4*8*int64(h.Numel()), true)
		})
	}
}

func TestGradOfThePartsOfAJointBufferCountsAnOpThatReadsItWhole(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		r := rand.New(rand.NewPCG(1, 2))
		parts := tensortest.Normal(s, r, dtype.Float32, 1, 3, 4, 8).RequireGrad().Clone().Chunk(1, 3)
		angle := tensortest.Normal(s, r, dtype.Float32, 4, 4)
		parts[0].RoPEInPlace(angle.Cos(), angle.Sin())
		parts[1].TanhInPlace()
		apart := applyToAll(parts, ten.Clone)
		got := gradOf(t, weighted(tensor.Attention(parts[0], parts[1], parts[2])), parts...)
		for i, want := range gradOf(t, weighted(tensor.Attention(apart[0], apart[1], apart[2])), apart...) {
			tensortest.Same(t, "the gradient of a part", got[i], want, tensortest.Tolerance(dtype.Float32))
		}
	})
}

func TestGradRefusesAStateThatWasReadAsAConstant(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		w, h := tensortest.Leaf(s, 2), tensor.Ones(s, dtype.Float64, 4, 1)
		states := h.Unbind(0)
		states[3].Mul(w) // which the loss does not depend on
		for i := 1; i < 3; i++ {
			states[i].CopyFrom(states[i-1].Mul(w))
		}
		loss := h.Sum().Add(tensor.Ones(s, dtype.Float64, 4, 1).Mul(w).Sum())
		for _, input := range []*tensor.Tensor{states[0], h} {
			if _, err := tensor.Grad(loss, []*tensor.Tensor{w, input}); !errors.Is(err, tensor.ErrNoGradient) {
				t.Errorf("got %v", err)
			}
		}
		tensortest.Near(t, "the other states", gradOf(t, loss, h.Slice(0, 1, 4))[0], 3, 1, 1)
		states[0].FillInPlace(5)
		tensortest.Near(t, "a state that was written since", gradOf(t, loss.Add(states[0].Square()), states[0])[0], 10)
	})
}
