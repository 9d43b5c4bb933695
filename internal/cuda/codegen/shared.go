package codegen

import (
	"fmt"

	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// sharedAlignment is that of a staged factor, whose order of chunks repeats after so many bytes.
const sharedAlignment = 1024

// sharedMemory is the state of a block's shared memory at the point being written. What a loop takes is given back at its end.
type sharedMemory struct {
	top, peak int
	read      bool // some thread may still be reading what has been given back
	// Factors have been stored, or their copies begun, that not every thread can see yet.
	stored, copied bool
}

func (s *sharedMemory) take(bytes int) (offset int) {
	offset = s.top
	s.peak = max(s.peak, offset+bytes)
	s.top += layout.RoundUp(bytes, sharedAlignment)
	return offset
}

func (e *tiledEmitter) barrier() {
	e.finishProducts(len(e.started))
	e.line("__syncthreads();")
	e.shared.read = false
}

// reserve returns the offset of shared memory that is ready to be written.
func (e *tiledEmitter) reserve(bytes int) int {
	if e.shared.read {
		e.barrier()
	}
	return e.shared.take(bytes)
}

func sharedPointer(t ir.Type, offset int) string {
	return fmt.Sprintf("((%s*)(shared_bytes + %d))", valueTypes[t], offset)
}

// scratch returns a pointer to elements that last for one statement.
func (e *tiledEmitter) scratch(t ir.Type, elements int) string {
	e.shared.top = e.reserve(elements * t.DType().Size())
	return sharedPointer(t, e.shared.top)
}

// publish waits until every thread can read the factors that have been put in shared memory.
func (e *tiledEmitter) publish() {
	if e.shared.copied {
		e.line("finish_copies<0>();")
	}
	switch {
	case !e.shared.copied && !e.shared.stored:
		return
	case e.tiled.engine == plainEngine:
		e.barrier()
	default:
		e.finishProducts(len(e.started))
		e.line("publish();")
	}
	e.shared.read, e.shared.stored, e.shared.copied = false, false, false
}

// plainLayout returns the elements that a shape takes in shared memory, and the stride of each of its ranges.
// Rows have an odd length, to spread a column over the banks.
func (t *tiledPlan) plainLayout(shape ir.Shape) (elements int, strides map[ir.Value]int) {
	if len(shape) == 1 {
		return t.lanes[shape[0]], map[ir.Value]int{shape[0]: 1}
	}
	pitch := t.lanes[shape[1]] | 1
	return t.lanes[shape[0]] * pitch, map[ir.Value]int{shape[0]: pitch, shape[1]: 1}
}

// inPlain returns element [a][b] of v where it lies in its plain layout, and the condition that there is room for it.
func (e *tiledEmitter) inPlain(v ir.Value, a arrangement, pointer string) (element, exists string) {
	shape := e.p.At(v).Shape
	_, strides := e.t.plainLayout(shape)
	at := "0"
	for _, r := range shape {
		at += fmt.Sprintf(" + %s * %d", a.place(r), strides[r])
		exists = all(exists, fmt.Sprintf("%s < %d", a.place(r), e.t.lanes[r]))
	}
	return pointer + "[" + at + "]", exists
}

// rearrange gives v, which is at home, the other arrangements that its users need.
func (e *tiledEmitter) rearrange(v ir.Value, home arrangement) {
	in, scratch := e.p.At(v), ""
	for _, a := range e.t.needed[v] {
		if a == home {
			continue
		}
		if scratch == "" {
			elements, _ := e.t.plainLayout(in.Shape)
			scratch = e.scratch(in.Type, elements)
			to, exists := e.inPlain(v, home, scratch)
			e.each(home, "if (%s) %s = %s;", all(home.leads(), exists), to, e.element(v, home))
			e.barrier()
		}
		from, exists := e.inPlain(v, a, scratch)
		e.define(v, a, choose(exists, from, "0"))
		e.shared.read = true
	}
}

// stagedBytes returns the size of a factor of a half type in shared memory.
func (t *tiledPlan) stagedBytes(v ir.Value) int {
	a := t.inShared(v)
	return 2 * t.lanes[a.rows] * t.lanes[a.columns]
}

// share puts v in shared memory, if it is a factor that must be there. The tensor cores need zeros past the last lane.
func (e *tiledEmitter) share(v ir.Value) {
	in := e.p.At(v)
	own := e.t.natural(in.Shape)
	if e.t.plain[v] {
		elements, _ := e.t.plainLayout(in.Shape)
		e.plainOffsets[v] = e.reserve(elements * in.Type.DType().Size())
		to, exists := e.inPlain(v, own, sharedPointer(in.Type, e.plainOffsets[v]))
		e.each(own, "if (%s) %s = %s;", exists, to, e.element(v, own))
		e.shared.stored = true
	}
	if !e.t.staged[v] || e.pipeline.has(v) {
		return
	}
	e.offsets[v] = fmt.Sprint(e.reserve(e.t.stagedBytes(v)))
	if e.t.copyable(v) {
		e.startCopy(v, ir.None, e.source(v, ir.None))
		e.line("end_copy_group();")
		e.shared.copied = true
		return
	}
	e.open("")
	e.filled("factor", e.t.unrounded(v), own, e.hasBoth(own), "0")
	e.line("stage<%s, %d>(%s, factor);", elementTypes[e.p.Precision(v)], e.t.lanes[own.rows], e.offsets[v])
	e.close()
	e.shared.stored = true
}

// source returns where a load's tile lies in memory, were a loop's range, unless that is None, to start from 0.
func (e *tiledEmitter) source(v, loop ir.Value) string {
	in, a := e.p.At(v), e.t.inShared(v)
	rows, columns, _ := e.t.copyAxes(in)
	top, left := "0", "0"
	if a.rows != loop {
		top = start(a.rows)
	}
	if a.columns != loop {
		left = start(a.columns)
	}
	if _, by := e.p.Unshifted(in.Index[rows]); by != ir.None {
		top = fmt.Sprintf("add(i64(%s), %s)", top, e.element(by, everywhere))
	}
	return fmt.Sprintf("source_of(%s + %s + mul(%s, %s), %[4]s)", e.pointer(in, everywhere, rows, columns), left, top, e.stride(in.Ref, rows))
}

// startCopy begins to copy the current tile of a load, from its source for a loop, to its offset in shared memory.
func (e *tiledEmitter) startCopy(v, loop ir.Value, source string) {
	in, a := e.p.At(v), e.t.inShared(v)
	rows, _, _ := e.t.copyAxes(in)
	down, across, first, end := "0", "0", "0", e.count(a.rows)
	switch loop {
	case a.rows:
		down = start(loop)
	case a.columns:
		across = start(loop)
	}
	if _, by := e.p.Unshifted(in.Index[rows]); by != ir.None {
		top := fmt.Sprintf("add(i64(%s), %s)", start(a.rows), e.element(by, everywhere))
		first = fmt.Sprintf("lanes_before(0, %s, %s)", top, end)
		end = fmt.Sprintf("lanes_before(%s, %s, %s)", e.size(e.p.Tensors[in.Ref].Dims[rows]), top, end)
	}
	if permitted := e.permitted(v, everywhere, rows); permitted != "" {
		end = choose(fmt.Sprintf("%s > %s && %s > 0 && %s", end, first, e.count(a.columns), permitted), end, "0")
	}
	e.line("start_copy<%d, %d>(%s, %s, %s, %s, %s, %s, %s);", e.t.lanes[a.rows], e.t.lanes[a.columns], e.offsets[v], source, down, across, first, end, e.count(a.columns))
}
