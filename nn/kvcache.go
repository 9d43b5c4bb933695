package nn

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// KVCache holds the keys and values that one attention has computed for some sequences, in a
// buffer that is filled in place. Like a tensor, it belongs to the frame in which it was made.
type KVCache struct {
	buffer *tensor.Tensor // [batch, 2·heads, capacity, head size]
	length int
}

// NewKVCache returns an empty cache with room for keys of [batch, heads, capacity, headSize], and as many values.
func NewKVCache(s *tensor.Scope, d dtype.DType, batch, heads, capacity, headSize int) *KVCache {
	configure("NewKVCache", []Option{DType(d)}, heads, headSize)
	return &KVCache{buffer: tensor.Empty(s, d, batch, 2*heads, capacity, headSize)}
}

// Len returns the number of positions in the cache, which is 0 for a nil one.
func (c *KVCache) Len() int {
	if c == nil {
		return 0
	}
	return c.length
}

// Append adds k and v, each [batch, heads, positions, head size], and returns views of all the keys and values so far.
// A nil cache keeps nothing, and returns k and v.
func (c *KVCache) Append(k, v *tensor.Tensor) (keys, values *tensor.Tensor) {
	if c == nil {
		return k, v
	}
	keys, values = c.store("KVCache", k, v)
	c.length = keys.Size(2)
	return keys, values
}

// Truncate forgets all but the first positions, as when a draft is rejected or a prompt is used again.
func (c *KVCache) Truncate(positions int) {
	if positions < 0 || positions > c.Len() {
		panic(tensor.NewError(tensor.ErrIndex, "KVCache", "it cannot keep %d of its %d positions", positions, c.Len()))
	}
	if c != nil {
		c.length = positions
	}
}

// store is Append, but leaves the length as it was.
func (c *KVCache) store(op string, k, v *tensor.Tensor) (keys, values *tensor.Tensor) {
	batch, heads, capacity, size := c.buffer.Size(0), c.buffer.Size(1)/2, c.buffer.Size(2), c.buffer.Size(3)
	if k.Dim() != 4 || k.Size(1) != heads || k.Size(3) != size || !slices.Equal(k.Shape(), v.Shape()) {
		panic(tensor.NewError(tensor.ErrShape, op,
			"the cache holds keys and values of [batch, %d, positions, %d], not %v and %v", heads, size, k.Shape(), v.Shape()))
	}
	length := c.length + k.Size(2)
	if k.Size(0) != batch || length > capacity {
		panic(tensor.NewError(tensor.ErrShape, op,
			"%d sequences of %d positions do not fit a cache for %d of %d: give NewCache that batch, and room for them all",
			k.Size(0), length, batch, capacity))
	}
	both := k.Scope().NestAll(func() []*tensor.Tensor {
		both := c.buffer.Narrow(2, 0, length).Split(1, heads, heads)
		both[0].Narrow(2, c.length, k.Size(2)).CopyFrom(k)
		both[1].Narrow(2, c.length, k.Size(2)).CopyFrom(v)
		return both
	})
	return both[0], both[1]
}
