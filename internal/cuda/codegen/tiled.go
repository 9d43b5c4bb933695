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
	lineOffsets  []string // of a line that the pipeline has copied there
	plainOffsets []int
	inner        []bool // of a loop: the code being written is for a whole tile, with every lane within its bounds

	pipeline     pipeline // of the loop whose body is being written
	instructions []wgmma
	started      []started
}

// emit writes the kernel's function.
func (t *tiledPlan) emit() *tiledEmitter {
	n := len(t.p.Instrs)
	e := &tiledEmitter{emitter: newEmitter(t.plan), t: t, offsets: make([]string, n), lineOffsets: make([]string, n), plainOffsets: make([]int, n), inner: make([]bool, n)}
	e.function()
	return e
}

func (t *tiledPlan) generate() *Kernel {
	e := t.emit()
	e.definitions = fmt.Sprintf("constexpr int ACROSS = %d;", t.across())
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
		e.line("const int group = WARPS > %[1]d ? uniform(warp() / %[1]d) : 0;", groupWarps)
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
	// Where a loop's bounds vary along the last tile of the grid, as in causal work, long programs should go first.
	uneven := func(bound int) bool {
		return slices.ContainsFunc(e.p.Instrs, func(in ir.Instr) bool {
			return in.Op.IsLoop() && len(in.Args) > 2 && e.p.At(in.Args[bound]).Op.Reduces()
		})
	}
	last := len(grid) - 1
	if lanes := e.gridLanes(grid[last]); lanes > 1 && (uneven(0) || uneven(1)) {
		tiles, per := e.gridCount(grid[last], lanes)
		e.line("const idx program = longest_first<%t>(block, %s, %s, %s);", uneven(1), e.items(), tiles, per)
	} else {
		e.line("const idx program = block;")
	}
	e.gridIndices(e.gridLanes)
	if e.t.strips && last > 0 && e.gridLanes(grid[last-1]) > 1 && e.gridLanes(grid[last]) > 1 {
		down, across := e.dimName("g", grid[last-1]), e.dimName("g", grid[last])
		rows, _ := e.gridCount(grid[last-1], e.gridLanes(grid[last-1]))
		columns, _ := e.gridCount(grid[last], e.gridLanes(grid[last]))
		e.line("const idx top = %s / %d * %[2]d, height = lanes_from(top, %s, %[2]d);", down, band, rows)
		e.line("const idx turn = (%s - top) * %s + %s;", down, columns, across)
		e.line("%s = top + turn %% height, %s = turn / height;", down, across)
	}
}

func start(r ir.Value) string { return fmt.Sprint("start", r) }

// count returns the number of lanes in the current tile of a range.
func (e *tiledEmitter) count(r ir.Value) string {
	if e.full(r) {
		return fmt.Sprint(e.t.lanes[r])
	}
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
	case e.lineOffsets[v] != "":
		return fmt.Sprintf("((float*)(shared_bytes + %s))[column(b)]", e.lineOffsets[v])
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
	case op <= ir.OpGrid, e.lineOffsets[v] != "":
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
			e.pointwise(v, a)
		}
	}
}

// unlessFilled is has, for a value that needs a filler where there is no lane. The bounds of a loop may have put it there already.
func (e *tiledEmitter) unlessFilled(v ir.Value, a arrangement, r ir.Value, filler ir.Number) string {
	if in := e.p.At(v); in.Op == ir.OpWhere {
		if condition, other := e.p.At(in.Args[0]), e.p.At(in.Args[2]); condition.Op == ir.OpWithin && condition.Parent == r && other.Op == ir.OpConst && other.Number == filler {
			return ""
		}
	}
	return e.has(a, r)
}

func (e *tiledEmitter) reduce(v ir.Value) {
	in := e.p.At(v)
	from := e.t.natural(e.p.At(in.Args[0]).Shape)
	home, combiner := from.of(in.Shape), combiners[in.Op]
	e.declare(home.array(v), in.Type, home)
	e.open("")
	e.filled("terms", in.Args[0], from, e.unlessFilled(in.Args[0], from, in.Along, ir.Identity(in.Op)), literal(in.Type, ir.Identity(in.Op)))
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
