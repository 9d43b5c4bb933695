package devicetest

import (
	"fmt"
	"math"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// unevenLevels stand for those of any 4-bit format.
var unevenLevels = [16]float64{-1, -0.7, -0.5, -0.4, -0.3, -0.2, -0.1, 0, 0.08, 0.16, 0.25, 0.35, 0.45, 0.55, 0.75, 1}

// MatMulCodes checks Queue.MatMulCodes against the product with the expanded weight.
func MatMulCodes(t *testing.T, d device.Device) {
	for _, c := range []struct {
		element, scale         dtype.DType
		rows, features, blocks int
	}{
		{dtype.BFloat16, dtype.BFloat16, 1, 1030, 32},
		{dtype.BFloat16, dtype.Float32, 3, 7, 1},
		{dtype.Float16, dtype.Float16, 2, 1, 131},
		{dtype.Float32, dtype.BFloat16, 13, 36, 3},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			f, width := newFixture(t, d), c.blocks*device.CodeBlock
			a := f.array(c.element, layout.RowMajor(c.rows, width), f.uniform)
			codes := f.array(dtype.Uint8, layout.RowMajor(c.features*c.blocks, device.CodeBlock/2), func(int) float64 { return float64(f.random.IntN(256)) })
			scales := f.array(c.scale, layout.RowMajor(c.features*c.blocks), f.uniform)
			out := f.array(c.element, layout.RowMajor(c.rows, c.features), notANumber)
			f.must(f.MatMulCodes(&device.CodeMatMul{C: out.View, A: a.View, Codes: codes.View, Scales: scales.View, Levels: &unevenLevels}))

			const half = device.CodeBlock / 2
			weight := make([]float64, c.features*width)
			for i := range weight {
				block, place := i/device.CodeBlock, i%device.CodeBlock
				code := int(codes.values[block*half+place%half]) >> (place / half * 4) & 15
				weight[i] = unevenLevels[code] * scales.values[block]
			}
			want := make([]float64, c.rows*c.features)
			for i := range want {
				want[i] = dot(row(a.values, i/c.features, width), row(weight, i%c.features, width))
			}
			f.compare("C", f.download(out), want, func(i int) float64 {
				return epsilon[c.element]*math.Abs(want[i]) + epsilon[dtype.Float32]*float64(width)
			})
		})
	}
}
