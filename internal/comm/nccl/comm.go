package nccl

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
)

// Comm is one GPU's membership of a group. Collectives run on a stream of their own, beside the
// computation, and events order the two streams. Start is for one goroutine at a time.
type Comm struct {
	compute, side *driver.Context
	handle        uintptr
	size          int
}

// Join waits until all size ranks have called it with the same id. Compute is where the GPU's other work is queued.
func Join(compute *driver.Context, id ID, rank, size int) (*Comm, error) {
	if _, err := Load(); err != nil {
		return nil, err
	}
	side, err := compute.Fork()
	if err != nil {
		return nil, err
	}
	if err := side.Enter(); err != nil { // NCCL takes the GPU from the thread's context
		return nil, err
	}
	defer side.Leave()
	c := &Comm{compute: compute, side: side, size: size}
	if err := initRank(&c.handle, size, id, rank); err != nil {
		return nil, fmt.Errorf("%w: give each rank a GPU of its own, and set NCCL_DEBUG=WARN to learn more", err)
	}
	compute.Rivals.Add(1)
	return c, nil
}

// Close leaves the group, once every request is done.
func (c *Comm) Close() error {
	if err := c.side.Enter(); err != nil {
		return err
	}
	defer c.side.Leave()
	c.compute.Rivals.Add(-1)
	return call(&ncclCommDestroy, c.handle)
}

// Start queues a collective, to begin when the GPU has done all that is on the compute stream now.
func (c *Comm) Start(what comm.Call, dst, src device.Ptr) (*Request, error) {
	if err := c.side.Enter(); err != nil {
		return nil, err
	}
	defer c.side.Leave()
	ready, err := c.compute.Mark()
	if err != nil {
		return nil, err
	}
	defer c.compute.DestroyEvent(ready)
	if err := c.side.Follow(ready); err != nil {
		return nil, err
	}
	if err := c.enqueue(what, uintptr(dst), uintptr(src)); err != nil {
		return nil, err
	}
	end, err := c.side.Mark()
	return &Request{comm: c, end: end}, err
}

func (c *Comm) enqueue(what comm.Call, dst, src uintptr) error {
	if c.size == 1 && what.Op == comm.Mean {
		what.Op = comm.Sum // the same, and NCCL's kernel for the mean of one rank can leave the last elements unwritten
	}
	count, datatype, op, stream := uintptr(what.Count), types[what.DType], ops[what.Op], c.side.Stream()
	if count == 0 {
		return nil
	}
	switch what.Kind {
	case comm.Broadcast:
		return call(&ncclBroadcast, src, dst, count, datatype, uintptr(what.Root), c.handle, stream)
	case comm.AllReduce:
		return call(&ncclAllReduce, src, dst, count, datatype, op, c.handle, stream)
	case comm.AllGather:
		return call(&ncclAllGather, src, dst, count, datatype, c.handle, stream)
	case comm.ReduceScatter:
		return call(&ncclReduceScatter, src, dst, count, datatype, op, c.handle, stream)
	}
	return fmt.Errorf("%s is no transfer", what.Kind)
}

// Request is a collective that has been queued. It is safe for concurrent use.
// Done must be called until it reports true, which frees what the Request holds.
type Request struct {
	comm *Comm
	mu   sync.Mutex
	end  driver.Event // 0 once it has been reached
}

// Wait makes all later work on the compute stream wait for the collective. The host does not wait.
func (r *Request) Wait() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.end == 0 {
		return nil
	}
	return r.comm.compute.Follow(r.end)
}

// Done reports whether the collective has ended, or else any failure that NCCL has met in the background.
func (r *Request) Done() (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.end == 0 {
		return true, nil
	}
	reached, err := r.comm.side.Reached(r.end)
	if reached {
		r.comm.side.DestroyEvent(r.end)
		r.end = 0
	}
	if reached || err != nil {
		return reached, err
	}
	var result int32
	if err := call(&ncclCommGetAsyncError, r.comm.handle, uintptr(unsafe.Pointer(&result))); err != nil {
		return false, err
	}
	const inProgress = 7 // ncclInProgress
	if result == inProgress {
		return false, nil
	}
	return false, check("a collective", result)
}
