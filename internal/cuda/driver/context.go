package driver

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/dynlib"
)

// Card describes a GPU.
type Card struct {
	Name            string
	Major, Minor    int // compute capability
	Memory          int64
	Multiprocessors int
	SharedMemory    int  // the most bytes that a block may ask for
	VirtualMemory   bool // whether memory can be mapped into reserved addresses
	handle          int32
}

// Arch returns the name of the card's instruction set, such as "sm_90".
func (c *Card) Arch() string { return fmt.Sprintf("sm_%d%d", c.Major, c.Minor) }

// Capability returns the compute capability as one number, such as 75 for 7.5.
func (c *Card) Capability() int { return 10*c.Major + c.Minor }

// HasBFloat16 reports whether the card multiplies bfloat16, with sums in float32.
func (c *Card) HasBFloat16() bool { return c.Major >= 8 }

// Describe returns the facts of a GPU without making a context on it.
func Describe(ordinal int) (Card, error) {
	count, err := Count()
	if err != nil {
		return Card{}, err
	}
	if ordinal < 0 || ordinal >= count {
		return Card{}, fmt.Errorf("there is no GPU %d: choose one from 0 to %d", ordinal, count-1)
	}
	var card Card
	if err := call(&cuDeviceGet, uintptr(unsafe.Pointer(&card.handle)), uintptr(ordinal)); err != nil {
		return Card{}, err
	}
	name := make([]byte, 256)
	if err := call(&cuDeviceGetName, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)), uintptr(card.handle)); err != nil {
		return Card{}, err
	}
	card.Name = dynlib.BufferString(name)
	if err := call(&cuDeviceTotalMem, uintptr(unsafe.Pointer(&card.Memory)), uintptr(card.handle)); err != nil {
		return Card{}, err
	}
	return card, card.readAttributes()
}

func (c *Card) readAttributes() error {
	var virtual int
	for attribute, field := range map[uintptr]*int{ // keyed by CUdevice_attribute
		16:  &c.Multiprocessors,
		75:  &c.Major,
		76:  &c.Minor,
		97:  &c.SharedMemory,
		102: &virtual,
	} {
		var value int32
		if err := call(&cuDeviceGetAttribute, uintptr(unsafe.Pointer(&value)), attribute, uintptr(c.handle)); err != nil {
			return err
		}
		*field = int(value)
	}
	c.VirtualMemory = virtual != 0
	return nil
}

// Context is a GPU's primary context and one stream, on which all its work is queued.
// It lasts as long as the process.
type Context struct {
	Card
	context, stream uintptr
	launcher        launcher
	replays         atomic.Int64
	// Rivals counts the other streams whose kernels may keep some multiprocessors for long, as collectives do.
	Rivals atomic.Int32
}

const nonBlocking = 1 // CU_STREAM_NON_BLOCKING

// Open starts a GPU. Each call makes a new stream.
func Open(ordinal int) (*Context, error) {
	card, err := Describe(ordinal)
	if err != nil {
		return nil, err
	}
	if err := card.Supported(); err != nil {
		return nil, err
	}
	c := newContext(card, 0)
	if err := call(&cuDevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&c.context)), uintptr(card.handle)); err != nil {
		return nil, err
	}
	if err := c.call(&cuStreamCreate, uintptr(unsafe.Pointer(&c.stream)), nonBlocking); err != nil {
		return nil, err
	}
	return c, nil
}

func newContext(card Card, context uintptr) *Context {
	c := &Context{Card: card, context: context}
	c.launcher.enter, c.launcher.leave, c.launcher.stream = c.pin, c.Leave, &threadStream{context: c}
	return c
}

// Stream returns the CUstream, for other libraries to queue their work on.
func (c *Context) Stream() uintptr { return c.stream }

// Enter pins the goroutine to its thread and makes the context current there, as calls into
// other CUDA libraries need. It first waits for the calls that were submitted. Unless it fails,
// Leave must follow. Pairs may nest.
func (c *Context) Enter() error {
	if err := c.launcher.drain(); err != nil {
		return err
	}
	return c.pin()
}

// Do makes a call between Enter and Leave.
func (c *Context) Do(call func() error) error {
	if err := c.Enter(); err != nil {
		return err
	}
	defer c.Leave()
	defer c.launcher.recent.unseen.Store(true)
	return call()
}

// Submit calls queue with the stream and a copy of the words: in the context, and in order with all other methods,
// but perhaps later and on another thread. It must not use a method of c, and must own any other memory
// that it reads. If it fails after Submit has returned, the Context fails from then on.
func (c *Context) Submit(queue replay.Queue, words ...uintptr) error {
	return c.SubmitWork(replay.Work{Queue: queue}, nil, words)
}

// submitWriting is Submit for work that writes only so many bytes at dst.
func (c *Context) submitWriting(dst device.Ptr, bytes int, queue replay.Queue, words ...uintptr) error {
	return c.SubmitWork(replay.Work{Queue: queue}, []replay.Use{{Start: dst, End: dst + device.Ptr(bytes), Writes: true}}, words)
}

// SubmitWork is Submit for work that a graph may stand in for, if it comes again and again.
func (c *Context) SubmitWork(work replay.Work, uses []replay.Use, words []uintptr) error {
	return c.launcher.submit(c.stream, work, uses, words, nil)
}

func (c *Context) pin() error {
	runtime.LockOSThread()
	err := call(&cuCtxSetCurrent, unsafe.Slice(&c.context, 1)...) // a new list would be allocated
	if err != nil {
		runtime.UnlockOSThread()
	}
	return err
}

// Leave undoes Enter.
func (c *Context) Leave() { runtime.UnlockOSThread() }

//go:uintptrescapes
func (c *Context) call(f *dynlib.Func, args ...uintptr) error {
	if err := c.Enter(); err != nil {
		return err
	}
	defer c.Leave()
	return call(f, args...)
}

// calling returns the Queue of a function whose arguments are the words, none of which is an address in Go's memory.
func calling(f *dynlib.Func) replay.Queue {
	return func(_ uintptr, args []uintptr) error { return call(f, args...) }
}

// Sync waits for the work that has been queued.
func (c *Context) Sync() error { return c.call(&cuStreamSynchronize, c.stream) }
