package nn

import "github.com/slate/slate/tensor"

// Embedding looks up a row of Weight for each id.
type Embedding struct {
	Weight *tensor.Param // [count, width]
	// Options apply to each lookup, as tensor.PaddingRow does.
	Options []tensor.EmbeddingOption
}

// NewEmbedding returns a table of count rows. As in PyTorch they start standard normal.
func NewEmbedding(s *tensor.Scope, g *tensor.Generator, count, width int, opts ...Option) *Embedding {
	return &Embedding{Weight: configure("NewEmbedding", opts, count, width).weight(s, Normal(g, 1), count, width)}
}

// Forward maps integer ids, [...], to [..., width].
func (e *Embedding) Forward(ids *tensor.Tensor) *tensor.Tensor {
	s := ids.Scope()
	return s.Nest(func() *tensor.Tensor {
		if isCompact(s, e.Weight) {
			return tensor.Embedding(s.UseUncast(e.Weight), ids, e.Options...).To(core.ComputeDType(s))
		}
		return tensor.Embedding(s.Use(e.Weight), ids, e.Options...)
	})
}
