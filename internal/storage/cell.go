package storage

import (
	"sync/atomic"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Cell is a buffer that outlives sessions and is shared between them. The zero Cell is empty.
//
// Each session sees the buffer through a storage of its own, a window, so claims and handles need
// no locks. A session writes only while it holds the cell's lock, and if another has a window
// open just then, the cell moves to a new buffer and leaves the old one to its readers.
type Cell struct {
	// Role is set before the cell is shared.
	Role Role

	lock
	block   *block
	dtype   dtype.DType
	length  int
	version int
	member  *membership // set if it shares a bucket
	reduced atomic.Bool // see Bucket.Reduced
}

// Guard makes kernels do nothing after a fault that has not been reported yet, until end is called.
func (s *Session) Guard() (end func()) {
	s.guarded++
	return func() { s.guarded-- }
}

// Read returns a handle to the contents of c, or nil if it is empty.
func (s *Session) Read(c *Cell) *Storage {
	if c.block == nil {
		return nil
	}
	if window := s.windows[c.block]; window != nil {
		window.Retain()
		return window
	}
	c.block.refs.Add(1)
	window := &Storage{session: s, block: c.block, dtype: c.dtype, length: c.length, version: c.version, handles: 1}
	s.share(window, c)
	return window
}

func (s *Session) share(st *Storage, c *Cell) {
	if s.windows == nil {
		s.windows = map[*block]*Storage{}
	}
	st.cell, s.windows[st.block] = c, st
}

// Write is Read for a handle that may be written while the lock is held. The session's other
// handles to the contents see those writes, and no other session's do.
func (s *Session) Write(c *Cell) (*Storage, error) {
	window := s.Read(c)
	const cellAndWindow = 2
	if window == nil || c.block.refs.Load() == cellAndWindow {
		return window, nil
	}
	defer s.Pause()()
	whole := layout.RowMajor(c.length)
	twin, err := s.pack(window, &whole)
	if err != nil {
		window.Release()
		return nil, err
	}
	window.dropBlock()
	window.block = twin.block
	s.Put(c, window)
	return window, nil
}

// Put makes st the contents of c. Nothing else may see st, whose handle becomes a window.
func (s *Session) Put(c *Cell, st *Storage) {
	c.empty()
	st.leaveRecipe()
	st.block.refs.Add(1)
	c.block, c.dtype, c.length, c.version = st.block, st.dtype, st.length, st.version
	s.share(st, c)
	s.noteShared(st)
}

func (c *Cell) empty() {
	if c.block != nil {
		c.block.release()
		c.block = nil
	}
}
