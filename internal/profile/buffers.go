package profile

import (
	"slices"

	"github.com/slate/slate/internal/storage"
)

type freed struct {
	id    storage.BlockID
	bytes int
}

func (r *Profiler) newBuffer(bytes int64, born Tick) *Buffer {
	r.storages++
	return &Buffer{Storage: r.storages, Bytes: bytes, Born: born, Died: Never, Kind: Temporary, needed: born}
}

// enter adds a buffer that the session counts.
func (r *Profiler) enter(id storage.BlockID, b *Buffer) *Buffer {
	r.live[id], r.log.Buffers = b, append(r.log.Buffers, b)
	return b
}

// Allocated implements storage.Observer.
func (r *Profiler) Allocated(id storage.BlockID, bytes int) {
	r.enter(id, r.newBuffer(int64(bytes), r.tick())).Maker = r.actor()
}

// Freed implements storage.Observer.
func (r *Profiler) Freed(id storage.BlockID, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.freed = append(r.freed, freed{id, bytes})
}

func (r *Profiler) bury(f freed, at Tick) {
	b := r.live[f.id]
	if b == nil {
		b = r.enter(f.id, r.newBuffer(int64(f.bytes), 0))
	}
	b.Died = at
	delete(r.live, f.id)
	// Claims outlive the memory of what is recomputed.
	for len(b.open) > 0 {
		h := b.open[0]
		delete(r.claims, h.claim)
		h.moved = h.Claim
		r.close(h, at, h.Claim)
	}
}

// Made implements storage.Observer.
func (r *Profiler) Made(st *storage.Storage) {
	if b := r.live[st.Block().ID]; b != nil {
		b.DType, b.Shape = st.DType(), []int{st.Len()}
	}
}

// Shared implements storage.Observer.
func (r *Profiler) Shared(st *storage.Storage) {
	if b := r.Find(st); b != nil {
		r.share(b, st.Block())
	}
}

func (r *Profiler) share(b *Buffer, block storage.Block) {
	b.cell, b.Param, b.pinned, r.cells[block.Cell] = block.Cell, true, true, b
	if b.DType == 0 { // a bucket, which no storage was made for
		b.DType, b.Shape, b.shaped = block.DType, []int{block.Length}, true
	}
}

// Refilled implements storage.Observer.
func (r *Profiler) Refilled(st *storage.Storage) {
	for c := range st.Claims() {
		r.Claimed(c)
	}
}

// Find returns the buffer of st, or nil if st is nil or has no memory. One from before the recording is added.
func (r *Profiler) Find(st *storage.Storage) *Buffer {
	if st == nil {
		return nil
	}
	block := st.Block()
	switch {
	case block.ID == 0:
		return nil
	case block.Foreign:
		return r.findForeign(block)
	case r.live[block.ID] == nil:
		b := r.adopt(block)
		for c := range st.Claims() {
			r.claim(c, b, 0)
		}
	}
	return r.live[block.ID]
}

func (r *Profiler) describe(block storage.Block) *Buffer {
	b := r.newBuffer(int64(block.Length*block.DType.Size()), 0)
	b.DType, b.Shape, b.Maker = block.DType, []int{block.Length}, block.Maker
	return b
}

func (r *Profiler) adopt(block storage.Block) *Buffer {
	b := r.enter(block.ID, r.describe(block))
	if block.Cell != nil {
		r.share(b, block)
	}
	return b
}

// findForeign returns a buffer that stands for a cell's contents, and is no part of the timeline.
func (r *Profiler) findForeign(block storage.Block) *Buffer {
	b := r.foreign[block.Cell]
	if b == nil {
		b = r.describe(block)
		b.cell, b.Param, r.foreign[block.Cell] = block.Cell, true, b
		b.classify()
		r.log.Foreign += b.Bytes
	}
	return b
}

// accountForStart adds one buffer for all that was in use from start to end, and that nothing led to.
func (r *Profiler) accountForStart() {
	rest := r.watch.InUse
	for _, b := range r.log.Buffers {
		if b.Born == 0 {
			rest -= b.Bytes
		}
	}
	if rest > 0 {
		r.log.Buffers = append(r.log.Buffers, r.newBuffer(rest, 0))
	}
}

// LeafGradient notes that st, which may be nil, is the gradient that a leaf keeps.
func (r *Profiler) LeafGradient(st *storage.Storage) {
	if b := r.Find(st); b != nil {
		b.Kind, b.pinned = Gradients, true
	}
}

var kindOfRole = [...]Kind{storage.Weight: Weights, storage.Gradient: Gradients, storage.OptimizerState: State}

// classify settles the kind of b, now that its whole life is known.
func (b *Buffer) classify() {
	if b.cell != nil {
		b.Kind = kindOfRole[b.cell.Role]
	}
	if slices.ContainsFunc(b.Holds, func(h *Hold) bool { return h.Leaf }) {
		b.Kind = Weights
	}
	if b.Kind != Temporary {
		return
	}
	lastHandle := Tick(0)
	for _, h := range b.Holds {
		if h.Claim {
			b.Kind, b.SavedUntil = Saved, max(b.SavedUntil, h.Until, b.needed)
		} else {
			lastHandle = max(lastHandle, h.Until)
		}
	}
	if lastHandle <= b.SavedUntil {
		b.SavedUntil = Never
	}
}

// Ran implements storage.Observer.
func (r *Profiler) Ran(o storage.Operand) {
	b := r.Find(o.Storage)
	if b == nil {
		return
	}
	b.needed = r.now()
	if o.Writes && r.session.Updating() {
		r.step().Phase = Update
	}
	version := o.Storage.Version()
	if o.Writes {
		version--
	}
	if t := r.touch(b, o.Storage, version); t != nil {
		t.Read, t.Wrote = t.Read || o.Reads && !t.Wrote, t.Wrote || o.Writes
	}
}

// touch returns the running step's note on b, or nil if no more are kept.
func (r *Profiler) touch(b *Buffer, st *storage.Storage, version int) *Touch {
	step := r.step()
	if step == nil || r.touches == MaxTouches {
		return nil
	}
	if b.touchedBy != step {
		r.touches++
		b.touchedBy, b.touch = step, len(step.Touches)
		step.Touches = append(step.Touches, Touch{Buffer: b, Before: version, storage: st})
	}
	return &step.Touches[b.touch]
}

// Reused notes that the memory of v has been handed over.
func (r *Profiler) Reused(v storage.View) {
	r.refused = nil
	old := r.Find(v.Storage)
	if old == nil {
		return
	}
	if t := r.touch(old, v.Storage, v.Storage.Version()); t != nil {
		t.Read = true
	}
	now := r.tick()
	b := r.enter(v.Storage.Block().ID, &Buffer{
		Storage: old.Storage, Bytes: old.Bytes, DType: old.DType, Shape: old.Shape, shaped: true, Maker: r.actor(),
		Born: now, Died: Never, Kind: Temporary, Reused: true, needed: now, open: old.open,
	})
	for _, h := range b.open {
		h.Buffer = b
	}
	old.Died, old.needed, old.open = now, now, nil
	r.log.Reuses = append(r.log.Reuses, Reuse{r.step(), old, b})
}

// Refused notes that the memory of a handle, which is nil if there is none, cannot be reused.
func (r *Profiler) Refused(taker *Hold, why Obstacles) {
	if taker == nil {
		return
	}
	b := taker.Buffer
	c := Candidate{Buffer: b, Obstacles: why}
	if c.Param = b.Param; !c.Param {
		for _, h := range b.open {
			if len(c.Seers) == MaxSeers {
				c.More = len(b.open) - 1 - MaxSeers
				break
			}
			if h != taker {
				c.Seers = append(c.Seers, r.seer(h))
			}
		}
	}
	r.refused = append(r.refused, c)
}

// Fallback notes that v has been made in place of what was refused, if anything was.
func (r *Profiler) Fallback(v storage.View, copied bool) {
	if b := r.Find(v.Storage); b != nil && r.refused != nil {
		r.log.Misses = append(r.log.Misses, Miss{r.step(), r.tick(), copied, b, slices.Clone(v.Layout.Shape()), r.refused})
	}
	r.refused = nil
}

// Preserved implements storage.Observer.
func (r *Profiler) Preserved(claims []*storage.Claim, twin *storage.Storage) {
	st := claims[0].Storage()
	c := Copy{Writer: r.session.Actor, From: r.Find(st), To: r.Find(twin), Shape: slices.Clone(claims[0].Shape())}
	for _, claim := range claims {
		if h := r.claims[claim]; h != nil {
			h.moved = true
		}
		c.Own = c.Own || claim.By() == c.Writer
		if len(c.Savers) < MaxSeers && !slices.Contains(c.Savers, claim.By()) {
			c.Savers = append(c.Savers, claim.By())
		}
	}
	c.To.Shape, c.To.shaped = c.Shape, true
	r.log.Copies = append(r.log.Copies, c)
}
