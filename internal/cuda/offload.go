package cuda

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Values wait on the host in pages of one size, so that any mix of sizes reuses the same memory.
// Pinning is slow, so pages come in slabs, which stay until the device is trimmed.
const hostPageBytes, slabPages = 1 << 20, 64

// pinnedLink is the part of the driver that offloading needs.
type pinnedLink interface {
	AllocPinned(bytes int) ([]byte, error)
	FreePinned(memory []byte) error
	CopyIn(dst device.Ptr, pinned []byte) error
	CopyOutPinned(pinned []byte, src device.Ptr) error
}

// bus runs the copies to and from the host on a stream of their own, beside the one that computes.
type bus struct {
	compute, side *driver.Context
	pool          hostPool
}

func newBus(compute *driver.Context) (*bus, error) {
	side, err := compute.Fork()
	return &bus{compute: compute, side: side, pool: hostPool{link: side}}, err
}

// hostPool holds pinned memory that only one stream touches. So a freed page may be used again at once.
type hostPool struct {
	link  pinnedLink
	mu    sync.Mutex
	slabs [][]byte
	free  []int // pages, numbered through the slabs; the last is the next to be used
}

// hostPages is the pages of one value.
type hostPages struct {
	pool  *hostPool
	pages []int
	bytes int
}

// offloaded is a value on the host.
type offloaded struct {
	bus   *bus
	pages *hostPages
	end   driver.Event // of its latest copy
}

// Offload queues a copy to pinned memory.
func (q *Queue) Offload(src device.Ptr, bytes int) (_ device.Offloaded, err error) {
	o := &offloaded{bus: q.dev.bus}
	if o.end, err = o.bus.compute.Mark(); err != nil {
		return nil, err
	}
	if err := o.beside(func() (err error) {
		o.pages, err = o.bus.pool.offload(src, bytes)
		return err
	}); err != nil {
		o.Await()
		o.Free()
		return nil, err
	}
	return o, nil
}

// Reload queues the copy back.
func (q *Queue) Reload(dst device.Ptr, from device.Offloaded) error {
	o := from.(*offloaded)
	return o.beside(func() error { return o.pages.reload(dst) })
}

// beside has the copies that queue makes follow all the work so far, and moves o.end behind them.
func (o *offloaded) beside(queue func() error) error {
	if err := errors.Join(o.bus.compute.Record(o.end), o.bus.side.Follow(o.end)); err != nil {
		return err
	}
	return errors.Join(queue(), o.bus.side.Record(o.end))
}

func (o *offloaded) Await() {
	_ = o.bus.compute.Follow(o.end) // fails only on a broken device, which the next work reports
}

func (o *offloaded) Free() {
	if o.bus.compute.DestroyEvent(o.end); o.pages != nil {
		o.pages.free()
	}
}

func (p *hostPool) offload(src device.Ptr, bytes int) (*hostPages, error) {
	pages, err := p.take(layout.CeilDiv(bytes, hostPageBytes))
	if err != nil {
		return nil, fmt.Errorf("the host has no room for values that do not fit on the GPU: %w", err)
	}
	o := &hostPages{p, pages, bytes}
	if err := o.eachRun(func(at int, run []byte) error { return p.link.CopyOutPinned(run, src+device.Ptr(at)) }); err != nil {
		o.free()
		return nil, err
	}
	return o, nil
}

func (o *hostPages) reload(dst device.Ptr) error {
	return o.eachRun(func(at int, run []byte) error { return o.pool.link.CopyIn(dst+device.Ptr(at), run) })
}

func (p *hostPool) take(count int) ([]int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.free) < count {
		slab, err := p.link.AllocPinned(slabPages * hostPageBytes)
		if err != nil {
			return nil, err
		}
		p.slabs = append(p.slabs, slab)
		for i := range slabPages {
			p.free = append(p.free, len(p.slabs)*slabPages-1-i)
		}
	}
	pages := slices.Sorted(slices.Values(p.free[len(p.free)-count:]))
	p.free = p.free[:len(p.free)-count]
	return pages, nil
}

// eachRun visits the pages that lie together, with the offset in the value of the first.
func (o *hostPages) eachRun(visit func(at int, run []byte) error) error {
	o.pool.mu.Lock()
	slabs := o.pool.slabs
	o.pool.mu.Unlock()
	for start, end := 0, 1; start < len(o.pages); start, end = end, end+1 {
		for end < len(o.pages) && o.pages[end] == o.pages[end-1]+1 && o.pages[end]%slabPages != 0 {
			end++
		}
		page, at := o.pages[start], start*hostPageBytes
		run := slabs[page/slabPages][page%slabPages*hostPageBytes:]
		if err := visit(at, run[:min(end*hostPageBytes, o.bytes)-at]); err != nil {
			return err
		}
	}
	return nil
}

func (o *hostPages) free() {
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	o.pool.free, o.pages = append(o.pool.free, o.pages...), nil
}

// trim gives the memory back if no value is in it.
func (p *hostPool) trim() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) < len(p.slabs)*slabPages {
		return nil
	}
	for _, slab := range p.slabs {
		err = errors.Join(err, p.link.FreePinned(slab))
	}
	p.slabs, p.free = nil, nil
	return err
}
