package nn

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// factors returns the layer's adapters as two matrices of type d, [ranks, in] and [ranks, out]. What they add is x·downᵀ·up.
func (l *Linear) factors(s *tensor.Scope, d dtype.DType) (down, up *tensor.Tensor) {
	var downs, ups []*tensor.Tensor
	for some := range slices.Chunk(l.LoRA.Adapters, kernels.MaxJoined) {
		j := joining{adapters: slices.Clone(some), dtype: d}
		j.in, j.out = l.Features()
		var matrices []*tensor.Tensor
		for _, a := range some {
			matrices = append(matrices, s.UseUncast(a.A), s.UseUncast(a.B))
		}
		both := j.join().ApplyAll(matrices...)
		downs, ups = append(downs, both[0]), append(ups, both[1])
	}
	return catAny(0, downs), catAny(0, ups)
}

// joining is the linear map from the A and B of some adapters to their factors. It and its transpose are one launch each.
type joining struct {
	adapters []Adapter
	in, out  int
	dtype    dtype.DType
}

func (j joining) join() tensor.Function {
	return tensor.Function{
		Name: "LoRA", HigherOrder: true,
		Forward: func(c *tensor.Context, matrices []*tensor.Tensor) []*tensor.Tensor {
			s, ranks := c.Scope(), collect.Sum(j.adapters, Adapter.rank)
			factors := []*tensor.Tensor{tensor.Empty(s, j.dtype, ranks, j.in), tensor.Empty(s, j.dtype, ranks, j.out)}
			j.launch(kernels.JoinAdapters, factors, matrices)
			return factors
		},
		Backward: func(_ *tensor.Context, grads []*tensor.Tensor) []*tensor.Tensor { return j.split().ApplyAll(grads...) },
	}
}

func (j joining) split() tensor.Function {
	return tensor.Function{
		Name: "LoRA", HigherOrder: true,
		Forward: func(c *tensor.Context, factors []*tensor.Tensor) (matrices []*tensor.Tensor) {
			for _, a := range j.adapters {
				for _, p := range []*tensor.Param{a.A, a.B} {
					matrices = append(matrices, tensor.Empty(c.Scope(), p.DType(), p.Shape()...))
				}
			}
			j.launch(kernels.SplitAdapters, factors, matrices)
			return matrices
		},
		Backward: func(_ *tensor.Context, grads []*tensor.Tensor) []*tensor.Tensor { return j.join().ApplyAll(grads...) },
	}
}

func (j joining) launch(kernelFor func(kernels.Join) *kernel.Kernel, factors, matrices []*tensor.Tensor) {
	k, row := kernelFor(kernels.Join{Adapters: len(j.adapters), Widens: j.out > j.in}), 0
	for i, a := range j.adapters {
		names := &kernels.JoinScalars[i]
		k, row = k.With(names.Scale, a.Scale).WithInt(names.Row, int64(row)).WithInt(names.First, int64(a.First)), row+a.rank()
	}
	tensor.Launch(k, slices.Concat(factors, matrices)...)
}
