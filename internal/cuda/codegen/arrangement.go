package codegen

import (
	"slices"

	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// arrangement says which range of a value lies down the rows of a block's threads, and which across. Either may be None.
type arrangement struct{ rows, columns ir.Value }

var everywhere = arrangement{ir.None, ir.None}

// of returns the arrangement that an operand needs, to be combined with a value in a.
func (a arrangement) of(shape ir.Shape) arrangement {
	if !shape.Has(a.rows) {
		a.rows = ir.None
	}
	if !shape.Has(a.columns) {
		a.columns = ir.None
	}
	return a
}

// tiledPlan is what is decided before the source of a tiled program is written. A block runs one program.
//
// A pointwise value or a load is computed afresh in each arrangement that its users need. A variable,
// a reduction or a product has a home, and reaches any other arrangement through shared memory.
type tiledPlan struct {
	*plan
	strips bool // threads are arranged for products
	uses   []int
	// These are indexed by value.
	needed   [][]arrangement
	staged   []bool // it is a factor that the tensor cores read from shared memory
	streamed []bool // it is a load that reaches the threads through shared memory, so that it can be made ahead of its turn
	plain    []bool // it is a factor of a product in ordinary arithmetic
	lanes    []int  // of a range: the most in a tile
	downRows []bool // of a range: values along it alone lie down the rows
}

func newTiledPlan(p *ir.Program, v Variant) *tiledPlan {
	n := len(p.Instrs)
	t := &tiledPlan{
		plan: &plan{p: p, Variant: v}, strips: len(infoOf(p).dots) > 0, uses: p.Uses(), needed: make([][]arrangement, n),
		staged: make([]bool, n), streamed: make([]bool, n), plain: make([]bool, n), lanes: make([]int, n), downRows: make([]bool, n),
	}
	t.orient()
	for v := range slices.Backward(p.Instrs) {
		t.propagate(ir.Value(v))
	}
	t.chooseLanes()
	return t
}

// orient puts a range down the rows if it is there in some tile, and across in none that has a home.
func (t *tiledPlan) orient() {
	for _, in := range t.p.Instrs {
		if len(in.Shape) == ir.MaxRank {
			t.downRows[in.Shape[0]] = true
		}
	}
	for _, in := range t.p.Instrs {
		if len(in.Shape) == ir.MaxRank && (in.Op == ir.OpDot || in.Op == ir.OpVar || in.Op.IsWrite()) {
			t.downRows[in.Shape[1]] = false
		}
	}
}

// natural returns the arrangement of a shape that nothing else decides.
func (t *tiledPlan) natural(shape ir.Shape) arrangement {
	switch {
	case len(shape) == 0:
		return everywhere
	case len(shape) == ir.MaxRank:
		return arrangement{shape[0], shape[1]}
	case t.downRows[shape[0]]:
		return arrangement{shape[0], ir.None}
	}
	return arrangement{ir.None, shape[0]}
}

func (t *tiledPlan) need(v ir.Value, a arrangement) {
	if a = a.of(t.p.At(v).Shape); !slices.Contains(t.needed[v], a) {
		t.needed[v] = append(t.needed[v], a)
	}
}

// onTensorCores reports whether a Dot runs there.
func (t *tiledPlan) onTensorCores(dot *ir.Instr) bool {
	return t.tiled.engine != plainEngine && ofHalves(t.p, dot)
}

// unrounded returns the value that a factor is the cast of, or else the factor. Packing it rounds it.
func (t *tiledPlan) unrounded(factor ir.Value) ir.Value {
	if in := t.p.At(factor); in.Op == ir.OpCast && t.p.At(in.Args[0]).Type == ir.F32 && len(t.p.At(in.Args[0]).Shape) == ir.MaxRank {
		return in.Args[0]
	}
	return factor
}

// propagate notes what v needs of its operands, once its users have noted what they need of it.
func (t *tiledPlan) propagate(v ir.Value) {
	in := t.p.At(v)
	own := t.natural(in.Shape)
	if t.staged[v] && !t.copyable(v) {
		t.need(t.unrounded(v), own)
	}
	if t.plain[v] {
		t.need(v, own)
	}
	if t.streamed[v] = t.streams(v); t.streamed[v] {
		t.staged[v] = true
	}
	arrangements := t.needed[v]
	switch {
	case in.Op == ir.OpDot:
		t.needFactors(in)
		return
	case in.Op == ir.OpGet:
		return
	case in.Op.Reduces():
		arrangements = []arrangement{t.natural(t.p.At(in.Args[0]).Shape)}
	case in.Op == ir.OpVar, in.Op == ir.OpSet, in.Op.IsWrite(), in.Op.IsLoop(), t.staged[v] && t.copyable(v):
		arrangements = append(slices.Clip(arrangements), own)
	}
	for _, a := range arrangements {
		for operand := range in.Operands {
			t.need(operand, a)
		}
	}
}

// stagesLeft reports whether the tensor cores read a left factor from shared memory: it goes straight there, or is transposed.
func (t *tiledPlan) stagesLeft(dot *ir.Instr) bool {
	left, _ := t.p.Factors(dot)
	return t.copyable(left) || t.p.At(left).Op != ir.OpLoad && t.p.At(left).Shape[0] == dot.Along
}

func (t *tiledPlan) needFactors(dot *ir.Instr) {
	left, right := t.p.Factors(dot)
	if len(dot.Args) > 2 {
		t.need(dot.Args[2], t.natural(dot.Shape))
	}
	switch {
	case !t.onTensorCores(dot):
		t.plain[left], t.plain[right] = true, true
	case t.stagesLeft(dot):
		t.staged[left], t.staged[right] = true, true
	default:
		t.staged[right] = true
		t.need(t.unrounded(left), arrangement{dot.Shape[0], dot.Along})
	}
}

// alignedAxis returns the axis of an access whose index is a range with no bounds that runs along whole vectors,
// if no other index and no mask has lanes along that range. Otherwise it returns -1.
func (t *tiledPlan) alignedAxis(in *ir.Instr) int {
	for axis, r := range in.Index {
		if t.tensors[in.Ref].unit != 1<<axis || t.tiled.aligned>>in.Ref&1 == 0 || !t.p.At(r).Op.HasLanes() || len(t.p.At(r).Args) > 0 {
			continue
		}
		others := slices.Delete(slices.Clone(in.Index), axis, axis+1)
		if in.Mask != ir.None {
			others = append(others, in.Mask)
		}
		if !slices.ContainsFunc(others, func(v ir.Value) bool { return t.p.At(v).Shape.Has(r) }) {
			return axis
		}
	}
	return -1
}

// copyAxes returns the axes of the rows and the columns of a load that can go straight to shared memory.
func (t *tiledPlan) copyAxes(in *ir.Instr) (rows, columns int, ok bool) {
	if in.Op != ir.OpLoad || in.Mask != ir.None && len(t.p.At(in.Mask).Shape) > 0 {
		return 0, 0, false
	}
	rows, columns = -1, t.alignedAxis(in)
	for axis, index := range in.Index {
		if r, _ := t.p.Unshifted(index); axis != columns && len(t.p.At(index).Shape) > 0 {
			if rows >= 0 || r == ir.None {
				return 0, 0, false
			}
			rows = axis
		}
	}
	return rows, columns, rows >= 0 && columns >= 0
}

func (t *tiledPlan) copyable(v ir.Value) bool {
	_, _, ok := t.copyAxes(t.p.At(v))
	return ok
}

// inShared returns how a staged factor lies in shared memory.
func (t *tiledPlan) inShared(v ir.Value) arrangement {
	in := t.p.At(v)
	if _, columns, ok := t.copyAxes(in); ok {
		return arrangement{in.Shape.Without(in.Index[columns])[0], in.Index[columns]}
	}
	return t.natural(in.Shape)
}

func (t *tiledPlan) chooseLanes() {
	b, first := t.tiled.Blocking, true
	for _, r := range infoOf(t.p).ranges {
		in := t.p.At(r)
		lanes := int(t.tiled.extents[in.Ref].vectors) * sizeUnit
		switch {
		case in.Op == ir.OpWhole:
		case t.strips && in.Op == ir.OpGridTiles && first, !t.strips && t.downRows[r]:
			lanes, first = min(lanes, b.Rows), false
		case in.Op == ir.OpGridTiles:
			lanes = min(lanes, b.Columns)
		default:
			lanes = min(lanes, b.Step)
		}
		t.lanes[r] = lanes
	}
	roundUp := func(r ir.Value, unit int) { t.lanes[r] = layout.RoundUp(t.lanes[r], unit) }
	for v, in := range t.p.Instrs {
		if t.staged[v] {
			roundUp(t.inShared(ir.Value(v)).columns, panelWidth)
		}
		if in.Op == ir.OpDot {
			roundUp(in.Shape[0], b.Warps*stripRows)
		}
	}
}

// across returns how many threads lie along a row. In ordinary arithmetic, a thread whose share of
// a product is squarer than the tensor cores would have it reads less of the factors.
func (t *tiledPlan) across() int {
	switch {
	case !t.strips:
		return warp
	case t.tiled.engine == plainEngine:
		return 8
	}
	return 4
}

// unit returns the lanes along a range that the threads cover at once, down the rows or across, and how many of those each has.
func (t *tiledPlan) unit(down bool) (lanes, each int) {
	switch {
	case t.strips && down:
		return t.tiled.Warps * stripRows, stripRows * t.across() / warp
	case t.strips:
		return 2 * t.across(), 2
	case down:
		return t.tiled.Warps, 1
	}
	return warp, 1
}

// held returns how many rows and columns of a value a thread has.
func (t *tiledPlan) held(a arrangement) (rows, columns int) {
	count := func(r ir.Value, down bool) int {
		if r == ir.None {
			return 1
		}
		lanes, each := t.unit(down)
		return layout.CeilDiv(t.lanes[r], lanes) * each
	}
	return count(a.rows, true), count(a.columns, false)
}

func (t *tiledPlan) mostHeld() (most int) {
	for v, in := range t.p.Instrs {
		arrangements := t.needed[v]
		if in.Op != ir.OpLoad {
			arrangements = append(slices.Clip(arrangements), t.natural(in.Shape))
		}
		for _, a := range arrangements {
			rows, columns := t.held(a)
			most = max(most, rows*columns)
		}
	}
	return most
}

// sumWords returns about how many registers of a thread hold the variables and products of a body, and what a loop
// finds while those run. Loops that follow each other take the same registers.
func (t *tiledPlan) sumWords(body []ir.Value) int {
	words, inner := 0, 0
	for _, v := range body {
		in := t.p.At(v)
		inShared := t.plain[v] || t.staged[v] && t.copyable(v)
		meanwhile := in.Parent != ir.None && (in.Op == ir.OpRandom || in.Op == ir.OpLoad && !inShared)
		if len(in.Shape) == ir.MaxRank && (meanwhile || in.Op == ir.OpVar || in.Op == ir.OpDot && len(in.Args) == 2) {
			rows, columns := t.held(t.natural(in.Shape))
			words += rows * columns * max(in.Type.DType().Size()/4, 1)
		}
		inner = max(inner, t.sumWords(in.Body))
	}
	return words + inner
}
