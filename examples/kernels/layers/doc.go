// Package layers holds RMSNorm, SwiGLU and a linear layer, each written as a tensor.Function on the public API,
// and each beside its form in plain ops. A model that is made of them needs no more memory than one of built-in ops.
package layers

import "github.com/slate/slate/tensor"

type tensors = []*tensor.Tensor

// rows returns t as a matrix. That is a view wherever the strides allow, so it has the gradient that t has.
func rows(t *tensor.Tensor) *tensor.Tensor { return t.Reshape(-1, t.Size(-1)) }
