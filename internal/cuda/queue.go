package cuda

import (
	"runtime"
	"time"

	"github.com/slate/slate/internal/device"
)

// Queue is one root scope's way onto the device's stream.
type Queue struct {
	dev     *Device
	scratch device.Allocator
	fault   device.Ptr    // its FaultSlot, if a launch since the last Sync could fault
	held    device.MatMul // between Hold and Finish
}

// Sort orders each row.
func (q *Queue) Sort(s *device.Sort) error { return q.dev.builtin.Sort(s, q.scratch) }

// Upload copies src to the GPU through pinned memory.
func (q *Queue) Upload(dst device.Ptr, src []byte) error { return q.dev.staging.upload(dst, src) }

// Download waits for earlier work and copies to the host.
func (q *Queue) Download(dst []byte, src device.Ptr) error {
	defer runtime.KeepAlive(dst) // some systems copy even to ordinary memory in the background
	if len(dst) > 0 {
		if err := q.dev.ctx.CopyOut(dst, src); err != nil {
			return err
		}
	}
	return q.Sync()
}

// Sync waits for earlier work and reports the queue's first fault.
func (q *Queue) Sync() error {
	if err := q.dev.ctx.Sync(); err != nil {
		return err
	}
	return q.takeFault()
}

// Time measures work with a pair of events. The time includes whatever other queues put on
// the stream meanwhile, and is 0 if the device has failed, which Sync reports.
func (q *Queue) Time(work func()) func() time.Duration {
	watch := q.dev.ctx.Time(func() error {
		work()
		return nil
	})
	return func() time.Duration {
		elapsed, _ := watch.Read()
		return elapsed
	}
}

// Close frees what the queue holds. It does not wait for its work.
func (q *Queue) Close() { q.releaseFaults() }
