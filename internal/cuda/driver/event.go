package driver

import (
	"time"
	"unsafe"
)

// Event marks a point in the stream.
type Event uintptr

// EventKind says whether an Event notes the time at which it is reached.
type EventKind uintptr

// These are CU_EVENT_DEFAULT and CU_EVENT_DISABLE_TIMING.
const (
	Timed   EventKind = 0
	Untimed EventKind = 2
)

// NewEvent makes an event, which notes the time at which it is reached.
func (c *Context) NewEvent() (Event, error) {
	var e Event
	err := c.call(&cuEventCreate, uintptr(unsafe.Pointer(&e)), uintptr(Timed))
	return e, err
}

// DestroyEvent frees e, whether or not it has been reached.
func (c *Context) DestroyEvent(e Event) {
	_ = c.call(&cuEventDestroy, uintptr(e)) // fails only in a broken context, which later work reports
}

// Record moves e to the present end of the stream.
func (c *Context) Record(e Event) error { return c.call(&cuEventRecord, uintptr(e), c.stream) }

// Reached reports whether the work before e is done.
func (c *Context) Reached(e Event) (bool, error) {
	err := c.call(&cuEventQuery, uintptr(e))
	if Is(err, notReady) {
		return false, nil
	}
	return err == nil, err
}

// Wait waits for the work before e.
func (c *Context) Wait(e Event) error { return c.call(&cuEventSynchronize, uintptr(e)) }

// elapsed waits for end, and returns the time from start to it.
func (c *Context) elapsed(start, end Event) (time.Duration, error) {
	if err := c.Wait(end); err != nil {
		return 0, err
	}
	var ms float32
	err := c.call(&cuEventElapsedTime, uintptr(unsafe.Pointer(&ms)), uintptr(start), uintptr(end))
	return time.Duration(float64(ms) * float64(time.Millisecond)), err
}

// When returns the time at which e, a Timed event of any stream, was reached. It waits for c's own stream.
func (c *Context) When(e Event) (time.Time, error) {
	if err := c.Wait(e); err != nil {
		return time.Time{}, err
	}
	now, err := c.mark()
	if err != nil {
		return time.Time{}, err
	}
	defer c.DestroyEvent(now)
	ago, err := c.elapsed(e, now)
	return time.Now().Add(-ago), err
}

// Stopwatch times a stretch of the stream.
type Stopwatch struct {
	context    *Context
	start, end Event
	err        error
}

// Time runs work, which queues what is to be timed, and does not wait for the GPU.
// The Stopwatch must be read once.
func (c *Context) Time(work func() error) *Stopwatch {
	s := &Stopwatch{context: c}
	s.start, s.err = c.mark()
	if err := work(); s.err == nil {
		s.err = err
	}
	if s.err == nil {
		s.end, s.err = c.mark()
	}
	return s
}

func (c *Context) mark() (Event, error) {
	e, err := c.NewEvent()
	if err != nil {
		return 0, err
	}
	return e, c.Record(e)
}

// Read waits for the work and returns how long the GPU took over it, or the work's error.
func (s *Stopwatch) Read() (time.Duration, error) {
	for _, e := range []Event{s.start, s.end} {
		if e != 0 {
			defer s.context.DestroyEvent(e)
		}
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.context.elapsed(s.start, s.end)
}
