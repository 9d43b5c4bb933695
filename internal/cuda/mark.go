package cuda

import (
	"cmp"
	"runtime"
	"time"
	"unsafe"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
)

// Mark implements device.Marker. The copy runs on the stream of offloaded values, so the one that computes never stops for it.
func (q *Queue) Mark() (download func(dst []byte, src device.Ptr) (sound bool, err error), err error) {
	compute, side, marked := q.dev.bus.compute, q.dev.bus.side, q.fault
	reached, recorded, err := compute.MarkLater(driver.Untimed)
	if err != nil {
		return nil, err
	}
	return func(dst []byte, src device.Ptr) (bool, error) {
		defer side.DestroyEvent(reached)
		defer runtime.KeepAlive(dst)
		if err := recorded(); err != nil {
			return false, err
		}
		if err := side.Wait(reached); err != nil || len(dst) == 0 {
			return false, err
		}
		var slot codegen.FaultSlot
		if q.fault != 0 && q.fault == marked {
			err = side.CopyOut(unsafe.Slice((*byte)(unsafe.Pointer(&slot)), faultBytes), q.fault)
		}
		err = cmp.Or(err, side.CopyOut(dst, src), side.Sync())
		return slot.Fault() == nil, err
	}, nil
}

// Stamp implements device.Marker.
func (q *Queue) Stamp() (ended func() (time.Time, error), err error) {
	reached, recorded, err := q.dev.bus.compute.MarkLater(driver.Timed)
	if err != nil {
		return nil, err
	}
	return func() (time.Time, error) {
		defer q.dev.bus.side.DestroyEvent(reached)
		if err := recorded(); err != nil {
			return time.Time{}, err
		}
		return q.dev.bus.side.When(reached)
	}, nil
}
