package tile

import (
	"math"

	"github.com/slate/slate/internal/device"
)

// Levels are what the sixteen 4-bit codes stand for.
type Levels struct {
	values [16]float32
	bytes  [4][16]byte // of each value, from the lowest: AVX2 and NEON look up bytes
}

// Set fills l.
func (l *Levels) Set(values *[16]float64) {
	for code, value := range values {
		l.values[code] = float32(value)
		for i := range l.bytes {
			l.bytes[i][code] = byte(math.Float32bits(float32(value)) >> (8 * i))
		}
	}
}

// CodeDots is the N dot products of a row A with rows of Blocks blocks of codes, as in a device.CodeMatMul.
// All is contiguous and, but for the codes, float32. No size is 0.
type CodeDots struct {
	A, Codes, Scales, C, Levels device.Ptr
	N, Blocks                   int
}

// CodeDots computes x.
func (r *Routines) CodeDots(x *CodeDots) { r.codeDots(*x) }

func codeDots(x CodeDots) {
	const half = device.CodeBlock / 2
	levels, a := &at[Levels](x.Levels, 0).values, Slice[[device.CodeBlock]float32](x.A, x.Blocks)
	codes, scales := Slice[[half]byte](x.Codes, x.N*x.Blocks), Slice[float32](x.Scales, x.N*x.Blocks)
	for j := range x.N {
		var sum float32
		for block := range a {
			var low, high float32
			for i, pair := range &codes[j*x.Blocks+block] {
				low, high = low+a[block][i]*levels[pair&15], high+a[block][half+i]*levels[pair>>4]
			}
			sum += (low + high) * scales[j*x.Blocks+block]
		}
		Slice[float32](x.C, x.N)[j] = sum
	}
}
