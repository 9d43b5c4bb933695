package kernels

import "github.com/slate/slate/kernel"

// Ramp is out[i] = origin + ("first" + i)·"step". Origin is a float64 tensor, so that it is all computed in that.
var Ramp = kernel.New("ramp", func(k *kernel.Builder) {
	out, origin := k.Tensor("out", "n"), k.Tensor("origin").Load()
	first, step := k.IntScalar("first"), k.Scalar("step")
	k.Tiles("n", func(i kernel.Range) { out.Store(origin.Add(first.Add(i.Iota()).Float().Mul(step)).CastLike(out), i) })
})

// CumSum gives the running sums of each line of x. Out may be x.
var CumSum = newFamily("cumsum", func(k *batchBuilder) {
	out, x := k.item("out", "n"), k.item("x", "n")
	k.Tiles("n", func(i kernel.Range) { out.Store(x.Load(i).CumSum(), i) })
})

// CumSumFromEnd is CumSum in the other direction, which is its derivative.
var CumSumFromEnd = newFamily("cumsum_from_end", func(k *batchBuilder) {
	out, x := k.item("out", "n"), k.item("x", "n")
	k.Tiles("n", func(i kernel.Range) {
		j := mirror(k.Builder, i)
		out.Store(x.Load(j).CumSum(), j)
	})
})

// Flip reverses each line of x.
var Flip = newFamily("flip", func(k *batchBuilder) {
	out, x := k.item("out", "n"), k.item("x", "n")
	k.Tiles("n", func(i kernel.Range) { out.Store(x.Load(mirror(k.Builder, i)), i) })
})

// FlipAcross is Flip for lines that lie side by side.
var FlipAcross = newFamily("flip_across", func(k *batchBuilder) {
	out, x := k.item("out", "n", "lines"), k.item("x", "n", "lines")
	i := k.Grid("n")
	k.Tiles("lines", func(l kernel.Range) { out.Store(x.Load(mirror(k.Builder, i), l), i, l) })
})

func mirror(k *kernel.Builder, i kernel.Range) kernel.Value {
	return k.Size("n").SubScalar(1).Sub(i.Iota())
}

// Band keeps the elements of each matrix whose column less their row is from "low" to "high", and zeroes the rest. Out may be x.
var Band = newFamily("band", func(k *batchBuilder) {
	out, x := k.item("out", "rows", "cols"), k.item("x", "rows", "cols")
	r := k.Grid("rows")
	first, last := r.Iota().Add(k.IntScalar("low").Minimum(k.Size("cols"))), r.Iota().Add(k.IntScalar("high").Minimum(k.Size("cols")))
	k.Tiles("cols", func(c kernel.Range) {
		out.Store(k.Where(c.Iota().Ge(first).And(c.Iota().Le(last)), x.Load(r, c), k.Number(0)), r, c)
	})
})

// Recurrence is out[i] = carry[i]·out[i-1] + x[i] along each line, where first comes before out[0].
// RecurrenceFromEnd runs the other way.
var (
	Recurrence        = newRecurrence("recurrence", false)
	RecurrenceFromEnd = newRecurrence("recurrence_from_end", true)
)

func newRecurrence(name string, fromEnd bool) Lines {
	return newLines(name, []string{"out", "carry", "x", "first"}, func(k *lineBuilder, t []batchItem) {
		out, carry, x := t[0], t[1], t[2]
		state := k.Var(t[3].Load(k.Int(0)))
		k.Loop("n", func(step kernel.Range) {
			var i kernel.Index = step
			if fromEnd {
				i = mirror(k.Builder, step)
			}
			state.Set(carry.Load(i).Mul(state.Get()).Add(x.Load(i)))
			out.Store(state.Get(), i)
		})
	})
}
