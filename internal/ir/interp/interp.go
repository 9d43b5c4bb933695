// Package interp is the reference for what a kernel means. It is slow and plain: the back ends
// are tested against it, and authors use it to find races in their kernels.
package interp

import (
	"math"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// tileSize is small and odd, so that a kernel which depends on the size of a tile goes wrong here.
const tileSize = 5

// maxLanes bounds one value.
const maxLanes = 1 << 24

// Run runs a launch whose arguments are in the host's memory. It returns an *ir.Error for the first
// race, at which it stops, or else a *device.Fault for the first index that was out of range.
func Run(l *device.Launch) error {
	faults, err := Faults(l)
	if err == nil && len(faults) > 0 {
		return &faults[0]
	}
	return err
}

// Faults is Run, but lists every index that was out of range. A back end may report any one of them.
func Faults(l *device.Launch) ([]device.Fault, error) {
	p := l.Program
	m := &machine{
		Launch: l, values: make([][]ir.Number, len(p.Instrs)), totals: make([]total, len(p.Instrs)),
		tiles: make([]tile, len(p.Instrs)), position: make([]int64, len(p.Dims)), touched: map[device.Ptr]*history{},
	}
	for v := range p.Instrs {
		m.values[v] = make([]ir.Number, int(m.lanes(&p.Instrs[v])))
	}
	for _, dim := range p.Grid {
		m.gridTiles = append(m.gridTiles, p.GridTile(dim))
	}
	m.programs(0)
	return m.faults, m.race
}

// tile is the current tile of a range, and the lane of it that is being run.
type tile struct {
	start       int64
	lanes, lane int
}

type machine struct {
	*device.Launch
	values    [][]ir.Number // the lanes of each, in row-major order
	totals    []total       // the state of each fold and CumSum
	tiles     []tile        // of each range that has lanes
	position  []int64       // the program's first index along each dimension of the grid
	gridTiles []ir.Value    // the range of each dimension of the grid, or None if it has no lanes

	pass   int64 // which run of an outermost Tiles loop this is, counted from 1; 0 outside one
	passes int64
	outer  ir.Value // that loop
	steps  int64    // counts the instructions that have run

	touched map[device.Ptr]*history
	faults  []device.Fault
	race    error
}

// programs runs every program, given the position along the grid's dimensions before the ith.
func (m *machine) programs(i int) {
	if i == len(m.gridTiles) {
		m.block(m.Program.Body)
		return
	}
	dim, r, step := m.Program.Grid[i], m.gridTiles[i], 1
	for at := 0; at < m.Sizes[dim] && m.race == nil; at += step {
		if m.position[dim] = int64(at); r != ir.None {
			m.tiles[r], step = tile{start: int64(at), lanes: min(tileSize, m.Sizes[dim]-at)}, tileSize
		}
		m.programs(i + 1)
	}
}

// room returns the most lanes that a range has.
func (m *machine) room(r ir.Value) int {
	if in := m.Program.At(r); in.Op == ir.OpWhole {
		return m.Sizes[in.Ref]
	}
	return tileSize
}

// lanes returns the most that a value has.
func (m *machine) lanes(in *ir.Instr) float64 {
	lanes := 1.0
	for _, r := range in.Shape {
		lanes *= float64(max(m.room(r), 1))
	}
	return lanes
}

// fits returns an error if some tile of a launch is too large.
func fits(l *device.Launch) error {
	m := machine{Launch: l}
	for _, in := range l.Program.Instrs {
		if m.lanes(&in) > maxLanes {
			return &ir.Error{Kernel: l.Program.Name, Site: in.Site, Reason: "a tile is too large to interpret: pass over a long dimension with Tiles or GridTiles, not Whole"}
		}
	}
	return nil
}

// at returns the current lane of v.
func (m *machine) at(v ir.Value) *ir.Number {
	lane := 0
	for _, r := range m.Program.At(v).Shape {
		lane = lane*m.room(r) + m.tiles[r].lane
	}
	return &m.values[v][lane]
}

// each calls visit with each lane of a shape as the current one.
func (m *machine) each(shape ir.Shape, visit func()) {
	if len(shape) == 0 {
		visit()
		return
	}
	t := &m.tiles[shape[0]]
	for t.lane = 0; t.lane < t.lanes; t.lane++ {
		m.each(shape[1:], visit)
	}
}

func (m *machine) index(r ir.Value) int64 { return m.tiles[r].start + int64(m.tiles[r].lane) }

func (m *machine) block(body []ir.Value) {
	for _, v := range body {
		if m.steps++; m.race != nil {
			return
		}
		switch in := m.Program.At(v); {
		case in.Op == ir.OpTiles:
			m.runTiles(v, in)
		case in.Op == ir.OpLoop:
			for i, end := m.bounds(in); i < end; i++ {
				m.at(v).Int = i
				m.block(in.Body)
			}
		case in.Op.IsFold() || in.Op == ir.OpCumSum:
			m.each(ir.Shape{in.Parent}, func() {
				m.totals[v].add(*m.at(in.Args[0]), m.index(in.Parent))
				*m.at(v) = m.totals[v].result()
			})
		default:
			if in.Op == ir.OpWhole {
				m.tiles[v].lanes = m.Sizes[in.Ref]
			}
			m.each(in.Shape, func() { *m.at(v) = m.step(v, in) })
		}
	}
}

func (m *machine) bounds(loop *ir.Instr) (from, to int64) {
	if to = int64(m.Sizes[loop.Ref]); len(loop.Args) > 0 {
		return max(m.at(loop.Args[0]).Int, 0), min(m.at(loop.Args[1]).Int, to)
	}
	return 0, to
}

func (m *machine) runTiles(v ir.Value, in *ir.Instr) {
	for _, w := range in.Body {
		if inner := m.Program.At(w); inner.Op.CrossesLanes() {
			m.totals[w] = newTotal(inner.Op, m.Program.At(inner.Args[0]).Type)
			m.values[w][0] = m.totals[w].result()
		}
	}
	if m.pass == 0 {
		m.passes++
		m.pass, m.outer = m.passes, v
		defer func() { m.pass = 0 }()
	}
	for start, end := m.bounds(in); start < end; start += tileSize {
		m.tiles[v] = tile{start: start, lanes: int(min(tileSize, end-start))}
		m.each(in.Shape, func() { m.at(v).Int = m.index(v) })
		m.block(in.Body)
	}
}

// reduce returns the current lane of a reduction of a tile, or of a Dot.
func (m *machine) reduce(in *ir.Instr) ir.Number {
	t := newTotal(in.Op, in.Type)
	if len(in.Args) > 2 {
		t.add(*m.at(in.Args[2]), 0)
	}
	m.each(ir.Shape{in.Along}, func() {
		x := *m.at(in.Args[0])
		if in.Op == ir.OpDot {
			x.Float *= m.at(in.Args[1]).Float
		}
		t.add(x, 0)
	})
	return t.result()
}

// step returns the current lane of an instruction.
func (m *machine) step(v ir.Value, in *ir.Instr) ir.Number {
	switch in.Op {
	case ir.OpConst:
		return round(in.Type, in.Number)
	case ir.OpScalar:
		return round(in.Type, m.Scalars[in.Ref])
	case ir.OpSize:
		return ir.Number{Int: int64(m.Sizes[in.Ref])}
	case ir.OpGrid:
		return ir.Number{Int: m.position[in.Ref]}
	case ir.OpGridTiles, ir.OpWhole:
		return ir.Number{Int: m.index(v)}
	case ir.OpWithin:
		return truth(m.at(in.Args[0]).Int <= m.index(in.Parent) && m.index(in.Parent) < m.at(in.Args[1]).Int)
	case ir.OpLoad, ir.OpStore, ir.OpAtomicAdd, ir.OpAtomicMax:
		return m.access(v, in)
	case ir.OpVar, ir.OpGet, ir.OpBroadcast:
		return *m.at(in.Args[0])
	case ir.OpSet:
		*m.at(in.Args[0]) = *m.at(in.Args[1])
		return ir.Number{}
	}
	if in.Op.Reduces() {
		return m.reduce(in)
	}
	var args [3]ir.Number
	for i, arg := range in.Args {
		args[i] = *m.at(arg)
	}
	return round(in.Type, pointwise(in, m.Program.At(in.Args[0]).Type, args))
}

// total is a reduction in progress. It sums floats in float64, whatever their type.
type total struct {
	op    ir.Op
	typ   ir.Type
	value ir.Number
	lost  float64 // to rounding so far, and added back with the next term (Kahan's summation)
	index int64
}

func newTotal(op ir.Op, typ ir.Type) total {
	switch op {
	case ir.OpArgMax:
		return total{op: op, typ: typ, value: ir.Identity(ir.OpMax)}
	case ir.OpArgMin:
		return total{op: op, typ: typ, value: ir.Identity(ir.OpMin)}
	}
	return total{op: op, typ: typ, value: ir.Identity(op)}
}

func (t *total) add(x ir.Number, index int64) {
	var better bool
	switch t.op {
	case ir.OpSum, ir.OpTileSum, ir.OpCumSum, ir.OpSumAlong, ir.OpDot:
		old, term := t.value.Float, x.Float+t.lost
		t.value = ir.Number{Float: old + term, Int: t.value.Int + x.Int}
		if t.lost = term - (t.value.Float - old); math.IsInf(t.value.Float, 0) {
			t.lost = 0
		}
		return
	case ir.OpMax, ir.OpArgMax, ir.OpTileMax, ir.OpMaxAlong:
		better = less(t.typ, t.value, x)
	default:
		better = less(t.typ, x, t.value)
	}
	if better || math.IsNaN(x.Float) && !math.IsNaN(t.value.Float) {
		t.value, t.index = x, index
	}
}

func (t *total) result() ir.Number {
	if t.op == ir.OpArgMax || t.op == ir.OpArgMin {
		return ir.Number{Int: t.index}
	}
	return round(t.typ, t.value)
}
