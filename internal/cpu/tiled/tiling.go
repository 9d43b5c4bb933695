package tiled

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// The most lanes along each kind of range, and in a tile. They are constants, not facts of
// the machine, because the order of a sum depends on them. Tests lower them.
var (
	// A product of two tiles of the grid packs each of its right factors for many rows.
	productTiles = tiling{rows: 384, columns: 256, step: 256, lanes: 128 << 10}
	// A product in a pass is followed by pointwise steps, and wastes work along a diagonal.
	passTiles  = tiling{rows: 96, columns: 256, step: 256, lanes: 128 << 10}
	plainTiles = tiling{rows: 2048, columns: 2048, step: 2048, lanes: 4 << 10}
)

type tiling struct{ rows, columns, step, lanes int }

const (
	// maxLanes bounds a tile that whole dimensions make large.
	maxLanes = 1 << 24
	// fewPrograms is the size of a grid below which the tiles of a product are made smaller.
	fewPrograms = 12
)

func (j *job) chooseTiles() error {
	t := productTiles
	switch {
	case !slices.ContainsFunc(j.steps, func(s *step) bool { return s.kind == kindDot }):
		return j.cut(plainTiles)
	case slices.ContainsFunc(j.steps, func(s *step) bool { return s.kind == kindDot && j.program.At(s.shape[1]).Op != ir.OpGridTiles }):
		return j.cut(passTiles)
	}
	for ; ; t.rows /= 2 {
		if err := j.cut(t); err != nil || t.rows <= passTiles.rows || j.programs() >= fewPrograms {
			return err
		}
	}
}

func (j *job) programs() float64 {
	count := 1.0
	for _, g := range j.grid {
		count *= float64(layout.CeilDiv(j.launch.Sizes[g.dim], j.stride(g)))
	}
	return count
}

func (j *job) cut(t tiling) error {
	p, first := j.program, true
	j.most = make([]int, len(p.Instrs))
	for _, r := range j.ranges {
		in := p.At(r)
		switch size := j.launch.Sizes[in.Ref]; {
		case in.Op == ir.OpWhole:
			j.most[r] = size
		case in.Op == ir.OpTiles:
			j.most[r] = min(size, t.step)
		case first:
			j.most[r], first = min(size, t.rows), false
		default:
			j.most[r] = min(size, t.columns)
		}
	}
	for _, in := range p.Instrs {
		lanes := 1.0
		if len(in.Shape) == ir.MaxRank && p.At(in.Shape[0]).Op != ir.OpWhole {
			j.most[in.Shape[0]] = min(j.most[in.Shape[0]], max(t.lanes/max(j.most[in.Shape[1]], 1), 1))
		}
		for _, r := range in.Shape {
			lanes *= float64(j.most[r])
		}
		if lanes > maxLanes {
			return &ir.Error{Kernel: p.Name, Site: in.Site, Reason: fmt.Sprintf(
				"a tile of %.0f lanes is more than the CPU's limit of %d: pass over a long dimension with Tiles or GridTiles, not Whole", lanes, maxLanes)}
		}
	}
	return nil
}
