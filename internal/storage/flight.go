package storage

import "github.com/slate/slate/internal/device"

// Takeoff starts work that goes on outside the device's queue, after all that is queued there now.
// It gets one view for each operand, and must not keep the slice.
//
// Once land has returned, the work counts as done for whatever is queued afterwards. Land may be
// called many times, from any goroutine. Flights of one session end in the order that they began.
type Takeoff func(d device.Device, views []device.View) (land func(), err error)

// flight is work that may still be using a block.
type flight struct {
	land   func()
	writes bool
}

// Fly takes work through the gate and leaves it in flight. Claims and versions are settled at
// once, as for any write. Whoever next needs the address of a destination, or frees or overwrites
// a source, first waits for the work to land.
func (s *Session) Fly(start Takeoff, operands ...Operand) error {
	takeoff := func(_ device.Queue, views []device.View) error {
		// The gate has put any staged source in its place among the operands.
		for _, o := range operands {
			o.Storage.block.await(true) // a block remembers only one flight
		}
		land, err := start(s.device, views)
		if err != nil {
			return err
		}
		for _, o := range operands {
			o.Storage.block.allocation().flight.Store(&flight{land, writesTo(operands, o.Storage)})
		}
		s.landLast = land
		return nil
	}
	return s.gate(&work{routine: takeoff, once: true}, operands)
}

// address returns the start of the buffer, once no flight stands in the way of reading it, or of writing it.
func (st *Storage) address(writing bool) device.Ptr {
	st.block.await(writing)
	return st.block.ptr
}

func (b *block) await(writing bool) {
	b = b.allocation()
	if f := b.flight.Load(); f != nil && (writing || f.writes) {
		f.land()
		b.flight.CompareAndSwap(f, nil)
	}
}

// landAll waits for every flight that the session has started.
func (s *Session) landAll() {
	if s.landLast != nil {
		s.landLast()
		s.landLast = nil
	}
}
