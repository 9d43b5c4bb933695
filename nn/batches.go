package nn

import (
	"iter"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// Batches goes once through the examples in data, whose tensors have one example for each index of their
// first dimension. Each batch has a copy of the same size examples of each tensor; the last may have fewer.
//
// Every loop over the result draws a new order from g. If g is nil, the order is that of data.
// A batch is released at the end of its turn of the loop.
func Batches(g *tensor.Generator, size int, data ...*tensor.Tensor) iter.Seq[[]*tensor.Tensor] {
	if size < 1 || len(data) == 0 || slices.Contains(data, nil) {
		panic(tensor.NewError(tensor.ErrArgument, "Batches", "it needs tensors that are not nil, and a size of at least 1; that is %d", size))
	}
	for _, t := range data {
		if t.Dim() == 0 || t.Size(0) != data[0].Size(0) {
			panic(tensor.NewError(tensor.ErrShape, "Batches",
				"the first dimension counts the examples, so all must have the same, but two shapes are %v and %v", data[0].Shape(), t.Shape()))
		}
	}
	return func(yield func([]*tensor.Tensor) bool) {
		for examples := range slices.Chunk(order(data[0].Scope(), g, data[0].Size(0)), size) {
			batch := pick(data, examples)
			more := yield(slices.Clone(batch))
			for _, t := range batch {
				t.Release()
			}
			if !more {
				return
			}
		}
	}
}

// order is kept on the host, so that a GPU's work need not wait for the indices to be checked.
func order(s *tensor.Scope, g *tensor.Generator, count int) []int {
	examples := s.Nest(func() *tensor.Tensor {
		if g != nil {
			return tensor.RandPerm(s, g, count)
		}
		return tensor.Arange(s, dtype.Int64, 0, float64(count), 1)
	})
	defer examples.Release()
	return tensor.ToSlice[int](examples)
}

func pick(data []*tensor.Tensor, examples []int) []*tensor.Tensor {
	s := data[0].Scope()
	return s.NestAll(func() (batch []*tensor.Tensor) {
		index := tensor.FromSlice(s, examples)
		for _, t := range data {
			batch = append(batch, t.IndexSelect(0, index))
		}
		return batch
	})
}
