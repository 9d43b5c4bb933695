package interp

import (
	"errors"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// Device is a device on the host whose launches go to the interpreter while it is On.
// It serves one root scope.
type Device struct {
	device.Device
	On bool
}

// Race is the error of a launch that had a race. What it wrote has been put back.
type Race struct{ error }

// Open returns the queue of the underlying device, with its launches diverted.
func (d *Device) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return &queue{q, d}, err
}

type queue struct {
	device.Queue
	device *Device
}

func (q *queue) Launch(l *device.Launch) error {
	if !q.device.On || l.Program.Idle(l.Sizes) {
		return q.Queue.Launch(l)
	}
	if err := fits(l); err != nil {
		return err
	}
	before := make([][]byte, len(l.Args))
	for i := range l.Args {
		if arg := &l.Args[i]; l.Program.Tensors[i].Written() {
			before[i] = make([]byte, arg.SpanBytes())
			if err := q.Download(before[i], arg.First()); err != nil {
				return err
			}
		}
	}
	err := Run(l)
	if _, raced := errors.AsType[*ir.Error](err); !raced {
		return err
	}
	for i, data := range before {
		if err := q.Upload(l.Args[i].First(), data); err != nil {
			return err
		}
	}
	return Race{err}
}
