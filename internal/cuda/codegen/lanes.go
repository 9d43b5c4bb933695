package codegen

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/ir"
)

// run gathers neighbouring per-lane statements into one unrolled loop over a thread's lanes.
// Whatever is written to the text meanwhile comes out ahead of that loop.
type run struct {
	lines  []string
	dim    int   // the dimension of the open Tiles loop
	number int   // counts the runs, from 1
	home   []int // the run that computes each value, or 0
}

func (e *emitter) tile(dim int) string     { return e.dimName("c", dim) }
func (e *emitter) tileType(dim int) string { return fmt.Sprint("Tile", dim) }

// tileDim returns the dimension of the Tiles loop around v.
func (e *emitter) tileDim(v ir.Value) int { return e.p.At(e.p.TilesAround(v)).Ref }

func (e *emitter) declareTile(dim int, base string) {
	e.line("const %s %s{%s + member * %d, GROUP * %[4]d, live ? %s : 0};",
		e.tileType(dim), e.tile(dim), base, e.dims[dim].vector, e.size(dim))
}

// hasLane is the condition that lane e is before the end of its dimension.
func (e *emitter) hasLane() string { return e.tile(e.run.dim) + ".has(e)" }

// laneIndex is the position of lane e in its dimension.
func (e *emitter) laneIndex() string { return e.tile(e.run.dim) + ".at(e)" }

// eachLane adds a statement to the run.
func (e *emitter) eachLane(format string, args ...any) {
	e.run.lines = append(e.run.lines, fmt.Sprintf(format, args...))
}

// endRun writes the run out, so that what comes next follows it.
func (e *emitter) endRun() {
	if len(e.run.lines) == 0 {
		return
	}
	e.open("EACH(e, %s::N)", e.tileType(e.run.dim))
	for _, line := range e.run.lines {
		e.line("%s", line)
	}
	e.close()
	e.run.lines = nil
	e.run.number++
}

// laneArray declares an array with an element for each lane of a thread, and sets them in the run.
func (e *emitter) laneArray(cType, name, value string) {
	e.line("%s %s[%s::N];", cType, name, e.tileType(e.run.dim))
	e.eachLane("%s[e] = %s;", name, value)
}

func variable(v ir.Value) string { return fmt.Sprint("v", v) }

// define gives v a name, and the value of an expression.
func (e *emitter) define(v ir.Value, value string) {
	in, name := e.p.At(v), variable(v)
	declared := valueTypes[in.Type]
	if in.Op != ir.OpVar {
		declared = "const " + declared
	}
	e.names[v] = name
	switch {
	case !in.Lanes():
		e.line("%s %s = %s;", declared, name, value)
	case e.kept[v]:
		e.laneArray(valueTypes[in.Type], name, value)
		e.names[v] += "[e]"
	default:
		e.eachLane("%s %s = %s;", declared, name, value)
		e.run.home[v] = e.run.number
	}
}

// use returns the expression for v, in the run that is being gathered if v has lanes.
func (e *emitter) use(v ir.Value) string {
	switch in := e.p.At(v); {
	case e.p.Tiled:
	case e.p.InRange(v):
		return "i64(" + e.index(v) + ")"
	case in.Op == ir.OpConst:
		return literal(in.Type, in.Number)
	case e.run.home[v] != 0 && e.run.home[v] != e.run.number:
		e.kept[v] = true
	}
	return e.names[v]
}

// index returns v as an expression of type idx.
func (e *emitter) index(v ir.Value) string {
	switch in := e.p.At(v); in.Op {
	case ir.OpGrid:
		return e.dimName("g", in.Ref)
	case ir.OpTiles:
		return e.tile(in.Ref) + ".at(e)"
	case ir.OpLoop:
		return fmt.Sprint("step", v)
	}
	return "idx(" + e.use(v) + ")"
}

func (e *emitter) block(body []ir.Value) {
	for _, v := range body {
		if e.barriers[v] {
			e.endRun()
			e.needs["group"] = true
			e.line("barrier();")
		}
		e.statement(v)
	}
	e.endRun()
}

func (e *emitter) statement(v ir.Value) {
	switch in := e.p.At(v); {
	case in.Op == ir.OpConst, in.Op == ir.OpGrid:
	case in.Op == ir.OpScalar:
		e.names[v] = e.scalar(in)
	case in.Op == ir.OpSize:
		e.names[v] = "i64(" + e.size(in.Ref) + ")"
	case in.Op == ir.OpTiles:
		defer e.skipIfIdle(v)()
		e.tiles(v)
	case in.Op == ir.OpLoop:
		e.endRun()
		defer e.skipIfIdle(v)()
		e.open("for (idx %[1]s = 0; %[1]s < %s; %[1]s++)", e.index(v), e.size(in.Ref))
		e.block(in.Body)
		e.close()
	case in.Op == ir.OpLoad:
		e.load(v)
	case in.Op.IsWrite():
		e.write(v)
	case in.Op == ir.OpSet && e.p.At(in.Args[0]).Lanes():
		e.eachLane("%s = %s;", e.use(in.Args[0]), e.use(in.Args[1]))
	case in.Op == ir.OpSet:
		// The run reads copies that Get made, so this may go ahead of it.
		e.line("%s = %s;", e.use(in.Args[0]), e.use(in.Args[1]))
	case in.Op.CrossesLanes():
		e.crossLanes(v)
	default:
		e.define(v, e.expression(v))
	}
}

func (e *emitter) scalar(in *ir.Instr) string {
	kind := [...]paramKind{ir.Int: paramInt, ir.F32: paramFloat32, ir.F64: paramFloat64}[in.Type]
	return e.param(param{kind: kind, ref: in.Ref}, valueTypes[in.Type], label(fmt.Sprint("s", in.Ref), e.p.Scalars[in.Ref].Name))
}

func (e *emitter) tiles(v ir.Value) {
	in := e.p.At(v)
	e.run.dim = in.Ref
	e.startFolds(in)
	if e.dims[in.Ref].single {
		e.open("")
	} else {
		size, tile := e.openTiles(in.Ref)
		if e.backwards = !e.backwards && e.follows(v) && e.anyOrder(v); e.backwards {
			e.line("// Backwards, since the cache still holds the end of the last pass.")
			e.declareTile(in.Ref, fmt.Sprintf("(%s - 1 - base) / %s * %[2]s", size, tile))
		} else {
			e.declareTile(in.Ref, "base")
		}
	}
	e.loadEarly(v)
	e.prefetchNextTile(v)
	e.block(in.Body)
	e.endTile(in)
	e.close()
	e.finishFolds(in)
}

// openTiles starts a loop over the base of each tile of a dimension. It returns the size of that, and of a tile.
func (e *emitter) openTiles(dim int) (size, tile string) {
	size, tile = e.size(dim), "(GROUP * "+e.tileType(dim)+"::N)"
	e.line("#pragma unroll 1")
	e.open("for (idx base = 0; base < %s; base += %s)", size, tile)
	return size, tile
}

// follows reports whether an earlier Tiles loop runs over the same dimension as this one.
func (e *emitter) follows(loop ir.Value) bool {
	return slices.ContainsFunc(e.p.Instrs[:loop], func(in ir.Instr) bool { return in.Op == ir.OpTiles && in.Ref == e.p.At(loop).Ref })
}

// anyOrder reports whether nothing passes from one tile of a loop to the next.
func (e *emitter) anyOrder(loop ir.Value) bool {
	return !slices.ContainsFunc(e.p.At(loop).Body, func(v ir.Value) bool {
		in := e.p.At(v)
		return in.Op == ir.OpCumSum || in.Op == ir.OpSet && !e.p.At(in.Args[0]).Lanes() || in.Op == ir.OpLoop && !e.anyOrder(v)
	})
}
