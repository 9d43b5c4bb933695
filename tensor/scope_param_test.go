package tensor_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// The trainer adds 1 to each half of a Param in turn, so a reader that sees two values has seen half an update.
func TestReadersNeverSeeHalfAnUpdate(t *testing.T) {
	const readers, steps = 8, 100
	train := func(s *tensor.Scope, p *tensor.Param) error {
		defer p.ZeroGrad()
		if err := s.Use(p).Sum().Backward(); err != nil {
			return err
		}
		grads := p.Grad(s).Chunk(0, 2)
		s.Update(p, func(w *tensor.Tensor) {
			for i, half := range w.Chunk(0, 2) {
				half.AddInPlace(grads[i])
				runtime.Gosched()
			}
		})
		return nil
	}
	read := func(s *tensor.Scope, p *tensor.Param, latest *float64) error {
		w := s.Use(p)
		values := tensor.ToSlice[float64](w)
		runtime.Gosched()
		values = append(values, tensor.ToSlice[float64](w.MulScalar(1))...)
		if slices.Min(values) != slices.Max(values) || values[0] < *latest {
			return fmt.Errorf("read %v after %v", values, *latest)
		}
		*latest = values[0]
		return nil
	}
	for _, compute := range []dtype.DType{dtype.Float32, dtype.BFloat16} {
		tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			p, before := tensor.NewParam(tensor.Zeros(s, dtype.Float32, 64).Donate()), s.Device().Memory().InUseBytes-256
			var done atomic.Bool
			var group sync.WaitGroup
			errs := make([]error, readers)
			for i := range readers {
				group.Go(func() {
					for latest := 0.0; errs[i] == nil && !done.Load(); {
						errs[i] = tensor.Run(s.Device(), func(s *tensor.Scope) error { return read(s, p, &latest) }, tensor.ComputeDType(compute))
					}
				})
			}
			var err error
			for step := 0; step < steps && err == nil; step++ {
				err = s.Do(func() error { return train(s, p) })
			}
			done.Store(true)
			group.Wait()
			tt.Must(t, errors.Join(append(errs, err)...))
			tt.Must(t, s.Do(func() error { return read(s, p, new(float64(steps))) }))
			p.Release()
			tt.Equal(t, "whether the device has all its memory back", s.Device().Memory().InUseBytes <= before, true)
		}, tensor.ComputeDType(compute))
	}
}

func TestAnotherScopeKeepsTheValuesThatItIsReading(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tt.Param(t, tt.Vector(s, 3))
		old := s.Use(p)
		loss := old.Square()
		tt.Run(t, s.Device(), func(trainer *tensor.Scope) {
			trainer.Update(p, func(w *tensor.Tensor) { w.FillInPlace(5) })
			t.Cleanup(p.Release)
		})
		tt.Must(t, loss.Backward())
		tt.Near(t, "the old use", old, 3)
		tt.Near(t, "a new one", s.Use(p), 5)
		tt.Near(t, "the gradient", p.Grad(s), 6)
	}, tensor.Strict())
}

func TestCrossedUpdatesAreRefusedAndDoNotHang(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		params := []*tensor.Param{tt.Param(t, tt.Vector(s, 1)), tt.Param(t, tt.Vector(s, 2))}
		var inside sync.WaitGroup
		inside.Add(2)
		errs := make(chan error)
		for i, p := range params {
			go func() {
				errs <- tensor.Run(s.Device(), func(s *tensor.Scope) error {
					s.Update(p, func(*tensor.Tensor) {
						inside.Done()
						inside.Wait()
						s.Use(params[1-i])
					})
					return nil
				})
			}()
		}
		if a, b := <-errs, <-errs; (a == nil) == (b == nil) || !errors.Is(errors.Join(a, b), tensor.ErrScope) {
			t.Errorf("got %v and %v, want one refusal", a, b)
		}
	})
}

func TestAParamMayBeZeroedOrReleasedInsideItsOwnUpdate(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tensor.NewParam(tt.Vector(s, 1))
		s.UpdateGrad(p, func(g *tensor.Tensor) {
			p.ZeroGrad()
			g.AddScalarInPlace(1)
		})
		tt.Equal(t, "the gradient", p.Grad(s), nil)
		s.Update(p, func(w *tensor.Tensor) {
			p.Release()
			tt.Near(t, "the value", w.AddScalarInPlace(1), 2)
		})
		tt.Refused(t, s, tensor.ErrReleased, func() { s.Use(p) })
	})
}

func TestAnUpdateThatFailsHalfWayMarksTheParam(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tt.Param(t, tt.Vector(s, 1))
		failAfterWriting := func(w *tensor.Tensor) { w.NegInPlace().Select(0, 1) }
		tt.Refused(t, s, tensor.ErrIndex, func() { s.Update(p, func(w *tensor.Tensor) { w.Select(0, 1) }) })
		tt.Must(t, p.Err())
		tt.Refused(t, s, tensor.ErrIndex, func() { s.UpdateGrad(p, failAfterWriting) })
		tt.Refused(t, s, tensor.ErrFailedBackward, func() { raise(p.Err()) })
		p.ZeroGrad()
		tt.Refused(t, s, tensor.ErrIndex, func() { s.Update(p, failAfterWriting) })
		tt.Refused(t, s, tensor.ErrInvalid, func() { s.Use(p) })
	})
}

func TestMixedPrecisionKeepsValuesAndGradientsWide(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p, x := tt.Param(t, tensor.Full(s, dtype.Float32, 1.001, 1, 1)), tensor.Ones(s, dtype.Float32, 1, 1)
		w := s.Use(p)
		tt.Equal(t, "the type of a use", w.DType(), dtype.BFloat16)
		tt.Equal(t, "whether two uses share one copy", w.SharesStorage(s.Use(p)), true)
		total := tensor.ZerosLike(x)
		for range 257 { // which a bfloat16 cannot count to
			total.AddInPlace(x.Linear(w, nil))
		}
		s.Update(p, func(w *tensor.Tensor) { w.AddScalarInPlace(1) })
		tt.Must(t, total.Backward())
		tt.Near(t, "the gradient", p.Grad(s), 257)
		tt.Near(t, "the value", p.Value(s), 2.001)
		tt.Near(t, "a use after the update", s.Use(p), 2)
	}, tensor.ComputeDType(dtype.BFloat16))
}

func TestTheCollectorFreesAForgottenParam(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		tt.Must(t, s.Do(func() error { return s.Use(tensor.NewParam(tensor.Ones(s, dtype.Float32, 8))).Sum().Backward() }))
		for tries := 0; s.Stats().InUseBytes > 0 && tries < 1000; tries++ {
			runtime.GC()
			time.Sleep(time.Millisecond)
		}
		tt.Equal(t, "the bytes in use", s.Stats().InUseBytes, 0)
	}, tensor.ComputeDType(dtype.BFloat16))
}
