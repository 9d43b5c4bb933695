// Package device states what a device must do. The cpu and cuda packages implement it.
//
// A device knows nothing of versions, claims or gradients. Its callers have checked
// shapes and types, and have taken every destination through the storage gate.
package device

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Ptr is an address in a device's memory, which is never on the Go heap.
type Ptr uintptr

// Host returns p as a pointer. Only a device whose memory is the host's may use it.
func (p Ptr) Host() unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&p)) }

// View is a strided view of a buffer. Its first element is at Base + Offset·DType.Size().
type View struct {
	Base  Ptr
	DType dtype.DType
	layout.Layout
}

// First returns the address of the view's first element.
func (v *View) First() Ptr { return v.Base + Ptr(v.Offset*v.DType.Size()) }

// SpanBytes returns the memory from the first element to the end of the last.
func (v *View) SpanBytes() int { return v.Span() * v.DType.Size() }

// End returns the address after the last element.
func (v *View) End() Ptr { return v.First() + Ptr(v.SpanBytes()) }

// Meets reports whether the spans of two views share an address. An absent view meets none.
func (v *View) Meets(other *View) bool {
	return v.Base != 0 && other.Base != 0 && v.First() < other.End() && other.First() < v.End()
}

// Allocator hands out a device's memory.
type Allocator interface {
	// Alloc returns bytes > 0 of uninitialised memory, aligned to at least 64 bytes,
	// or a *MemoryError once cached memory has been given back and still none is to be had.
	Alloc(bytes int) (Ptr, error)
	// Free takes back what Alloc(bytes) returned. Work already queued may still use it.
	Free(p Ptr, bytes int)
}

// Device is a processor and its memory. It is safe for concurrent use.
type Device interface {
	Allocator
	// Name is "cpu" or "cuda:N".
	Name() string
	// OnHost reports whether Go may dereference the device's addresses. If so, work
	// is done by the time that the call which asks for it returns.
	OnHost() bool
	// Usage reports the memory held for the whole process.
	Usage() Usage
	// Trim gives cached memory back to the system.
	Trim()
	// Open returns a queue for one root scope, cheaply. The queue draws every workspace
	// from scratch and returns it before the call that needed it ends, so that it is counted.
	Open(scratch Allocator) (Queue, error)
}

// Usage counts a device's memory in bytes.
type Usage struct {
	InUse        int64 // asked for and not yet freed
	Reserved     int64 // held from the system: in use, lost to rounding, or cached
	PeakReserved int64
	Capacity     int64 // the most that may be in use
}

// Queue does work in order, for one goroutine at a time. Work given to different queues
// of one device is ordered too, as the calls were: memory passes between them freely.
// A queue keeps none of the pointers or slices passed to it. Any view may be empty.
type Queue interface {
	// Launch runs a kernel. A device on the host returns a *Fault at once.
	Launch(l *Launch) error
	MatMul(m *MatMul) error
	MatMulCodes(m *CodeMatMul) error
	Convolution(c *Convolution) error
	Attention(a *Attention) error
	AttentionBackward(a *Attention, g *AttentionGrads) error
	Sort(s *Sort) error
	// Upload copies from the host. It does not wait for earlier work, and src is free when it returns.
	Upload(dst Ptr, src []byte) error
	// Download waits for earlier work, copies to the host, and reports a fault as Sync does.
	Download(dst []byte, src Ptr) error
	// Offload starts a copy to memory of the host's that only Reload reads, and Reload starts one back.
	// Each follows earlier work without waiting for it, and may run beside later work until an Await.
	Offload(src Ptr, bytes int) (Offloaded, error)
	Reload(dst Ptr, from Offloaded) error
	// Sync waits for earlier work. It returns the first *Fault of this queue since the last
	// one that it returned, and forgets it.
	Sync() error
	// Time runs work, which uses the queue, and returns a function to call once, later,
	// for how long the device took over it.
	Time(work func()) func() time.Duration
	Close()
}

// Marker is a Queue that can read a result while later work goes on.
type Marker interface {
	// Mark returns a function to call once, which waits for the work so far and copies to the host what later work does not write.
	// It reports whether that is sound: if the queue holds a Fault it is not, and Sync returns that.
	Mark() (download func(dst []byte, src Ptr) (sound bool, err error), err error)
	// Stamp returns a function to call once, which waits for the work so far and says when that ended, however long ago.
	Stamp() (ended func() (time.Time, error), err error)
}

// Fuser is a Queue that can compute a kernel as the epilogue of the product before it.
type Fuser interface {
	Queue
	// Hold is MatMul, except that it may keep m back. The next call must then be to Finish.
	Hold(m *MatMul) (held bool, err error)
	// Finish queues that product, and reports whether l, which may be nil, has been done as its epilogue. It allocates nothing.
	Finish(l *Launch) (fused bool, err error)
}

// MemoryError says that a device could not supply memory.
type MemoryError struct {
	Requested, InUse int64
	Capacity         int64 // the device's memory or the limit that was met; 0 if unknown
}

func (e *MemoryError) Error() string {
	return fmt.Sprintf("out of memory: %d bytes requested with %d in use", e.Requested, e.InUse)
}

// Offloaded is a value that waits in the host's memory. It may be reloaded many times.
type Offloaded interface {
	// Await makes all later work of the device follow the latest copy to or from it. The host does not wait.
	Await()
	Free()
}
