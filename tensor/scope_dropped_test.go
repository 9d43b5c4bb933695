package tensor_test

import (
	"errors"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// collections counts the collections that body asks for, and allows no others.
func collections(body func()) int {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	body()
	runtime.ReadMemStats(&after)
	return int(after.NumForcedGC - before.NumForcedGC)
}

func mebibytes(s *tensor.Scope, n int) *tensor.Param {
	return tensor.NewParam(tensor.Empty(s, dtype.Float32, n<<18).Donate())
}

// Deferral is off, since its own collections are rationed by the clock, and cannot be counted.
func TestDroppedParamsDoNotPileUp(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		tensortest.Must(t, tensor.Run(d, func(s *tensor.Scope) error {
			drop := func() {
				for range 200 {
					mebibytes(s, 4)
				}
			}
			if n := collections(drop); s.Stats().PeakBytes > 200<<20 || n > 30 {
				t.Errorf("%d collections, and a peak of %d MiB", n, s.Stats().PeakBytes>>20)
			}
			heap := make([]*int, 256<<20/8)
			if n := collections(drop); n > 4 {
				t.Errorf("%d collections beside a large Go heap", n)
			}
			runtime.KeepAlive(heap)
			return nil
		}, tensor.Defer(false)))
	})
}

func TestDroppedParamsMakeRoom(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		tensortest.Must(t, tensor.Run(d, func(s *tensor.Scope) error {
			kept := tensortest.Param(t, tensor.Scalar(s, 7.0))
			collections(func() {
				for range 10 {
					tensortest.Must(t, s.Do(func() error {
						p := mebibytes(s, 1)
						return s.Use(p).Sum().Backward(tensor.OnGrad(func(*tensor.Param) { p.Numel() }))
					}))
					tensor.Empty(s, dtype.Uint8, 3<<20).Release()
				}
			})
			tensortest.Values(t, "a reachable Param", kept.Value(s), []float64{7}, 0)
			hopeless := func() {
				err := s.Do(func() error { tensor.Empty(s, dtype.Uint8, 5<<20); return nil })
				if _, ok := errors.AsType[*tensor.MemoryError](err); !ok {
					t.Errorf("got %v", err)
				}
			}
			if n := collections(hopeless); n != 0 {
				t.Errorf("%d collections for a request over the limit", n)
			}
			return nil
		}, tensor.MemoryLimit(4<<20)))
	})
}
