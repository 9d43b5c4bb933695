package tensor

import "github.com/slate/slate/internal/kernels"

// Between these lengths, a sum keeps a group of a GPU's threads busy, and needs no second group.
const shortestRowSum, longestRowSum = 32, 1 << 16

// isMatVec reports whether a·b is one row times the transpose of a weight, on a GPU. That only has to stream the weight,
// which a kernel does as fast as a library. It is quicker to launch, and the pointwise ops that follow become part of it.
func (s *Scope) isMatVec(a, b *Tensor) bool {
	return a.l.Rank == 2 && a.Size(0) == 1 && !s.Device().IsCPU() &&
		b.l.Strides[0] == 1 && b.Size(0) >= shortestRowSum && b.Size(0) <= longestRowSum
}

// matVec is multiply for such a product, with a bias only if it is fresh.
func (s *Scope) matVec(out, a, b, bias *Tensor, fresh bool) {
	y, w, x := out.viewAt(out.l.Select(0, 0)), b.viewAt(b.l.Transpose(0, 1)), a.viewAt(a.l.Select(0, 0))
	switch {
	case !fresh:
		s.launchOn(kernels.MatVec(true), true, y, w, x, y)
	case bias != nil:
		s.launchOn(kernels.MatVec(true), true, y, w, x, bias.viewAt(*bias.l))
	default:
		s.launchOn(kernels.MatVec(false), true, y, w, x)
	}
}
