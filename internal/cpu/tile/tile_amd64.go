package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
)

// Each level starts as a copy of the one below, so float64 keeps its softmax in plain Go.
func init() {
	singles[isa.AVX2], doubles[isa.AVX2] = singleAVX2(singles[isa.Portable]), doubleAVX2(doubles[isa.Portable])
	singles[isa.AVX512], doubles[isa.AVX512] = singleAVX512(singles[isa.AVX2]), doubleAVX512(doubles[isa.AVX2])
}

func singleAVX2(below *Routines) *Routines {
	r := below.widened(32, 2)
	r.Multiply, r.Pack, r.stencil = multiplyF32AVX2, packF32AVX2, stencilF32AVX2
	r.SpreadPatch, r.CollectPatch = spreadPatchF32AVX2, collectPatchF32AVX2
	r.Maximum = maximumAVX2
	r.Scale = scaleAVX2
	r.Exponentiate = exponentiateAVX2
	r.Differentiate = differentiateAVX2
	r.codeDots = codeDotsAVX2
	r.dots = byType[func(Dots)]{dtype.Float32: dotsF32AVX2, dtype.BFloat16: dotsBF16AVX2, dtype.Float16: dotsF16AVX2}
	r.widen = byType[func(move)]{dtype.Float32: copyF32ToF32AVX2, dtype.BFloat16: copyBF16ToF32AVX2, dtype.Float16: copyF16ToF32AVX2}
	r.narrow = byType[func(move)]{dtype.Float32: copyF32ToF32AVX2, dtype.BFloat16: copyF32ToBF16AVX2, dtype.Float16: copyF32ToF16AVX2}
	r.transpose = byType[func(move)]{dtype.Float32: transposeF32AVX2, dtype.BFloat16: transposeBF16AVX2, dtype.Float16: transposeF16AVX2}
	return r
}

func doubleAVX2(below *Routines) *Routines {
	r := below.widened(32, 2)
	r.Multiply, r.Pack, r.stencil = multiplyF64AVX2, packF64AVX2, stencilF64AVX2
	r.SpreadPatch, r.CollectPatch = spreadPatchF64AVX2, collectPatchF64AVX2
	r.dots = byType[func(Dots)]{dtype.Float64: dotsF64AVX2}
	r.widen = byType[func(move)]{dtype.Float64: copyF64ToF64AVX2}
	r.narrow = byType[func(move)]{dtype.Float64: copyF64ToF64AVX2}
	r.transpose = byType[func(move)]{dtype.Float64: transposeF64AVX2}
	return r
}

func singleAVX512(below *Routines) *Routines {
	r := below.widened(64, 4)
	r.Multiply, r.Pack, r.stencil = multiplyF32AVX512, packF32AVX512, stencilF32AVX512
	r.SpreadPatch, r.CollectPatch = spreadPatchF32AVX512, collectPatchF32AVX512
	r.Maximum = maximumAVX512
	r.Scale = scaleAVX512
	r.Exponentiate = exponentiateAVX512
	r.Differentiate = differentiateAVX512
	r.codeDots = codeDotsAVX512
	r.dots = byType[func(Dots)]{dtype.Float32: dotsF32AVX512, dtype.BFloat16: dotsBF16AVX512, dtype.Float16: dotsF16AVX512}
	r.widen = byType[func(move)]{dtype.Float32: copyF32ToF32AVX512, dtype.BFloat16: copyBF16ToF32AVX512, dtype.Float16: copyF16ToF32AVX512}
	r.narrow = byType[func(move)]{dtype.Float32: copyF32ToF32AVX512, dtype.BFloat16: copyF32ToBF16AVX512, dtype.Float16: copyF32ToF16AVX512}
	r.transpose = byType[func(move)]{dtype.Float32: transposeF32AVX512, dtype.BFloat16: transposeBF16AVX512, dtype.Float16: transposeF16AVX512}
	return r
}

func doubleAVX512(below *Routines) *Routines {
	r := below.widened(64, 4)
	r.Multiply, r.Pack, r.stencil = multiplyF64AVX512, packF64AVX512, stencilF64AVX512
	r.SpreadPatch, r.CollectPatch = spreadPatchF64AVX512, collectPatchF64AVX512
	r.dots = byType[func(Dots)]{dtype.Float64: dotsF64AVX512}
	r.widen = byType[func(move)]{dtype.Float64: copyF64ToF64AVX512}
	r.narrow = byType[func(move)]{dtype.Float64: copyF64ToF64AVX512}
	r.transpose = byType[func(move)]{dtype.Float64: transposeF64AVX512}
	return r
}

func multiplyF32AVX2(x Block)
func packF32AVX2(x Slivers)
func stencilF32AVX2(x Stencil)
func spreadPatchF32AVX2(x Patch)
func collectPatchF32AVX2(x Patch)
func maximumAVX2(x Columns)
func scaleAVX2(x Columns)
func exponentiateAVX2(x Columns)
func differentiateAVX2(x Columns)
func codeDotsAVX2(x CodeDots)
func dotsF32AVX2(x Dots)
func dotsBF16AVX2(x Dots)
func dotsF16AVX2(x Dots)
func copyF32ToF32AVX2(x move)
func copyBF16ToF32AVX2(x move)
func copyF16ToF32AVX2(x move)
func copyF32ToBF16AVX2(x move)
func copyF32ToF16AVX2(x move)
func transposeF32AVX2(x move)
func transposeBF16AVX2(x move)
func transposeF16AVX2(x move)

func multiplyF64AVX2(x Block)
func packF64AVX2(x Slivers)
func stencilF64AVX2(x Stencil)
func spreadPatchF64AVX2(x Patch)
func collectPatchF64AVX2(x Patch)
func dotsF64AVX2(x Dots)
func copyF64ToF64AVX2(x move)
func transposeF64AVX2(x move)

func multiplyF32AVX512(x Block)
func packF32AVX512(x Slivers)
func stencilF32AVX512(x Stencil)
func spreadPatchF32AVX512(x Patch)
func collectPatchF32AVX512(x Patch)
func maximumAVX512(x Columns)
func scaleAVX512(x Columns)
func exponentiateAVX512(x Columns)
func differentiateAVX512(x Columns)
func codeDotsAVX512(x CodeDots)
func dotsF32AVX512(x Dots)
func dotsBF16AVX512(x Dots)
func dotsF16AVX512(x Dots)
func copyF32ToF32AVX512(x move)
func copyBF16ToF32AVX512(x move)
func copyF16ToF32AVX512(x move)
func copyF32ToBF16AVX512(x move)
func copyF32ToF16AVX512(x move)
func transposeF32AVX512(x move)
func transposeBF16AVX512(x move)
func transposeF16AVX512(x move)

func multiplyF64AVX512(x Block)
func packF64AVX512(x Slivers)
func stencilF64AVX512(x Stencil)
func spreadPatchF64AVX512(x Patch)
func collectPatchF64AVX512(x Patch)
func dotsF64AVX512(x Dots)
func copyF64ToF64AVX512(x move)
func transposeF64AVX512(x move)
