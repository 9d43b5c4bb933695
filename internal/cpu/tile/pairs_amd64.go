package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
)

func init() {
	with := func(toF32, toBF16 func(PairBlock)) *Pairs {
		return &Pairs{byType[func(PairBlock)]{dtype.Float32: toF32, dtype.BFloat16: toBF16}, packAlong, packAcross, transposeF32AVX512}
	}
	pairs[isa.BF16] = with(multiplyPairsToF32AVX512, multiplyPairsToBF16AVX512)
	pairs[isa.AMX] = with(multiplyPairsToF32AMX, multiplyPairsToBF16AMX)
}

func multiplyPairsToF32AVX512(x PairBlock)
func multiplyPairsToBF16AVX512(x PairBlock)
func multiplyPairsToF32AMX(x PairBlock)
func multiplyPairsToBF16AMX(x PairBlock)
func packAlong(x pairMove)
func packAcross(x pairMove)
