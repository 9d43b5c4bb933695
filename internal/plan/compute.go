package plan

import (
	"cmp"
	"slices"

	"github.com/slate/slate/internal/fusion"
)

// attempt is one try at running n. It returns how many ops it last tried to fuse.
func (p *Planner) attempt(n *node) (ops int, err error) {
	outer, fusing := p.lockedFrom, p.fusing
	p.lockedFrom = len(p.locked)
	defer func() {
		for _, v := range p.locked[p.lockedFrom:] {
			v.locks--
			p.dirty = append(p.dirty, v)
		}
		clear(p.locked[p.lockedFrom:])
		p.locked, p.lockedFrom, p.fusing = p.locked[:p.lockedFrom], outer, fusing
		p.tidy()
		err = blame(err, n.by)
	}()
	for {
		var companion *Value
		if p.accompanied(n) {
			companion = p.pairing.companion
		}
		vacated, err := p.vacate(n, companion)
		if err != nil || !n.missing() {
			return ops, err
		}
		if vacated {
			continue
		}
		first, g, plan := p.prepare(n)
		if g != nil {
			ops = len(g.nodes)
			p.fusing = fusing || ops > 1
		}
		if first == nil && n.Routine != nil && !n.done && p.dismiss(n) {
			continue
		}
		if first == nil {
			return ops, p.run(n, g, plan)
		}
		useful := func(v *Value) bool { return v.Buffer != nil || v.needed(firmly) }
		if !slices.ContainsFunc(first, useful) {
			panic("plan: a missing value does not need its operands") // or this would never end
		}
		// As in Sethi and Ullman's order, the longest job comes first, while the others have no memory to lock.
		slices.SortStableFunc(first, func(a, b *Value) int { return cmp.Compare(p.backlog(b), p.backlog(a)) })
		for _, v := range first {
			if !useful(v) {
				continue // an earlier one has made it needless
			}
			p.lock(v)
			if err := p.materialize(v); err != nil {
				return ops, err
			}
		}
		if !n.missing() {
			return ops, nil
		}
	}
}

// backlog counts the recipes that must run to put v in memory, up to a neighbourhood of them.
func (p *Planner) backlog(v *Value) (count int) {
	p.epoch++
	var walk func(v *Value)
	walk = func(v *Value) {
		if n := v.node; n != nil && !v.present() && n.seen != p.epoch && count < neighbourhood {
			n.seen, count = p.epoch, count+1
			for in := range n.inputs {
				walk(in)
			}
		}
	}
	walk(v)
	return count
}

// lock keeps v as it is until the innermost computation ends.
func (p *Planner) lock(v *Value) {
	if !slices.Contains(p.locked[p.lockedFrom:], v) {
		v.locks++
		p.locked = append(p.locked, v)
	}
}

// prepare returns the values to put in memory before n or, if there are none, the plan for it. Without a form it has none.
func (p *Planner) prepare(n *node) (first []*Value, g *graph, plan *fusion.Plan) {
	for i := range n.operands {
		if o := &n.operands[i]; n.inPlace && o.out != nil && o.in != nil && o.in.Buffer == nil && !o.in.blank {
			return []*Value{o.in}, nil, nil
		}
	}
	if n != p.pairing.root && (n.form == nil || !n.form.Absorbs() || p.ready(n) && (!n.cheap || !n.hasLiveResult())) {
		for in := range n.inputs {
			if in.Buffer == nil && !in.blank {
				first = append(first, in)
			}
		}
		return first, nil, nil
	}
	g = p.graphOf(n)
	plan = g.Plan()
	for _, v := range plan.First {
		first = append(first, g.values[v])
	}
	return first, g, plan
}

// hasLiveResult reports whether a plan must say which results of n to keep.
func (n *node) hasLiveResult() bool {
	for out := range n.outputs {
		if out.live() {
			return true
		}
	}
	return false
}

// live reports whether a backward or a recipe needs v, other than dear work that is about to run.
func (v *Value) live() bool { return v.claimed() || v.armed[firmly] > v.waiting[1] }

// newGraph returns an empty graph, which is good until the next call, and starts the epoch that numbers its values.
func (p *Planner) newGraph() *graph {
	g := &p.graph
	g.nodes, g.values, g.operands, g.Ops, g.Values = g.nodes[:0], g.values[:0], g.operands[:0], g.Ops[:0], g.Values[:0]
	p.epoch++
	return g
}

// number returns the place of v in the graph, to which it adds v as a leaf if that is new.
func (g *graph) number(v *Value, epoch int64) int {
	if v == nil {
		return fusion.None
	}
	if v.seen != epoch {
		v.seen, v.number = epoch, len(g.values)
		g.values, g.Values = append(g.values, v), append(g.Values, fusion.Value{DType: v.DType, Length: v.Length, Op: fusion.None})
	}
	return v.number
}

// graphOf describes n and the cheap work that leads to it.
func (p *Planner) graphOf(n *node) *graph {
	g := p.newGraph()
	if g.nodes, n.seen = append(g.nodes, n), p.epoch; n == p.pairing.root {
		maker := p.pairing.companion.node
		maker.seen, g.nodes = p.epoch, append(g.nodes, maker)
	}
	for next := 0; next < len(g.nodes); next++ {
		m, start := g.nodes[next], len(g.operands)
		for i := range m.operands {
			o := &m.operands[i]
			out := fusion.None
			// A result that is in memory is a leaf to its readers. The root makes all of its results.
			if o.out != nil && (next == 0 || o.out.node == m && !o.out.present()) {
				out = g.number(o.out, p.epoch)
				g.Values[out].Op = next
			}
			g.operands = append(g.operands, fusion.Operand{In: g.number(o.in, p.epoch), Out: out})
			if in := o.in; in != nil && in.node != nil && !in.present() && p.inlines(in.node) && in.missed <= maxMisses && in.node.seen != p.epoch && len(g.nodes) < p.maxOps {
				in.node.seen, g.nodes = p.epoch, append(g.nodes, in.node)
			}
		}
		g.Ops = append(g.Ops, fusion.Op{Form: m.form, Operands: g.operands[start:]})
	}
	// What the graph's own nodes need of a value does not make it live.
	g.countArmed(-1)
	for i, v := range g.values {
		if op := g.Values[i].Op; op <= 0 || !n.Guarded {
			g.Values[i].Flags = p.flags(v, op == 0)
		}
	}
	if g.countArmed(1); n == p.pairing.root {
		g.Values[p.pairing.companion.number].Flags |= fusion.Companion | fusion.Wanted
	}
	return g
}

func (g *graph) countArmed(delta int32) {
	for _, m := range g.nodes {
		if m.wanted[firmly] > 0 {
			for in := range m.inputs {
				in.armed[firmly] += delta
			}
		}
	}
}

func (p *Planner) flags(v *Value, ofRoot bool) (f fusion.Flags) {
	set := func(flag fusion.Flags, on bool) {
		if on {
			f |= flag
		}
	}
	if !ofRoot && (v.node == nil || v.present()) {
		set(fusion.Resident, v.Buffer != nil)
		set(fusion.Blank, v.Buffer == nil && v.blank)
		set(fusion.Live, v.shared || v.needed(firmly))
		set(fusion.Dispensable, v.dispensable && v.Buffer != nil && v.stored == 1)
		return f
	}
	if v.node == nil {
		return fusion.Wanted
	}
	awaited := v.reachable() && !v.guessed
	set(fusion.Wanted, v.reachable() && (v.wanted || !p.large(v) || p.habits[v.node.by] != readsOnce))
	if ofRoot {
		// A value is let go once at most, or a web of recipes could compute it over and over.
		set(fusion.Wanted, awaited || v.opened || v.node.lastTime || v.stored > 0)
		set(fusion.Live, v.live())
	} else {
		set(fusion.Wanted, awaited && !v.node.by.Backward && !v.opened || v.awaitsRoutine())
		set(fusion.Live, v.needed(firmly))
	}
	return f
}

// awaitsRoutine reports whether queued work that cannot inline v is about to read it.
func (v *Value) awaitsRoutine() bool {
	for o := v.users; o != nil && v.waiting[1] > 0; o = o.next {
		if n := o.node; n.queued && n.form == nil && n.wanted[firmly] > 0 {
			return true
		}
	}
	return false
}
