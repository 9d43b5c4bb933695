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
	y := out.at(out.l.Select(0, 0))
	if !fresh {
		bias = y
	}
	s.launchWithEpilogue(kernels.MatVec(bias != nil), present(y, b.at(b.l.Transpose(0, 1)), a.at(a.l.Select(0, 0)), bias)...)
}
