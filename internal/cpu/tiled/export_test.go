package tiled

import "testing"

// Shrink makes even small launches have many tiles, tasks and generated routines, until the test ends.
func Shrink(t *testing.T) {
	oldGrain, product, pass, plain := grain, productTiles, passTiles, plainTiles
	grain, productTiles, passTiles, plainTiles = 20, tiling{12, 32, 16, 512}, tiling{6, 16, 32, 512}, tiling{7, 48, 16, 256}
	t.Cleanup(func() { grain, productTiles, passTiles, plainTiles = oldGrain, product, pass, plain })
}
