package data

import "math/bits"

// mix is the finalizer of SplitMix64: a bijection in which each input bit affects every output bit.
func mix(x uint64) uint64 {
	x += 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// permute returns the place of i in the shuffle of 0 to n-1 that key chooses, with no table.
// A Feistel network permutes a power of four that holds n, and is repeated until it lands below n.
func permute(i, n int64, key uint64) int64 {
	const rounds = 8
	half := max(2, (bits.Len64(uint64(n-1))+1)/2)
	mask := uint64(1)<<half - 1
	x := uint64(i)
	for {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix(mix(key+round)^right)&mask
		}
		if x = left<<half | right; x < uint64(n) {
			return int64(x)
		}
	}
}
