package tensor

import (
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

// rotateIntoCache serves package nn, through the bridge.
func rotateIntoCache(cache *Tensor, first int, q, k, v, cos, sin *Tensor) *Tensor {
	c := beginWrite("Attention", cache, q, k, v, cos, sin)
	defer c.end()
	c.mustBeWritable(cache)
	end := first + q.Size(1)
	inHalves := func(t *Tensor, l layout.Layout) storage.View {
		l.Rank, l.Sizes[3], l.Sizes[4], l.Strides[3], l.Strides[4] = 5, 2, l.Sizes[3]/2, l.Strides[3]*(l.Sizes[3]/2), l.Strides[3]
		return t.viewAt(l)
	}
	out := c.allocate(q.dtype, c.byPosition(q.Size(0), q.Size(2), q.Size(1), q.Size(3)), -1)
	c.launchOn(kernels.RotateIntoCache, false,
		inHalves(out, out.l.Transpose(1, 2)), inHalves(cache, cache.l.Slice(2, first, end, 1).Transpose(1, 2)),
		inHalves(q, *q.l), inHalves(k, *k.l), inHalves(v, *v.l), cos.viewAt(cos.l.Slice(0, first, end, 1)), sin.viewAt(sin.l.Slice(0, first, end, 1)))
	return c.yield(out.fresh())
}
