// Package half converts between float32 and the two 16-bit float formats.
// Narrowing rounds to the nearest value, ties to even, and keeps NaN a NaN.
package half

import "math"

// FromBFloat16 widens the bits of a bfloat16.
func FromBFloat16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// ToBFloat16 returns the bits of the bfloat16 nearest to f.
func ToBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&0x7fffffff > 0x7f800000 {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + (bits>>16)&1) >> 16)
}

// FromFloat16 widens the bits of an IEEE binary16.
func FromFloat16(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	if rest >= 0x7c00 {
		return math.Float32frombits(sign | 0x7f800000 | rest<<13)
	}
	// The product moves the exponent's bias from 15 to 127 and normalises subnormals.
	return math.Float32frombits(sign | math.Float32bits(math.Float32frombits(rest<<13)*0x1p112))
}

// ToFloat16 returns the bits of the IEEE binary16 nearest to f.
func ToFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, rest := uint16(bits>>16)&0x8000, bits&0x7fffffff
	switch {
	case rest > 0x7f800000:
		return sign | 0x7e00 | uint16(rest>>13)&0x3ff
	case rest >= 0x47800000: // 65536 and above
		return sign | 0x7c00
	case rest < 0x38800000: // below 2⁻¹⁴: adding 0.5 rounds to a multiple of 2⁻²⁴
		return sign | uint16(math.Float32bits(math.Float32frombits(rest)+0.5)-0x3f000000)
	}
	return sign | uint16((rest-112<<23+0xfff+(rest>>13)&1)>>13)
}
