package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
)

func init() {
	with := func(toF32, toBF16 func(PairBlock) int) *Pairs {
		return &Pairs{1, byType[func(PairBlock) int]{dtype.Float32: toF32, dtype.BFloat16: toBF16}, packAlong, packAcross, transposeF32AVX512}
	}
	pairs[isa.BF16][dtype.BFloat16] = with(multiplyPairsToF32AVX512, multiplyPairsToBF16AVX512)
	pairs[isa.AMX][dtype.BFloat16] = with(multiplyPairsToF32AMX, multiplyPairsToBF16AMX)
	pairs[isa.SplitAMX][dtype.BFloat16] = pairs[isa.AMX][dtype.BFloat16]
	pairs[isa.SplitAMX][dtype.Float32] = &Pairs{3, byType[func(PairBlock) int]{dtype.Float32: multiplySplitAMX}, splitAlong, splitAcross, transposeF32AVX512}
}

func multiplyPairsToF32AVX512(x PairBlock) int
func multiplyPairsToBF16AVX512(x PairBlock) int
func multiplyPairsToF32AMX(x PairBlock) int
func multiplyPairsToBF16AMX(x PairBlock) int
func packAlong(x pairMove)
func packAcross(x pairMove)
func multiplySplitAMX(x PairBlock) int
func splitAlong(x pairMove)
func splitAcross(x pairMove)
