package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
)

// firstGPU skips the test on a machine that has none.
func firstGPU(t *testing.T) *Device {
	t.Helper()
	if _, err := Count(); err != nil {
		t.Skip(err)
	}
	d, err := Open(0)
	succeed(t, err)
	return d.(*Device)
}

// restarted returns d as a new process would find it: with no plans but those on disk.
func restarted(d *Device) *Device { return newDevice(d.name, d.ctx, d.Arena, d.bus) }

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func queueOn(t *testing.T, d *Device) device.Queue {
	t.Helper()
	q, err := d.Open(d)
	succeed(t, err)
	t.Cleanup(q.Close)
	return q
}

func bufferOn(t *testing.T, d *Device, size int) device.Ptr {
	t.Helper()
	p, err := d.Alloc(size)
	succeed(t, err)
	t.Cleanup(func() { d.Free(p, size) })
	return p
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

func TestOpenGivesOneDeviceForEachOrdinal(t *testing.T) {
	d := firstGPU(t)
	if again, err := Open(0); err != nil || again != device.Device(d) || d.Name() != "cuda:0" {
		t.Errorf("opening %s again gave %v and the error %v", d.Name(), again, err)
	}
	count, _ := Count()
	for _, ordinal := range []int{-1, count} {
		if _, err := Open(ordinal); err == nil {
			t.Errorf("GPU %d of %d opened", ordinal, count)
		}
	}
}

func TestSurveyGivesEachPartAVersionOrACure(t *testing.T) {
	seen := map[string]bool{}
	for _, f := range Survey() {
		seen[f.Name] = true
		if (f.Err == nil) == (f.Detail == "") {
			t.Errorf("%+v must have a detail or an error, and not both", f)
		}
	}
	for _, name := range []string{"driver", "NVRTC", "cuBLASLt", "cuDNN"} {
		if !seen[name] {
			t.Errorf("the survey left out %s", name)
		}
	}
}

func TestCopiesSurviveManyGoroutines(t *testing.T) {
	d := firstGPU(t)
	var group sync.WaitGroup
	for i, size := range []int{1, 63, 4097, 1 << 20, segmentBytes + 1, 3 * segmentBytes, (maxSegments + 2) * segmentBytes} {
		q, p := queueOn(t, d), bufferOn(t, d, size)
		group.Go(func() {
			for round := range 3 {
				want, got := noise(byte(3*i+round), size), make([]byte, size)
				if err := errors.Join(q.Upload(p, want), q.Download(got, p)); err != nil || !bytes.Equal(got, want) {
					t.Errorf("%d bytes came back changed, or with the error %v", size, err)
				}
			}
		})
	}
	group.Wait()
}

func TestLibrariesServeManyGoroutines(t *testing.T) {
	d := restarted(firstGPU(t))
	for i := range 12 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			for range 5 {
				devicetest.Product{In: dtype.BFloat16, Out: dtype.BFloat16, Batch: 1, M: 64, N: 64, K: 64 + i%2, Alpha: float64(i+1) / 12, Bias: true}.Check(t, d)
				devicetest.Heads{DType: dtype.Float32, B: 1, H: 2, G: 1, L: 1 + i, S: 40, D: 16, E: 16, Causal: true}.Check(t, d)
			}
		})
	}
}

func TestTimeGrowsWithTheWork(t *testing.T) {
	const size = 1 << 28
	d := firstGPU(t)
	q, p := queueOn(t, d), bufferOn(t, d, size)
	idle := q.Time(func() {})
	busy := q.Time(func() {
		for range 100 {
			succeed(t, d.ctx.Fill(p, 1, size))
		}
	})
	if long, short := busy(), idle(); long <= short {
		t.Errorf("filling 25 GiB took %v, and nothing took %v", long, short)
	}
}

func TestExhaustionIsATypedErrorAndTheDeviceGoesOn(t *testing.T) {
	d := firstGPU(t)
	d.Trim()
	before := d.Usage()
	// The context holds some of the card, so this is refused only once the card is full.
	size := int(d.ctx.Memory - before.InUse)
	var exhausted *device.MemoryError
	if _, err := d.Alloc(size); !errors.As(err, &exhausted) || exhausted.Requested != int64(size) {
		t.Fatalf("got %v, want a MemoryError for %d bytes", err, size)
	}
	if after := d.Usage(); after != before {
		t.Errorf("usage went from %+v to %+v", before, after)
	}
	q, p := queueOn(t, d), bufferOn(t, d, 1<<28)
	want, got := noise(1, 1<<10), make([]byte, 1<<10)
	succeed(t, errors.Join(q.Upload(p, want), q.Download(got, p)))
	if !bytes.Equal(got, want) {
		t.Error("memory is unusable after exhaustion")
	}
}
