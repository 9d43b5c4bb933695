package codegen

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slate/slate/internal/ir"
)

// pointer returns the address of element [a][b] of an access, leaving out some axes.
func (e *tiledEmitter) pointer(in *ir.Instr, a arrangement, except ...int) string {
	column := ""
	address := e.addressAt(in, func(axis int, v ir.Value) string {
		switch {
		case slices.Contains(except, axis):
			return ""
		case v == a.columns && e.tensors[in.Ref].unit == 1<<axis:
			column = " + column(b)" // added on its own, it becomes a constant in the instruction
			return start(v)
		}
		return "idx(" + e.element(v, a) + ")"
	})
	return address + column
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
	return "widen(" + choose(all(e.hasBoth(a), e.permitted(v, a)), "*("+e.pointer(in, a)+")", elementTypes[e.p.Tensors[in.Ref].DType]+"()") + ")"
}

// byVectors reports whether an access moves floats in rows of whole vectors, which lie across the threads of products.
func (e *tiledEmitter) byVectors(in *ir.Instr, a arrangement) bool {
	axis := e.t.alignedAxis(in)
	return e.t.strips && axis >= 0 && in.Index[axis] == a.columns && ir.TypeOf(e.p.Tensors[in.Ref].DType) == ir.F32 &&
		!slices.ContainsFunc(in.Index, func(index ir.Value) bool { r, _ := e.p.Unshifted(index); return r == ir.None })
}

// eachRow makes such an access by a function of the prelude, in the threads where a condition holds.
func (e *tiledEmitter) eachRow(function, array string, v ir.Value, a arrangement, condition string) {
	in, rows := e.p.At(v), arrangement{a.rows, ir.None}
	held, _ := e.t.held(a)
	columns := choose(all(condition, e.has(a, a.rows), e.permitted(v, rows)), e.count(a.columns), "0")
	e.line("EACH(a, %d) %s(%s + %s, %s[a], %s);", held, function, e.pointer(in, rows, e.t.alignedAxis(in)), start(a.columns), array, columns)
}

// columnAxis returns the axis of a load of a tile in strips that its columns run along, if nothing else about it differs along a row. Otherwise it returns -1.
func (e *tiledEmitter) columnAxis(in *ir.Instr, a arrangement) int {
	axis := slices.Index(in.Index, a.columns)
	if axis < 0 || !e.t.strips || in.Mask != ir.None {
		return -1
	}
	for other, index := range in.Index {
		if r, _ := e.p.Unshifted(index); r == ir.None || other != axis && r == a.columns {
			return -1
		}
	}
	return axis
}

// loadStrided makes such a load, and finds each row's address once.
func (e *tiledEmitter) loadStrided(v ir.Value, a arrangement) {
	in, rows := e.p.At(v), arrangement{a.rows, ir.None}
	axis := e.columnAxis(in, a)
	held, _ := e.t.held(a)
	stride := "1"
	if e.tensors[in.Ref].unit != 1<<axis {
		stride = e.stride(in.Ref, axis)
	}
	e.declare(a.array(v), in.Type, a)
	e.line("EACH(a, %d) load_strided<%t>(%s, %s, %s, %s[a], %s, %s);", held, stride == "1", e.pointer(in, rows, axis), start(a.columns), stride, a.array(v),
		cmp.Or(all(e.has(a, a.rows), e.permitted(v, rows)), "true"), e.count(a.columns))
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
	if in.Op == ir.OpStore && e.byVectors(in, a) {
		e.open("")
		e.filled("values", in.Args[0], a, "", "")
		e.eachRow("store_row", "values", v, a, a.leads())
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
