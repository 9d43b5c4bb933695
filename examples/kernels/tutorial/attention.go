package tutorial

import (
	"math"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// Score turns the scaled product x of a query and a key, at the given positions, into a score. Slope is its derivative by x.
type Score func(k *kernel.Builder, x, query, key kernel.Value) (score, slope kernel.Value)

// SoftCap returns the Score that approaches a limit smoothly.
func SoftCap(limit float64) Score {
	return func(k *kernel.Builder, x, _, _ kernel.Value) (score, slope kernel.Value) {
		t := x.MulScalar(1 / limit).Tanh()
		return t.MulScalar(limit), k.Number(1).Sub(t.Square())
	}
}

// head is what the three kernels share. A program has one head, and a tile of its positions.
type head struct {
	*kernel.Builder
	q, k, v, out, logSums kernel.Tensor
	b, h, tile, d         kernel.Range
	scale                 kernel.Value
}

func newHead(k *kernel.Builder) head {
	t := func(name string) kernel.Tensor { return k.Tensor(name, "batch", "heads", "time", "width") }
	return head{
		k, t("q"), t("k"), t("v"), t("out"), k.Tensor("logSums", "batch", "heads", "time"),
		k.Grid("batch"), k.Grid("heads"), k.GridTiles("time"), k.Whole("width"), k.Size("width").Float().Rsqrt(),
	}
}

func (a head) rows(t kernel.Tensor, r kernel.Range) kernel.Value { return t.Load(a.b, a.h, r, a.d) }

// weight returns eˢ/2ᵇ. A GPU's exponential is in base 2, so peaks and logarithms are kept in that base.
func weight(s, b kernel.Value) kernel.Value { return s.MulScalar(math.Log2E).Sub(b).Exp2() }

func (score Score) forward(k *kernel.Builder) {
	a := newHead(k)
	i, query := a.tile, a.rows(a.q, a.tile)
	peak, sum := k.Var(k.Number(-math.MaxFloat32).Broadcast(i)), k.Var(k.Number(0).Broadcast(i))
	out := k.Var(k.Number(0).Broadcast(i, a.d))
	k.TilesBetween("time", k.Int(0), i.Iota().AddScalar(1), func(j kernel.Range) {
		s, _ := score(k, k.Dot(query, a.rows(a.k, j), a.d).Mul(a.scale), i.Iota(), j.Iota())
		higher := peak.Get().Maximum(s.MaxAlong(j).MulScalar(math.Log2E))
		p, shrink := weight(s, higher), peak.Get().Sub(higher).Exp2()
		sum.Set(sum.Get().Mul(shrink).Add(p.SumAlong(j)))
		out.Set(out.Get().Mul(shrink).Add(k.Dot(p.CastLike(a.v), a.rows(a.v, j), j)))
		peak.Set(higher)
	})
	a.out.Store(out.Get().Mul(sum.Get().Reciprocal()), a.b, a.h, i, a.d)
	a.logSums.Store(peak.Get().Add(sum.Get().Log().MulScalar(math.Log2E)), a.b, a.h, i)
}

// queryGrad stores the gradient of the queries over the output, and leaves keyGrad the mean of each query's gradients.
func (score Score) queryGrad(k *kernel.Builder) {
	a := newHead(k)
	g, means := k.Tensor("g", "batch", "heads", "time", "width"), k.Tensor("means", "batch", "heads", "time")
	i, query, grad := a.tile, a.rows(a.q, a.tile), a.rows(g, a.tile)
	logSum, mean := a.logSums.Load(a.b, a.h, i), k.Dot(grad, a.rows(a.out, i), a.d)
	dq := k.Var(k.Number(0).Broadcast(i, a.d))
	k.TilesBetween("time", k.Int(0), i.Iota().AddScalar(1), func(j kernel.Range) {
		key := a.rows(a.k, j)
		x, dp := k.Dot(query, key, a.d), k.Dot(grad, a.rows(a.v, j), a.d)
		s, slope := score(k, x.Mul(a.scale), i.Iota(), j.Iota())
		ds := weight(s, logSum).Mul(dp.Sub(mean)).Mul(slope)
		dq.Set(dq.Get().Add(k.Dot(ds.CastLike(a.k), key, j)))
	})
	a.out.Store(dq.Get().Mul(a.scale), a.b, a.h, i, a.d)
	means.Store(mean, a.b, a.h, i)
}

// keyGrad stores the gradients of the keys and the values over them. It may also add that of the queries to the output.
func (score Score) keyGrad(k *kernel.Builder, addsQueries bool) {
	a := newHead(k)
	g, means := k.Tensor("g", "batch", "heads", "time", "width"), k.Tensor("means", "batch", "heads", "time")
	j, key, value := a.tile, a.rows(a.k, a.tile), a.rows(a.v, a.tile)
	dk, dv := k.Var(k.Number(0).Broadcast(j, a.d)), k.Var(k.Number(0).Broadcast(j, a.d))
	k.TilesBetween("time", j.Iota(), k.Size("time"), func(i kernel.Range) {
		query, grad, logSum, mean := a.rows(a.q, i), a.rows(g, i), a.logSums.Load(a.b, a.h, i), means.Load(a.b, a.h, i)
		x, dp := k.Dot(key, query, a.d), k.Dot(value, grad, a.d)
		s, slope := score(k, x.Mul(a.scale), i.Iota(), j.Iota())
		p := weight(s, logSum)
		dv.Set(dv.Get().Add(k.Dot(p.CastLike(g), grad, i)))
		ds := p.Mul(dp.Sub(mean)).Mul(slope)
		dk.Set(dk.Get().Add(k.Dot(ds.CastLike(a.q), query, i)))
		if addsQueries {
			a.out.AtomicAdd(k.Dot(ds, key.Mul(a.scale), j), a.b, a.h, i, a.d)
		}
	})
	a.k.Store(dk.Get().Mul(a.scale), a.b, a.h, j, a.d)
	a.v.Store(dv.Get(), a.b, a.h, j, a.d)
}

// Attention returns a causal attention of queries, keys and values, each of shape [batch, heads, time, width].
func Attention(score Score) tensor.Function {
	forward, queryGrad := kernel.New("attention", score.forward), kernel.New("query_grad", score.queryGrad)
	keyGrad := kernel.New("key_grad", func(k *kernel.Builder) { score.keyGrad(k, false) })
	allGrads := kernel.New("all_grads", func(k *kernel.Builder) { score.keyGrad(k, true) })
	return tensor.Function{
		Name: "attention",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			q, k, v := in[0], in[1], in[2]
			out, logSums := tensor.EmptyLike(q), tensor.Empty(c.Scope(), wide(q), q.Size(0), q.Size(1), q.Size(2))
			tensor.Launch(forward, q, k, v, out, logSums)
			c.Save(q, k, v, out, logSums)
			return []*tensor.Tensor{out}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			q, k, v, out, logSums := c.Saved(0), c.Take(c.Saved(1)), c.Take(c.Saved(2)), c.Take(c.Saved(3)), c.Saved(4)
			if c.Scope().Device().IsCPU() && out.DType() == wide(out) {
				means := out.Mul(grad[0]).Sum(3)
				tensor.Launch(allGrads, q, k, v, out.FillInPlace(0), logSums, grad[0], means)
				return []*tensor.Tensor{out, k, v}
			}
			means := tensor.EmptyLike(logSums)
			tensor.Launch(queryGrad, q, k, v, out, logSums, grad[0], means)
			tensor.Launch(keyGrad, q, k, v, out, logSums, grad[0], means)
			return []*tensor.Tensor{out, k, v}
		},
	}
}
