package cuda

import (
	"errors"

	"github.com/slate/slate/internal/device"
)

// launcher is what a device keeps for launching kernels. Its zero value is ready.
type launcher struct{}

// faultRecord is what a queue keeps for reporting a device.Fault. Its zero value is ready.
type faultRecord struct{}

// Launch runs a kernel.
func (q *Queue) Launch(*device.Launch) error {
	return errors.New("the GPU cannot launch kernels")
}

// takeFault returns and clears the queue's fault. Sync and Download call it after the stream has drained.
func (q *Queue) takeFault() error { return nil }

// releaseFaults is called by Close, while the queue's work may still be running.
func (q *Queue) releaseFaults() {}
