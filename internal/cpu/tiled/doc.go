// Package tiled runs on the CPU the kernels that are Tiled, one program and one tile at a time.
//
// A program is compiled once into steps. Each calls a primitive of package vec on a whole tile, or for a
// product a routine of package tile. A run of pointwise steps becomes one loop of package jit.
//
// A register is the address and the strides of a value, which has a room of its own with rows padded to whole vectors.
// A load points its register at the tensor where it can, and loads that differ only by small shifts share one copy.
//
// The sizes of tiles depend on the program and the launch's sizes alone, and programs that may add to
// one element run in order or add to private sums. So every sum has the same order on any number of threads.
package tiled
