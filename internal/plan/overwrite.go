package plan

import (
	"slices"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
)

// Work that changes part of a value, or a Param, does so in the old value's buffer. Whoever still needs
// the old value is served, cheapest first: they are computed now, or they turn out to be dead, or the
// old value is computed again later, or it is copied.

// PrepareWrite serves now those who need the shared value of x, so that a write to it needs no memory.
func (p *Planner) PrepareWrite(x *Variable, by Actor) error {
	if x.value.users == nil {
		return nil
	}
	nothing := func(device.Queue, []device.View) error { return nil }
	_, err := p.Submit(&Work{Routine: nothing, Once: true}, by, []Operand{{x, new(layout.RowMajor(x.value.Length)), true, true}})
	return err
}

// RunReaders runs the queue as far as the last dear work that reads x.
func (p *Planner) RunReaders(x *Variable) error {
	last := -1
	if v := x.value; v != nil && v.waiting[1] > 0 {
		for o := v.users; o != nil; o = o.next {
			if o.node.queued && !o.node.cheap {
				last = max(last, slices.Index(p.queue, o.node))
			}
		}
	}
	return p.drain(Param, last+1)
}

// vacate computes one result that waits to read a value which n is about to change, and reports whether there was one.
// It leaves the companion, if there is one, to n.
func (p *Planner) vacate(n *node, companion *Value) (bool, error) {
	for i := range n.operands {
		o := &n.operands[i]
		old := o.in
		if n.done || o.out == nil || old == nil || old.Buffer == nil || old.blank || !n.inPlace && n.cheap && o.layout.Len() == old.Length {
			continue
		}
		if reader := old.firstReader(n); reader != nil && reader != companion {
			p.lock(old)
			// It will not be computed again, since its operand is about to go.
			reader.opened, reader.transient = true, false
			p.propagate(reader)
			return true, p.materialize(reader)
		}
		if n.inPlace && !n.collected && p.large(old) && old.node == nil && p.doubted(old) && p.host.Collect() {
			n.collected = true
			p.keepReaders(old)
			return true, p.Flush(Param)
		}
	}
	return false, nil
}

// doubted reports whether a collection might find that the results which need v are dead. It cannot see the handles of a running update.
func (p *Planner) doubted(v *Value) bool {
	for o := v.users; o != nil; o = o.next {
		if n := o.node; !p.inUpdate(n) && n.wanted[atAll] > 0 && (n.wanted[firmly] == 0 || !p.Defer && p.Remember) {
			return true
		}
	}
	return false
}

func (p *Planner) inUpdate(n *node) bool { return p.Updating() && n.seq > p.guard }

// firstReader returns a firmly needed result that keeps v armed for a node older than n, unless those together are larger than v.
func (v *Value) firstReader(n *node) (first *Value) {
	bytes := 0
	for o := v.users; o != nil; o = o.next {
		if o.node.seq >= n.seq || o.node.seq < 0 || o.node.wanted[firmly] == 0 || o.out != nil || n.inPlace && o.node.done && !o.node.cheap && o.node.depth > 0 {
			continue
		}
		for out := range o.node.outputs {
			if out.arms[firmly] && out.locks == 0 && out != first {
				if bytes += out.bytes(); bytes > v.bytes() {
					return nil
				}
				first = out
			}
		}
	}
	return first
}

// keepReaders stops guessing about the handles that need v, which a collection has just found reachable.
func (p *Planner) keepReaders(v *Value) {
	p.epoch++
	for values := []*Value{v}; len(values) > 0; values = values[1:] {
		for o := values[0].users; o != nil; o = o.next {
			if o.node.seen == p.epoch || o.node.wanted[atAll] == 0 || p.inUpdate(o.node) {
				continue
			}
			o.node.seen = p.epoch
			for out := range o.node.outputs {
				if !out.present() {
					values = append(values, out)
				}
				if !out.present() && out.guessed && out.reachable() {
					p.passed, p.habits[o.node.by] = append(p.passed, out), readsLate
					p.retractGuess(out)
				}
			}
		}
	}
}

// snapshot gives a result memory that holds what its base does. If that must be the base's own buffer, the base moves.
func (p *Planner) snapshot(n *node, r *result) error {
	twin := &Value{DType: r.DType, Length: r.Length}
	whole := layout.RowMajor(r.Length)
	if err := p.copyInto(twin, &whole, r.base, &whole, n.by); err != nil {
		return err
	}
	if !n.inPlace {
		r.buffer = twin.Buffer
		return nil
	}
	// The twin stands between the two, so that a launch which fails gives the buffer back.
	twin.Buffer, r.base.Buffer = r.base.Buffer, twin.Buffer
	twin.shared, r.base.shared, r.donor = r.base.shared, false, twin
	return nil
}

// copyInto allocates dst, and copies a view of src to it.
func (p *Planner) copyInto(dst *Value, to *layout.Layout, src *Value, from *layout.Layout, by Actor) (err error) {
	if dst.Buffer, err = p.allocate(dst, by); err != nil {
		return err
	}
	l := &Launch{Work: Work{Function: pointwise.Copy}, By: by, Args: []Arg{{dst, to, false, true}, {src, from, true, false}}}
	if _, err = p.host.Execute(l); err != nil {
		p.release(dst)
		return err
	}
	if p.SnapshotBytes += int64(dst.bytes()); p.Observer != nil {
		p.Observer.Snapshotted(dst, src)
	}
	return nil
}

// smallRegion is the share of a value up to which a write saves just the region that it changes.
const smallRegion = 8

// mayUndo reports whether the base of r is best defined as r with one region put back. Else
// filling a buffer step by step, while results that read it are out of memory, would copy it at every step.
func (p *Planner) mayUndo(n *node, l *Launch, r *result) bool {
	written := slices.DeleteFunc(slices.Clone(l.Args), func(arg Arg) bool { return !arg.Writes })
	return !n.done && r.base.node == nil && r.base.locks == 1 && !r.base.shared && len(written) == 1 &&
		written[0].Layout.Len() > 0 && written[0].Layout.Len()*smallRegion <= r.Length && l.mayShare(n, r.base, r.Value)
}

// saveRegion copies the region that l writes, and makes r take its base's buffer. After the launch, undo gives the base its recipe.
func (p *Planner) saveRegion(n *node, l *Launch, r *result) (undo func(*node), err error) {
	region := l.Args[slices.IndexFunc(l.Args, func(arg Arg) bool { return arg.Writes })].Layout
	packed := layout.RowMajor(region.Shape()...)
	saved, base := &Value{DType: r.DType, Length: packed.Len()}, r.base
	if err := p.copyInto(saved, &packed, base, region, n.by); err != nil {
		return func(*node) {}, err
	}
	r.donor = base
	saved.planned, saved.locks = true, 1
	return func(n *node) {
		saved.locks = 0
		if p.dirty = append(p.dirty, saved); !n.done {
			return
		}
		p.dropRecipe(r.Value)
		// Later writes are undone first, and all of them before other work.
		restore := &node{Work: Work{Function: pointwise.Copy}, by: n.by, seq: -p.tick(), results: 1, done: true}
		restore.operands = []operand{{node: restore, in: r.Value, out: base, layout: region}, {node: restore, in: saved, layout: &packed, reads: true}}
		restore.operands[0].link()
		restore.operands[1].link()
		base.node = restore
		p.propagate(base)
	}, nil
}
