package plan

import (
	"slices"

	"github.com/slate/slate/dtype"
)

// Variable is a storage as the planner sees it: a name for its latest value.
type Variable struct {
	// Owner is the storage, for an Observer to find.
	Owner interface{ Len() int }

	value              *Value
	born               int64
	reachable, claimed bool
}

// Value returns the variable's latest value, or nil if it has ended.
func (x *Variable) Value() *Value { return x.value }

// Unplanned reports whether the value of x is small, in memory, and has nothing to do with any recipe.
// Work on such variables alone, outside a Region, may run without the planner.
func (x *Variable) Unplanned() bool { return x.value.small && !x.value.planned }

// Touch returns the buffer of an Unplanned variable, for work that is about to run.
func (x *Variable) Touch(writes bool) Buffer {
	x.value.blank = x.value.blank && !writes
	return x.value.Buffer
}

// newValue returns a value that no recipe knows. A spare one is as new but for the fields that are set here.
func (p *Planner) newValue(d dtype.DType, length int, shared bool) (v *Value) {
	if last := len(p.spare) - 1; last >= 0 {
		v, p.spare = p.spare[last], p.spare[:last]
	} else {
		v = new(Value)
	}
	v.DType, v.Length, v.shared, v.blank = d, length, shared, !shared
	v.small = !p.Manages(v)
	return v
}

// maxSpare bounds the values that are kept for reuse.
const maxSpare = 4096

// Declare gives x, which has a handle, a value that has not been written. Its memory may come later.
func (p *Planner) Declare(x *Variable, d dtype.DType, length int, by Actor) (err error) {
	v := p.newValue(d, length, false)
	if v.small || !p.Defer {
		if v.Buffer, err = p.host.Allocate(v, by); err != nil && p.flushedFor(err) {
			v.Buffer, err = p.host.Allocate(v, by)
		}
		if err != nil {
			return err
		}
	}
	x.value, v.variable, x.reachable, x.born = v, x, true, p.tick()
	return nil
}

// Reserve has the memory of x allocated by the end of the stretch, unless x is written first.
func (p *Planner) Reserve(x *Variable) {
	if v := x.value; v.Buffer == nil {
		v.planned, p.reserved = true, append(p.reserved, v)
	}
}

// Adopt makes x, which has a handle, the name of a buffer that other sessions may see.
func (p *Planner) Adopt(x *Variable, d dtype.DType, length int, b Buffer) {
	old, v := x.value, p.newValue(d, length, true)
	v.Buffer = b
	if x.value, v.variable = v, x; old == nil {
		x.reachable, x.born = true, p.tick()
		return
	}
	old.variable = nil
	p.changed(old)
}

// Share puts the value of x in memory for good, since other sessions will see it.
func (p *Planner) Share(x *Variable) error {
	v := x.value
	if err := p.Force(x, Param); err != nil {
		return err
	}
	v.shared, v.blank = true, false
	p.dropRecipe(v)
	p.tidy()
	return nil
}

// Hold says whether the program can reach x by a handle, and whether a backward has claimed it.
// With neither, x ends, unless it is shared and a recipe reads it.
func (p *Planner) Hold(x *Variable, reachable, claimed bool) {
	v := x.value
	if v == nil || x.reachable == reachable && x.claimed == claimed {
		return
	}
	x.reachable, x.claimed = reachable, claimed
	switch held := reachable || claimed; {
	case v.planned:
		if !held && v.Buffer != nil && !v.shared && v.armed[firmly] > 0 {
			p.orphaned += v.bytes()
		}
		p.changed(v)
	case !held && v.locks == 0:
		p.recycle(v)
	}
}

// recycle ends a value that has never been planned, and that nothing needs.
func (p *Planner) recycle(v *Value) {
	if p.release(v); v.variable != nil {
		v.variable.value, v.variable = nil, nil
	}
	if len(p.spare) < maxSpare {
		p.spare = append(p.spare, v)
	}
}

// End separates x, which has no handle and no claim, from its value, which recipes may still read.
func (p *Planner) End(x *Variable) {
	if v := x.value; v != nil {
		x.value, v.variable = nil, nil
	}
}

// Sever lets go of the shared buffer of x, which has no handle and no claim, unless a result that is not in memory needs it.
func (p *Planner) Sever(x *Variable) {
	if v := x.value; v != nil && !v.needed(atAll) && v.locks == 0 {
		p.lose(v)
		p.tidy()
	}
}

// Open notes that a backward has begun to read x. From now on its value stays in memory once it is there.
// A value that is not worth fusing is put there at once.
func (p *Planner) Open(x *Variable) error {
	v := x.value
	if !v.planned {
		return nil
	}
	// Else a value that the forward has yet to compute would stay in memory from then on.
	if last := p.lastDear; last != nil && v.node != nil && v.node.queued && v.node.seq < last.seq {
		if err := p.drain(Backward, 1+slices.Index(p.queue, last)); err != nil {
			return err
		}
	}
	v.opened, v.transient, v.guessed = true, false, false
	if p.changed(v); v.Buffer != nil || p.Defer && p.large(v) {
		return nil
	}
	return p.Force(x, Immediate)
}

// Keep takes back a wish to have the value of x recomputed, unless that has given up its memory already.
func (p *Planner) Keep(x *Variable) {
	if v := x.value; v != nil && v.transient && (v.Buffer != nil || !v.computed) {
		v.transient = false
		p.changed(v)
	}
}

// Transient reports whether x gives up its memory with its last handle, claimed or not.
func (x *Variable) Transient() bool { return x.value != nil && x.value.transient }
