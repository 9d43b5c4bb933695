package profile

import (
	"slices"

	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

func (b *Buffer) hold(by storage.Actor, from Tick) *Hold {
	h := &Hold{By: by, From: from, Until: Never, firstRead: Never}
	b.add(h)
	return h
}

func (b *Buffer) add(h *Hold) { h.Buffer, h.slot, b.open = b, len(b.open), append(b.open, h) }

func (b *Buffer) remove(h *Hold) {
	last := len(b.open) - 1
	b.open[h.slot], b.open[last].slot = b.open[last], h.slot
	if b.open = b.open[:last]; h == b.recipe {
		b.recipe = nil
	}
}

// close ends a hold. One that the program has no say over leaves only the time of its end.
func (p *Profiler) close(h *Hold, at Tick, programs bool) {
	b := h.Buffer
	b.remove(h)
	if h.Until = at; b.absent && len(b.open) == 0 {
		b.Died = at
	}
	p.keep(h, programs)
}

func (p *Profiler) keep(h *Hold, programs bool) {
	h.claim = nil
	if b := h.Buffer; programs {
		b.Holds, h.Program = append(b.Holds, h), !h.Claim
	} else {
		b.needed = max(b.needed, h.Until)
	}
}

// Opened notes a new handle, made at a line. It returns nil if that is empty.
func (p *Profiler) Opened(v storage.View, at site.Site) *Hold {
	b := p.Find(v.Storage)
	if b == nil {
		return nil
	}
	if !b.shaped && v.Layout.Covers(v.Storage.Len()) {
		b.Shape, b.shaped = slices.Clone(v.Layout.Shape()), true
	}
	if len(p.calls) == 0 {
		return b.hold(storage.Actor{Site: at}, 0)
	}
	h := b.hold(p.actor(), p.tick())
	h.madeIn = p.call
	p.Used(h)
	return h
}

// Used notes that a handle, which may be nil, had to be open.
func (p *Profiler) Used(h *Hold) {
	switch {
	case h == nil:
	case len(p.calls) == 0:
		h.earlierUse, h.LastUse = h.LastUse, Use{p.now(), site.Here()}
	case h.usedIn != p.call:
		h.usedIn, h.LastUse = p.call, Use{Never, p.calls[0].Site}
		p.used = append(p.used, h)
	}
}

// Dropped notes the end of a handle, which Release may have asked for.
func (p *Profiler) Dropped(h *Hold, released bool) {
	now := p.tick()
	if h.Until != Never {
		return
	}
	between := len(p.calls) == 0
	if released && between {
		h.LastUse = h.earlierUse
	}
	inLibrary := len(p.library) > 0 && p.library[len(p.library)-1]
	p.close(h, now, between && !inLibrary)
}

// Waiting notes that a handle, which may be nil, is a gradient that waits for its op.
func (p *Profiler) Waiting(h *Hold) {
	if h != nil {
		h.Waiting, h.Buffer.Kind = true, Gradients
	}
}

// Claimed implements storage.Observer.
func (p *Profiler) Claimed(c *storage.Claim) {
	st := c.Storage()
	b := p.Find(st)
	if b == nil {
		return
	}
	p.claim(c, b, p.tick())
	b.recomputable = b.recomputable || st.Recomputable()
	if step := p.step(); step != nil {
		step.saves = true
	}
	if t := p.touch(b, st, st.Version()); t != nil {
		t.Saved = true
	}
}

func (p *Profiler) claim(c *storage.Claim, b *Buffer, from Tick) {
	if p.claims[c] == nil {
		h := b.hold(c.By(), from)
		h.Claim, h.claim, p.claims[c] = true, c, h
	}
}

// Unclaimed implements storage.Observer.
func (p *Profiler) Unclaimed(c *storage.Claim) {
	p.Find(c.Storage())
	now := p.tick()
	if h := p.claims[c]; h != nil {
		delete(p.claims, c)
		p.close(h, now, true)
	}
}

// Read notes that the backward has opened a claim, which it would end there unless it kept the graph.
func (p *Profiler) Read(c *storage.Claim) {
	p.Passed(c)
	if h := p.claims[c]; h != nil {
		h.firstRead = min(h.firstRead, h.passed)
	}
}

// Passed notes that the backward is done with a claim, which may be nil.
func (p *Profiler) Passed(c *storage.Claim) {
	h := p.claims[c]
	if h == nil || h.pass == p.pass {
		return
	}
	if h.pass != nil {
		h.pass.repeated = true
	}
	h.pass, h.passed = p.pass, p.tick()
}

func (p *Profiler) holder(h *Hold) Holder {
	if h.pass != p.pass {
		return Holder{Hold: h}
	}
	return Holder{h, h.pass}
}
