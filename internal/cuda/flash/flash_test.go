package flash_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cuda/flash"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

// withFlash is a device with this package's attention in place of its own.
type withFlash struct {
	device.Device
	kernels *flash.Kernels
	host    *host
}

// host is a queue as the package sees it.
type host struct {
	device.Queue
	t       *testing.T
	memory  device.Allocator
	uploads int
}

func newWithFlash(t *testing.T, d device.Device) withFlash {
	h := &host{Queue: testenv.Must(d.Open(d)), t: t, memory: d}
	t.Cleanup(h.Close)
	return withFlash{d, &flash.Kernels{Device: h, TensorCores: true, Multiprocessors: 16}, h}
}

func (h *host) Launch(launches []*device.Launch) error {
	for _, l := range launches {
		if err := h.Queue.Launch(l); err != nil {
			return err
		}
	}
	return nil
}

func (h *host) Upload(dst device.Ptr, src []byte) error {
	h.uploads++
	return h.Queue.Upload(dst, src)
}

func (h *host) Replace(_ device.Ptr, bytes int) (device.Ptr, error) {
	p, err := h.memory.Alloc(bytes)
	h.t.Cleanup(func() { h.memory.Free(p, bytes) })
	return p, err
}

type queue struct {
	device.Queue
	kernels *flash.Kernels
	scratch device.Allocator
}

func (d withFlash) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return queue{q, d.kernels, scratch}, err
}

func (q queue) Attention(a *device.Attention) error { return q.kernels.Forward(a, q.scratch) }

func (q queue) AttentionBackward(a *device.Attention, g *device.AttentionGrads) error {
	return q.kernels.Backward(a, g, q.scratch)
}

func TestAttentionKeepsTheContract(t *testing.T) {
	testenv.Unhurried(t)
	devicetest.Attention(t, newWithFlash(t, testenv.Must(cpu.Get())))
}

func TestNoPassHasARace(t *testing.T) {
	d := newWithFlash(t, &interp.Device{Device: testenv.Must(cpu.Get()), On: true})
	for _, h := range []devicetest.Heads{
		{DType: dtype.Float32, B: 1, H: 2, G: 1, L: 11, S: 11, D: 3, E: 2, Packed: []int{7, 4}, Window: 4, Dropout: 0.2, Mask: "LS", Bias: "LS"},
		{DType: dtype.Float64, B: 2, H: 2, G: 1, L: 2, S: 3, D: 65, E: 2, KeyLengths: []int{3, 1}, Shift: 800},
	} {
		t.Run(h.String(), func(t *testing.T) { h.Check(t, d) })
	}
}

func TestAListIsUploadedOnlyIfItIsNotAmongTheLastFour(t *testing.T) {
	d := newWithFlash(t, testenv.Must(cpu.Get()))
	for i, step := range []struct {
		first, uploads int
		packed, causal bool
	}{{3, 1, true, true}, {3, 1, true, true}, {3, 2, true, false}, {3, 3, false, false}, {4, 4, true, true}, {3, 4, true, true}, {5, 5, true, true}, {3, 6, true, true}} {
		h := devicetest.Heads{DType: dtype.Float32, B: 1, H: 1, G: 1, L: 9, S: 9, D: 2, E: 2, Causal: step.causal, Packed: []int{step.first, 9 - step.first}}
		if !step.packed {
			h.B, h.Packed, h.KeyLengths = 2, nil, []int{step.first, 9} // the same numbers as the ends of those sequences
		}
		if h.Check(t, d); d.host.uploads != step.uploads {
			t.Fatalf("after step %d there were %d uploads, want %d", i, d.host.uploads, step.uploads)
		}
	}
}

// A weight of 0 would not keep a value that is NaN out of the result.
func TestTilesThatAMaskHidesAreSkipped(t *testing.T) {
	d := newWithFlash(t, testenv.Must(cpu.Get()))
	filled := func(element dtype.DType, pattern byte, shape ...int) device.View {
		v := device.View{DType: element, Layout: layout.RowMajor(shape...)}
		data := bytes.Repeat([]byte{pattern}, v.Len()*element.Size())
		v.Base = testenv.Must(d.host.Replace(0, len(data)))
		testenv.Check(t, d.host.Upload(v.Base, data))
		return v
	}
	for _, queries := range []int{1, 20} {
		notANumber := func() device.View { return filled(dtype.Float32, 0xff, 1, 1, queries, 4) }
		a := device.Attention{
			Q: notANumber(), K: notANumber(), V: notANumber(), Out: notANumber(), Scale: 1,
			LogSumExp: filled(dtype.Float32, 0, 1, 1, queries), Mask: filled(dtype.Bool, 0, 1, 1, queries, queries),
		}
		g := device.AttentionGrads{Out: notANumber(), Q: notANumber(), K: notANumber(), V: notANumber()}
		testenv.Check(t, errors.Join(d.kernels.Forward(&a, d), d.kernels.Backward(&a, &g, d)))
		for i, result := range []device.View{a.Out, g.Q, g.K, g.V} {
			data := make([]byte, 4*result.Len())
			if testenv.Check(t, d.host.Download(data, result.Base)); slices.Max(data) != 0 {
				t.Errorf("result %d of %d queries is not all zeros: %x", i, queries, data)
			}
		}
	}
}
