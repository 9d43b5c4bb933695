package nn

import "github.com/slate/slate/tensor"

// Attention is grouped-query self-attention, in which Heads query heads share KVHeads heads of keys and values.
type Attention struct {
	QKV            *Linear // one product gives all three: the rows of the query heads, the key heads and the value heads
	Out            *Linear
	Heads, KVHeads int
	// RoPE, unless it is nil, rotates the queries and keys.
	RoPE *RoPE
	// Attend mixes the values. Its operands and result are [batch, heads, positions, head size].
	// If it is nil, it is tensor.Attention with tensor.Causal: each position sees itself and those before it.
	Attend func(q, k, v *tensor.Tensor) *tensor.Tensor
}

// NewAttention returns causal attention whose heads have width/heads elements.
// It has no biases unless [Bias] says so. rope may be nil.
func NewAttention(s *tensor.Scope, g *tensor.Generator, width, heads, kvHeads int, rope *RoPE, opts ...Option) *Attention {
	configure("NewAttention", opts, width, heads, kvHeads)
	if width%heads != 0 || heads%kvHeads != 0 {
		panic(tensor.NewError(tensor.ErrShape, "NewAttention",
			"the width, %d, must be a multiple of the heads, %d, and they of the key and value heads, %d", width, heads, kvHeads))
	}
	opts = withoutBias(opts)
	return &Attention{
		QKV:   NewLinear(s, g, width, (heads+2*kvHeads)*(width/heads), opts...),
		Out:   NewLinear(s, g, width, width, opts...),
		Heads: heads, KVHeads: kvHeads, RoPE: rope,
	}
}

// Forward maps [batch, positions, width] to the same shape.
func (a *Attention) Forward(x *tensor.Tensor) *tensor.Tensor { return a.Extend(x, nil) }

// Extend is Forward for positions that follow those in cache, to which it adds their keys and values.
// With a nil cache they are the first. To generate text, call it inside Scope.NoGrad.
func (a *Attention) Extend(x *tensor.Tensor, cache *KVCache) *tensor.Tensor {
	if x.Dim() != 3 {
		panic(tensor.NewError(tensor.ErrShape, "Attention", "it needs [batch, positions, width], not %v", x.Shape()))
	}
	s, batch, length := x.Scope(), x.Size(0), x.Size(1)
	return s.Nest(func() *tensor.Tensor {
		// Everything up to the attention itself is a view of this one buffer.
		heads := a.QKV.Forward(x).View(batch, length, a.Heads+2*a.KVHeads, a.headSize()).Transpose(1, 2)
		if a.RoPE != nil {
			heads.Narrow(1, 0, a.Heads+a.KVHeads).RoPEInPlace(a.RoPE.Tables(s, cache.Len(), length))
		}
		q, kv := heads.Narrow(1, 0, a.Heads), heads.Narrow(1, a.Heads, 2*a.KVHeads)
		if cache != nil {
			kv = cache.extended(kv)
		}
		mixed := a.attend(q, kv.Narrow(1, 0, a.KVHeads), kv.Narrow(1, a.KVHeads, a.KVHeads))
		out := a.Out.Forward(mixed.Transpose(1, 2).Flatten(2, 3))
		if cache != nil {
			cache.length += length // last, so that a failure leaves the cache as it was
		}
		return out
	})
}

func (a *Attention) attend(q, k, v *tensor.Tensor) *tensor.Tensor {
	if a.Attend != nil {
		return a.Attend(q, k, v)
	}
	return tensor.Attention(q, k, v, tensor.Causal())
}

func (a *Attention) headSize() int {
	rows := a.QKV.Weight.Shape()[0]
	if a.Heads < 1 || a.KVHeads < 1 || rows%(a.Heads+2*a.KVHeads) != 0 {
		panic(tensor.NewError(tensor.ErrShape, "Attention",
			"the %d rows of QKV do not divide among %d query heads and twice %d others", rows, a.Heads, a.KVHeads))
	}
	return rows / (a.Heads + 2*a.KVHeads)
}

// KVCache holds the keys and values that one [Attention] has computed for some sequences, in a
// buffer that is filled in place. Like a tensor, it belongs to the frame in which it was made.
type KVCache struct {
	buffer *tensor.Tensor // [batch, 2·KVHeads, capacity, head size]
	length int
}

// NewCache returns an empty cache with room for batch sequences of capacity positions.
func (a *Attention) NewCache(s *tensor.Scope, batch, capacity int) *KVCache {
	return &KVCache{buffer: s.Nest(func() *tensor.Tensor {
		return tensor.Empty(s, s.Use(a.QKV.Weight).DType(), batch, 2*a.KVHeads, capacity, a.headSize())
	})}
}

// Len returns the number of positions in the cache, which is 0 for a nil one.
func (c *KVCache) Len() int {
	if c == nil {
		return 0
	}
	return c.length
}

// extended stores kv after the cached positions, and returns a view of both.
func (c *KVCache) extended(kv *tensor.Tensor) *tensor.Tensor {
	added := kv.Size(2)
	if kv.Size(0) != c.buffer.Size(0) || c.length+added > c.buffer.Size(2) {
		panic(tensor.NewError(tensor.ErrShape, "Attention",
			"%d sequences of %d positions do not fit a cache for %d of %d: give NewCache that batch, and room for them all",
			kv.Size(0), c.length+added, c.buffer.Size(0), c.buffer.Size(2)))
	}
	c.buffer.Narrow(2, c.length, added).CopyFrom(kv)
	return c.buffer.Narrow(2, 0, c.length+added)
}
