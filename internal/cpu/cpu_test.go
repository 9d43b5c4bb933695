package cpu

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
)

func mustGet(t *testing.T) device.Device {
	d, err := Get()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func atEachLevel(t *testing.T, test func(*testing.T, device.Device)) {
	for level := range isa.Each {
		t.Run(level.String(), func(t *testing.T) { test(t, mustGet(t)) })
	}
}

func TestMatMul(t *testing.T) { atEachLevel(t, devicetest.MatMul) }

func TestAttention(t *testing.T) { atEachLevel(t, devicetest.Attention) }

func TestSort(t *testing.T) { devicetest.Sort(t, mustGet(t)) }

func TestBytesSurviveARoundTrip(t *testing.T) {
	d := mustGet(t)
	q := &queue{d}
	for _, size := range []int{1, 1000, 5<<20 + 3} {
		sent, received := make([]byte, size), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it never fails
		p, err := d.Alloc(size)
		if err != nil {
			t.Fatal(err)
		}
		if q.Upload(p, sent) != nil || q.Download(received, p) != nil || !bytes.Equal(sent, received) {
			t.Errorf("%d bytes changed on the way", size)
		}
		d.Free(p, size)
	}
}
