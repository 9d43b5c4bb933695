package kernels

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
)

// Random is a family that takes Draws numbers of the stream "seed" for each element. Draw n of the one at
// row-major position i is number "first" + n·elements + i, so it depends on no strides, tiles or threads.
type Random struct {
	Family
	Draws int
}

// With is [kernel.Kernel.With] for the whole family.
func (r Random) With(name string, value float64) Random {
	return Random{r.Family.With(name, value), r.Draws}
}

func newRandom(name string, draws int, define func(k *batchBuilder, out batchItem) randomElement) Random {
	return Random{newFamily(name, func(k *batchBuilder) {
		out := k.item("out", "n")
		seed, first := k.IntScalar("seed"), k.IntScalar("first")
		element := define(k, out)
		line, all := k.lineStart("n")
		k.Tiles("n", func(i kernel.Range) {
			out.Store(element(i, func(n int) kernel.Value {
				return k.Random(seed, first.Add(all.MulScalar(float64(n))).Add(line).Add(i.Iota()))
			}), i)
		})
	}), draws}
}

// randomElement returns out[i]. Draw gives the element's n-th number in [0, 1).
type randomElement func(i kernel.Range, draw func(n int) kernel.Value) kernel.Value

// Uniform fills out from ["low", "high").
var Uniform = newRandom("uniform", 1, func(k *batchBuilder, out batchItem) randomElement {
	low, high := k.Scalar("low"), k.Scalar("high")
	return func(_ kernel.Range, draw func(int) kernel.Value) kernel.Value {
		u := draw(0)
		// Weighting the ends cannot overflow, as their difference can. Rounding may reach high, which then wraps.
		v := low.Mul(k.Number(1).Sub(u)).Add(high.Mul(u)).Maximum(low).CastLike(out.whole)
		return k.Where(v.Lt(high), v, low)
	}
})

// Normal fills out with normal values of the given "mean" and "std", by the Box-Muller transform.
var Normal = newRandom("normal", 2, func(k *batchBuilder, _ batchItem) randomElement {
	mean, std := k.Scalar("mean"), k.Scalar("std")
	return func(_ kernel.Range, draw func(int) kernel.Value) kernel.Value {
		radius := k.Number(1).Sub(draw(0)).Log().MulScalar(-2).Sqrt()
		return radius.Mul(draw(1).MulScalar(2 * math.Pi).Cos()).Mul(std).Add(mean)
	}
})

// Integers fills out with the "count" integers from "low" on. A draw may have as few as 24 bits, so three make up 63.
var Integers = newRandom("integers", 3, func(k *batchBuilder, out batchItem) randomElement {
	low, count := k.IntScalar("low"), k.IntScalar("count")
	return func(_ kernel.Range, draw func(int) kernel.Value) kernel.Value {
		part := func(n int) kernel.Value { return draw(n).MulScalar(1 << 21).Cast(dtype.Int64) }
		bits := part(0).MulScalar(1 << 21).Add(part(1)).MulScalar(1 << 21).Add(part(2))
		return low.Add(bits.Mod(count)).CastLike(out.whole)
	}
})

// Dropout multiplies each element of x by 0 with probability "p", and otherwise by "scale". Out may be x.
var Dropout = newRandom("dropout", 1, func(k *batchBuilder, _ batchItem) randomElement {
	x, p, scale := k.item("x", "n"), k.Scalar("p"), k.Scalar("scale")
	return func(i kernel.Range, draw func(int) kernel.Value) kernel.Value {
		return k.Where(draw(0).Lt(p), k.Number(0), x.Load(i).Mul(scale))
	}
})
