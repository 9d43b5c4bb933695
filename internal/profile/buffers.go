package profile

import (
	"cmp"
	"slices"

	"github.com/slate/slate/internal/storage"
)

type freed struct {
	id    storage.BlockID
	bytes int
}

func (p *Profiler) newBuffer(bytes int64, born Tick) *Buffer {
	p.storages++
	return &Buffer{Storage: p.storages, Bytes: bytes, Born: born, Died: Never, Kind: Temporary, needed: born}
}

// enter adds a buffer that the session counts.
func (p *Profiler) enter(id storage.BlockID, b *Buffer) *Buffer {
	p.live[id], p.log.Buffers = b, append(p.log.Buffers, b)
	return b
}

// Allocated implements storage.Observer.
func (p *Profiler) Allocated(id storage.BlockID, bytes int) {
	p.enter(id, p.newBuffer(int64(bytes), p.tick())).Maker = p.running().actor
}

// Freed implements storage.Observer.
func (p *Profiler) Freed(id storage.BlockID, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.freed = append(p.freed, freed{id, bytes})
}

func (p *Profiler) noteFreed(f freed, at Tick) {
	b := p.live[f.id]
	if b == nil {
		b = p.enter(f.id, p.newBuffer(int64(f.bytes), 0))
	}
	p.end(b, at)
	delete(p.live, f.id)
}

// Made implements storage.Observer.
func (p *Profiler) Made(st *storage.Storage) { p.Find(st) }

// Shared implements storage.Observer.
func (p *Profiler) Shared(st *storage.Storage) {
	if b := p.settle(st); b != nil {
		p.share(b, st.Block())
	}
}

func (p *Profiler) share(b *Buffer, block storage.Block) {
	b.cell, b.Param, b.pinned, p.cells[block.Cell] = block.Cell, true, true, b
	b.planned, b.owner = false, nil
	if b.DType == 0 { // a bucket, which no storage was made for
		b.DType, b.Shape, b.shaped = block.DType, []int{block.Length}, true
	}
}

func (p *Profiler) describe(block storage.Block) *Buffer {
	b := p.newBuffer(int64(block.Length*block.DType.Size()), 0)
	b.DType, b.Shape, b.Maker = block.DType, []int{block.Length}, block.Maker
	return b
}

func (p *Profiler) adopt(block storage.Block) *Buffer {
	b := p.enter(block.ID, p.describe(block))
	if block.Cell != nil {
		p.share(b, block)
	}
	return b
}

// findForeign returns a buffer that stands for a cell's contents, and is no part of the timeline.
func (p *Profiler) findForeign(block storage.Block) *Buffer {
	b := p.foreign[block.Cell]
	if b == nil {
		b = p.describe(block)
		b.cell, b.Param, p.foreign[block.Cell] = block.Cell, true, b
		b.classify()
		p.log.Foreign += b.Bytes
	}
	return b
}

// accountForStart adds one buffer for all that was in use from start to end, and that nothing led to.
func (p *Profiler) accountForStart() {
	rest := p.watch.InUse
	for _, b := range p.log.Buffers {
		if b.Born == 0 {
			rest -= b.Bytes
		}
	}
	if rest > 0 {
		p.log.Buffers = append(p.log.Buffers, p.newBuffer(rest, 0))
	}
}

// LeafGradient notes that st, which may be nil, is the gradient that a leaf keeps.
func (p *Profiler) LeafGradient(st *storage.Storage) {
	if b := p.settle(st); b != nil {
		b.Kind, b.pinned = Gradients, true
	}
}

var kindOfRole = [...]Kind{storage.Weight: Weights, storage.Gradient: Gradients, storage.OptimizerState: State}

// classify settles the kind of b, now that its whole life is known.
func (b *Buffer) classify() {
	if b.cell != nil {
		b.Kind = kindOfRole[b.cell.Role]
	}
	if slices.ContainsFunc(b.Holds, func(h *Hold) bool { return cmp.Or(h.original, h).Leaf }) {
		b.Kind = Weights
	}
	if b.Kind != Temporary {
		return
	}
	lastHandle := Tick(0)
	for _, h := range b.Holds {
		switch {
		case !h.Claim:
			lastHandle = max(lastHandle, h.Until)
		case !h.Recipe || b.readBack:
			b.Kind, b.SavedUntil = Saved, max(b.SavedUntil, h.Until, b.needed)
		}
	}
	if lastHandle <= b.SavedUntil {
		b.SavedUntil = Never
	}
}

// Ran implements storage.Observer.
func (p *Profiler) Ran(o storage.Operand) {
	find := p.Find
	if o.Writes {
		find = p.settle
	}
	b := find(o.Storage)
	if b == nil {
		return
	}
	if b.needed = p.now(); o.Writes {
		p.remember(o.Storage.Value(), b)
	}
	if o.Writes && p.session.Updating() {
		p.step().Phase = Update
	}
	version := o.Storage.Version()
	if o.Writes {
		version--
	}
	if t := p.touch(b, o.Storage, version); t != nil {
		t.Read, t.Wrote = t.Read || o.Reads && !t.Wrote, t.Wrote || o.Writes
	}
}

// touch returns the running step's note on b, or nil if no more are kept.
func (p *Profiler) touch(b *Buffer, st *storage.Storage, version int) *Touch {
	step := p.step()
	if step == nil || p.touches == MaxTouches {
		return nil
	}
	if b.touchedBy != step {
		p.touches++
		b.touchedBy, b.touch = step, len(step.Touches)
		step.Touches = append(step.Touches, Touch{Buffer: b, Before: version, storage: st})
	}
	return &step.Touches[b.touch]
}

// Reused notes that the memory of v has been handed over.
func (p *Profiler) Reused(v storage.View) {
	if p.refused != nil {
		p.log.secondChoices = append(p.log.secondChoices, Miss{At: p.tick(), Candidates: p.refused})
	}
	p.refused = nil
	old := p.Find(v.Storage)
	if old == nil {
		return
	}
	if t := p.touch(old, v.Storage, v.Storage.Version()); t != nil {
		t.Read = true
	}
	now := p.tick()
	b := &Buffer{Bytes: old.Bytes, Born: now, Died: Never, Reused: true, needed: now}
	// The old values stay where they are until the work that overwrites them has run.
	if b.absent = old.absent || p.session.Manages(v.Storage.Value()); b.absent {
		p.move(v.Storage, b, now)
	} else {
		p.enter(v.Storage.Block().ID, b).describeAs(old)
		for b.open, b.recipe = old.open, old.recipe; len(old.open) > 0; old.open = old.open[1:] {
			old.open[0].Buffer = b
		}
		old.Died, old.needed, old.recipe, old.owner, old.Next = now, now, nil, nil, b
		p.own(v.Storage, b)
	}
	b.shaped, b.Maker, b.Kind = true, p.actor(), Temporary
	p.log.Reuses = append(p.log.Reuses, Reuse{p.step(), old, b})
}

// Refused notes that the memory of a handle, which is nil if there is none, cannot be reused.
func (p *Profiler) Refused(taker *Hold, why Obstacles) {
	if taker == nil {
		return
	}
	b := taker.Buffer
	c := Candidate{Buffer: b, Obstacles: why}
	if c.Param = b.Param; !c.Param {
		for _, h := range b.open {
			if len(c.Holders) == MaxHolders {
				c.More = len(b.open) - 1 - MaxHolders
				break
			}
			if h != taker && (!h.Recipe || b.armed && !b.planned) {
				c.Holders = append(c.Holders, p.holder(h))
			}
		}
	}
	p.refused = append(p.refused, c)
}

// Fallback notes that v has been made in place of what was refused, if anything was.
func (p *Profiler) Fallback(v storage.View, copied bool) {
	// Where a deferred result goes is settled later, and may well be over the very buffer that was refused.
	deferred := p.session.Manages(v.Storage.Value())
	if b := p.Find(v.Storage); b != nil && p.refused != nil && (copied || !deferred) {
		p.log.Misses = append(p.log.Misses, Miss{p.step(), p.tick(), copied, deferred, b, slices.Clone(v.Layout.Shape()), p.refused})
	}
	p.refused = nil
}

// Preserved implements storage.Observer.
func (p *Profiler) Preserved(claims []*storage.Claim, twin *storage.Storage) {
	st := claims[0].Storage()
	c := Copy{Writer: p.session.Actor, From: p.Find(st), To: p.Find(twin), Shape: slices.Clone(claims[0].Shape())}
	c.Deferred = p.session.Manages(twin.Value())
	for _, claim := range claims {
		if h := p.claims[claim]; h != nil {
			h.moved = true
		}
		c.Own = c.Own || claim.By() == c.Writer
		if len(c.Savers) < MaxHolders && !slices.Contains(c.Savers, claim.By()) {
			c.Savers = append(c.Savers, claim.By())
		}
	}
	c.To.Shape, c.To.shaped = c.Shape, true
	p.log.Copies = append(p.log.Copies, c)
}
