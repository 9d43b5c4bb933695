package storage

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Storage is a buffer with a version counter. It lives while it has handles or claims.
type Storage struct {
	session  *Session
	block    *block // nil while evicted, and once freed
	length   int
	version  int
	changed  int // by the session's clock
	handles  int32
	claims   int32
	dtype    dtype.DType
	captured bool // it is, or was, a member of a recipe
	index    claimIndex
	cell     *Cell       // set if the block is, or was, a cell's
	recipe   *Recipe     // set if that can fill the storage again
	member   int         // its number on that recipe
	values   *valueRange // of integers that came from the host, until they are written
	first    block       // where the block that it starts with is kept
}

// New returns an uninitialised storage of length elements, with one handle.
func (s *Session) New(d dtype.DType, length int) (*Storage, error) {
	st := s.spareStorages.New()
	st.session, st.dtype, st.length, st.handles, st.changed = s, d, length, 1, s.tick()
	st.block, st.first.maker = &st.first, s.Actor
	if err := st.block.allocate(s.ledger, st.Bytes()); err != nil {
		return nil, err
	}
	if s.recipe != nil {
		s.recipe.enrol(st)
	}
	if s.observer != nil {
		s.observer.Made(st)
	}
	return st, nil
}

// DType returns the type of the elements.
func (st *Storage) DType() dtype.DType { return st.dtype }

// Len returns the number of elements.
func (st *Storage) Len() int { return st.length }

// Bytes returns the size of the buffer.
func (st *Storage) Bytes() int { return st.length * st.dtype.Size() }

// Version returns the number of writes made so far.
func (st *Storage) Version() int { return st.version }

// Changed returns a number that rises with every write, whatever happens to the version.
// A dead Storage may be used again for another, whose numbers are all higher.
func (st *Storage) Changed() int { return st.changed }

// ResetVersion starts the count of writes again, for an op that has finished making its result.
func (st *Storage) ResetVersion() { st.version = 0 }

// Shared reports whether the buffer belongs to a cell.
func (st *Storage) Shared() bool { return st.cell != nil }

// SoleHandle reports whether there is just one way to write to the storage.
func (st *Storage) SoleHandle() bool { return st.handles == 1 && st.cell == nil }

// Claimed reports whether any of the values are being kept for later.
func (st *Storage) Claimed() bool { return st.claims > 0 }

// Exclusive reports whether the holder of a handle with layout l may treat the buffer as its own:
// nothing else can see it, and l covers it densely. This one test decides all reuse of memory.
// A waiting gradient holds a handle, and a retained graph a claim.
func (st *Storage) Exclusive(l *layout.Layout) bool {
	return st.SoleHandle() && st.claims == 0 && l.Covers(st.length)
}

// Retain adds a handle.
func (st *Storage) Retain() { st.handles++ }

// Release drops a handle.
func (st *Storage) Release() {
	st.handles--
	st.settleMemory()
}

// settleMemory frees the buffer if nothing needs it, or if only claims do and a recipe can fill it again.
func (st *Storage) settleMemory() {
	switch {
	case st.handles > 0:
	case st.claims == 0:
		forgotten := st.private()
		st.dropBlock()
		st.leaveRecipe()
		if forgotten {
			st.session.spareStorages.Put(st)
		}
	case st.recipe != nil && st.recipe.closed:
		st.dropBlock()
	}
}

// private reports whether only handles and claims can refer to st, or to the block inside it.
func (st *Storage) private() bool {
	s := st.session
	return st.block == &st.first && st.cell == nil && !st.captured && s.observer == nil && len(s.unsure) == 0
}

func (st *Storage) dropBlock() {
	if st.block == nil {
		return
	}
	if st.cell != nil {
		delete(st.session.windows, st.block)
	}
	st.block.release()
	st.block = nil
}
