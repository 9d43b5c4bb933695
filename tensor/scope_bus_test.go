package tensor

import "github.com/slate/slate/internal/device"

// Bus counts the copies to and from the host that other work ran beside, and those that it had to wait for. It counts passes of attention too.
type Bus struct{ Hidden, Awaited, Attentions int }

// SlowBus returns a CPU that passes for a GPU whose copies to and from the host happen as late as they may.
func SlowBus() (Device, *Bus) {
	bus := &Bus{}
	return Device{impl: busDevice{lateDevice{CPU().impl}, bus}}, bus
}

type busDevice struct {
	device.Device
	bus *Bus
}

func (d busDevice) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return &busQueue{Queue: q, bus: d.bus}, err
}

type busQueue struct {
	device.Queue
	bus      *Bus
	products int
	copies   []func()
	done     int // of those
}

func (q *busQueue) MatMul(m *device.MatMul) error {
	q.products++
	return q.Queue.MatMul(m)
}

func (q *busQueue) Attention(a *device.Attention) error {
	q.bus.Attentions++
	return q.Queue.Attention(a)
}

type lateCopy struct {
	q    *busQueue
	data []byte
	end  int // of its latest copy, among the queue's
}

func (c *lateCopy) start(move func() error) {
	q, since := c.q, c.q.products
	q.copies = append(q.copies, func() {
		if err := move(); err != nil {
			panic(err)
		}
		if q.products > since {
			q.bus.Hidden++
		} else {
			q.bus.Awaited++
		}
	})
	c.end = len(q.copies)
}

func (c *lateCopy) Await() {
	for q := c.q; q.done < c.end; q.done++ {
		q.copies[q.done]()
	}
}

func (*lateCopy) Free() {}

func (q *busQueue) Offload(src device.Ptr, bytes int) (device.Offloaded, error) {
	c := &lateCopy{q: q, data: make([]byte, bytes)}
	c.start(func() error { return q.Download(c.data, src) })
	return c, nil
}

func (q *busQueue) Reload(dst device.Ptr, from device.Offloaded) error {
	c := from.(*lateCopy)
	c.start(func() error { return q.Upload(dst, c.data) })
	return nil
}
