package profile

import (
	"slices"

	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

func (b *Buffer) hold(by storage.Actor, from Tick) *Hold {
	h := &Hold{Buffer: b, By: by, From: from, Until: Never, firstRead: Never, slot: len(b.open)}
	b.open = append(b.open, h)
	return h
}

// close ends a hold. One that the program has no say over leaves only the time of its end.
func (r *Profiler) close(h *Hold, at Tick, programs bool) {
	b := h.Buffer
	last := len(b.open) - 1
	b.open[h.slot], b.open[last].slot = b.open[last], h.slot
	b.open, h.Until = b.open[:last], at
	r.keep(h, programs)
}

func (r *Profiler) keep(h *Hold, programs bool) {
	if h.claim != nil {
		h.Tape, h.claim = h.claim.Always && !h.moved, nil // an op pins its own only to have them moved
	}
	if b := h.Buffer; programs {
		b.Holds, h.Program = append(b.Holds, h), !h.Claim
	} else {
		b.needed = max(b.needed, h.Until)
	}
}

// Opened notes a new handle, made at a line. It returns nil if that has no memory.
func (r *Profiler) Opened(v storage.View, at site.Site) *Hold {
	b := r.Find(v.Storage)
	if b == nil {
		return nil
	}
	if !b.shaped && v.Layout.Covers(v.Storage.Len()) {
		b.Shape, b.shaped = slices.Clone(v.Layout.Shape()), true
	}
	if len(r.calls) == 0 {
		return b.hold(storage.Actor{Site: at}, 0)
	}
	h := b.hold(r.actor(), r.tick())
	h.madeIn = r.call
	r.Used(h)
	return h
}

// Used notes that a handle, which may be nil, had to be open.
func (r *Profiler) Used(h *Hold) {
	switch {
	case h == nil:
	case len(r.calls) == 0:
		h.earlierUse, h.LastUse = h.LastUse, Use{r.now(), site.Here()}
	case h.usedIn != r.call:
		h.usedIn, h.LastUse = r.call, Use{Never, r.calls[0].Site}
		r.used = append(r.used, h)
	}
}

// Dropped notes the end of a handle, which Release may have asked for.
func (r *Profiler) Dropped(h *Hold, released bool) {
	now := r.tick()
	if h.Until != Never {
		return
	}
	between := len(r.calls) == 0
	if released && between {
		h.LastUse = h.earlierUse
	}
	inLibrary := len(r.library) > 0 && r.library[len(r.library)-1]
	r.close(h, now, between && !inLibrary)
}

// Waiting notes that a handle, which may be nil, is a gradient that waits for its op.
func (r *Profiler) Waiting(h *Hold) {
	if h != nil {
		h.Waiting, h.Buffer.Kind = true, Gradients
	}
}

// Claimed implements storage.Observer.
func (r *Profiler) Claimed(c *storage.Claim) {
	st := c.Storage()
	b := r.Find(st)
	if b == nil {
		return
	}
	r.claim(c, b, r.tick())
	b.recomputable = b.recomputable || st.Recomputable()
	if step := r.step(); step != nil {
		step.saves = true
	}
	if t := r.touch(b, st, st.Version()); t != nil {
		t.Saved = true
	}
}

func (r *Profiler) claim(c *storage.Claim, b *Buffer, from Tick) {
	if r.claims[c] == nil {
		h := b.hold(c.By(), from)
		h.Claim, h.claim, r.claims[c] = true, c, h
	}
}

// Unclaimed implements storage.Observer.
func (r *Profiler) Unclaimed(c *storage.Claim) {
	r.Find(c.Storage())
	now := r.tick()
	if h := r.claims[c]; h != nil {
		delete(r.claims, c)
		r.close(h, now, true)
	}
}

// Read notes that the backward has opened a claim, which it would end there unless it kept the graph.
func (r *Profiler) Read(c *storage.Claim) {
	r.Passed(c)
	if h := r.claims[c]; h != nil {
		h.firstRead = min(h.firstRead, h.passed)
	}
}

// Passed notes that the backward is done with a claim, which may be nil.
func (r *Profiler) Passed(c *storage.Claim) {
	h := r.claims[c]
	if h == nil || h.pass == r.pass {
		return
	}
	if h.pass != nil {
		h.pass.repeated = true
	}
	h.pass, h.passed = r.pass, r.tick()
}

func (r *Profiler) seer(h *Hold) Seer {
	if h.claim != nil {
		h.Tape = h.claim.Always
	}
	if h.pass != r.pass {
		return Seer{Hold: h}
	}
	return Seer{h, h.pass}
}
