package exec

import (
	"slices"
	"unsafe"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// sharing holds the facts that decide how a launch may be spread over workers.
type sharing struct {
	tileDims []int
	accesses []*step // those with lanes
	// The tensors to which two programs, or two tiles of one program, may add at the same element.
	acrossPrograms, acrossTiles []int
	// Some tensor that programs share is not only added to, so it cannot be summed in private.
	entangled bool
	// The places of the grid's dimensions: in order, and with those first along which no two programs add to one element.
	gridOrder, apartFirst []int
	apart                 int // how many those are
}

func (c *plan) findSharing() {
	touching := make([][]*step, len(c.program.Tensors))
	for _, s := range c.steps {
		if s.kind == kindTiles {
			c.tileDims = append(c.tileDims, s.ref)
		}
		if s.access != nil {
			if touching[s.ref] = append(touching[s.ref], s); s.lanes() {
				c.accesses = append(c.accesses, s)
			}
		}
	}
	var together []int
	for ref, t := range c.program.Tensors {
		var sharers []int
		for i := range c.program.Grid {
			if touching[ref] != nil && !separates(touching[ref], gridCursor+i) {
				sharers = append(sharers, i)
			}
		}
		for _, s := range touching[ref] {
			s.access.owned = sharers == nil
		}
		adds := func(s *step) bool { return s.kind == kindAdd }
		if !slices.ContainsFunc(touching[ref], adds) {
			continue
		}
		if together = append(together, sharers...); sharers != nil {
			c.acrossPrograms = append(c.acrossPrograms, ref)
			c.entangled = c.entangled || t.Loaded || slices.ContainsFunc(touching[ref], func(s *step) bool { return !adds(s) })
		}
		if !separates(touching[ref], passCursor) {
			c.acrossTiles = append(c.acrossTiles, ref)
		}
	}
	for i := range c.program.Grid {
		if c.gridOrder = append(c.gridOrder, i); slices.Contains(together, i) {
			c.apartFirst = append(c.apartFirst, i)
		} else {
			c.apartFirst, c.apart = slices.Insert(c.apartFirst, c.apart, i), c.apart+1
		}
	}
}

// separates reports whether all the accesses index one axis by the position at cursor, and by that alone.
func separates(accesses []*step, cursor int) bool {
	for i := range accesses[0].access.axes {
		if !slices.ContainsFunc(accesses, func(s *step) bool { return !s.access.axes[i].isPosition(cursor) }) {
			return true
		}
	}
	return false
}

// privateSums gives each task its own zeroed copy of the tensors that tasks add to together.
type privateSums struct {
	adds    []*step // one for each of those tensors
	offsets []int   // of each in a task's part of memory
	bytes   int     // for one task
	memory  device.Ptr
}

func (c *plan) privateSums(l *device.Launch, tensors []int) privateSums {
	var p privateSums
	for _, ref := range tensors {
		s := c.steps[slices.IndexFunc(c.steps, func(s *step) bool { return s.kind == kindAdd && s.ref == ref })]
		p.adds, p.offsets = append(p.adds, s), append(p.offsets, p.bytes)
		p.bytes += (l.Args[ref].Len()*s.size/cacheLine + 1) * cacheLine
	}
	return p
}

func (p *privateSums) at(task, i int) device.Ptr {
	return p.memory + device.Ptr(task*p.bytes+p.offsets[i])
}

// open clears the sums of a task, and points views at them.
func (p *privateSums) open(task int, views []device.View) {
	clear(unsafe.Slice((*byte)(p.at(task, 0).Host()), p.bytes))
	for i, s := range p.adds {
		view := &views[s.ref]
		view.Base, view.Layout = p.at(task, i), layout.RowMajor(view.Shape()...)
	}
}

// merge adds up the tasks' sums pairwise, and adds the totals to the launch's tensors.
func (p *privateSums) merge(l *device.Launch, tasks int) {
	var b vec.Block
	for i, s := range p.adds {
		view := &l.Args[s.ref]
		if view.Len() == 0 {
			continue
		}
		for gap := 1; gap < tasks; gap *= 2 {
			b.Rows, b.N = divideUp(tasks-gap, 2*gap), view.Len()
			b.Dst = vec.Operand{Ptr: p.at(0, i), Row: 2 * gap * p.bytes, Lane: s.size}
			b.Src[0], b.Src[1] = b.Dst, vec.Operand{Ptr: p.at(gap, i), Row: b.Dst.Row, Lane: s.size}
			s.add(&b)
		}
		rows := view.Layout
		layout.Coalesce(&rows)
		last := rows.Rank - 1
		b.Rows, b.N, b.Src[1] = 1, rows.Sizes[last], vec.Operand{Ptr: p.at(0, i), Row: rows.Sizes[last] * s.size, Lane: s.size}
		starts := rows.Select(last, 0)
		for start := range starts.Positions {
			b.Dst = vec.Operand{Ptr: view.Base + device.Ptr(start*s.size), Lane: rows.Strides[last] * s.size}
			b.Src[0] = b.Dst
			s.stridedAdd(&b)
			b.Src[1] = b.Src[1].From(1)
		}
	}
}
