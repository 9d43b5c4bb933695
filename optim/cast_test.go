package optim_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

var inBFloat16 = tensor.ComputeDType(dtype.BFloat16)

// mixed is two layers, whose products are large enough to be deferred.
type mixed struct {
	s       *tensor.Scope
	x       *tensor.Tensor
	weights []*tensor.Param
}

func newMixed(t *testing.T, s *tensor.Scope, d dtype.DType) mixed {
	r := rand.New(rand.NewPCG(1, 2))
	weight := func() *tensor.Param { return tensortest.Param(t, tensortest.Normal(s, r, d, 9, 9)) }
	m := mixed{s, tensortest.Normal(s, r, dtype.BFloat16, 1, 9).Repeat(1<<16, 1), []*tensor.Param{weight(), weight()}}
	if s.Device().IsCPU() {
		m.x = m.x.Narrow(0, 0, 1<<13)
	}
	return m
}

func (m mixed) loss() *tensor.Tensor {
	return m.s.Nest(func() *tensor.Tensor {
		return m.x.MatMul(m.s.Use(m.weights[0])).MatMul(m.s.Use(m.weights[1])).Mean()
	})
}

func (m mixed) step(opt *optim.Optimizer, hook bool) error {
	return m.s.Do(func() error {
		if hook {
			return m.loss().Backward(tensor.OnGrad(opt.Hook(m.s)))
		}
		defer opt.ZeroGrad()
		if err := m.loss().Backward(); err != nil {
			return err
		}
		return opt.Step(m.s)
	})
}

// madeByUse checks each weight's copy in the compute dtype, and returns the bytes that it took to use them.
func (m mixed) madeByUse(t *testing.T) int64 {
	before := m.s.Stats().InUseBytes
	tensortest.Must(t, m.s.Do(func() error {
		for _, p := range m.weights {
			tensortest.Same(t, "the copy", m.s.Use(p), p.Value(m.s).To(dtype.BFloat16), 0)
		}
		return nil
	}))
	return m.s.Stats().InUseBytes - before
}

func TestAStepWritesTheCopyInTheComputeDType(t *testing.T) {
	halve := optim.Rule{Apply: func(u optim.Update) { u.Value.MulScalarInPlace(0.5) }}
	own := func(p []*tensor.Param, lr float64, _ ...optim.Option) *optim.Optimizer {
		return optim.New(halve, p, lr)
	}
	for _, c := range []struct {
		name   string
		make   func([]*tensor.Param, float64, ...optim.Option) *optim.Optimizer
		dtype  dtype.DType
		writes bool
	}{
		{"AdamW", optim.AdamW, dtype.Float32, true}, {"AdamW", optim.AdamW, dtype.Float16, true}, {"SGD", optim.SGD, dtype.Float64, true},
		{"AdamW8bit", optim.AdamW8bit, dtype.Float32, false}, {"a rule", own, dtype.Float32, false},
	} {
		for _, hook := range []bool{false, true} {
			t.Run(fmt.Sprint(c.name, " of ", c.dtype, " with a hook ", hook), func(t *testing.T) {
				tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
					m := newMixed(t, s, c.dtype)
					opt := released(t, c.make(m.weights, 0.1))
					for range 3 {
						tensortest.Must(t, m.step(opt, hook))
					}
					tensortest.Equal(t, "the copies were there already", m.madeByUse(t) == 0, c.writes)
				}, inBFloat16)
			})
		}
	}
}

func TestAStepLeavesTheOldCopyToItsReaders(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		m := newMixed(t, s, dtype.Float32)
		old := tensor.ToSlice[float64](m.weights[0].Value(s).To(dtype.BFloat16))
		held := s.Use(m.weights[0])
		x := tensor.Ones(s, dtype.BFloat16, 1, 9).RequireGrad()
		saves := s.Nest(func() *tensor.Tensor { return x.MatMul(s.Use(m.weights[1])).Sum() })
		sums := m.weights[1].Value(s).To(dtype.BFloat16).Sum(1)
		tensortest.Must(t, m.step(released(t, optim.AdamW(m.weights, 1)), false))
		tensortest.Values(t, "an open handle", held, old, 0)
		tensortest.Must(t, saves.Backward())
		tensortest.Same(t, "a gradient from the saved copy", x.Grad().View(9), sums, 0.01)
		m.madeByUse(t)
	}, inBFloat16, tensor.Strict())
}

func TestACopyThatWasWrittenAheadDoesNotRaiseThePeak(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		m := newMixed(t, s, dtype.Float32)
		tensortest.Must(t, m.step(released(t, optim.SGD(m.weights, 0.1)), false))
		before, room := s.Stats().InUseBytes, int(s.Stats().PeakBytes)
		tensortest.Must(t, s.Do(func() error {
			large := tensor.Zeros(s, dtype.Uint8, room)
			if peak := s.Stats().PeakBytes; peak >= before+int64(large.Numel()) {
				t.Errorf("the peak is %d: the copies stayed beside %d bytes, with %d in use", peak, room, before)
			}
			return nil
		}))
		tensortest.Equal(t, "the copies are made again", m.madeByUse(t) > 0, true)
	}, inBFloat16)
}
