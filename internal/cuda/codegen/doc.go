// Package codegen turns a specialised kernel into CUDA source. It is pure Go and needs no driver.
//
// [Classify] reduces a launch to the few facts that code depends on. [Class.Variants] lists ways
// to spread such a launch over threads, best guess first, and [Generate] writes the source of one.
// The [Kernel] that it returns lays out the parameters of any launch of the class: exact sizes are
// never compiled in.
//
// In every mapping a thread holds a few vectors of neighbouring lanes, loads and stores each in one
// instruction where strides allow, and computes the uniform values for itself.
//
// A Tiled program is the exception. [Class.VariantsOn] lists the sizes of tiles that fit a card, and a block runs one program:
// its values are in registers, and the factors of its products pass through shared memory to the tensor cores.
//
// [GenerateProduct] writes a program as the epilogue of a matrix product, if [MatchEpilogue] allows.
package codegen
