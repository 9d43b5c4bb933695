package irtest

import (
	"strings"
	"testing"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
)

// host is a device that interprets its launches, and then calls spoil.
type host struct {
	device.Device
	device.Queue
	buffers map[device.Ptr][]byte
	spoil   func(*device.Launch, error) error
}

func newHost(spoil func(*device.Launch, error) error) *host {
	return &host{buffers: map[device.Ptr][]byte{}, spoil: spoil}
}

func (h *host) Alloc(bytes int) (device.Ptr, error) {
	buffer := make([]byte, bytes)
	h.buffers[address(buffer)] = buffer
	return address(buffer), nil
}

func (h *host) Free(p device.Ptr, _ int)                    { delete(h.buffers, p) }
func (h *host) Open(device.Allocator) (device.Queue, error) { return h, nil }
func (h *host) Launch(l *device.Launch) error               { return h.spoil(l, interp.Run(l)) }
func (h *host) Sync() error                                 { return nil }
func (h *host) Close()                                      {}

func (h *host) Upload(dst device.Ptr, src []byte) error {
	copy(h.buffers[dst], src)
	return nil
}

func (h *host) Download(dst []byte, src device.Ptr) error {
	copy(dst, h.buffers[src])
	return nil
}

func TestCasesAreFreeOfRaces(t *testing.T) {
	Run(t, newHost(func(_ *device.Launch, err error) error { return err }), 60)
}

func TestRandomCoversEveryOp(t *testing.T) {
	seen := map[ir.Op]bool{}
	for seed := range uint64(300) {
		for _, in := range Random(seed).Launch.Program.Instrs {
			seen[in.Op] = true
		}
	}
	for seed := range uint64(40) {
		for _, in := range RandomTiled(seed).Launch.Program.Instrs {
			seen[in.Op] = true
		}
	}
	for op := range ir.OpDot + 1 {
		if !seen[op] {
			t.Errorf("no kernel uses %s", op)
		}
	}
}

func TestCheckCatchesWrongDevices(t *testing.T) {
	poke := func(position func(*device.View) int) func(*device.Launch, error) error {
		return func(l *device.Launch, err error) error {
			view := &l.Args[len(l.Args)-1]
			interp.Encode(view.Base+device.Ptr(position(view)*view.DType.Size()), view.DType, ir.Number{Float: 77, Int: 77})
			return err
		}
	}
	for want, spoil := range map[string]func(*device.Launch, error) error{
		"element 0":     poke(func(v *device.View) int { return v.Offset }),
		"has changed":   poke(func(v *device.View) int { return v.Offset + v.Span() }),
		"want one of 0": func(*device.Launch, error) error { return &device.Fault{} },
	} {
		if err := Edges()[0].Check(newHost(spoil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
