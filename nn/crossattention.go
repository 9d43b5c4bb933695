package nn

import "github.com/slate/slate/tensor"

// CrossAttention lets each position of one sequence attend to all those of another, its source.
type CrossAttention struct {
	// Each of these is a *Linear until it is wrapped or replaced. KV gives the key heads, and then the value heads.
	Q, KV, Out     Layer
	Heads, KVHeads int
	// Dropout, unless it is nil, drops the weights that the values are mixed by.
	Dropout *Dropout
}

// NewCrossAttention returns attention whose heads have width/heads elements, over a source of sourceWidth features.
// It has no biases unless [Bias] says so.
func NewCrossAttention(s *tensor.Scope, g *tensor.Generator, width, sourceWidth, heads, kvHeads int, opts ...Option) *CrossAttention {
	size := headSizeFor("NewCrossAttention", opts, width, heads, kvHeads)
	configure("NewCrossAttention", opts, sourceWidth)
	opts = withoutBias(opts)
	return &CrossAttention{
		Q:     NewLinear(s, g, width, width, opts...),
		KV:    NewLinear(s, g, sourceWidth, 2*kvHeads*size, opts...),
		Out:   NewLinear(s, g, width, width, opts...),
		Heads: heads, KVHeads: kvHeads,
	}
}

// Forward maps x, which is [batch, positions, width], to the same shape. The source is
// [batch, its own positions, source width], and tensor.KeyLengths hides its padding.
func (a *CrossAttention) Forward(x, source *tensor.Tensor, opts ...tensor.AttentionOption) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		k, v := a.Project(source)
		return a.Attend(x, k, v, opts...)
	})
}

// Project is the first half of Forward, which a decoder need run only once for a source.
// It returns the keys and the values, each [batch, KVHeads, positions, head size].
func (a *CrossAttention) Project(source *tensor.Tensor) (k, v *tensor.Tensor) {
	mustHaveHeads("CrossAttention", a.Heads, a.KVHeads)
	both := source.Scope().NestAll(func() []*tensor.Tensor {
		return projectToHeads("CrossAttention", "KV", a.KV, source, 2*a.KVHeads).Transpose(1, 2).Chunk(1, 2)
	})
	return both[0], both[1]
}

// Attend is the second half of Forward.
func (a *CrossAttention) Attend(x, k, v *tensor.Tensor, opts ...tensor.AttentionOption) *tensor.Tensor {
	mustHaveHeads("CrossAttention", a.Heads, a.KVHeads)
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		q := projectToHeads("CrossAttention", "Q", a.Q, x, a.Heads).Transpose(1, 2)
		mixed := tensor.Attention(q, k, v, append(a.Dropout.ofAttention(s), opts...)...)
		return project("CrossAttention", "Out", a.Out, mergeHeads(mixed))
	})
}
