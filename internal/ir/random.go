package ir

// RandomBits returns output number counter of the SplitMix64 stream that seed selects. It has no
// state, so a draw does not depend on tiles, threads or the device, and can be repeated.
func RandomBits(seed, counter int64) uint64 { return mix(RandomState(seed, counter)) }

// RandomState is what RandomBits mixes. From one counter to the next it rises by a constant.
func RandomState(seed, counter int64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	return mix(uint64(seed)) + (uint64(counter)+1)*golden
}

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Uniform returns a number in [0, 1) from the top 53 of RandomBits.
func Uniform(seed, counter int64) float64 { return float64(RandomBits(seed, counter)>>11) * 0x1p-53 }

// Uniform32 returns a number in [0, 1) from the top 24 of RandomBits.
func Uniform32(seed, counter int64) float32 { return float32(RandomBits(seed, counter)>>40) * 0x1p-24 }
