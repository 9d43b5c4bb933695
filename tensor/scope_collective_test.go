package tensor_test

import (
	"sync"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func bridged() bridge.Core[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption] {
	return bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]()
}

// lazyDouble is a transfer of n float32 that does its work only when it is waited for,
// so that any use of its memory which does not wait goes wrong.
type lazyDouble struct {
	n      int
	waited bool
}

func (l *lazyDouble) start(_ device.Device, dst, src device.Ptr) (func(), error) {
	return sync.OnceFunc(func() {
		to := unsafe.Slice((*float32)(dst.Host()), l.n)
		for i, v := range unsafe.Slice((*float32)(src.Host()), l.n) {
			to[i] = 2 * v
		}
		l.waited = true
	}), nil
}

func TestAsyncWorkEndsBeforeItsMemoryIsTouched(t *testing.T) {
	taker := tensor.Function{Name: "taker", Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{c.Take(in[0]).AddScalarInPlace(1)}
	}}
	cases := map[string]struct {
		use   func(dst, src *tensor.Tensor)
		waits bool
	}{
		"compute from it":  {func(dst, _ *tensor.Tensor) { dst.Sum() }, true},
		"download it":      {func(dst, _ *tensor.Tensor) { tensor.ToSlice[float32](dst) }, true},
		"overwrite it":     {func(dst, _ *tensor.Tensor) { dst.Select(0, 1).ZeroInPlace() }, true},
		"borrow it":        {func(dst, _ *tensor.Tensor) { tensor.Borrow(dst, func([]float32) {}) }, true},
		"take it":          {func(dst, _ *tensor.Tensor) { taker.Apply(dst.Donate()) }, true},
		"free it":          {func(dst, _ *tensor.Tensor) { dst.Release() }, true},
		"sync":             {func(dst, _ *tensor.Tensor) { _ = dst.Scope().Sync() }, true},
		"write the source": {func(_, src *tensor.Tensor) { src.ZeroInPlace() }, true},
		"free the source":  {func(_, src *tensor.Tensor) { src.Release() }, true},
		"start again": {func(dst, src *tensor.Tensor) {
			bridged().StartAsync("Again", tensor.EmptyLike(dst), src, new(lazyDouble).start)
		}, true},
		"read the source": {func(_, src *tensor.Tensor) { src.Sum() }, false},
		"view it":         {func(dst, _ *tensor.Tensor) { dst.View(2, 1).Release() }, false},
	}
	for name, c := range cases {
		tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
			dst, src, work := tensor.Zeros(s, dtype.Float32, 2), tensor.FromSlice(s, []float32{1, 2}), &lazyDouble{n: 2}
			bridged().StartAsync("Double", dst, src, work.start)
			if c.use(dst, src); work.waited != c.waits {
				t.Errorf("%s: waited for the request is %v, want %v", name, work.waited, c.waits)
			}
		})
	}
}

func TestAsyncWorkIsAWriteLikeAnyOther(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, c := tensor.FromSlice(s, []float32{1, 1}).RequireGrad(), tensor.FromSlice(s, []float32{3, 4})
		loss := x.Mul(c).Sum()
		bridged().StartAsync("Double", c, c, (&lazyDouble{n: 2}).start)
		if c.Version() != 1 || s.Stats().Copies != 1 {
			t.Errorf("version %d and %d copies, want 1 and 1", c.Version(), s.Stats().Copies)
		}
		tensortest.Must(t, loss.Backward())
		tensortest.Values(t, "the gradient", x.Grad(), []float64{3, 4}, 0)
		tensortest.Values(t, "the destination", c, []float64{6, 8}, 0)

		m := tensor.FromSlice(s, []float32{1, 2, 3, 4})
		bridged().StartAsync("Double", m.Slice(0, 1, 4), m.Slice(0, 0, 3), (&lazyDouble{n: 3}).start)
		tensortest.Values(t, "an overlapping write", m, []float64{1, 2, 4, 6}, 0)
		column := m.View(2, 2).Select(1, 0)
		bridged().StartAsync("Double", column, column, (&lazyDouble{n: 2}).start)
		tensortest.Values(t, "a strided write", m, []float64{2, 2, 8, 6}, 0)

		_ = tensortest.Refused(t, s, tensor.ErrNoGradient, func() { bridged().StartAsync("Double", x, x, nil) })
		_ = tensortest.Refused(t, s, tensor.ErrReadOnly, func() { bridged().StartAsync("Double", c.Detach(), c, nil) })
	})
}

func TestGradientsLiveInTheirBucket(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		const n = 64
		ones := func(shape ...int) *tensor.Param { return tensortest.Param(t, tensor.Ones(s, dtype.Float32, shape...)) }
		weight, scale, unused := ones(n, n), ones(n), ones(3)
		bucket := bridged().NewBucket([]*tensor.Param{scale, weight, unused})
		idle := s.Stats().InUseBytes
		backward := func() {
			tensortest.Must(t, s.Do(func() error {
				return tensor.Ones(s, dtype.Float32, 1, n).Linear(s.Use(weight), nil).Mul(s.Use(scale)).Sum().Backward()
			}))
		}
		double := func() []bool { return bucket.StartAsync(s, "Double", (&lazyDouble{n: bucket.Len()}).start) }
		sumOf := func(p *tensor.Param) *tensor.Tensor { return s.Nest(func() *tensor.Tensor { return p.Grad(s).Sum() }) }
		zero := func() {
			for _, p := range []*tensor.Param{weight, scale, unused} {
				p.ZeroGrad()
			}
		}

		s.ResetPeak()
		backward()
		backward()
		if missing := double(); missing[0] || missing[1] || !missing[2] || !bucket.Reduced() {
			t.Errorf("missing gradients: %v", missing)
		}
		if held := s.Stats().InUseBytes - idle; held != int64(4*bucket.Len()) {
			t.Errorf("the gradients take %d bytes, but the bucket has %d", held, 4*bucket.Len())
		}
		tensortest.Values(t, "the weight's gradient", sumOf(weight), []float64{4 * n * n}, 0)
		tensortest.Values(t, "the unused gradient", sumOf(unused), []float64{0}, 0)

		// A handle to an old gradient keeps its values, whatever the bucket does next.
		for _, p := range []*tensor.Param{weight, scale, unused} {
			s.UpdateGrad(p, func(g *tensor.Tensor) { g.FillInPlace(7) })
			old := p.Grad(s)
			zero()
			backward()
			double()
			tensortest.Values(t, "the old gradient", old.Mean(), []float64{7}, 0)
			tensortest.Values(t, "the weight's gradient", sumOf(weight), []float64{2 * n * n}, 0)
			tensortest.Values(t, "the scale's gradient", sumOf(scale), []float64{2 * n * n}, 0)
			old.Release()
		}

		// So does one that another scope holds.
		tensortest.Run(t, tensor.CPU(), func(other *tensor.Scope) {
			old := scale.Grad(other)
			double()
			tensortest.Values(t, "the other scope's gradient", old.Mean(), []float64{2 * n}, 0)
		})
		tensortest.Values(t, "the scale's gradient", sumOf(scale), []float64{4 * n * n}, 0)
		tensortest.Values(t, "the weight's gradient", sumOf(weight), []float64{4 * n * n}, 0)
		if zero(); bucket.Reduced() {
			t.Error("ZeroGrad left the bucket marked")
		}
	})
}
