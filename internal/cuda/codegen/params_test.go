package codegen

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestDivisorIsExactBelowTwoToThe31(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		d := 1 + random.Uint32N(math.MaxInt32>>random.IntN(31))
		word := divisor(int(d))
		multiple := random.Uint32N(math.MaxInt32) / d * d
		for _, n := range []uint32{0, multiple, max(multiple, 1) - 1, math.MaxInt32} {
			high := uint32(uint64(n) * (word & math.MaxUint32) >> 32)
			if got := (high + n) >> (word >> 32); got != n/d {
				t.Fatalf("%d / %d gives %d", n, d, got)
			}
		}
	}
}
