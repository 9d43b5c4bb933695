package storage

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/plan"
)

// AsyncWork starts work that goes on outside the device's queue, after all that is queued there now.
// It gets one view for each operand, and must not keep the slice.
//
// Once wait has returned, the work counts as done for whatever is queued afterwards. Wait may be
// called many times, from any goroutine. Requests of one session end in the order that they began.
type AsyncWork func(d device.Device, views []device.View) (wait func(), err error)

// request is work that may still be using a block.
type request struct {
	wait   func()
	writes bool
}

// StartAsync takes work through the gate and leaves it in flight. Claims and versions are settled at
// once, as for any write. Whoever next needs the address of a destination, or frees or overwrites
// a source, first waits for the work to end.
func (s *Session) StartAsync(start AsyncWork, operands ...Operand) error {
	routine := func(_ device.Queue, views []device.View) error {
		// The gate has put any staged source in its place among the operands.
		for _, o := range operands {
			o.Storage.block().await(true) // a block remembers only one request
		}
		wait, err := start(s.device, views)
		if err != nil {
			return err
		}
		for _, o := range operands {
			o.Storage.block().allocation().request.Store(&request{wait, writesTo(operands, o.Storage)})
		}
		s.waitLast = wait
		return nil
	}
	return s.gate(&plan.Work{Routine: routine, Once: true}, operands)
}

// address returns the start of the buffer, once no request stands in the way of reading it, or of writing it.
func (b *block) address(writing bool) device.Ptr {
	if b.await(writing); writing {
		b.dropBackup()
	}
	return b.ptr
}

func (b *block) await(writing bool) {
	b = b.allocation()
	if f := b.request.Load(); f != nil && (writing || f.writes) {
		f.wait()
		b.request.CompareAndSwap(f, nil)
	}
}

// waitAll waits for every request that the session has started.
func (s *Session) waitAll() {
	if s.waitLast != nil {
		s.waitLast()
		s.waitLast = nil
	}
}
