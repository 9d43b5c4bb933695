package codegen

import (
	"fmt"

	"github.com/slate/slate/internal/ir"
)

func (e *tiledEmitter) loop(v ir.Value) {
	in := e.p.At(v)
	from, to := "0", e.size(in.Ref)
	if len(in.Args) > 0 {
		from, to = e.bound(v, 0), e.bound(v, 1)
	}
	e.line("const idx from%d = %s, to%[1]d = %[3]s;", v, from, to)
	innerFrom, innerTo := fmt.Sprint("from", v), fmt.Sprint("to", v)
	if len(in.Args) > 2 {
		innerFrom, innerTo = "inner_"+innerFrom, "inner_"+innerTo
		e.line("const idx %s = %s, %s = %s;", innerFrom, e.bound(v, 2), innerTo, e.bound(v, 3))
	}
	e.fetchAhead()
	outer, top := e.pipeline, e.shared.top
	e.startPipeline(v)
	if in.Op == ir.OpLoop {
		e.open("for (idx %[1]s = from%[2]d; %[1]s < to%[2]d; %[1]s++)", e.index(v), v)
	} else {
		e.line("#pragma unroll 1")
		e.open("for (idx start%[1]d = from%[1]d; start%[1]d < to%[1]d; start%[1]d += %d)", v, e.t.lanes[v])
		e.line("const int count%[1]d = lanes_from(start%[1]d, to%[1]d, %d);", v, e.t.lanes[v])
	}
	before := e.shared
	e.awaitStage()
	if e.worthInnerBody(v) {
		e.open("if (%s <= %s && %[2]s + %d <= %s)", innerFrom, start(v), e.t.lanes[v], innerTo)
		e.body(v, true)
		e.close()
		e.open("else")
		e.body(v, false)
		e.close()
	} else {
		e.body(v, false)
	}
	e.advanceStage()
	e.close()
	e.finishPipeline()
	before.top, before.peak, before.read = top, e.shared.peak, true
	e.pipeline, e.shared = outer, before
}

// bound returns one of a loop's bounds, as an index of its dimension or that one's size.
func (e *tiledEmitter) bound(loop ir.Value, which int) string {
	in := e.p.At(loop)
	bound := fmt.Sprintf("bound(%s, %s)", e.element(in.Args[which], everywhere), e.size(in.Ref))
	if e.p.At(in.Args[which]).Op > ir.OpGrid {
		return "uniform(" + bound + ")"
	}
	return bound
}

// worthInnerBody reports whether a loop gets a second body for its inner tiles: it feeds the tensor cores, and has
// lanes that the first must test. One that has passes of its own, or may not run at all, is not worth the time to compile.
func (e *tiledEmitter) worthInnerBody(loop ir.Value) (tests bool) {
	if outer := e.p.At(loop).Parent; e.tiled.engine == plainEngine || outer != ir.None && len(e.p.At(outer).Args) > 0 {
		return false
	}
	for v := loop + 1; v < e.p.End(loop); v++ {
		switch in := e.p.At(v); {
		case in.Op == ir.OpTiles:
			return false
		case in.Shape.Has(loop) && in.Op != ir.OpShift && !e.pipeline.has(v):
			tests = true
		}
	}
	return tests
}

// body writes one version of a loop's body, and leaves the emitter ready to write the other.
func (e *tiledEmitter) body(loop ir.Value, inner bool) {
	before := e.shared
	e.inner[loop], e.pipeline.fetched = inner, false
	if e.tiled.engine != groupEngine {
		e.fetchAhead()
	}
	e.block(e.p.At(loop).Body)
	e.fetchAhead()
	e.publish()
	before.peak = e.shared.peak
	e.inner[loop], e.shared = false, before
}
