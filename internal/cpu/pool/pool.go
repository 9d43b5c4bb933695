// Package pool allocates the CPU device's memory, outside the Go heap.
//
// Blocks are cut by best fit from large ranges of address space and merge again when
// freed, so memory that held one shape serves any other. Freed memory stays resident,
// which spares a training loop its page faults, but only up to a little more than
// the peak in use, and only while the program keeps using it.
package pool

import (
	"sync"
	"time"

	"github.com/slate/slate/internal/device"
)

const (
	// alignment is a cache line. Every block's address and size are multiples of it.
	alignment = 64
	// Freed blocks up to tinyLimit wait in a list for their size, of at most tinyListBytes.
	tinyLimit     = 4 << 10
	tinyListBytes = 128 << 10
	// Blocks below smallLimit have a heap of their own, lest they split the large blocks' space.
	smallLimit = 64 << 10
	hugePage   = 2 << 20
)

// Pool is an allocator. It is safe for concurrent use.
type Pool struct {
	capacity int64

	mu           sync.Mutex
	tiny         [tinyLimit/alignment + 1][]uintptr
	small, large heap
	inUse        int64
	peakReserved int64
	recentPeak   int64 // the most in use since memory was last given back for being idle

	sweeper *time.Timer // nil while nothing could be given back
	now     int64       // counts sweeps
	lastUse int64       // the value of now at the last Alloc
}

// New returns a pool that refuses to hand out more than the machine's memory.
func New() *Pool {
	return &Pool{
		capacity: physicalMemory(),
		small:    newHeap(256<<20, 256<<10),
		large:    newHeap(16<<30, hugePage),
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// Alloc returns uninitialised memory aligned to a cache line, or a *device.MemoryError.
func (p *Pool) Alloc(bytes int) (device.Ptr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var address uintptr
	if bytes > 0 && int64(bytes) <= p.capacity-p.inUse {
		address = p.take(roundUp(bytes, alignment))
	}
	if address == 0 {
		return 0, &device.MemoryError{Requested: int64(bytes), InUse: p.inUse, Capacity: p.capacity}
	}
	p.inUse += int64(bytes)
	p.recentPeak = max(p.recentPeak, p.inUse)
	p.lastUse = p.now
	return device.Ptr(address), nil
}

// take returns a block, or 0 if the system has no memory for it.
func (p *Pool) take(size int) uintptr {
	if size <= tinyLimit {
		list := &p.tiny[size/alignment]
		if last := len(*list) - 1; last >= 0 {
			address := (*list)[last]
			*list = (*list)[:last]
			return address
		}
	}
	before := p.reserved()
	address := p.heapFor(size).take(size)
	if address == 0 {
		p.trim()
		address = p.heapFor(size).take(size)
	}
	if p.reserved() > before {
		p.shedExcess(p.inUse + int64(size))
		p.peakReserved = max(p.peakReserved, p.reserved())
	}
	return address
}

// Free takes back what Alloc(bytes) returned.
func (p *Pool) Free(address device.Ptr, bytes int) {
	size := roundUp(bytes, alignment)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse -= int64(bytes)
	if size <= tinyLimit && len(p.tiny[size/alignment])*size < tinyListBytes {
		list := &p.tiny[size/alignment]
		*list = append(*list, uintptr(address))
	} else {
		p.heapFor(size).give(uintptr(address), size, p.now)
	}
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(sweepPeriod, p.sweep)
	}
}

func (p *Pool) heapFor(size int) *heap {
	if size < smallLimit {
		return &p.small
	}
	return &p.large
}

func (p *Pool) reserved() int64 { return p.small.resident + p.large.resident }

// Usage reports the memory that the pool holds.
func (p *Pool) Usage() device.Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return device.Usage{InUse: p.inUse, Reserved: p.reserved(), PeakReserved: p.peakReserved, Capacity: p.capacity}
}
