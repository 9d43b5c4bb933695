package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
)

func init() {
	singles[isa.NEON], doubles[isa.NEON] = singleNEON(singles[isa.Portable]), doubleNEON(doubles[isa.Portable])
}

// afterPacking makes a Multiply of assembly that leaves Next alone. It has no register to spare for that.
func afterPacking(pack func(Slivers), multiply func(Block)) func(Block) {
	return func(x Block) {
		pack(x.Next)
		multiply(x)
	}
}

func singleNEON(below *Routines) *Routines {
	r := below.widened(16, 4)
	r.Multiply, r.stencil = afterPacking(r.Pack, multiplyF32NEON), stencilF32NEON
	r.Maximum, r.Scale, r.Exponentiate, r.Differentiate = maximumNEON, scaleNEON, exponentiateNEON, differentiateNEON
	r.codeDots = codeDotsNEON
	r.dots = byType[func(Dots)]{dtype.Float32: dotsF32NEON, dtype.BFloat16: dotsBF16NEON, dtype.Float16: dotsF16NEON}
	r.widen = byType[func(move)]{dtype.Float32: copyF32ToF32NEON, dtype.BFloat16: copyBF16ToF32NEON, dtype.Float16: copyF16ToF32NEON}
	r.narrow = byType[func(move)]{dtype.Float32: copyF32ToF32NEON, dtype.BFloat16: copyF32ToBF16NEON, dtype.Float16: copyF32ToF16NEON}
	r.transpose = byType[func(move)]{dtype.Float32: transposeF32NEON, dtype.BFloat16: transposeBF16NEON, dtype.Float16: transposeF16NEON}
	return r
}

func doubleNEON(below *Routines) *Routines {
	r := below.widened(16, 4)
	r.Multiply, r.stencil = afterPacking(r.Pack, multiplyF64NEON), stencilF64NEON
	r.dots = byType[func(Dots)]{dtype.Float64: dotsF64NEON}
	r.widen = byType[func(move)]{dtype.Float64: copyF64ToF64NEON}
	r.narrow = r.widen
	r.transpose = byType[func(move)]{dtype.Float64: transposeF64NEON}
	return r
}

func multiplyF32NEON(x Block)
func stencilF32NEON(x Stencil)
func maximumNEON(x Columns)
func scaleNEON(x Columns)
func exponentiateNEON(x Columns)
func differentiateNEON(x Columns)
func codeDotsNEON(x CodeDots)
func dotsF32NEON(x Dots)
func dotsBF16NEON(x Dots)
func dotsF16NEON(x Dots)
func copyF32ToF32NEON(x move)
func copyBF16ToF32NEON(x move)
func copyF16ToF32NEON(x move)
func copyF32ToBF16NEON(x move)
func copyF32ToF16NEON(x move)
func transposeF32NEON(x move)
func transposeBF16NEON(x move)
func transposeF16NEON(x move)

func multiplyF64NEON(x Block)
func stencilF64NEON(x Stencil)
func dotsF64NEON(x Dots)
func copyF64ToF64NEON(x move)
func transposeF64NEON(x move)
