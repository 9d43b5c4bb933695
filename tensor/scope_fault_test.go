package tensor

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// Scarce returns d with a way to make its n-th allocation from now fail, once. Zero is none.
// That reports whether the allocation chosen before was reached.
func Scarce(d Device) (scarce Device, failAt func(n int) (reached bool)) {
	impl := &scarceDevice{Device: d.impl}
	return Device{impl: impl}, func(n int) (reached bool) {
		reached, impl.left = impl.left <= 0, n
		return reached
	}
}

type scarceDevice struct {
	device.Device
	left int
}

func (d *scarceDevice) Alloc(bytes int) (device.Ptr, error) {
	if d.left--; d.left == 0 {
		return 0, &device.MemoryError{Requested: int64(bytes)}
	}
	return d.Device.Alloc(bytes)
}

// Small returns d with room for only so many bytes.
func Small(d Device, capacity int64) Device {
	return Device{impl: &smallDevice{Device: d.impl, capacity: capacity}}
}

type smallDevice struct {
	device.Device
	capacity int64
	inUse    atomic.Int64
}

func (d *smallDevice) Alloc(bytes int) (device.Ptr, error) {
	if inUse := d.inUse.Load(); inUse+int64(bytes) > d.capacity {
		return 0, &device.MemoryError{Requested: int64(bytes), InUse: inUse, Capacity: d.capacity}
	}
	d.inUse.Add(int64(bytes))
	return d.Device.Alloc(bytes)
}

func (d *smallDevice) Free(p device.Ptr, bytes int) {
	d.inUse.Add(-int64(bytes))
	d.Device.Free(p, bytes)
}

// Counting returns d, and a function that tells how many different kernels have been launched on it.
func Counting(d Device) (counting Device, kernels func() int) {
	impl := &countingDevice{d.impl, map[*ir.Program]bool{}}
	return Device{impl: impl}, func() int { return len(impl.programs) }
}

type countingDevice struct {
	device.Device
	programs map[*ir.Program]bool
}

func (d countingDevice) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return countingQueue{q, d.programs}, err
}

type countingQueue struct {
	device.Queue
	programs map[*ir.Program]bool
}

func (q countingQueue) Launch(l *device.Launch) error {
	q.programs[l.Program] = true
	return q.Queue.Launch(l)
}

// LateCPU returns a CPU that passes for a GPU: it reports a fault only at the next sync.
func LateCPU() Device { return Device{impl: lateDevice{CPU().impl}} }

type lateDevice struct{ device.Device }

func (lateDevice) OnHost() bool { return false }

func (d lateDevice) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return &lateQueue{Queue: q}, err
}

type lateQueue struct {
	device.Queue
	fault error
}

func (q *lateQueue) Launch(l *device.Launch) error {
	if l.Guarded && q.fault != nil {
		return nil
	}
	err := q.Queue.Launch(l)
	if _, faulted := errors.AsType[*device.Fault](err); !faulted {
		return err
	}
	if q.fault == nil {
		q.fault = err
	}
	return nil
}

func (q *lateQueue) Download(dst []byte, src device.Ptr) error {
	if err := q.Queue.Download(dst, src); err != nil {
		return err
	}
	return q.Sync()
}

func (q *lateQueue) Mark() (func(dst []byte, src device.Ptr) (sound bool, err error), error) {
	return func(dst []byte, src device.Ptr) (bool, error) { return q.fault == nil, q.Queue.Download(dst, src) }, nil
}

func (*lateQueue) Stamp() (func() (time.Time, error), error) { return nil, errors.ErrUnsupported }

func (q *lateQueue) Sync() (fault error) {
	fault, q.fault = q.fault, nil
	return fault
}

// OpenHandles counts the handles in the frames of s.
func OpenHandles(s *Scope) int { return len(slices.Concat(s.frames...)) }
