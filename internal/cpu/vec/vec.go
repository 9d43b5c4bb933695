// Package vec holds the primitives from which the CPU runs kernels. Each applies one operation to
// a block of rows. All exist in plain Go, and the hot ones in AVX2, AVX-512 and NEON assembly too.
package vec

//go:generate go run -C gen . -family arithmetic -out ../arithmetic_amd64.s
//go:generate go run -C gen . -family compare -out ../compare_amd64.s
//go:generate go run -C gen . -family convert -out ../convert_amd64.s
//go:generate go run -C gen . -family integer -out ../integer_amd64.s
//go:generate go run -C gen . -family reduce -out ../reduce_amd64.s
//go:generate go run -C gen . -family transcendental -out ../transcendental_amd64.s
//go:generate go run -C gen . -table ../table_amd64.go -formulas ../../jit/formulas.go
//go:generate go run -C gen . -neon -family arithmetic -to ../arithmetic_arm64.s
//go:generate go run -C gen . -neon -family transcendental -to ../transcendental_arm64.s
//go:generate go run -C gen . -neon -table ../table_arm64.go

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
)

// Type is the format of an element: a dtype, or Mask.
type Type uint8

// The types.
const (
	F64  = Type(dtype.Float64)
	F32  = Type(dtype.Float32)
	BF16 = Type(dtype.BFloat16)
	F16  = Type(dtype.Float16)
	I64  = Type(dtype.Int64)
	I32  = Type(dtype.Int32)
	U8   = Type(dtype.Uint8)
	Bool = Type(dtype.Bool)
	Mask = Bool + 1 // a truth value in 32 equal bits, as wide as the float32 that it selects
)

// Size returns the bytes in one element.
func (t Type) Size() int {
	if t == Mask {
		return 4
	}
	return dtype.DType(t).Size()
}

func (t Type) String() string {
	if t == Mask {
		return "mask"
	}
	return dtype.DType(t).String()
}

// Operand locates a block's elements: lane i of row r is at Ptr + r·Row + i·Lane.
type Operand struct {
	Ptr       device.Ptr
	Row, Lane int
}

// From returns the operand whose first row is row r of o.
func (o Operand) From(r int) Operand {
	o.Ptr += device.Ptr(r * o.Row)
	return o
}

// Transposed exchanges rows and lanes.
func (o Operand) Transposed() Operand { return Operand{o.Ptr, o.Lane, o.Row} }

// Reversed returns the operand whose lanes are the first n of o, from the last to the first.
func (o Operand) Reversed(n int) Operand { return Operand{o.fromLane(n - 1).Ptr, o.Row, -o.Lane} }

// At returns lane i of the first row of o.
func At[T any](o Operand, i int) *T { return (*T)((o.Ptr + device.Ptr(i*o.Lane)).Host()) }

// Block is the work of one call: Rows > 0 rows of N > 0 lanes. The assembly knows its layout.
//
// Dst has neighbouring lanes, and so does each source unless its Lane is 0. Plain Go takes any
// strides. Rows are done in order, and Dst may be a source too. A reduction writes one element a row.
type Block struct {
	Rows, N int
	Dst     Operand
	Src     [3]Operand
	// Ahead is memory that the assembly asks the cache for as it goes, an element for each one
	// that it computes, so that the wait for a later block overlaps this one. Any address is safe.
	Ahead Operand
}

// Func is a primitive.
type Func func(*Block)

// The names of primitives, besides those of the IR's pointwise ops, of "sum", "max" and "min", and those from To.
const (
	MulAdd    = "muladd"    // a·b + c
	MulSub    = "mulsub"    // a·b - c
	NegMulAdd = "negmuladd" // c - a·b
	ExpSub    = "expsub"    // the exponential of a - b
	Dot       = "dot"       // the sum of a·b
	Copy      = "copy"
	Reverse   = "reverse" // a copy with the lanes in the opposite order, whose Dst is not its source
)

// To names the conversion to t.
func To(t Type) string { return "to_" + t.String() }

// key is a primitive's name and the type of its last source, or for "random" that of its result.
type key struct {
	name string
	typ  Type
}

var tables = [isa.Levels]map[key]Func{
	isa.Portable: portable(), isa.AVX2: guardWaves(avx2), isa.AVX512: guardWaves(avx512), isa.NEON: guardWaves(neon),
}

// Find returns the best primitive that level allows, or nil if there is no such operation.
func Find(level isa.Level, name string, t Type) Func {
	if f := tables[level][key{name, t}]; f != nil {
		return f
	}
	return tables[isa.Portable][key{name, t}]
}
