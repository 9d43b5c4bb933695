package irtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// generator draws a kernel and its arguments. Kernels are free of races by construction, and do not
// depend on the size of a tile. Each value carries a bound on how far two right answers can differ.
type generator struct {
	*rand.Rand
	*Case
	b      *ir.Builder
	sizes  map[string]int
	float  ir.Type // the kernel's float type
	faulty bool    // indices may be out of range
	tidy   bool    // most tensors are packed and of the float type, as in real kernels

	scope    []axis  // the grid and the open loops
	values   []value // those that can be used here, oldest first
	readable []table
	aliases  [][2]int // a source and a destination that would like to be one view
	pass     int      // the open Tiles loop, counted from 1, or 0
	passes   int
}

// axis is the index of the grid or of a loop.
type axis struct {
	dim   string
	index ir.Value
}

// Random returns the kernel and the arguments that seed selects.
func Random(seed uint64) *Case {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 1)), Case: new(Case), float: ir.F32}
	g.faulty, g.tidy = g.chance(8), g.chance(2)
	anchor := dtype.Float32
	if g.chance(4) {
		g.float, anchor = ir.F64, dtype.Float64
	}
	grid := []string{"g0", "g1", "g2"}[:pick(g, 0, 1, 1, 1, 2, 2, 3)]
	g.drawSizes(grid)
	g.define(fmt.Sprintf("random %d", seed), func(b *ir.Builder) {
		g.b = b
		// One broadcast tensor declares every dimension and sets the float type.
		dims := append(slices.Clone(grid), "c0", "c1", "l0", "l1", "table")
		view := device.View{DType: anchor, Layout: layout.RowMajor(g.shape(dims)...)}
		clear(view.Strides[:])
		b.Tensor("anchor", dims...)
		g.add(view, func(int) ir.Number { return ir.Number{} })
		for _, dim := range grid {
			g.scope = append(g.scope, axis{dim, b.Grid(dim)})
		}
		g.program()
	})
	for _, pair := range g.aliases {
		if src, dst := pair[0], pair[1]; g.Launch.Program.MayAlias(src, dst) {
			g.Launch.Args[src], g.args[src].sameAs = g.Launch.Args[dst], dst
		}
	}
	return g.Case
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// chance is true once in n times.
func (g *generator) chance(n int) bool { return g.IntN(n) == 0 }

func (g *generator) drawSizes(grid []string) {
	g.sizes = map[string]int{"l0": 1 + g.IntN(4), "l1": 1 + g.IntN(2), "table": 1 + g.IntN(9)}
	for _, dim := range []string{"c0", "c1"} {
		g.sizes[dim] = pick(g, 1, 2, 3, 7, 8, 16, 17, 31, 32, 33, 64, 100, 128, 257, 1000, 1024, 2051, 4100)
	}
	room := 5000 / max(g.sizes["c0"], g.sizes["c1"])
	for _, dim := range slices.Backward(grid) {
		g.sizes[dim] = max(1, min(room, pick(g, 1, 2, 3, 5, 9, 16, 35, 130, 300)))
		room /= g.sizes[dim]
	}
	if g.chance(10) {
		g.sizes[pick(g, "g0", "c0", "c1", "l0", "table")] = 0
	}
}

func (g *generator) shape(dims []string) []int {
	shape := make([]int, len(dims))
	for i, dim := range dims {
		shape[i] = g.sizes[dim]
	}
	return shape
}

// full reports whether the kernel should declare no more tensors than it must.
func (g *generator) full() bool { return len(g.args) > ir.MaxTensors-12 }

func (g *generator) program() {
	if g.chance(4) { // the lanes never meet, as in a pointwise op
		g.compute(g.IntN(2))
		g.within(ir.OpTiles, "c0", func() {
			g.compute(1 + g.IntN(6))
			g.write()
			g.write()
		})
		return
	}
	for range 1 + g.IntN(3) {
		g.compute(g.IntN(3))
		switch g.IntN(8) {
		case 0:
			g.write()
		case 1, 2:
			g.loop()
		default:
			g.tiles()
		}
	}
	g.compute(g.IntN(3))
	g.write()
}

// within runs body inside a new loop, and then forgets the values that it made.
func (g *generator) within(op ir.Op, dim string, body func()) {
	scope, values, pass := g.scope, g.values, g.pass
	if op == ir.OpTiles {
		g.passes++
		g.pass = g.passes
	}
	g.b.Loop(op, dim, func(index ir.Value) {
		g.scope = append(slices.Clip(g.scope), axis{dim, index})
		body()
	})
	g.scope, g.values, g.pass = scope, slices.Clip(values), pass
}

func (g *generator) inScope(dim string) bool {
	return slices.ContainsFunc(g.scope, func(a axis) bool { return a.dim == dim })
}

// running is a variable that adds up, or keeps the extreme of, what it is given.
type running struct {
	variable ir.Value
	op       ir.Op
	now      value // describes every value that the variable takes
}

func (g *generator) newRunning() *running {
	initial := g.operand(pick(g, g.float, g.float, ir.Int))
	return &running{g.b.Var(initial.v), pick(g, ir.OpAdd, ir.OpAdd, ir.OpMaximum, ir.OpMinimum), initial}
}

// update combines the variable with x, of which it gets count in all, and returns its old value.
func (g *generator) update(r *running, x value, count int) value {
	old := g.b.Apply(ir.OpGet, r.variable)
	g.b.Set(r.variable, g.b.Apply(r.op, old, x.v))
	if r.now = r.now.either(x); r.op == ir.OpAdd {
		r.now = r.now.summed(count + 1)
	}
	return r.now.at(old)
}

func (g *generator) finish(r *running) {
	g.values = append(g.values, r.now.at(g.b.Apply(ir.OpGet, r.variable)))
}

func (g *generator) loop() {
	dim := pick(g, "l0", "l1")
	if g.inScope(dim) || g.full() {
		return
	}
	r := g.newRunning()
	g.within(ir.OpLoop, dim, func() {
		g.compute(1 + g.IntN(3))
		if g.pass == 0 && g.chance(2) {
			g.tiles()
		} else if g.chance(5) {
			g.loop()
		}
		g.values = append(g.values, g.update(r, g.operand(r.now.typ), g.sizes[dim]))
		if g.chance(2) {
			g.write()
		}
	})
	g.finish(r)
}

func (g *generator) tiles() {
	dim := pick(g, "c0", "c0", "c0", "c1")
	n := g.sizes[dim]
	var r *running
	if g.chance(4) {
		r = g.newRunning()
	}
	var folds []value
	g.within(ir.OpTiles, dim, func() {
		for range 1 + g.IntN(3) {
			g.compute(1 + g.IntN(4))
			switch g.IntN(7) {
			case 0:
				g.loop()
			case 1:
				x := g.operand(pick(g, g.float, ir.Int))
				g.values = append(g.values, x.summed(n).at(g.b.Apply(ir.OpCumSum, x.v)))
			case 2, 3, 4:
				folds = append(folds, g.fold(n))
			default:
				g.write()
			}
		}
		if r != nil {
			x := g.operand(r.now.typ)
			op := map[ir.Op]ir.Op{ir.OpAdd: ir.OpTileSum, ir.OpMaximum: ir.OpTileMax, ir.OpMinimum: ir.OpTileMin}[r.op]
			g.update(r, x.at(g.b.Apply(op, x.v)), n)
		}
		if g.chance(2) {
			g.write()
		}
	})
	if r != nil {
		g.finish(r)
	}
	for _, fold := range folds {
		if n == 0 { // the extreme of nothing is infinite
			fold = g.clamp(fold)
		}
		if g.values = append(g.values, fold); g.chance(2) {
			g.write()
		}
	}
}

func (g *generator) fold(n int) value {
	op := pick(g, ir.OpSum, ir.OpSum, ir.OpSum, ir.OpMax, ir.OpMin, ir.OpArgMax, ir.OpArgMin)
	typ := pick(g, g.float, g.float, g.float, ir.Int)
	if op >= ir.OpArgMax {
		return integer(g.b.Apply(op, g.exact(typ).v), float64(n))
	}
	x := g.operand(typ)
	if op != ir.OpSum {
		return x.at(g.b.Apply(op, x.v))
	}
	if g.chance(3) {
		x = g.multiply(x, g.operand(typ))
	}
	return x.summed(n).at(g.b.Apply(op, x.v))
}
