package tile

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/half"
)

// portablePanel is the Panel of the plain Go routines.
const portablePanel = 16

func portable[T Float](t dtype.DType) *Routines {
	r := &Routines{
		DType: t, Size: t.Size(), Panel: portablePanel, lanes: 1,
		Multiply: func(x Block) { multiply[T](&x, portablePanel) }, Pack: pack[T], stencil: stencil[T],
		SpreadPatch: spreadPatch[T], CollectPatch: collectPatch[T],
		Maximum: maximum[T], Scale: scale[T], Exponentiate: exponentiate[T], Differentiate: differentiate[T],
	}
	r.dots[t] = func(x Dots) { dots(&x, Dot[T]) }
	r.widen[t] = func(x move) { eachRow(&x, func(dst, src []T) { copy(dst, src) }) }
	r.narrow[t] = r.widen[t]
	r.transpose[t] = transposeAsIs[T]
	return r
}

func portableDouble() *Routines { return portable[float64](dtype.Float64) }

func portableSingle() *Routines {
	r := portable[float32](dtype.Float32)
	r.codeDots = codeDots
	r.addHalf(dtype.BFloat16, half.FromBFloat16, half.ToBFloat16)
	r.addHalf(dtype.Float16, half.FromFloat16, half.ToFloat16)
	return r
}

func (r *Routines) addHalf(t dtype.DType, widen func(uint16) float32, narrow func(float32) uint16) {
	r.dots[t] = func(x Dots) {
		dots(&x, func(a []float32, b []uint16) (sum float32) {
			for i, h := range b {
				sum += a[i] * widen(h)
			}
			return sum
		})
	}
	r.widen[t] = func(x move) { convert(&x, widen) }
	r.narrow[t] = func(x move) { convert(&x, narrow) }
	r.transpose[t] = func(x move) { transpose(&x, widen) }
}
