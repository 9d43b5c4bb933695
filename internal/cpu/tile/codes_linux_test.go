package tile

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
)

func TestCodeDotsMatchesItsTwin(t *testing.T) {
	eachTwin(t, floats[:1], func(t *testing.T, r, twin *Routines, element dtype.DType) {
		a, codes, scales, c, table := newFenced(t, element), newFenced(t, element), newFenced(t, element), newFenced(t, element), newFenced(t, element)
		_, _ = rand.NewChaCha8([32]byte{}).Read(codes.memory) // which never fails
		x := CodeDots{Levels: table.last(int(unsafe.Sizeof(Levels{})))}
		at[Levels](x.Levels, 0).Set(&[16]float64{-513, -9, -7, -5.5, -4, -2, -1, 0, 1, 2, 3, 4.5, 6, 8, 11, 259})
		compare := func() {
			if !bytes.Equal(c.after(4*x.N, func() { r.CodeDots(&x) }), c.after(4*x.N, func() { twin.CodeDots(&x) })) {
				t.Fatalf("they differ on %+v", x)
			}
		}
		for i := range 9 * 5 {
			x.N, x.Blocks = 1+i%9, 1+i/9
			x.A, x.C = a.last(4*device.CodeBlock*x.Blocks), c.last(4*x.N)
			x.Codes, x.Scales = codes.last(device.CodeBlock/2*x.N*x.Blocks), scales.last(4*x.N*x.Blocks)
			compare()
		}
		// Levels that need all their bytes give exact sums only one at a time.
		var long [16]float64
		for code := range long {
			long[code] = math.Sin(float64(code + 1))
		}
		at[Levels](x.Levels, 0).Set(&long)
		row := Slice[float32](x.A, device.CodeBlock*x.Blocks)
		for i := range row {
			clear(row)
			row[i] = 1
			compare()
		}
	})
}
