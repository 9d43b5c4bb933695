package builtin

import (
	"github.com/slate/slate/internal/device"
)

// biasArgs is BiasArgs in bias.cu.
type biasArgs struct {
	c, bias        device.Ptr
	sizes, strides [3]int
	beta           float64
}

// ScaleAndBias queues C = Beta·C + Bias, for a C that is not empty.
func (k *Kernels) ScaleAndBias(m *device.MatMul) error {
	const threads = 256
	args := biasArgs{c: m.C.First(), sizes: [3]int(m.C.Sizes[:]), strides: [3]int(m.C.Strides[:]), beta: m.Beta}
	if m.Bias.Base != 0 {
		args.bias = m.Bias.First()
	}
	return k.launch(module{family: biasFamily, element: m.C.DType}, "scale_and_bias", k.covering(m.C.Len(), threads, threads), wordsOf(&args))
}
