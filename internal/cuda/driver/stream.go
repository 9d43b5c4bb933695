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
	e, recorded, err := c.MarkLater(Untimed)
	if err == nil {
		err = recorded()
	}
	return e, err
}

var recordEvent = calling(&cuEventRecord)

// MarkLater is Mark that does not wait for the calls that were submitted. Recorded does, and must be called before the event is used.
func (c *Context) MarkLater(kind EventKind) (e Event, recorded func() error, err error) {
	if err := c.pin(); err != nil {
		return 0, nil, err
	}
	defer c.Leave()
	if err := call(&cuEventCreate, uintptr(unsafe.Pointer(&e)), uintptr(kind)); err != nil {
		return 0, nil, err
	}
	if err := c.submitWriting(0, 0, recordEvent, uintptr(e), c.stream); err != nil {
		cuEventDestroy.Call(uintptr(e))
		return 0, nil, err
	}
	count := c.launcher.submitted.Load()
	return e, func() error { return c.launcher.reach(count) }, nil
}

// Follow makes all later work on the stream wait for e, an event of another stream. The host does not wait.
func (c *Context) Follow(e Event) error {
	return c.Do(func() error { return call(&cuStreamWaitEvent, c.stream, uintptr(e), 0) }) // which counts as a write to any memory
}
