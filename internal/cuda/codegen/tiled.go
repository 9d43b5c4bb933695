package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/ir"
)

// band is how many tiles of rows take their turns together, so that a product's factors stay in the cache.
const band = 8

// tiledEmitter writes the function of a tiled program.
type tiledEmitter struct {
	*emitter
	t      *tiledPlan
	shared sharedMemory
	// These are indexed by value.
	offsets      []string // of a staged factor in shared memory
	plainOffsets []int
	inner        []bool // of a loop: the code being written is for a whole tile, with every lane within its bounds

	pipeline     pipeline // of the loop whose body is being written
	instructions []wgmma
	started      []started
}

// generate writes the source. The first draft finds the loops that are worth a second body for their inner tiles.
func (t *tiledPlan) generate() *Kernel {
	var e *tiledEmitter
	for range 2 {
		n := len(t.p.Instrs)
		e = &tiledEmitter{emitter: newEmitter(t.plan), t: t, offsets: make([]string, n), plainOffsets: make([]int, n), inner: make([]bool, n)}
		e.function()
	}
	e.definitions = fmt.Sprintf("constexpr bool STRIPS = %t;", t.strips)
	for _, instruction := range e.instructions {
		e.definitions += "\n" + instruction.definition()
	}
	k := &Kernel{Entry: e.entry(), Source: e.file(), Threads: t.threads, Shared: e.shared.peak, variant: t.Variant, params: e.params}
	if t.tiled.engine == groupEngine {
		k.ArchSuffix = "a"
	}
	for _, dim := range t.p.Grid {
		k.gridTiles = append(k.gridTiles, e.gridLanes(dim))
	}
	return k
}

// gridLanes returns how many indices of a dimension of the grid one program takes.
func (e *tiledEmitter) gridLanes(dim int) int {
	if r := e.p.GridTile(dim); r != ir.None {
		return e.t.lanes[r]
	}
	return 1
}

func (e *tiledEmitter) function() {
	e.needs["arrangement"], e.needs["staging"] = true, e.tiled.engine != plainEngine
	e.needs["mma"], e.needs["wgmma"] = e.tiled.engine == warpEngine, e.tiled.engine == groupEngine
	e.open(`extern "C" __global__ void __launch_bounds__(THREADS, %d) %s(const Params p)`, e.tiled.Blocks, e.entry())
	e.guard()
	if e.tiled.engine == groupEngine {
		e.line("const int group = __shfl_sync(~0u, warp() / %d, 0);", groupWarps)
	}
	if e.wide {
		e.open("for (idx block = blockIdx.x; block < %s; block += gridDim.x)", e.items())
		e.shared.read = true
	} else {
		e.open("")
		e.line("const idx block = blockIdx.x;")
	}
	e.placeInGrid()
	e.block(e.p.Body)
	e.publish()
	e.close()
	e.close()
}

func (e *tiledEmitter) placeInGrid() {
	grid := e.p.Grid
	if len(grid) == 0 {
		return
	}
	// Where a loop's end is computed, as for causal work, later programs tend to be longer and so go first.
	if slices.ContainsFunc(e.p.Instrs, func(in ir.Instr) bool { return in.Op.IsLoop() && len(in.Args) > 2 && e.p.At(in.Args[1]).Op.Reduces() }) {
		e.line("idx rest = %s - 1 - block;", e.items())
	} else {
		e.line("idx rest = block;")
	}
	for _, dim := range slices.Backward(grid) {
		e.line("const idx %s = (%s - 1) / %d + 1;", e.dimName("n", dim), e.size(dim), e.gridLanes(dim))
		e.line("idx %s = rest %% %s;", e.dimName("g", dim), e.dimName("n", dim))
		e.line("rest /= %s;", e.dimName("n", dim))
	}
	if n := len(grid); e.t.strips && n > 1 && e.gridLanes(grid[n-2]) > 1 && e.gridLanes(grid[n-1]) > 1 {
		down, across := e.dimName("g", grid[n-2]), e.dimName("g", grid[n-1])
		e.line("const idx top = %s / %d * %[2]d, height = lanes_from(top, %s, %[2]d);", down, band, e.dimName("n", grid[n-2]))
		e.line("const idx turn = (%s - top) * %s + %s;", down, e.dimName("n", grid[n-1]), across)
		e.line("%s = top + turn %% height, %s = turn / height;", down, across)
	}
}

func start(r ir.Value) string { return fmt.Sprint("start", r) }

// count returns the number of lanes in the current tile of a range.
func (e *tiledEmitter) count(r ir.Value) string {
	if e.full(r) {
		return fmt.Sprint(e.t.lanes[r])
	}
	e.t.ragged[r] = true
	return fmt.Sprint("count", r)
}

// full reports whether the current tile of a range is known to have all its lanes. A trial may shorten a dimension of the grid.
func (e *tiledEmitter) full(r ir.Value) bool {
	in := e.p.At(r)
	size := e.tiled.extents[in.Ref]
	return e.inner[r] || in.Op == ir.OpWhole && !size.ragged && int(size.vectors)*sizeUnit == e.t.lanes[r] && !slices.Contains(e.p.Grid, in.Ref)
}

// place returns the place of a thread's element [a][b] along one range of an arrangement.
func (a arrangement) place(r ir.Value) string {
	if r == a.rows {
		return "row(a)"
	}
	return "column(b)"
}

// has returns the condition that element [a][b] is a lane of the current tile of r, or nothing if it always is.
func (e *tiledEmitter) has(a arrangement, r ir.Value) string {
	if r == ir.None {
		return ""
	}
	if unit, _ := e.t.unit(r == a.rows); e.full(r) && e.t.lanes[r]%unit == 0 {
		return ""
	}
	return a.place(r) + " < " + e.count(r)
}

func (e *tiledEmitter) hasBoth(a arrangement) string {
	return all(e.has(a, a.rows), e.has(a, a.columns))
}

// leads is the condition that a thread is the first of those that have the same lanes.
func (a arrangement) leads() string {
	var conditions [2]string
	if a.rows == ir.None {
		conditions[0] = "row(0) == 0"
	}
	if a.columns == ir.None {
		conditions[1] = "column(0) == 0"
	}
	return all(conditions[:]...)
}

// array names the array that holds v in an arrangement.
func (a arrangement) array(v ir.Value) string {
	name := variable(v)
	if a.rows != ir.None {
		name += fmt.Sprint("r", a.rows)
	}
	if a.columns != ir.None {
		name += fmt.Sprint("c", a.columns)
	}
	return name
}

// element returns the lane of v that goes with element [a][b] of an arrangement.
func (e *tiledEmitter) element(v ir.Value, a arrangement) string {
	in := e.p.At(v)
	switch a = a.of(in.Shape); {
	case in.Op == ir.OpConst:
		return literal(in.Type, in.Number)
	case in.Op == ir.OpScalar:
		return e.scalar(in)
	case in.Op == ir.OpSize:
		return "i64(" + e.size(in.Ref) + ")"
	case in.Op.HasLanes():
		return fmt.Sprintf("i64(%s + %s)", start(v), a.place(v))
	case e.p.InRange(v):
		return "i64(" + e.index(v) + ")"
	}
	rows, columns := "[a]", "[b]"
	if a.rows == ir.None {
		rows = "[0]"
	}
	if a.columns == ir.None {
		columns = "[0]"
	}
	return a.array(v) + rows + columns
}

// each writes a statement for each of a thread's elements.
func (e *tiledEmitter) each(a arrangement, format string, args ...any) {
	var loops strings.Builder
	rows, columns := e.t.held(a)
	if a.rows != ir.None {
		fmt.Fprintf(&loops, "EACH(a, %d) ", rows)
	}
	if a.columns != ir.None {
		fmt.Fprintf(&loops, "EACH(b, %d) ", columns)
	}
	e.line("%s%s", loops.String(), fmt.Sprintf(format, args...))
}

func (e *tiledEmitter) declare(name string, t ir.Type, a arrangement) {
	rows, columns := e.t.held(a)
	e.line("%s %s[%d][%d];", valueTypes[t], name, rows, columns)
}

func (e *tiledEmitter) define(v ir.Value, a arrangement, value string) {
	e.declare(a.array(v), e.p.At(v).Type, a)
	e.each(a, "%s = %s;", e.element(v, a), value)
}

// filled declares an array of the lanes of v, with a filler wherever a condition does not hold.
func (e *tiledEmitter) filled(name string, v ir.Value, a arrangement, condition, filler string) {
	rows, columns := e.t.held(a)
	e.declare(name, e.p.At(v).Type, a)
	e.line("EACH(a, %d) EACH(b, %d) %s[a][b] = %s;", rows, columns, name, choose(condition, e.element(v, a), filler))
}

func (e *tiledEmitter) block(body []ir.Value) {
	for _, v := range body {
		e.await(e.p.At(v))
		e.statement(v)
		e.share(v)
	}
	e.finishProducts(len(e.started))
}

func (e *tiledEmitter) statement(v ir.Value) {
	in := e.p.At(v)
	own := e.t.natural(in.Shape)
	switch op := in.Op; {
	case op <= ir.OpGrid:
	case op == ir.OpGridTiles:
		e.line("const idx %s = %s * %d;", start(v), e.dimName("g", in.Ref), e.t.lanes[v])
		e.line("const int count%d = lanes_from(%s, %s, %d);", v, start(v), e.size(in.Ref), e.t.lanes[v])
	case op == ir.OpWhole:
		e.line("constexpr idx %s = 0;", start(v))
		e.line("const int count%d = %s;", v, e.size(in.Ref))
	case op.IsLoop():
		e.loop(v)
	case op.IsWrite():
		e.write(v, own)
	case op == ir.OpVar:
		e.define(v, own, e.element(in.Args[0], own))
	case op == ir.OpSet:
		if e.p.Accumulator(in.Args[1], e.t.uses) == ir.None {
			e.each(own, "%s = %s;", e.element(in.Args[0], own), e.element(in.Args[1], own))
		}
	case op == ir.OpGet:
		if !slices.ContainsFunc(infoOf(e.p).dots, func(dot ir.Value) bool {
			return e.p.Accumulator(dot, e.t.uses) != ir.None && e.p.At(dot).Args[2] == v
		}) {
			e.define(v, own, e.element(in.Args[0], own))
			e.rearrange(v, own)
		}
	case op == ir.OpDot:
		e.dot(v, own)
	case op.Reduces():
		e.reduce(v)
	default:
		for _, a := range e.t.needed[v] {
			e.define(v, a, e.pointwise(v, a))
		}
	}
}

func (e *tiledEmitter) pointwise(v ir.Value, a arrangement) string {
	in := e.p.At(v)
	for _, arg := range in.Args {
		e.names[arg] = e.element(arg, a)
		if product := e.p.Product(arg); product != nil {
			e.names[product.Args[0]], e.names[product.Args[1]] = e.element(product.Args[0], a), e.element(product.Args[1], a)
		}
	}
	switch {
	case in.Op == ir.OpLoad:
		return e.load(v, a)
	case in.Op == ir.OpWithin && e.inner[in.Parent]:
		return "true"
	case in.Op == ir.OpWithin:
		e.t.ragged[in.Parent] = true
		return fmt.Sprintf("%s >= lanes_before(%s, %s, %d) && %[1]s < lanes_before(%[5]s, %[3]s, %[4]d)",
			a.place(in.Parent), e.names[in.Args[0]], start(in.Parent), e.t.lanes[in.Parent], e.names[in.Args[1]])
	case in.Op == ir.OpExp && in.Approximate && in.Type == ir.F32 && e.t.strips:
		return fmt.Sprintf("approx_exp2(%s * 1.44269504f)", e.names[in.Args[0]]) // beside a product, a subnormal counts for nothing
	}
	return e.expression(v)
}

func (e *tiledEmitter) reduce(v ir.Value) {
	in := e.p.At(v)
	from := e.t.natural(e.p.At(in.Args[0]).Shape)
	home, combiner := from.of(in.Shape), combiners[in.Op]
	e.declare(home.array(v), in.Type, home)
	e.open("")
	e.filled("terms", in.Args[0], from, e.has(from, in.Along), literal(in.Type, ir.Identity(in.Op)))
	if in.Along == from.columns {
		e.line("reduce_each_row<%s>(%s, terms);", combiner, home.array(v))
	} else {
		_, columns := e.t.held(from)
		lanes, each := e.t.unit(false)
		scratch := e.scratch(in.Type, e.tiled.Warps*columns*lanes/each)
		e.line("reduce_each_column<%s>(%s, terms, %s);", combiner, home.array(v), scratch)
		e.shared.read = true
	}
	e.close()
	e.rearrange(v, home)
}

func (e *tiledEmitter) loop(v ir.Value) {
	in := e.p.At(v)
	from, to := "0", e.size(in.Ref)
	if len(in.Args) > 0 {
		from, to = fmt.Sprintf("bound(%s, %s)", e.element(in.Args[0], everywhere), to), fmt.Sprintf("bound(%s, %s)", e.element(in.Args[1], everywhere), to)
	}
	e.line("const idx from%d = %s, to%[1]d = %[3]s;", v, from, to)
	outer, top := e.pipeline, e.shared.top
	e.startPipeline(v)
	if in.Op == ir.OpLoop {
		e.open("for (idx i%[1]d = from%[1]d; i%[1]d < to%[1]d; i%[1]d++)", v)
	} else {
		e.line("#pragma unroll 1")
		e.open("for (idx start%[1]d = from%[1]d; start%[1]d < to%[1]d; start%[1]d += %d)", v, e.t.lanes[v])
		e.line("const int count%[1]d = lanes_from(start%[1]d, to%[1]d, %d);", v, e.t.lanes[v])
	}
	before := e.shared
	e.awaitStage()
	nests := slices.ContainsFunc(e.p.Instrs[v+1:e.p.End(v)], func(in ir.Instr) bool { return in.Op == ir.OpTiles })
	if e.t.ragged[v] && e.t.strips && !nests {
		condition := fmt.Sprintf("count%d == %d", v, e.t.lanes[v])
		if len(in.Args) > 2 {
			condition += fmt.Sprintf(" && %s <= i64(%s) && i64(%[2]s + %d) <= %s",
				e.element(in.Args[2], everywhere), start(v), e.t.lanes[v], e.element(in.Args[3], everywhere))
		}
		e.open("if (%s)", condition)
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
