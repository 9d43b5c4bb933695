package driver

import "unsafe"

// Fork returns a Context for the same GPU with a stream of its own, whose work is started ahead of other streams'.
func (c *Context) Fork() (*Context, error) {
	highest := -100 // the driver clamps it to the card's range
	fork := newContext(c.Card, c.context)
	err := c.call(&cuStreamCreateWithPriority, uintptr(unsafe.Pointer(&fork.stream)), nonBlocking, uintptr(highest))
	return fork, err
}

// Mark returns a new event at the present end of the stream. It notes no time, which makes it cheap to wait for.
func (c *Context) Mark() (Event, error) {
	const disableTiming = 2 // CU_EVENT_DISABLE_TIMING
	var e Event
	if err := c.call(&cuEventCreate, uintptr(unsafe.Pointer(&e)), disableTiming); err != nil {
		return 0, err
	}
	if err := c.Record(e); err != nil {
		c.DestroyEvent(e)
		return 0, err
	}
	return e, nil
}

// Follow makes all later work on the stream wait for e, an event of another stream. The host does not wait.
func (c *Context) Follow(e Event) error { return c.call(&cuStreamWaitEvent, c.stream, uintptr(e), 0) }
