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
		Launch: l, values: make([][tileSize]ir.Number, len(p.Instrs)), totals: make([]total, len(p.Instrs)),
		position: make([]int64, len(p.Dims)), touched: map[device.Ptr]*history{},
	}
	programs := int64(1)
	for _, dim := range p.Grid {
		programs *= int64(l.Sizes[dim])
	}
	for ; m.program < programs && m.race == nil; m.program++ {
		rest := m.program
		for i := len(p.Grid) - 1; i >= 0; i-- {
			size := int64(l.Sizes[p.Grid[i]])
			m.position[p.Grid[i]], rest = rest%size, rest/size
		}
		m.block(p.Body)
	}
	return m.faults, m.race
}

type machine struct {
	*device.Launch
	values   [][tileSize]ir.Number // a uniform value is in lane 0
	totals   []total               // the state of each fold and CumSum
	position []int64               // the program's index along each dimension of the grid
	program  int64

	pass   int64 // which run of a Tiles loop this is, counted from 1; 0 outside one
	passes int64
	start  int64 // the index of the tile's first lane
	lanes  int   // in the tile

	touched map[device.Ptr]*history
	faults  []device.Fault
	race    error
}

func (m *machine) get(v ir.Value, lane int) ir.Number {
	if !m.Program.At(v).Lanes {
		lane = 0
	}
	return m.values[v][lane]
}

func (m *machine) block(body []ir.Value) {
	for _, v := range body {
		if m.race != nil {
			return
		}
		switch in := m.Program.At(v); {
		case in.Op == ir.OpTiles:
			m.tiles(v, in)
		case in.Op == ir.OpLoop:
			for i := range m.Sizes[in.Ref] {
				m.values[v][0].Int = int64(i)
				m.block(in.Body)
			}
		case in.Op.CrossesLanes():
			m.reduce(v, in)
		case in.Lanes:
			for lane := range m.lanes {
				m.values[v][lane] = m.step(v, in, lane)
			}
		default:
			m.values[v][0] = m.step(v, in, 0)
		}
	}
}

func (m *machine) tiles(v ir.Value, in *ir.Instr) {
	for _, w := range in.Body {
		if inner := m.Program.At(w); inner.Op.CrossesLanes() {
			m.totals[w] = newTotal(inner.Op, m.Program.At(inner.Args[0]).Type)
			m.values[w][0] = m.totals[w].result()
		}
	}
	m.passes++
	m.pass = m.passes
	for size := int64(m.Sizes[in.Ref]); m.start < size; m.start += tileSize {
		m.lanes = int(min(tileSize, size-m.start))
		for lane := range m.lanes {
			m.values[v][lane].Int = m.start + int64(lane)
		}
		m.block(in.Body)
	}
	m.pass, m.start = 0, 0
}

func (m *machine) reduce(v ir.Value, in *ir.Instr) {
	t := &m.totals[v]
	if !in.Op.IsFold() && in.Op != ir.OpCumSum {
		*t = newTotal(in.Op, in.Type)
	}
	for lane := range m.lanes {
		t.add(m.get(in.Args[0], lane), m.start+int64(lane))
		if in.Lanes {
			m.values[v][lane] = t.result()
		} else {
			m.values[v][0] = t.result()
		}
	}
}

// step runs one lane of an instruction that does not involve the others.
func (m *machine) step(v ir.Value, in *ir.Instr, lane int) ir.Number {
	switch in.Op {
	case ir.OpConst:
		return round(in.Type, in.Number)
	case ir.OpScalar:
		return round(in.Type, m.Scalars[in.Ref])
	case ir.OpSize:
		return ir.Number{Int: int64(m.Sizes[in.Ref])}
	case ir.OpGrid:
		return ir.Number{Int: m.position[in.Ref]}
	case ir.OpLoad, ir.OpStore, ir.OpAtomicAdd:
		return m.access(v, in, lane)
	case ir.OpVar, ir.OpGet:
		return m.get(in.Args[0], lane)
	case ir.OpSet:
		m.values[in.Args[0]][lane] = m.get(in.Args[1], lane)
		return ir.Number{}
	}
	var args [3]ir.Number
	for i, arg := range in.Args {
		args[i] = m.get(arg, lane)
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
	case ir.OpSum, ir.OpTileSum, ir.OpCumSum:
		old, term := t.value.Float, x.Float+t.lost
		t.value = ir.Number{Float: old + term, Int: t.value.Int + x.Int}
		if t.lost = term - (t.value.Float - old); math.IsInf(t.value.Float, 0) {
			t.lost = 0
		}
		return
	case ir.OpMax, ir.OpArgMax, ir.OpTileMax:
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
