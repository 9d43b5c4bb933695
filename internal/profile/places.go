package profile

import (
	"slices"

	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/storage"
)

// The planner gives a storage memory late, and may take it away. While a storage has none, an absent Buffer
// stands for it, which is no part of the timeline. Its description and its holds follow it from Buffer to Buffer.

// Find returns the buffer that stands for st, or nil if st is nil or empty. One from before the profile is added.
func (p *Profiler) Find(st *storage.Storage) *Buffer {
	if st == nil || st.Len() == 0 {
		return nil
	}
	block, b := st.Block(), p.current[st]
	switch {
	case block.ID != 0 && (b == nil || st.Shared()):
		return p.findBlock(st, block)
	case b == nil:
		b = p.newBuffer(int64(st.Bytes()), p.now())
		b.DType, b.Shape, b.Maker, b.absent = st.DType(), []int{st.Len()}, p.actor(), true
		p.own(st, b)
		for c := range st.Claims() {
			p.claim(c, b, 0)
		}
	case block.ID == 0 && !b.absent:
		p.vacate(b, p.now())
	}
	return p.current[st]
}

func (p *Profiler) findBlock(st *storage.Storage, block storage.Block) *Buffer {
	if block.Foreign {
		return p.findForeign(block)
	}
	b := p.live[block.ID]
	if b == nil {
		b = p.adopt(block)
		b.planned = p.evictable(st.Value())
		for c := range st.Claims() {
			p.claim(c, b, 0)
		}
		p.noteRecipes(b, st.Value(), 0)
	}
	if !st.Shared() {
		p.own(st, b)
	}
	return b
}

func (p *Profiler) own(st *storage.Storage, b *Buffer) { p.current[st], b.owner, b.named = b, st, true }

func (p *Profiler) evictable(v *plan.Value) bool { return p.session.Manages(v) && v.HasRecipe() }

// vacate moves the storage that b stands for, if there is one, out of memory.
func (p *Profiler) vacate(b *Buffer, at Tick) {
	if st := b.owner; st != nil {
		to := &Buffer{Bytes: b.Bytes, Born: at, Died: Never, absent: true}
		if p.move(st, to, at); len(to.open) == 0 {
			to.Died = at
		}
	}
}

// move makes to stand for st. The old buffer keeps an ended copy of each hold.
func (p *Profiler) move(st *storage.Storage, to *Buffer, at Tick) {
	from := p.current[st]
	to.describeAs(from)
	for _, h := range slices.Clone(from.open) {
		if h.Recipe {
			continue
		}
		ended := *h
		ended.Until, ended.moved, ended.claim, ended.original = at, true, nil, h
		from.Holds = append(from.Holds, &ended)
		from.remove(h)
		to.add(h)
	}
	from.owner, from.Next = nil, to
	p.own(st, to)
}

func (b *Buffer) describeAs(other *Buffer) {
	b.Storage, b.DType, b.Shape, b.shaped = other.Storage, other.DType, other.Shape, other.shaped
	b.Maker, b.Kind, b.named = other.Maker, other.Kind, true
}

// end notes that the memory of b has been freed or put to another use.
func (p *Profiler) end(b *Buffer, at Tick) {
	p.vacate(b, at)
	for len(b.open) > 0 {
		h := b.open[0]
		delete(p.claims, h.claim)
		h.moved = h.Claim
		p.close(h, at, h.Claim)
	}
	b.Died = at
}

// place notes that v is in the memory id, and returns the buffer of that. If other values were there, it returns theirs too.
func (p *Profiler) place(v *plan.Value, id storage.BlockID) (b, old *Buffer) {
	st, like := storage.Named(v), p.values[v]
	if st != nil {
		like = p.current[st]
	}
	switch b = p.live[id]; {
	case b == nil || b.Param || b == like:
		return b, nil
	case like == nil:
		if !b.named {
			b.DType, b.Shape = v.DType, []int{v.Length}
		}
		return b, nil
	case b.named:
		now := p.tick()
		p.end(b, now)
		old, b = b, p.enter(id, &Buffer{Bytes: b.Bytes, Born: now, Died: Never, Reused: true, needed: now})
	}
	if b.describeAs(like); st != nil {
		p.move(st, b, p.now())
	}
	p.remember(v, b)
	return b, old
}

// remember notes what v is, since a recipe may compute it after its storage has ended.
func (p *Profiler) remember(v *plan.Value, b *Buffer) {
	if v.HasRecipe() {
		p.values[v] = b
	}
}

// settle is Find for a storage that may have been written to where it stands.
func (p *Profiler) settle(st *storage.Storage) *Buffer {
	if b := p.current[st]; b != nil && b.absent {
		p.place(st.Value(), st.Block().ID)
	}
	return p.Find(st)
}

// Provided implements storage.Observer.
func (p *Profiler) Provided(v *plan.Value, id storage.BlockID) {
	if b, _ := p.place(v, id); b != nil {
		b.planned = p.evictable(v)
	}
}

// Changed implements plan.Observer.
func (p *Profiler) Changed(v *plan.Value) {
	if b := p.live[storage.BlockOf(v)]; b != nil && !b.Param {
		p.noteRecipes(b, v, p.now())
	}
}

// noteRecipes gives b, the buffer of v, one hold for as long as recipes keep v.
func (p *Profiler) noteRecipes(b *Buffer, v *plan.Value, at Tick) {
	b.armed = v.Armed()
	switch kept := p.session.Keeps(v); {
	case kept && b.recipe == nil:
		b.recipe = b.hold(p.originOf(v.Reader()).actor, at)
		b.recipe.Claim, b.recipe.Recipe = true, true
	case !kept && b.recipe != nil:
		p.close(b.recipe, at, true)
	}
}
