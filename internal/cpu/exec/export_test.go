package exec

import (
	"testing"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/ir"
)

// SetGrain makes even small launches split into tasks, until the test ends.
func SetGrain(t *testing.T, work float64) {
	old := grain
	grain = work
	t.Cleanup(func() { grain = old })
}

// Shrink makes even small launches of Tiled programs have many tiles, batches, tasks and generated routines, until the test ends.
func Shrink(t *testing.T) {
	SetGrain(t, 20)
	product, pass, turned, plain := productTiles, passTiles, turnedTiles, plainTiles
	few, short, shortDot := fewPrograms, shortRange, shortProduct
	productTiles, passTiles, turnedTiles, plainTiles = tiling{12, 32, 16, 512, 12}, tiling{6, 16, 32, 512, 16}, tiling{6, 20, 48, 512, 20}, tiling{7, 48, 16, 256, 48}
	fewPrograms, shortRange, shortProduct = 1, 1, 1
	t.Cleanup(func() {
		productTiles, passTiles, turnedTiles, plainTiles = product, pass, turned, plain
		fewPrograms, shortRange, shortProduct = few, short, shortDot
	})
}

// Routines counts the routines that have been generated for p at the current level.
func Routines(p *ir.Program) (count int) {
	for _, s := range planOf(p, isa.Current(), ir.None).steps {
		if s.chain == nil || s.chain.routines.Load() == nil {
			continue
		}
		for _, r := range *s.chain.routines.Load() {
			if r.Routine != nil {
				count++
			}
		}
	}
	return count
}
