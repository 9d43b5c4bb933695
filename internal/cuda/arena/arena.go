// Package arena is the GPU's caching allocator.
//
// It reserves a long range of addresses, places each block in the smallest gap that fits, and
// puts memory behind an address only when a block first covers it. Freed neighbours merge,
// whichever request first brought their memory in, so little more is held than the most that
// was ever in use.
//
// A freed block is handed out again at once. That is safe because all work runs on one stream:
// whatever the new owner queues runs after whatever the old one did.
package arena

import (
	"errors"
	"sync"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// Alignment is that of every block, and what cuBLASLt's fastest kernels ask for.
	Alignment = 256
	// Blocks under smallLimit have a range of their own, where a long-lived one cannot split a large gap.
	smallLimit = 1 << 20
	// Memory is mapped, and so given back, in chunks of at most chunkPages.
	chunkPages = 32
	// A range is addressFactor times as long as the memory, so that gaps do not exhaust it.
	addressFactor = 4
)

// ErrExhausted is what a Backend returns when it has no memory left.
var ErrExhausted = errors.New("the device's memory is exhausted")

// Backend is a device's virtual memory. Addresses and sizes are whole pages.
type Backend interface {
	Reserve(bytes int) (device.Ptr, error)
	Map(p device.Ptr, bytes int) error
	// Unmap undoes one call of Map.
	Unmap(p device.Ptr, bytes int) error
	// Sync waits for queued work, which may still use freed blocks.
	Sync() error
}

// Arena is a device.Allocator that is safe for concurrent use.
type Arena struct {
	backend  Backend
	pageSize int
	capacity int64

	mu           sync.Mutex
	small, large region
	usage        device.Usage
}

// region is a reserved range of addresses.
type region struct {
	base   device.Ptr
	gaps   gaps
	mapped []bool // for each page
	chunks []span // what each call of Map covered
}

// New returns an arena over a device that has capacity bytes.
func New(backend Backend, pageSize int, capacity int64) (*Arena, error) {
	a := &Arena{backend: backend, pageSize: pageSize, capacity: capacity}
	size := layout.RoundUp(addressFactor*int(capacity), pageSize)
	for _, r := range []*region{&a.small, &a.large} {
		base, err := backend.Reserve(size)
		if err != nil {
			return nil, err
		}
		*r = region{base: base, gaps: newGaps(size), mapped: make([]bool, size/pageSize)}
	}
	return a, nil
}

// Alloc returns a block, or a *device.MemoryError after giving the cache back.
func (a *Arena) Alloc(bytes int) (device.Ptr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p, err := a.place(bytes)
	if errors.Is(err, ErrExhausted) {
		if err := a.trim(); err != nil {
			return 0, err
		}
		p, err = a.place(bytes)
	}
	if errors.Is(err, ErrExhausted) {
		if err := a.trim(); err != nil { // what the failed attempt mapped
			return 0, err
		}
		return 0, &device.MemoryError{Requested: int64(bytes), InUse: a.usage.InUse, Capacity: a.capacity}
	}
	return p, err
}

// Free takes back what Alloc(bytes) returned.
func (a *Arena) Free(p device.Ptr, bytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.regionFor(bytes)
	r.gaps.give(span{int(p - r.base), blockSize(bytes)})
	a.usage.InUse -= int64(bytes)
}

// Usage reports the memory in use and held.
func (a *Arena) Usage() device.Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	usage := a.usage
	usage.Capacity = a.capacity
	return usage
}

// Trim gives back every chunk that holds no block.
func (a *Arena) Trim() {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.trim() // fails only on a broken device, which the next work reports
}

func (a *Arena) regionFor(bytes int) *region {
	if bytes < smallLimit {
		return &a.small
	}
	return &a.large
}

func (a *Arena) place(bytes int) (device.Ptr, error) {
	if int64(bytes) > a.capacity-a.usage.InUse {
		return 0, ErrExhausted
	}
	r := a.regionFor(bytes)
	block, ok := r.gaps.take(blockSize(bytes))
	if !ok {
		return 0, ErrExhausted
	}
	if err := a.back(r, block); err != nil {
		r.gaps.give(block)
		return 0, err
	}
	a.usage.InUse += int64(bytes)
	a.usage.PeakReserved = max(a.usage.PeakReserved, a.usage.Reserved)
	return r.base + device.Ptr(block.start), nil
}

// back maps the pages of block that have no memory yet.
func (a *Arena) back(r *region, block span) error {
	end := layout.RoundUp(block.end(), a.pageSize) / a.pageSize
	for page := block.start / a.pageSize; page < end; page++ {
		if r.mapped[page] {
			continue
		}
		pages := 1
		for pages < chunkPages && page+pages < end && !r.mapped[page+pages] {
			pages++
		}
		chunk := span{page * a.pageSize, pages * a.pageSize}
		if err := a.backend.Map(r.base+device.Ptr(chunk.start), chunk.size); err != nil {
			return err
		}
		r.chunks = append(r.chunks, chunk)
		a.mark(r, chunk, true)
		a.usage.Reserved += int64(chunk.size)
	}
	return nil
}

func (a *Arena) mark(r *region, chunk span, mapped bool) {
	for page := chunk.start / a.pageSize; page < chunk.end()/a.pageSize; page++ {
		r.mapped[page] = mapped
	}
}

func (a *Arena) trim() error {
	if err := a.backend.Sync(); err != nil {
		return err
	}
	return errors.Join(a.trimRegion(&a.small), a.trimRegion(&a.large))
}

func (a *Arena) trimRegion(r *region) error {
	var failure error
	kept := r.chunks[:0]
	for _, chunk := range r.chunks {
		if !r.gaps.cover(chunk) {
			kept = append(kept, chunk)
		} else if err := a.backend.Unmap(r.base+device.Ptr(chunk.start), chunk.size); err != nil {
			kept, failure = append(kept, chunk), err
		} else {
			a.mark(r, chunk, false)
			a.usage.Reserved -= int64(chunk.size)
		}
	}
	r.chunks = kept
	return failure
}

func blockSize(bytes int) int { return layout.RoundUp(max(bytes, 1), Alignment) }
