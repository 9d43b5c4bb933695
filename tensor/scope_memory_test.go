package tensor_test

import (
	"errors"
	"testing"

	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// hungryPrograms reach most of the engine's allocations. Each returns a loss of x and w, which are 4×4.
var hungryPrograms = map[string]func(x, w *tensor.Tensor) *tensor.Tensor{
	"writes": func(x, w *tensor.Tensor) *tensor.Tensor {
		h := x.MatMul(w).Tanh()
		h.Select(1, 0).MulInPlace(h.Select(0, 1))
		return h.AddInPlace(h.T()).ExpInPlace().Mean()
	},
	"Functions": func(x, w *tensor.Tensor) *tensor.Tensor {
		h := x.Mul(w)
		scaleInPlace.Apply(h.Select(1, 0), h.Select(0, 1))
		return withBackward(h, func(c *tensor.Context, g *tensor.Tensor) *tensor.Tensor {
			return c.Take(c.Saved(0)).MulInPlace(g)
		}).Mean()
	},
	"checkpoints": func(x, w *tensor.Tensor) *tensor.Tensor {
		for range 2 {
			x = x.Scope().Checkpoint(func() *tensor.Tensor { return x.MatMul(w).Tanh().SinInPlace().Mul(x) })
		}
		return x.Mean()
	},
	"a gradient penalty": func(x, w *tensor.Tensor) *tensor.Tensor {
		grads, err := tensor.Grad(x.MatMul(w).Tanh().Sum(), []*tensor.Tensor{x}, tensor.CreateGraph())
		raise(err)
		return grads[0].Square().Mean()
	},
	"fused ops": func(x, w *tensor.Tensor) *tensor.Tensor {
		h := x.Scope().Nest(func() *tensor.Tensor { return tensor.SwiGLU(x.RMSNorm(nil, 1e-5).Linear(w, nil), x).Linear(w, nil) })
		return tensor.LinearCrossEntropy(h, w, nil, tensor.FromSlice(x.Scope(), []int{0, 1, 2, 3}))
	},
}

func sixteen(s *tensor.Scope) *tensor.Tensor {
	return tt.Vector(s, .1, .2, .3, .4, -.5, .6, .7, .8, .9, -1, .2, .3, .4, .5, -.6, .7).View(4, 4)
}

func isMemoryError(err error) bool {
	_, ok := errors.AsType[*tensor.MemoryError](err)
	return ok
}

// A backward that failed is run again, and must then be right, or else say that the graph was freed.
func TestEveryAllocationMayFailAndNothingLeaks(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		scarce, failAt := tensor.Scarce(d)
		tt.Run(t, scarce, func(s *tensor.Scope) {
			x, p := sixteen(s).RequireGrad(), tt.Param(t, sixteen(s))
			zero := func() { x.ZeroGrad(); p.ZeroGrad() }
			for name, program := range hungryPrograms {
				forward := func() *tensor.Tensor { return program(x, s.Use(p)) }
				tt.Must(t, s.Do(func() error { return forward().Backward() }))
				wantX, wantP := s.Nest(func() *tensor.Tensor { return x.Grad().Clone() }), s.Nest(func() *tensor.Tensor { return p.Grad(s).Clone() })
				zero()
				before := s.Stats().InUseBytes
				for _, opts := range [][]tensor.BackwardOption{nil, {tensor.RetainGraph()}} {
					for n, failed := 1, true; failed; n++ {
						failAt(n)
						err := s.Do(func() error {
							loss := s.Nest(forward)
							err := loss.Backward(opts...)
							if failed = failAt(0); isMemoryError(err) {
								zero()
								err = loss.Backward(opts...)
							}
							if err == nil {
								tt.Same(t, name, x.Grad(), wantX, 1e-12)
								tt.Same(t, name, p.Grad(s), wantP, 1e-12)
							}
							return err
						})
						if !isMemoryError(err) && (opts != nil || !errors.Is(err, tensor.ErrFreed)) {
							tt.Must(t, err)
						}
						zero()
						tt.Equal(t, name+": the bytes in use", s.Stats().InUseBytes, before)
						tt.Equal(t, name+": whether it ended too soon", !failed && n < 8, false)
					}
				}
			}
		})
	})
}

// Each run has just the room that the one before lacked, until the program fits.
func TestEveryMemoryLimitIsKeptAndNothingLeaks(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		for name, program := range hungryPrograms {
			for limit := int64(1); limit > 0; {
				var scope *tensor.Scope
				err := tensor.Run(d, func(s *tensor.Scope) error {
					scope = s
					p := tensor.NewParam(sixteen(s))
					defer p.Release()
					return program(sixteen(s).RequireGrad(), s.Use(p)).Backward()
				}, tensor.MemoryLimit(limit))
				if stats := scope.Stats(); stats.InUseBytes != 0 || stats.PeakBytes > limit {
					t.Fatalf("%s, with a limit of %d: %+v after %v", name, limit, stats, err)
				}
				if e, short := errors.AsType[*tensor.MemoryError](err); short {
					limit = e.InUse + e.Requested
				} else {
					tt.Must(t, err)
					limit = 0
				}
			}
		}
	})
}
