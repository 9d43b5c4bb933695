package tensor_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

type frameFunc func(body func() *tensor.Tensor) *tensor.Tensor

// unrulyBlock does all that a block that is run twice would get wrong. It returns the gradients of
// the first and second order, and the state that it changed.
func unrulyBlock(t *testing.T, s *tensor.Scope, frame frameFunc) []*tensor.Tensor {
	r := rand.New(rand.NewPCG(1, 2))
	x, p := tt.Normal(s, r, dtype.Float64, 4, 4).RequireGrad(), tt.Param(t, tt.Normal(s, r, dtype.Float64, 4, 4))
	outside, counter, generator, calls := x.Sin(), tt.Vector(s, 1), tensor.NewGenerator(3), 0
	y := frame(func() *tensor.Tensor {
		calls++
		h := x.MatMul(s.Use(p)).Tanh().Mul(counter.AddScalarInPlace(1)).Dropout(0.25, generator)
		h.Select(0, 1).MulInPlace(h.Select(1, 2))
		outside.MulInPlace(h)
		noise := tensor.Rand(s, generator, dtype.Float64, 4).Add(tt.Normal(s, r, dtype.Float64, 4))
		tensor.Borrow(noise, func(values []float64) { values[0] = r.Float64() })
		return frame(func() *tensor.Tensor { return h.Mul(noise).Sin().Mul(outside) }).Square()
	})
	s.Update(p, func(w *tensor.Tensor) { w.ZeroInPlace() })
	counter.AddScalarInPlace(1)
	first := derivative(y.Add(outside), x)
	tt.Must(t, first.Square().Sum().Backward())
	tt.Equal(t, "the number of calls", calls, 1)
	return []*tensor.Tensor{y, first, x.Grad(), p.Grad(s), outside, counter, tensor.Rand(s, generator, dtype.Float64, 4)}
}

func TestACheckpointGivesWhatThePlainProgramDoes(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		want := unrulyBlock(t, s, s.Nest)
		tt.Equal(t, "the bytes recomputed without one", s.Stats().RecomputedBytes, 0)
		for i, got := range unrulyBlock(t, s, s.Checkpoint) {
			tt.Same(t, "a result", got, want[i], 1e-12)
		}
		tt.Equal(t, "whether any were recomputed with one", s.Stats().RecomputedBytes > 0, true)
	})
}

func TestCheckpointsLowerThePeak(t *testing.T) {
	const blocks, depth, bytes = 8, 8, 1024 * 4
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		buffersAtPeak := func(frame frameFunc) int64 {
			s.ResetPeak()
			tt.Must(t, s.Do(func() error {
				x := tensor.Ones(s, dtype.Float32, 1024).RequireGrad()
				return s.Nest(func() *tensor.Tensor {
					h := x
					for range blocks {
						h = frame(func() *tensor.Tensor {
							y := h
							for range depth {
								y = y.Sin()
							}
							return y
						})
					}
					return h.Sum()
				}).Backward()
			}))
			return s.Stats().PeakBytes / bytes
		}
		tt.Equal(t, "the peak without", buffersAtPeak(s.Nest), 1+blocks*depth)
		tt.Equal(t, "the peak with", buffersAtPeak(s.Checkpoint), blocks+depth)
	})
}

func TestACheckpointUnderStrictRefusesOnlyWhatThePlainProgramDoes(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, shift := tt.Leaf(s, 1), tt.Vector(s, 2)
		y := s.Checkpoint(func() *tensor.Tensor { return x.Add(shift).Square() })
		shift.ZeroInPlace()
		tt.Must(t, y.Backward())
		tt.Near(t, "the gradient", x.Grad(), 6)

		err := s.Checkpoint(func() *tensor.Tensor { return x.Exp().AddScalarInPlace(1).Sum() }).Backward()
		if e, ok := errors.AsType[*tensor.ModifiedError](err); !ok || e.SavedBy != "Exp" {
			t.Errorf("got %v", err)
		}
	}, tensor.Strict())
}
