// Package tensortest runs one test against every device, and checks that it leaks nothing.
package tensortest

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// Devices runs test once on the CPU and once on the first GPU, where it skips if there is none.
func Devices(t *testing.T, test func(t *testing.T, d tensor.Device)) {
	t.Helper()
	t.Run("cpu", func(t *testing.T) { test(t, tensor.CPU()) })
	t.Run("cuda", func(t *testing.T) {
		gpu, err := tensor.CUDA(0)
		if err != nil {
			t.Skipf("no GPU: %v", err)
		}
		test(t, gpu)
	})
}

// Scopes runs test in a root scope on each device, as [Run] does.
func Scopes(t *testing.T, test func(t *testing.T, s *tensor.Scope), opts ...tensor.Option) {
	t.Helper()
	Devices(t, func(t *testing.T, d tensor.Device) { Run(t, d, func(s *tensor.Scope) { test(t, s) }, opts...) })
}

// Run runs body in a root scope. The test fails if that returns an error, or if any memory is
// still in use afterwards. Make Params with [Param], or release them.
func Run(t testing.TB, d tensor.Device, body func(s *tensor.Scope), opts ...tensor.Option) {
	t.Helper()
	var scope *tensor.Scope
	t.Cleanup(func() {
		if scope != nil && !t.Failed() && scope.Stats().InUseBytes != 0 {
			t.Errorf("%d bytes are still in use after the scope ended", scope.Stats().InUseBytes)
		}
	})
	Must(t, tensor.Run(d, func(s *tensor.Scope) error {
		scope = s
		body(s)
		return nil
	}, opts...))
}

// Param returns a Param that is released when the test ends.
func Param(t testing.TB, value *tensor.Tensor) *tensor.Param {
	p := tensor.NewParam(value)
	t.Cleanup(p.Release)
	return p
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	testenv.Check(t, err)
}

// Refused checks that misuse fails with an error of the given kind, and returns that.
func Refused(t testing.TB, s *tensor.Scope, kind error, misuse func()) error {
	t.Helper()
	err := s.Do(func() error {
		misuse()
		return nil
	})
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one of kind %q", err, kind)
	}
	return err
}

// Normal returns a tensor of standard normal values, which are the same on every device.
func Normal(s *tensor.Scope, r *rand.Rand, d dtype.DType, shape ...int) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor {
		out := tensor.Empty(s, d, shape...)
		values := make([]float64, out.Numel())
		for i := range values {
			values[i] = r.NormFloat64()
		}
		return out.CopyFrom(tensor.FromSlice(s, values).View(shape...)).Clone()
	})
}

// Tolerance returns the error to allow in a short computation in type d.
func Tolerance(d dtype.DType) float64 {
	return map[dtype.DType]float64{dtype.Float64: 1e-9, dtype.Float32: 1e-4, dtype.BFloat16: 4e-2, dtype.Float16: 5e-3}[d]
}

// Values checks that every element of got is within tolerance·(1 + |want|). NaN matches only NaN.
func Values(t testing.TB, what string, got *tensor.Tensor, want []float64, tolerance float64) {
	t.Helper()
	if got == nil {
		t.Fatalf("%s is nil, want %v", what, want)
	}
	values := tensor.ToSlice[float64](got)
	if len(values) != len(want) {
		t.Fatalf("%s has %d elements, want %d", what, len(values), len(want))
	}
	for i, v := range values {
		same := v == want[i] || math.IsNaN(v) && math.IsNaN(want[i])
		if near := !math.IsInf(want[i], 0) && math.Abs(v-want[i]) <= tolerance*(1+math.Abs(want[i])); !same && !near {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(want), v, want[i])
		}
	}
}

// Same is [Values] against another tensor, whose shape must match too.
func Same(t testing.TB, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if got != nil && !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s has shape %v, want %v", what, got.Shape(), want.Shape())
	}
	Values(t, what, got, tensor.ToSlice[float64](want), tolerance)
}

// Misbehave has s defer work of any size, and cut stretches and evict values at random. No result may change.
func Misbehave(s *tensor.Scope, seed uint64) {
	bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]().Misbehave(s, seed)
}
