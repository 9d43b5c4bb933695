package replay

import "github.com/slate/slate/internal/device"

// Queue queues work on a stream. It may pass the addresses of its words to C, and fill in words that are submitted as 0.
type Queue func(stream uintptr, words []uintptr) error

// Work is what calls have in common that differ only in their words.
type Work struct {
	Queue Queue
	// ID stands for all that the work depends on, beside its words and the device's memory. It is 0 for work that no graph may hold.
	ID uintptr
	// Kernel means that the work is one launch, to which a graph can give other words.
	Kernel bool
}

// Call is one piece of work for a stream.
type Call struct {
	Work
	Words []uintptr
	// Uses lists all the memory that the work touches. If it is empty, that may be any.
	Uses []Use
}

// Use is the addresses from Start up to End, with what a call does to them.
type Use struct {
	Start, End device.Ptr
	Writes     bool
	Early      bool // a kernel would like to read them before those ahead of it have ended
}

// UseOf returns a use of a view, which may be absent. It starts with the buffer, which stays the same as a view moves along it.
func UseOf(v *device.View, writes bool) Use {
	if v.Base == 0 {
		return Use{}
	}
	return Use{Start: v.Base, End: v.End(), Writes: writes}
}

// copyFrom makes c a copy of other, in the memory that c has.
func (c *Call) copyFrom(other *Call) {
	c.Work, c.Words, c.Uses = other.Work, append(c.Words[:0], other.Words...), append(c.Uses[:0], other.Uses...)
}

// hash is the same for calls that are likely to have the same place in a graph.
func (c *Call) hash() uint64 {
	if c.ID == 0 {
		return 0
	}
	hash := mix(0, c.ID)
	for _, use := range c.Uses {
		hash = mix(hash, uintptr(use.Start))
	}
	for i := 0; !c.Kernel && i < len(c.Words); i++ {
		hash = mix(hash, c.Words[i])
	}
	return hash
}

func mix(hash uint64, word uintptr) uint64 {
	const golden = 0x9e3779b97f4a7c15
	hash = (hash ^ uint64(word)) * golden
	return hash ^ hash>>29
}
