package storage

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
)

// Claim keeps the values that a region of a storage has now, to be read later.
type Claim struct {
	// Always makes a write preserve the values even in a strict session.
	Always bool

	storage *Storage // nil once released or broken
	layout  *layout.Layout
	by      Actor
	version int
	broken  *Conflict

	region     *region // its place in the storage's index, once that has filed it
	prev, next *Claim
}

// Conflict describes a claim that a write broke.
type Conflict struct {
	Saver, Writer   Actor
	DType           dtype.DType
	Shape           []int
	Saved, Modified int // versions
}

func (c *Conflict) Error() string {
	return c.Writer.Op + " overwrote what " + c.Saver.Op + " saved"
}

// Claim claims the values that l reaches, for the session's actor. l must not change afterwards.
func (st *Storage) Claim(l *layout.Layout) *Claim {
	c := st.session.spareClaims.New()
	c.by, c.version = st.session.Actor, st.version
	c.attach(st, l)
	return c
}

func (c *Claim) attach(st *Storage, l *layout.Layout) {
	c.storage, c.layout = st, l
	if st.claims++; st.claims == 1 {
		st.session.claimed++
		st.held()
	}
	st.index.add(c)
	if st.session.observer != nil {
		st.session.observer.Claimed(c)
	}
}

// Release gives the values up. It may be called more than once.
func (c *Claim) Release() {
	if st := c.storage; st != nil {
		if st.session.observer != nil {
			st.session.observer.Unclaimed(c)
		}
		c.storage = nil
		st.index.remove(c)
		if st.claims--; st.claims == 0 {
			st.session.claimed--
			st.held()
		}
	}
}

// Forget releases c, which its holder will not touch again.
func (s *Session) Forget(c *Claim) {
	if c.Release(); s.observer == nil {
		s.spareClaims.Put(c)
	}
}

// Broken returns the conflict that cost the claim its values, or nil.
func (c *Claim) Broken() *Conflict { return c.broken }

// Open returns a new handle to the claimed values, wherever they are by now, and their layout there.
func (c *Claim) Open() (*Storage, *layout.Layout, error) {
	if c.broken != nil {
		return nil, nil, c.broken
	}
	st := c.storage
	st.Retain()
	if err := st.session.planner.Open(&st.variable); err != nil {
		st.Release()
		return nil, nil, err
	}
	return st, c.layout, nil
}

// preserve moves the claims on r that must outlast a write to one packed copy of the region.
func (s *Session) preserve(st *Storage, r *region) error {
	var kept []*Claim
	for c := r.claims; c != nil; c = c.next {
		if c.Always || !s.Strict {
			kept = append(kept, c)
		}
	}
	if kept == nil {
		return nil
	}
	defer s.Pause()() // to compute the copy again, a region would have to keep the very values that it replaces
	twin, err := s.pack(st, &r.layout)
	if err != nil {
		return err
	}
	defer twin.Release()
	if s.observer != nil {
		s.observer.Preserved(kept, twin)
	}
	for _, c := range kept {
		packed := c.layout.Packed()
		c.Release()
		c.attach(twin, &packed)
	}
	s.Copies++
	s.CopiedBytes += int64(twin.Bytes())
	return nil
}

// pack returns a new storage with the values of region, packed.
func (s *Session) pack(st *Storage, region *layout.Layout) (*Storage, error) {
	packed := layout.RowMajor(region.Shape()...)
	twin, err := s.New(st.dtype, packed.Len())
	if err != nil {
		return nil, err
	}
	if err := s.Copy(View{twin, &packed}, View{st, region}); err != nil {
		twin.Release()
		return nil, err
	}
	twin.version, twin.values = 0, st.values
	return twin, nil
}

// breakAll tells the claims left on r that a write has just overwritten their values.
func (s *Session) breakAll(st *Storage, r *region) {
	for r.claims != nil {
		c := r.claims
		c.broken = &Conflict{
			Saver: c.by, Writer: s.Actor,
			DType: st.dtype, Shape: c.layout.Shape(),
			Saved: c.version, Modified: st.version,
		}
		c.Release()
	}
}
