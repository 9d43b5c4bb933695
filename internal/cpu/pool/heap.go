package pool

import "slices"

// heap cuts blocks from arenas, and knows which of their pages are resident.
type heap struct {
	arenaSize int
	pageSize  int // the unit in which memory is taken from the system and given back
	free      spans
	arenas    []*arena
	resident  int64
}

// arena is a range of address space. It costs no memory until its pages are used.
type arena struct {
	start uintptr
	size  int
	pages []page // as far as any block has reached
}

type page struct {
	blocks   int32 // in use and wholly or partly on this page
	resident bool
	freedAt  int64 // the sweep in which a block last left
}

func newHeap(arenaSize, pageSize int) heap {
	free := spans{byStart: map[uintptr]*span{}, byEnd: map[uintptr]*span{}}
	return heap{arenaSize: arenaSize, pageSize: pageSize, free: free}
}

// take returns a block, or 0 if the system has no memory for it.
func (h *heap) take(size int) uintptr {
	address := h.free.cut(size)
	if address == 0 {
		if address = h.grow(size); address == 0 {
			return 0
		}
	}
	pages, start := h.pagesOf(address, size)
	committed := true
	for i := range pages {
		p := &pages[i]
		p.blocks++
		if !p.resident && committed {
			if committed = commit(start+uintptr(i*h.pageSize), h.pageSize); committed {
				p.resident = true
				h.resident += int64(h.pageSize)
			}
		}
	}
	if !committed {
		h.give(address, size, 0)
		return 0
	}
	return address
}

func (h *heap) give(address uintptr, size int, now int64) {
	pages, _ := h.pagesOf(address, size)
	for i := range pages {
		pages[i].blocks--
		pages[i].freedAt = now
	}
	h.free.add(address, size)
}

// grow adds an arena and returns a block from its start, or 0. Where address
// space is rationed it settles for a smaller arena.
func (h *heap) grow(block int) uintptr {
	least := roundUp(block, h.pageSize)
	for size := max(h.arenaSize, least); ; size = max(size/4&^(h.pageSize-1), least) {
		// The extra page allows for alignment, and keeps arenas from touching.
		if mapped := reserve(size+h.pageSize, h.pageSize == hugePage); mapped != 0 {
			start := uintptr(roundUp(int(mapped), h.pageSize))
			h.arenas = append(h.arenas, &arena{start: start, size: size})
			if size > block {
				h.free.add(start+uintptr(block), size-block)
			}
			return start
		}
		if size == least {
			return 0
		}
	}
}

// pagesOf returns the pages that a block lies on, and the address of the first.
func (h *heap) pagesOf(address uintptr, size int) ([]page, uintptr) {
	a := h.arenas[slices.IndexFunc(h.arenas, func(a *arena) bool { return address-a.start < uintptr(a.size) })]
	offset := int(address - a.start)
	first, end := offset/h.pageSize, (offset+size-1)/h.pageSize+1
	if end > len(a.pages) {
		a.pages = append(a.pages, make([]page, end-len(a.pages))...)
	}
	return a.pages[first:end], a.start + uintptr(first*h.pageSize)
}

// release gives back pages that have been free since the given sweep, until they
// come to that many bytes, and returns how many they came to.
func (h *heap) release(bytes, freeSince int64) (released int64) {
	for _, a := range slices.Backward(h.arenas) {
		for end := len(a.pages); end > 0 && released < bytes; end-- {
			first := end
			for ; first > 0 && released < bytes && a.pages[first-1].idle(freeSince); first-- {
				a.pages[first-1].resident = false
				released += int64(h.pageSize)
			}
			if first < end {
				decommit(a.start+uintptr(first*h.pageSize), (end-first)*h.pageSize)
				end = first
			}
		}
	}
	h.resident -= released
	return released
}

func (p *page) idle(since int64) bool { return p.resident && p.blocks == 0 && p.freedAt <= since }
