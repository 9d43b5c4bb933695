package codegen

import (
	"fmt"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// pipeline copies the factors of a Tiles loop to shared memory some tiles before they are used.
// Each tile has a stage, which holds all its factors, and the stages take turns.
type pipeline struct {
	loop  ir.Value
	loads []ir.Value
	lines []ir.Value // that travel with them
	// running lists the products that are left to run into the next tile, which keeps their stage one turn longer.
	running []ir.Value
	ahead   int  // the tiles that are on their way
	fetched bool // in the body being written, the next of those has been started
}

func (p *pipeline) has(load ir.Value) bool { return slices.Contains(p.loads, load) }

// streams reports whether v is a load of a half type that the threads need as it would lie in a stage of its loop.
func (t *tiledPlan) streams(v ir.Value) bool {
	in := t.p.At(v)
	return in.Op == ir.OpLoad && t.tiled.engine != plainEngine && !t.tiled.sparing && t.p.Precision(v).Size() == 2 && in.Parent != ir.None &&
		t.early(v, in.Parent) && slices.Equal(t.needed[v], []arrangement{t.inShared(v)})
}

// updates reports whether the only other access to the tensor of a load is a later store of the same tile, in a loop within no other.
// Each turn then has elements of its own.
func (t *tiledPlan) updates(load ir.Value) bool {
	in, stores := t.p.At(load), 0
	for v, other := range t.p.Instrs {
		if ir.Value(v) != load && other.Op.IsAccess() && other.Ref == in.Ref {
			if stores++; ir.Value(v) < load || other.Op != ir.OpStore || other.Parent != in.Parent || !slices.Equal(other.Index, in.Index) {
				return false
			}
		}
	}
	return stores == 1 && !t.tiled.sparing && t.p.At(in.Parent).Parent == ir.None
}

// early reports whether a load in a loop's body can be made before its tile's turn.
func (t *tiledPlan) early(v, loop ir.Value) bool {
	in := t.p.At(v)
	if !t.copyable(v) && !t.isLine(v) || !in.Shape.Has(loop) ||
		!t.updates(v) && slices.ContainsFunc(t.p.Instrs[loop:t.p.End(loop)], func(other ir.Instr) bool { return other.Op.IsWrite() && other.Ref == in.Ref }) {
		return false
	}
	for operand := range in.Operands {
		if r, by := t.p.Unshifted(operand); by != ir.None && t.p.At(r).Op.HasLanes() {
			operand = by
		}
		if operand > loop && t.p.At(operand).Op > ir.OpSize {
			return false
		}
	}
	return true
}

// isLine reports whether v is a load of floats along one range, which is needed only across the threads of products.
// Read from shared memory where it is used, it takes no registers meanwhile.
func (t *tiledPlan) isLine(v ir.Value) bool {
	in := t.p.At(v)
	return in.Op == ir.OpLoad && t.tiled.engine != plainEngine && t.p.Tensors[in.Ref].DType == dtype.Float32 && in.Mask == ir.None &&
		len(in.Shape) == 1 && slices.Equal(t.needed[v], []arrangement{{ir.None, in.Shape[0]}}) &&
		!slices.ContainsFunc(in.Index, func(index ir.Value) bool { return !t.p.InRange(index) }) &&
		!slices.Contains(in.Index[slices.Index(in.Index, in.Shape[0])+1:], in.Shape[0])
}

// leftRunning returns the products of a loop that does nothing but add products of its stages to variables, one to each.
func (e *tiledEmitter) leftRunning(loop ir.Value) (dots []ir.Value) {
	touches := 0
	for _, v := range e.p.At(loop).Body {
		switch in := e.p.At(v); {
		case in.Op == ir.OpDot:
			variable := e.p.Accumulator(v, e.t.uses)
			ready := func(factor ir.Value) bool { return e.pipeline.has(factor) }
			if variable == ir.None || variable > loop || !e.t.onTensorCores(in) || !ready(in.Args[0]) || !ready(in.Args[1]) ||
				slices.ContainsFunc(dots, func(dot ir.Value) bool { return e.p.Accumulator(dot, e.t.uses) == variable }) {
				return nil
			}
			dots = append(dots, v)
		case in.Op == ir.OpGet || in.Op == ir.OpSet:
			touches++
		case in.Op.IsLoop():
			return nil
		}
	}
	if touches != 2*len(dots) {
		return nil
	}
	return dots
}

// startPipeline writes what comes before a loop: the function that starts a tile's copies, and its first calls.
func (e *tiledEmitter) startPipeline(loop ir.Value) {
	e.pipeline = pipeline{loop: loop, ahead: e.tiled.Stages - 1}
	p, stageBytes := &e.pipeline, 0
	for _, v := range e.p.At(loop).Body {
		switch {
		case !e.t.early(v, loop):
		case e.t.isLine(v):
			p.lines = append(p.lines, v)
		case e.t.staged[v]:
			p.loads, stageBytes = append(p.loads, v), stageBytes+e.t.stagedBytes(v)
		}
	}
	if len(p.loads) == 0 {
		e.publish()
		return
	}
	if e.tiled.engine == groupEngine && p.ahead > 1 {
		if p.running = e.leftRunning(loop); p.running != nil {
			p.ahead--
		}
	}
	lineBytes := dtype.Float32.Size() * e.t.lanes[loop]
	offset, lineOffset := e.reserve(stageBytes*e.tiled.Stages), e.reserve(len(p.lines)*lineBytes*e.tiled.Stages)
	for _, v := range p.loads {
		e.line("const Source source%d = %s;", v, e.source(v, loop))
	}
	e.open("const auto fetch%[1]d = [&](idx start%[1]d, int stage%[1]d)", loop)
	e.line("const int count%[1]d = lanes_from(start%[1]d, to%[1]d, %d);", loop, e.t.lanes[loop])
	for _, v := range p.loads {
		e.offsets[v] = fmt.Sprintf("%d + stage%d * %d", offset, loop, stageBytes)
		e.startCopy(v, loop, fmt.Sprint("source", v))
		offset += e.t.stagedBytes(v)
	}
	for i, v := range p.lines {
		in := e.p.At(v)
		axis := slices.Index(in.Index, loop)
		e.lineOffsets[v] = fmt.Sprintf("%d + stage%d * %d", lineOffset+i*lineBytes, loop, len(p.lines)*lineBytes)
		e.line("start_line<%d>(%s, %s, %s, %s, count%d);", e.t.lanes[loop], e.lineOffsets[v], e.pointer(in, everywhere, axis), start(loop), e.stride(in.Ref, axis), loop)
	}
	e.line("end_copy_group();")
	e.depth--
	e.line("};")
	e.line("EACH(turn, %d) fetch%d(from%[2]d + turn * %d, turn);", p.ahead, loop, e.t.lanes[loop])
	e.line("int stage%d = 0;", loop)
}

// awaitStage begins a turn. Its barrier also tells that every thread has done with the turn before.
func (e *tiledEmitter) awaitStage() {
	if e.shared.read = len(e.pipeline.loads) == 0; !e.shared.read {
		e.line("finish_copies<%d>();", e.pipeline.ahead-1)
		e.line("publish();")
		e.shared.stored, e.shared.copied = false, false
	}
}

// fetchAhead starts the copies of a later tile, once in each turn.
func (e *tiledEmitter) fetchAhead() {
	if p := &e.pipeline; len(p.loads) > 0 && !p.fetched {
		e.line("fetch%[1]d(start%[1]d + %d, (stage%[1]d + %[3]d) %% %d);", p.loop, p.ahead*e.t.lanes[p.loop], p.ahead, e.tiled.Stages)
		p.fetched = true
	}
}

func (e *tiledEmitter) advanceStage() {
	p := &e.pipeline
	if len(p.running) > 0 {
		e.line("finish_products<%d>();", len(p.running))
	}
	if len(p.loads) > 0 {
		e.line("stage%[1]d = stage%[1]d == %d ? 0 : stage%[1]d + 1;", p.loop, e.tiled.Stages-1)
	}
}

func (e *tiledEmitter) finishPipeline() {
	p := &e.pipeline
	if len(p.running) > 0 {
		e.line("finish_products<0>();")
	}
	for _, dot := range p.running {
		e.line("pin(%s);", e.t.natural(e.p.At(dot).Shape).array(e.p.Accumulator(dot, e.t.uses)))
	}
	if len(p.loads) > 0 {
		e.line("finish_copies<0>();")
	}
}
