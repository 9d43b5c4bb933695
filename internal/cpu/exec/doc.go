// Package exec runs kernels on the CPU.
//
// A program is compiled once into steps, each of which calls a primitive of package vec on a block:
// a few neighbouring programs of the grid, the rows, by a tile of a Tiles loop, the lanes. A block
// is small enough for its values to stay in the nearest cache, and large enough to hide the cost
// of a step. A uniform value has one element for each row, so short rows are batched for free.
//
// A register is the address and the strides of a value. A load of neighbouring elements only points
// one at the tensor, and the step that computes what is stored writes it straight there.
//
// A large launch runs each chain of float32 steps as one routine of package jit.
//
// How a launch is cut into blocks and tasks depends on its program, sizes and strides alone. So
// every sum has the same order on any number of threads.
package exec
