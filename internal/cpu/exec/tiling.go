package exec

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// tiling holds the most lanes along a range of the grid that gives a product its rows, along any other range of the grid,
// along a Tiles loop (twice that for products of bfloat16), and in a tile. While the grid has few programs, the longer of the first two is halved, down to least.
type tiling struct{ rows, columns, step, lanes, least int }

func (t *tiling) halve() {
	if t.rows > t.columns {
		t.rows /= 2
	} else {
		t.columns /= 2
	}
}

// The tiles of a Tiled program. They are constants, not facts of the machine, because the order of a sum depends on them. Tests lower them.
var (
	// A product of two tiles of the grid packs each of its right factors for many rows.
	productTiles = tiling{rows: 512, columns: 256, step: 256, lanes: 256 << 10, least: 128}
	// A product in a pass is followed by pointwise steps, and wastes work along a diagonal.
	passTiles = tiling{rows: 96, columns: 256, step: 256, lanes: 128 << 10, least: 256}
	// One whose lanes the grid gives packs nothing in the pass, so its tiles can be small enough for the nearest cache.
	turnedTiles = tiling{rows: 64, columns: 64, step: 96, lanes: 128 << 10, least: 64}
	plainTiles  = tiling{rows: maxBlock, columns: maxBlock, step: maxBlock, lanes: 4 << 10, least: 256}

	// fewPrograms is the size of a grid below which its tiles and batches are made smaller, to share them out.
	fewPrograms = 12.0
)

const (
	// maxLanes bounds a tile that whole dimensions make large.
	maxLanes = 1 << 24
	// batchLanes is the most lanes in a value of a batch of several programs.
	batchLanes = 8 << 10
	// raggedLanes is the widest tile of two dimensions along a loop with bounds, which may be close together.
	raggedLanes = 256
)

// tilingFacts are what a Tiled program's tiles are chosen by.
type tilingFacts struct {
	ranges    []ir.Value // at each cursor, or None
	tiling    *tiling
	products  []product
	shapes    []shape // of all the values that have lanes
	batchable []int   // the cursors of the grid along which programs run the same loops and shifts
}

func (c *plan) findTilingFacts(turned bool) {
	c.tiling = &plainTiles
	for _, s := range c.steps {
		if s.lanes() && !slices.Contains(c.shapes, s.shape) {
			c.shapes = append(c.shapes, s.shape)
		}
		if s.kind != kindDot {
			continue
		}
		switch c.products = append(c.products, s.product); {
		case turned:
			c.tiling = &turnedTiles
		case c.rangeAt(s.shape.lane).Op != ir.OpGridTiles:
			c.tiling = &passTiles
		case c.tiling == &plainTiles:
			c.tiling = &productTiles
		}
	}
	steering := steeringDims(c.program)
	for i, dim := range c.program.Grid {
		if steering>>dim&1 == 0 && c.program.GridTile(dim) == ir.None {
			c.batchable = append(c.batchable, gridCursor+i)
		}
	}
}

func (c *plan) rangeAt(cursor int) *ir.Instr { return c.program.At(c.ranges[cursor]) }

// steeringDims returns a bit for each dimension of the grid on whose index the bounds of a loop, or a shifted range, depend.
func steeringDims(p *ir.Program) (steering uint64) {
	depends := make([]uint64, len(p.Instrs))
	for changed := true; changed; {
		changed = false
		for v := range p.Instrs {
			in := &p.Instrs[v]
			if in.Op == ir.OpGrid {
				depends[v] = 1 << in.Ref
			}
			for operand := range in.Operands {
				depends[v] |= depends[operand]
			}
			switch {
			case in.Op.IsLoop() || in.Op == ir.OpShift:
				steering |= depends[v]
			case in.Op == ir.OpSet && depends[in.Args[0]] != depends[v]:
				depends[in.Args[0]], changed = depends[v], true
			}
		}
	}
	return steering
}

// cut chooses the blocks of a launch of a Tiled program. It returns an *ir.Error if a tile would be too large.
func (c *plan) cut(l *device.Launch) (*blocking, error) {
	b := &blocking{height: 1, spans: 1, most: make([]int, len(c.ranges))}
	programs := 0.0
	t := *c.tiling
	switch {
	case c.products == nil && c.interleaved(l):
		t.lanes = min(t.lanes, batchLanes/vectorLanes)
	case c.products != nil && !slices.ContainsFunc(c.products, func(p product) bool { return p.factors != vec.BF16 }):
		t.step *= 2
	}
	for ; ; t.halve() {
		c.chooseTiles(l, t, b.most)
		if programs = b.count(l, c.gridOrder); programs >= fewPrograms || max(t.rows, t.columns) <= t.least {
			break
		}
	}
	largest := 1.0
	for _, s := range c.shapes {
		if largest = max(largest, b.lanesIn(s)); largest > maxLanes {
			return nil, c.tooLarge(s, largest)
		}
	}
	for _, cursor := range c.batchable {
		size := l.Sizes[c.program.Grid[cursor-gridCursor]]
		if height := min(size, maxBatch, int(min(batchLanes/largest, programs/fewPrograms))); height >= max(b.height, 2) {
			b.batchCursor, b.height = cursor, height
		}
	}
	b.blocks = int(b.count(l, c.gridOrder))
	return b, nil
}

// interleaved reports whether some tile lies next to that of the next program, element by element. A batch should then fill each line of the cache.
func (c *plan) interleaved(l *device.Launch) bool {
	return slices.ContainsFunc(c.accesses, func(s *step) bool {
		for i, a := range s.access.axes {
			if view := &l.Args[s.ref]; s.shape.row != noCursor && view.Strides[i] == 1 && view.Sizes[i] >= shortRange && slices.Contains(c.batchable, a.cursor) {
				return true
			}
		}
		return false
	})
}

func (b *blocking) lanesIn(s shape) float64 { return float64(b.most[s.row]) * float64(b.most[s.lane]) }

func (c *plan) tooLarge(s shape, lanes float64) error {
	return &ir.Error{Kernel: c.program.Name, Site: c.rangeAt(s.lane).Site, Reason: fmt.Sprintf(
		"a tile of %.0f lanes is more than the CPU's limit of %d: pass over a long dimension with Tiles or GridTiles, not Whole", lanes, maxLanes)}
}

// chooseTiles sets the most lanes at each cursor.
func (c *plan) chooseTiles(l *device.Launch, t tiling, most []int) {
	for cursor, r := range c.ranges {
		if most[cursor] = 1; r == ir.None || !c.rangeAt(cursor).Op.HasLanes() {
			continue
		}
		switch in := c.rangeAt(cursor); {
		case in.Op == ir.OpWhole:
			most[cursor] = l.Sizes[in.Ref]
		case in.Op == ir.OpTiles:
			most[cursor] = min(l.Sizes[in.Ref], t.step)
		case slices.ContainsFunc(c.products, func(p product) bool { return p.rows == cursor }):
			most[cursor] = min(l.Sizes[in.Ref], t.rows)
		default:
			most[cursor] = min(l.Sizes[in.Ref], t.columns)
		}
	}
	limit := func(cursor, lanes int) {
		if c.rangeAt(cursor).Op != ir.OpWhole {
			most[cursor] = min(most[cursor], max(lanes, 1))
		}
	}
	for _, s := range c.steps {
		switch {
		case c.products != nil:
		case s.access != nil && s.shape.row != noCursor && contiguous(l, s.in) == c.ranges[s.shape.row]:
			limit(s.shape.lane, narrowTile)
		case s.downRows() && c.rangeAt(s.cursor).Op == ir.OpGridTiles: // each program writes a row of results atomically
			limit(s.over.lane, 2*narrowTile)
		}
	}
	for _, s := range c.shapes {
		row, lane := s.row, s.lane
		if row == noCursor {
			continue
		}
		if len(c.rangeAt(lane).Args) > 0 {
			limit(lane, raggedLanes)
		}
		limit(row, t.lanes/max(most[lane], 1))
		if rows := max(most[row], 1); rows*most[lane] > t.lanes {
			limit(lane, max(t.lanes/rows, min(vectorLanes, maxLanes/rows)))
		}
	}
}

// tiledWork estimates the cost of running some steps on one block, in operations on one element.
func (m *machine) tiledWork(body []*step) (total float64) {
	const overhead, perProduct = 32, 1.0 / 8
	for _, s := range body {
		work := float64(m.height) * m.lanesIn(s.shape)
		switch s.kind {
		case kindLoop, kindTiles:
			body := s.body
			if len(s.args) > 2 {
				body = body[0].body
			}
			work = float64(divideUp(m.launch.Sizes[s.ref], m.most[s.cursor])) * m.tiledWork(body)
		case kindReduce:
			work *= float64(m.most[s.cursor])
		case kindDot:
			work *= float64(m.most[s.cursor]) * perProduct
		}
		total += overhead + work
	}
	return total
}
