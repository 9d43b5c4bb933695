package nn

import "github.com/slate/slate/tensor"

// ForwardFused is Forward as a GPU runs it, on any device. It returns nil if a GPU would not fuse the adapters.
func (m *SwiGLU) ForwardFused(x *tensor.Tensor) *tensor.Tensor {
	if !m.fusesAdapters(x) {
		return nil
	}
	return x.Scope().Nest(func() *tensor.Tensor { return m.forwardAdapted(x) })
}
