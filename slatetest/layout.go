package slatetest

import "github.com/slate/slate/tensor"

// layouts are ways to hold the same values, with their history. The first is the plain one.
var layouts = []struct {
	name    string
	arrange func(*tensor.Tensor) *tensor.Tensor
}{
	{"contiguous", (*tensor.Tensor).Clone},
	{"transposed", transposed},
	{"part of a larger tensor", gapped},
}

// transposed covers its storage, so Take can hand it over as it is.
func transposed(t *tensor.Tensor) *tensor.Tensor {
	reversed := make([]int, t.Dim())
	for d := range reversed {
		reversed[d] = t.Dim() - 1 - d
	}
	return t.Permute(reversed...).Clone().Permute(reversed...)
}

// gapped starts at an odd offset, and has gaps between its elements and between its rows.
func gapped(t *tensor.Tensor) *tensor.Tensor {
	shape := t.Shape()
	if len(shape) == 0 {
		return gapped(t.Unsqueeze(0)).Squeeze(0)
	}
	last := len(shape) - 1
	end := 2 * shape[last]
	shape[last] = end + 1
	return tensor.Ones(t.Scope(), t.DType(), shape...).SliceStep(last, 1, end+1, 2).CopyFrom(t)
}
