// Package tile holds the inner loops of matrix products, convolutions and attention.
//
// Each runs on one core over memory that fits its caches, and exists in AVX-512, in AVX2,
// in NEON and in plain Go. Strides are in bytes. No routine touches memory beyond its operands.
package tile

//go:generate go run -C gen . -family codes -out ../codes_amd64.s
//go:generate go run -C gen . -family dots -out ../dots_amd64.s
//go:generate go run -C gen . -family move -out ../move_amd64.s
//go:generate go run -C gen . -family multiply -out ../multiply_amd64.s
//go:generate go run -C gen . -family pairs -out ../pairs_amd64.s
//go:generate go run -C gen . -family softmax -out ../softmax_amd64.s
//go:generate go run -C gen . -family stencil -out ../stencil_amd64.s
//go:generate go run -C gen . -family winograd -out ../winograd_amd64.s
//go:generate go run -C gen ./neon -family dots -out ../dots_arm64.s
//go:generate go run -C gen ./neon -family move -out ../move_arm64.s
//go:generate go run -C gen ./neon -family multiply -out ../multiply_arm64.s
//go:generate go run -C gen ./neon -family softmax -out ../softmax_arm64.s

import (
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
)

// Float is a type that sums are kept in.
type Float interface{ float32 | float64 }

// Routines are the inner loops of one vector level, for sums in float32 or in float64.
type Routines struct {
	// DType is the type of the sums, and of every operand that is not said to have another.
	DType dtype.DType
	// Size is the bytes in an element of that type.
	Size int
	// Panel is the number of columns in a panel of a Block's B.
	Panel int

	// Multiply computes a Block.
	Multiply func(Block)
	// Pack copies Slivers.
	Pack func(Slivers)
	// SpreadPatch makes the terms of a Patch from 4×4 pixels, and CollectPatch 2×2 pixels from its terms.
	SpreadPatch, CollectPatch func(Patch)
	// Maximum raises U to the largest X of its column, ignoring NaN.
	Maximum func(Columns)
	// Scale multiplies X by U.
	Scale func(Columns)
	// Exponentiate replaces X by its weight, exp(min(X - U, 0)), and adds the weights to V.
	Exponentiate func(Columns)
	// Differentiate replaces X by its weight, and Y by weight·(Y - V).
	Differentiate func(Columns)

	lanes    int       // the least length that a move may have
	narrower *Routines // for shorter moves
	stencil  func(Stencil)
	codeDots func(CodeDots)

	// These are indexed by the type that is not the sums'.
	dots                     byType[func(Dots)]
	widen, narrow, transpose byType[func(move)]
}

type byType[F any] [dtype.Float16 + 1]F

// singles and doubles are indexed by level.
var (
	singles = [isa.Levels]*Routines{portableSingle()}
	doubles = [isa.Levels]*Routines{portableDouble()}
)

// widened returns a copy of r for vectors of that many bytes, and panels of that many vectors.
func (r *Routines) widened(bytes, vectors int) *Routines {
	wide := *r
	wide.lanes, wide.narrower = bytes/r.Size, r
	wide.Panel = vectors * wide.lanes
	return &wide
}

// For returns the routines of the current level for operands of a float type.
func For(t dtype.DType) *Routines {
	if t == dtype.Float64 {
		return doubles[isa.Current()]
	}
	return singles[isa.Current()]
}

// Slice returns the n elements at p.
func Slice[T any](p device.Ptr, n int) []T { return unsafe.Slice((*T)(p.Host()), n) }

// at returns the element that lies that many bytes after p.
func at[T any](p device.Ptr, bytes int) *T { return (*T)(unsafe.Add(p.Host(), bytes)) }

func sizeOf[T any]() int {
	var element T
	return int(unsafe.Sizeof(element))
}
