package flash_test

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cuda/flash"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/internal/testenv"
)

// withFlash is a device with this package's attention in place of its own.
type withFlash struct{ device.Device }

type queue struct {
	device.Queue
	flash flash.Queue
}

func (d withFlash) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	launch := func(launches []*device.Launch) error {
		for _, l := range launches {
			if err := q.Launch(l); err != nil {
				return err
			}
		}
		return nil
	}
	return queue{q, flash.Queue{Launch: launch, Upload: q.Upload, Scratch: scratch, TensorCores: true}}, err
}

func (q queue) Attention(a *device.Attention) error { return q.flash.Forward(a) }

func (q queue) AttentionBackward(a *device.Attention, g *device.AttentionGrads) error {
	return q.flash.Backward(a, g)
}

func TestAttentionKeepsTheContract(t *testing.T) {
	testenv.Unhurried(t)
	devicetest.Attention(t, withFlash{testenv.Must(cpu.Get())})
}

func TestNoPassHasARace(t *testing.T) {
	d := withFlash{&interp.Device{Device: testenv.Must(cpu.Get()), On: true}}
	for _, h := range []devicetest.Heads{
		{DType: dtype.Float32, B: 1, H: 2, G: 1, L: 11, S: 11, D: 3, E: 2, Packed: []int{7, 4}, Window: 4, Dropout: 0.2, Mask: "LS", Bias: "LS"},
		{DType: dtype.Float64, B: 2, H: 2, G: 1, L: 2, S: 3, D: 65, E: 2, KeyLengths: []int{3, 1}, Shift: 800},
	} {
		t.Run(h.String(), func(t *testing.T) { h.Check(t, d) })
	}
}
