package optim_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// Each write needs a copy, for a graph or for another scope, and the room grows until all fit.
func TestWantOfMemoryChangesNothing(t *testing.T) {
	const n, limit = 1000, 200_000
	for _, clipping := range []bool{false, true} {
		for _, otherScope := range []bool{false, true} {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				var params []*tensor.Param
				for range 3 {
					params = append(params, param(t, s, slices.Repeat([]float64{1}, n)...))
					setGrad(s, params[len(params)-1], 1)
				}
				opt := released(t, optim.SGD(params, 0.25, optim.Momentum(0.5)))
				read, want, write := (*tensor.Param).Value, 0.75, func() error { return opt.Step(s) }
				if clipping {
					read, want = (*tensor.Param).Grad, 1/math.Sqrt(3*n)
					write = func() error { optim.ClipGradNorm(s, params, 1); return s.Sync() }
				}
				tensortest.Must(t, tensor.Run(s.Device(), func(reader *tensor.Scope) error {
					if !otherScope {
						reader = s
					}
					for _, p := range params {
						read(p, reader).Mul(tensor.Scalar(reader, 1.0).RequireGrad())
					}
					for room := 0; ; room += 1000 {
						err := s.Do(func() error {
							tensor.Empty(s, dtype.Uint8, limit-int(s.Stats().InUseBytes)-room)
							return write()
						})
						if _, full := errors.AsType[*tensor.MemoryError](err); !full {
							return err
						}
						for _, p := range params {
							if got := tensor.ToSlice[float64](read(p, s))[0]; got != 1 || p.Err() != nil {
								t.Fatalf("with %d bytes of room, the failure left %v, %v", room, got, p.Err())
							}
						}
					}
				}))
				for _, p := range params {
					tensortest.Values(t, "the result", read(p, s), slices.Repeat([]float64{want}, n), 1e-8)
				}
			}, tensor.MemoryLimit(limit))
		}
	}
}

func TestStepThatFailsHalfWayMarksAll(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		params := []*tensor.Param{param(t, s, 1), param(t, s, 1), param(t, s, 1)}
		for i, g := range []float64{1, 1e300, 1} {
			setGrad(s, params[i], g)
		}
		if _, ok := errors.AsType[*tensor.AnomalyError](optim.SGD(params, 1e300).Step(s)); !ok {
			t.Fatal("the second update did not fail")
		}
		for i, p := range params {
			if !errors.Is(p.Err(), tensor.ErrInvalid) {
				t.Errorf("Param %d has the error %v", i, p.Err())
			}
		}
	}, tensor.DetectAnomaly())
}

func TestHookAfterEarlierPartsEqualsStep(t *testing.T) {
	// Each step has parts, and each part the Params that it reaches. The last Param is not the optimizer's.
	steps := [][][]int{{{0}, {1}}, {{0, 1}, {2}, {1}}, {{1}}, {{2}, {3}}, {{0}, {}}}
	for _, keepHook := range []bool{false, true} {
		tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			train := func(hooked bool) (params []*tensor.Param) {
				for i := range 4 {
					params = append(params, param(t, s, float64(i), -1))
				}
				opt := released(t, optim.AdamW(params[:3], 0.1))
				hook := opt.Hook(s)
				for _, parts := range steps {
					for i, part := range parts {
						loss := tensor.Scalar(s, 1.0).RequireGrad()
						for _, j := range part {
							loss = loss.Add(s.Use(params[j]).Exp().Sum())
						}
						var opts []tensor.BackwardOption
						if hooked && i == len(parts)-1 {
							if !keepHook || len(part) == 0 {
								hook = opt.Hook(s)
							}
							opts = append(opts, tensor.OnGrad(hook))
						}
						tensortest.Must(t, loss.Backward(opts...))
					}
					if !hooked {
						tensortest.Must(t, opt.Step(s))
						opt.ZeroGrad()
					}
				}
				return params
			}
			want := train(false)
			for i, p := range train(true) {
				tensortest.Same(t, "the Param", p.Value(s), want[i].Value(s), 0)
				if has := p.Grad(s) != nil; has != (i == 3) {
					t.Errorf("Param %d has a gradient: %v", i, has)
				}
			}
		})
	}
}

func TestFailedHookMarksTheParamsOfEarlierParts(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		early, late := param(t, s, 1), param(t, s, 1)
		opt := optim.SGD([]*tensor.Param{early, late}, 1)
		tensortest.Must(t, s.Use(early).Backward())
		fail := func(*tensor.Param) { tensor.Empty(s, dtype.Float32, -1) }
		if s.Use(late).Backward(tensor.OnGrad(opt.Hook(s)), tensor.OnGrad(fail)) == nil || !errors.Is(early.Err(), tensor.ErrInvalid) {
			t.Errorf("the Param that missed its update has the error %v", early.Err())
		}
	})
}
