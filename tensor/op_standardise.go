package tensor

import (
	"math"

	"github.com/slate/slate/internal/kernels"
)

// standard holds constants, for each result of a reduction, that bring its terms near 1, where
// their squares neither overflow nor vanish.
type standard struct {
	scale *Tensor // a power of 2, so that it rounds nothing
	pivot *Tensor // near the mean, and exactly that where the terms are equal; nil if they are not to be centred
}

// standardOf scales as if the terms reached at least floor.
func standardOf(x *Tensor, r reduction, centred bool, floor float64) (st standard) {
	if x = x.values(); r.terms == 0 {
		return standard{scale: Ones(x.scope, x.dtype, r.kept.Shape()...)}
	}
	s, rows := x.scope, r.kept.Len()
	st.scale = s.allocate(x.dtype, r.kept, -1)
	args := []*Tensor{st.scale, x.Min(r.dims...), x.Max(r.dims...)}
	if centred {
		st.pivot = s.allocate(x.dtype, r.kept, -1)
		args = append(args, st.pivot, x.Sum(r.dims...).DivScalarInPlace(float64(r.terms)))
	}
	for i, t := range args {
		args[i] = t.View(rows)
	}
	s.launch(kernels.Standard(centred).With("floor", floor), args...)
	return st
}

// of returns (x - pivot)·scale. It scales down before it subtracts and up after, so that neither overflows.
func (st standard) of(x *Tensor) *Tensor {
	if st.pivot == nil {
		return x.Mul(st.scale)
	}
	down, up := st.scale.Clamp(0, 1), st.scale.Clamp(1, math.Inf(1))
	return x.Mul(down).Sub(st.pivot.Mul(down)).Mul(up)
}
