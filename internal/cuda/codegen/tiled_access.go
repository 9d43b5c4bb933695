package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/ir"
)

// pointer returns the address of element [a][b] of an access, leaving out some axes.
func (e *tiledEmitter) pointer(in *ir.Instr, a arrangement, except ...int) string {
	var terms []string
	last := ""
	for axis, v := range in.Index {
		unit := e.tensors[in.Ref].unit == 1<<axis
		switch index := "idx(" + e.element(v, a) + ")"; {
		case slices.Contains(except, axis):
		case unit && v == a.columns:
			// Added on its own, the column becomes a constant in the instruction.
			terms, last = append(terms, start(v)), " + column(b)"
		case unit:
			terms = append(terms, index)
		default:
			terms = append(terms, index+" * "+e.stride(in.Ref, axis))
		}
	}
	if len(terms) == 0 {
		return e.base(in.Ref)
	}
	return e.base(in.Ref) + " + (" + strings.Join(terms, " + ") + ")" + last
}

// permitted returns the condition on which a lane makes an access, leaving out some axes:
// its mask is true, its shifted indices are in range, and then its computed ones pass their checks.
func (e *tiledEmitter) permitted(v ir.Value, a arrangement, except ...int) string {
	in := e.p.At(v)
	var tests, checks []string
	if in.Mask != ir.None {
		tests = append(tests, e.element(in.Mask, a))
	}
	for axis, index := range in.Index {
		if e.p.InRange(index) || slices.Contains(except, axis) {
			continue
		}
		size := e.size(e.p.Tensors[in.Ref].Dims[axis])
		if e.p.At(index).Op == ir.OpShift {
			tests = append(tests, fmt.Sprintf("u64(%s) < %s", e.element(index, a), size))
			continue
		}
		lane := "0"
		if loop := e.p.TilesAround(v); loop != ir.None {
			lane = e.position(loop, a)
		}
		checks = append(checks, fmt.Sprintf("%s(%s, %s, %d, %d, %s)", e.checker(a), e.element(index, a), size, v, axis, lane))
	}
	return all(append(tests, checks...)...)
}

// position returns the index of element [a][b] along a range, or the tile's first if it has no lanes along that.
func (e *tiledEmitter) position(r ir.Value, a arrangement) string {
	if r == a.rows || r == a.columns {
		return "idx(" + e.element(r, a) + ")"
	}
	return start(r)
}

func (e *tiledEmitter) checker(a arrangement) string {
	e.needs["fault"] = true
	program := "0"
	for _, dim := range e.p.Grid {
		at := e.dimName("g", dim)
		if r := e.p.GridTile(dim); r != ir.None {
			at = e.position(r, a)
		}
		program = fmt.Sprintf("(%s) * %s + %s", program, e.size(dim), at)
	}
	return fmt.Sprintf("Checker{%s, %s, %s}", e.param(param{kind: paramFault}, "Fault*", "fault"), e.mark(), program)
}

func (e *tiledEmitter) load(v ir.Value, a arrangement) string {
	in := e.p.At(v)
	if e.t.streamed[v] {
		return fmt.Sprintf("unstage<%s, %d>(%s, a, b)", elementTypes[e.p.Precision(v)], e.t.lanes[a.rows], e.offsets[v])
	}
	return "widen(" + choose(all(e.hasBoth(a), e.permitted(v, a)), "*("+e.pointer(in, a)+")", elementTypes[e.p.Tensors[in.Ref].DType]+"()") + ")"
}

// ordered reports whether another thread may touch the elements of a write, in an order that matters.
func (e *tiledEmitter) ordered(v ir.Value) bool {
	in := e.p.At(v)
	if slices.ContainsFunc(e.pipeline.loads, func(load ir.Value) bool { return e.p.At(load).Ref == in.Ref && e.t.updates(load) }) {
		return false // the tile has been read before its turn
	}
	for w, other := range e.p.Instrs {
		if other.Op.IsAccess() && other.Ref == in.Ref && (other.Op != in.Op || in.Op == ir.OpStore && (ir.Value(w) != v || in.Parent != ir.None)) {
			return true
		}
	}
	return false
}

func (e *tiledEmitter) write(v ir.Value, a arrangement) {
	in := e.p.At(v)
	if e.ordered(v) {
		e.publish()
		e.barrier()
		defer e.barrier()
	}
	axis := e.t.alignedAxis(in)
	if in.Op == ir.OpStore && e.t.strips && axis >= 0 && in.Index[axis] == a.columns && e.p.At(in.Args[0]).Type == ir.F32 &&
		!slices.ContainsFunc(in.Index, func(index ir.Value) bool { r, _ := e.p.Unshifted(index); return r == ir.None }) {
		rows := arrangement{a.rows, ir.None}
		columns := choose(all(a.leads(), e.has(a, a.rows), e.permitted(v, rows)), e.count(a.columns), "0")
		e.open("")
		e.filled("values", in.Args[0], a, "", "")
		held, _ := e.t.held(a)
		e.line("EACH(a, %d) store_row(%s + %s, values[a], %s);", held, e.pointer(in, rows, axis), start(a.columns), columns)
		e.close()
		return
	}
	x, to := e.element(in.Args[0], a), e.pointer(in, a)
	statement := fmt.Sprintf("*(%s) = narrow<%s>(%s);", to, elementTypes[e.p.Tensors[in.Ref].DType], x)
	if in.Op != ir.OpStore {
		e.needs["atomic"] = true
		statement = fmt.Sprintf("%s(%s, %s);", in.Op, to, x)
	}
	e.each(a, "%s", when(all(a.leads(), e.hasBoth(a), e.permitted(v, a)), statement))
}
