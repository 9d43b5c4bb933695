package split

import (
	"math"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/kernel"
)

// form is the options that a kernel is built for.
type form struct{ capped, biased, masked, dropped, listed bool }

// The scalars of attendPart, in the order that it declares them.
const (
	scale = iota
	softCap
	shrink
	dropShare
	partLength
	nearest
	farthest
	keyCount
	seed
	firstDraw
	scalarCount
)

// attendPart runs a program for each query, head of the keys and part of the keys in reach. Its tile is the heads that share those keys.
// It stores the largest score of the part, the sum of the weights of which that score's is shrink, and the values summed by those.
var attendPart = collect.Memo(func(f form) *kernel.Kernel {
	return kernel.New("attend_part", func(k *kernel.Builder) {
		byHead := func(name string, dims ...string) kernel.Tensor {
			return k.Tensor(name, append([]string{"batch", "shared", "group", "queries"}, dims...)...)
		}
		mixes, peaks, sums := byHead("mixes", "parts", "valueWidth"), byHead("peaks", "parts"), byHead("sums", "parts")
		queries := byHead("q", "width")
		keys, values := k.Tensor("k", "batch", "shared", "keys", "width"), k.Tensor("v", "batch", "shared", "keys", "valueWidth")
		scalars := [scalarCount]kernel.Value{
			k.Scalar("scale"), k.Scalar("softCap"), k.Scalar("shrink"), k.Scalar("dropShare"), k.IntScalar("partLength"),
			k.IntScalar("nearest"), k.IntScalar("farthest"), k.IntScalar("keyCount"), k.IntScalar("seed"), k.IntScalar("firstDraw"),
		}
		part, b, g, l := k.Grid("parts"), k.Grid("batch"), k.Grid("shared"), k.Grid("queries")
		h, d, e := k.GridTiles("group"), k.Whole("width"), k.Whole("valueWidth")

		first := l.Iota().Add(scalars[nearest]).MaximumScalar(0)
		end := l.Iota().Add(scalars[farthest]).AddScalar(1).Minimum(scalars[keyCount])
		if f.listed {
			first, end = k.Tensor("firsts", "batch", "queries").Load(b, l), k.Tensor("ends", "batch", "queries").Load(b, l)
		}
		from := first.Add(part.Iota().Mul(scalars[partLength]))
		hidden := k.Number(math.Inf(-1))
		query := queries.Load(b, g, h, l, d)
		peak, sum, mix := k.Var(hidden.Broadcast(h)), k.Var(k.Number(0).Broadcast(h)), k.Var(k.Number(0).Broadcast(h, e))
		k.TilesBetween("keys", from, from.Add(scalars[partLength]).Minimum(end), func(j kernel.Range) {
			score := k.Dot(query, keys.Load(b, g, j, d), d).Mul(scalars[scale])
			if f.capped {
				score = score.Tanh().Mul(scalars[softCap])
			}
			if f.biased {
				score = score.Add(byHead("bias", "keys").Load(b, g, h, l, j))
			}
			if f.masked {
				score = k.Where(byHead("mask", "keys").Load(b, g, h, l, j), score, hidden)
			}
			higher := peak.Get().Maximum(score.MaxAlong(j))
			shift := shiftFor(k, higher)
			weight, fade := score.Sub(shift).Exp().Mul(scalars[shrink]), peak.Get().Sub(shift).Exp()
			sum.Set(sum.Get().Mul(fade).Add(weight.SumAlong(j)))
			if f.dropped {
				row := b.Iota().Mul(k.Size("shared")).Add(g.Iota()).Mul(k.Size("group")).Add(h.Iota()).Mul(k.Size("queries")).Add(l.Iota())
				draw := k.Random(scalars[seed], row.Mul(scalars[keyCount]).Add(scalars[firstDraw]).Add(j.Iota()))
				weight = k.Where(draw.Lt(scalars[dropShare]), k.Number(0), weight)
			}
			mix.Set(mix.Get().Mul(fade).Add(k.Dot(weight.CastLike(values), values.Load(b, g, j, e), j)))
			peak.Set(higher)
		})
		mixes.Store(mix.Get(), b, g, h, l, part, e)
		peaks.Store(peak.Get(), b, g, h, l, part)
		sums.Store(sum.Get(), b, g, h, l, part)
	})
})

// shiftFor returns what to take from scores whose largest is peak. If that is -∞ so are they, and their weights must be 0.
func shiftFor(k *kernel.Builder, peak kernel.Value) kernel.Value {
	return k.Where(peak.EqScalar(math.Inf(-1)), k.Number(0), peak)
}

// mergeParts joins what attendPart has stored, with a program for each element of the result.
var mergeParts = kernel.New("merge_parts", func(k *kernel.Builder) {
	byHead := func(name string, dims ...string) kernel.Tensor {
		return k.Tensor(name, append([]string{"batch", "heads", "queries"}, dims...)...)
	}
	out, logSumExp := byHead("out", "valueWidth"), byHead("logSumExp")
	mixes, peaks, sums := byHead("mixes", "parts", "valueWidth"), byHead("peaks", "parts"), byHead("sums", "parts")
	shrink, kept := k.Scalar("shrink"), k.Scalar("kept")
	b, h, l, e := k.Grid("batch"), k.Grid("heads"), k.Grid("queries"), k.Grid("valueWidth")
	shift := shiftFor(k, k.Max("parts", func(part kernel.Range) kernel.Value { return peaks.Load(b, h, l, part) }))
	var sum, mix kernel.Value
	k.Tiles("parts", func(part kernel.Range) {
		fade := peaks.Load(b, h, l, part).Sub(shift).Exp()
		sum, mix = sums.Load(b, h, l, part).Mul(fade).Sum(), mixes.Load(b, h, l, part, e).Mul(fade).Sum()
	})
	out.Store(k.Where(sum.EqScalar(0), k.Number(0), mix.Div(sum).Mul(kept)), b, h, l, e)
	logSumExp.Masked(e.Iota().EqScalar(0)).Store(shift.Add(sum.Div(shrink).Log()), b, h, l)
})
