package cuda

import (
	"sync"
	"unsafe"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
)

const faultBytes = int(unsafe.Sizeof(codegen.FaultSlot{}))

// faultPool lends a device's fault slots to its queues. Its zero value is ready. They
// are the device's own memory, so that a queue that holds one does not count as using any.
type faultPool struct {
	mu   sync.Mutex
	free []device.Ptr
}

// get returns a slot that will be clear for the work that is queued next.
func (p *faultPool) get(ctx *driver.Context) (device.Ptr, error) {
	const batch = 64
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		base, err := ctx.Alloc(batch * faultBytes)
		if err != nil {
			return 0, err
		}
		for i := range batch {
			p.free = append(p.free, base+device.Ptr(i*faultBytes))
		}
	}
	slot := p.free[len(p.free)-1]
	if err := ctx.Fill(slot, 0, faultBytes); err != nil {
		return 0, err
	}
	p.free = p.free[:len(p.free)-1]
	return slot, nil
}

// put takes a slot back. Queued work may still use it: get clears it later in the stream.
func (p *faultPool) put(slot device.Ptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, slot)
}

// armFaults makes sure that the queue has a slot. It keeps it only until the next report,
// so that when no kernel can have faulted, neither Sync nor a guarded kernel reads one.
func (q *Queue) armFaults() (err error) {
	if q.fault == 0 {
		q.fault, err = q.dev.faults.get(q.dev.ctx)
	}
	return err
}

// takeFault returns and clears the queue's fault. The stream has drained.
func (q *Queue) takeFault() error {
	if q.fault == 0 {
		return nil
	}
	var slot codegen.FaultSlot
	if err := q.dev.ctx.CopyOut(unsafe.Slice((*byte)(unsafe.Pointer(&slot)), faultBytes), q.fault); err != nil {
		return err
	}
	q.releaseFaults()
	if fault := slot.Fault(); fault != nil {
		return fault
	}
	return nil
}

func (q *Queue) releaseFaults() {
	if q.fault != 0 {
		q.dev.faults.put(q.fault)
		q.fault = 0
	}
}
