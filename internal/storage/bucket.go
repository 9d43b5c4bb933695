package storage

import (
	"slices"
	"sync"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// placeAlignment is what the fastest matrix products on a GPU ask of an address.
const placeAlignment = 256

// Bucket keeps the contents of several cells side by side, so that one transfer can cover them all.
//
// It holds no memory itself. The first cell to be filled allocates for all, and the last to be
// emptied frees. If a reader still has the old contents of a place, the bucket starts a new
// allocation and leaves the old one to that reader.
type Bucket struct {
	dtype   dtype.DType
	members []*membership
	length  int

	mu    sync.Mutex // taken after the locks of cells
	whole *block     // the latest allocation, which may have been freed
}

// membership is a cell's place in a bucket.
type membership struct {
	bucket         *Bucket
	cell           *Cell
	offset, length int
	place          *block // the latest block at this place; guarded by the cell's lock
}

// NewBucket returns a bucket for cells of the given positive lengths, which leave any that they were in.
// It takes their locks itself.
func NewBucket(d dtype.DType, cells []*Cell, lengths []int) *Bucket {
	b := &Bucket{dtype: d}
	unit := placeAlignment / d.Size()
	for i, c := range cells {
		m := &membership{bucket: b, cell: c, offset: layout.RoundUp(b.length, unit), length: lengths[i]}
		b.members, b.length = append(b.members, m), m.offset+m.length
		c.mu.Lock()
		if c.member = m; len(cells) == 1 {
			c.member = nil // any buffer will do, so the cell can still adopt one with no copy
		}
		c.mu.Unlock()
		c.sweep()
	}
	return b
}

// Len returns the number of elements from the start of the first cell to the end of the last.
func (b *Bucket) Len() int { return b.length }

// atHome reports whether the cell's contents are in the bucket's latest allocation.
func (m *membership) atHome() bool { return m.cell.block == m.place && m.occupied() }

// occupied reports whether the place is in use in the bucket's latest allocation.
func (m *membership) occupied() bool {
	return m.place != nil && m.place.whole == m.bucket.whole && m.place.refs.Load() > 0
}

// vacancy returns an uninitialised storage at the place, which nothing else sees.
func (m *membership) vacancy(s *Session) (*Storage, error) {
	b, size := m.bucket, m.bucket.dtype.Size()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.whole == nil || m.occupied() || !b.whole.retainIfLive() {
		whole := &block{maker: s.Actor}
		if err := whole.allocate(s, b.length*size); err != nil {
			return nil, err
		}
		b.whole = whole
	}
	m.place = &block{ptr: b.whole.ptr + device.Ptr(m.offset*size), bytes: m.length * size, whole: b.whole}
	m.place.refs.Store(1)
	return s.over(m.place, b.dtype, m.length), nil
}

func (b *block) retainIfLive() bool {
	for refs := b.refs.Load(); refs > 0; refs = b.refs.Load() {
		if b.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
	return false
}

// allocation returns the block that owns b's memory.
func (b *block) allocation() *block {
	if b.whole != nil {
		return b.whole
	}
	return b
}

// Place gives an empty cell its place in its bucket, uninitialised, and returns a handle to write
// that by. It returns nil if the cell shares no bucket.
func (s *Session) Place(c *Cell) (*Storage, error) {
	if c.member == nil {
		return nil, nil
	}
	st, err := c.member.vacancy(s)
	if err == nil {
		s.put(c, st)
	}
	return st, err
}

// MoveToBucket copies the contents of c to its place, if it shares a bucket. The session's handles follow.
func (s *Session) MoveToBucket(c *Cell) error {
	if c.member == nil {
		return nil
	}
	window := s.Read(c)
	defer window.Release()
	place, err := c.member.vacancy(s)
	if err != nil {
		return err
	}
	defer s.Pause()()
	whole := layout.RowMajor(c.length)
	defer place.Release()
	if err := s.Copy(View{place, &whole}, View{window, &whole}); err != nil {
		return err
	}
	s.move(c, window, place.block())
	return nil
}

// StartOnBucket is StartAsync for work that reads and writes all of b, from the start of its first view on.
// Empty cells are filled with zeros first, and it reports which those were. It takes the locks itself.
func (s *Session) StartOnBucket(b *Bucket, start AsyncWork) (empty []bool, err error) {
	defer s.Pause()()
	operands := make([]Operand, len(b.members))
	defer func() {
		for _, o := range operands {
			if o.Storage != nil {
				o.Storage.Release()
			}
		}
	}()
	for i, m := range b.members {
		unlock, err := s.Lock(m.cell)
		if err != nil {
			return nil, err
		}
		defer unlock()
		window, err := s.Write(m.cell)
		if err != nil {
			return nil, err
		}
		operands[i] = Operand{View{window, new(layout.RowMajor(m.length))}, true, true}
		empty = append(empty, window == nil)
	}
	if err := s.assemble(b, operands); err != nil {
		return nil, err
	}
	for i, m := range b.members {
		if err := operands[i].Storage.Suspect(); err != nil {
			return nil, err
		}
		m.cell.reduced.Store(true)
	}
	return empty, s.StartAsync(start, operands...)
}

// Reduced reports whether some cell has not been cleared since a StartOnBucket last wrote it.
func (b *Bucket) Reduced() bool {
	return slices.ContainsFunc(b.members, func(m *membership) bool { return m.cell.reduced.Load() })
}

// assemble brings every cell of b into one allocation, and gives a window to each operand that has none.
func (s *Session) assemble(b *Bucket, operands []Operand) (err error) {
	for _, m := range b.members {
		if len(b.members) > 1 && m.cell.member != m {
			return ErrLeftBucket
		}
		if m.occupied() && !m.atHome() {
			b.whole = nil
		}
	}
	for i, m := range b.members {
		if operands[i].Storage == nil {
			operands[i].Storage, err = s.zeros(m, operands[i].Layout)
		} else if len(b.members) > 1 && !m.atHome() {
			err = s.MoveToBucket(m.cell)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// zeros fills the empty cell of m with zeros, and returns a handle to them.
func (s *Session) zeros(m *membership, whole *layout.Layout) (*Storage, error) {
	st, err := m.vacancy(s)
	if err != nil {
		return nil, err
	}
	if err := s.Map(pointwise.Fill, []ir.Number{{}}, View{st, whole}); err != nil {
		st.Release()
		return nil, err
	}
	s.put(m.cell, st)
	return st, nil
}
