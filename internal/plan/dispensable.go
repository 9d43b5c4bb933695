package plan

import "slices"

// Some dear work is quick for the size of its result. Its op may say that the result is dispensable: it then gives
// up its memory before a later routine runs, once the ops between have read it. If it is computed again, it stays.

// maxDispensable is how many of the latest dispensable values wait for their turn. An older one stays in memory.
const maxDispensable = 16

// Dispense marks the present value of x as dispensable, if that is large and has a recipe.
func (p *Planner) Dispense(x *Variable) {
	if v := x.value; p.Defer && v.node != nil && p.Manages(v) {
		if len(p.dispensable) == maxDispensable {
			p.dispensable[0].dispensable = false
			p.dispensable = slices.Delete(p.dispensable, 0, 1)
		}
		v.dispensable, p.dispensable = true, append(p.dispensable, v)
	}
}

// dismiss frees the dispensable values that the program has done with, now that it has come to the routine n.
// It reports whether there were any.
func (p *Planner) dismiss(n *node) (freed bool) {
	p.dispensable = slices.DeleteFunc(p.dispensable, func(v *Value) bool {
		if v.node == nil || v.opened {
			return true
		}
		if budget := neighbourhood; v.Buffer == nil || v.born >= n.seq || v.locks > 0 || v.holds[firmly] > 0 || v.expected(&budget) {
			return false
		}
		p.release(v)
		p.propagate(v)
		freed = true
		return true
	})
	if freed {
		p.tidy()
	}
	return freed
}

// expected reports whether v, or a value that would be computed from it, has yet to be used for the first time or by queued work.
func (v *Value) expected(budget *int) bool {
	if *budget--; *budget < 0 || v.hasQueuedUser() || v.opened || v.reachable() && !v.guessed {
		return true
	}
	for o := v.users; o != nil; o = o.next {
		if o.node.wanted[firmly] == 0 {
			continue
		}
		if !o.node.done {
			return true
		}
		for out := range o.node.outputs {
			if !out.present() && out.expected(budget) {
				return true
			}
		}
	}
	return false
}
