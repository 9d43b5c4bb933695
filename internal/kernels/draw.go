package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// A token is drawn in two launches, from scores that are cut into rows. The first weighs each row. The second
// finds the row, and then the place in it, at which the weights add up to a share of them all.

// WeighScores takes scores, peaks and sums, and the scalar temperature.
// It stores the largest score of each row and, unless greedy, the sum of the row's weights, of which that one's is 1.
var WeighScores = variants("weigh_scores", func(k *kernel.Builder, greedy bool) {
	scores, peaks, sums := k.Tensor("scores", "rows", "cols"), k.Tensor("peaks", "rows"), k.Tensor("sums", "rows")
	temperature, r := k.Scalar("temperature"), k.Grid("rows")
	peak := k.Max("cols", func(c kernel.Range) kernel.Value { return scores.Load(r, c) }).Float()
	peaks.Store(peak, r)
	if !greedy {
		sums.Store(k.Sum("cols", func(c kernel.Range) kernel.Value { return weight(k, scores.Load(r, c), peak, temperature) }), r)
	}
})

func weight(k *kernel.Builder, score, peak, temperature kernel.Value) kernel.Value {
	return k.Where(score.EqScalar(math.Inf(-1)), k.Number(0), score.Float().Sub(peak).Div(temperature).Exp())
}

// DrawForm selects a variant of Draw.
type DrawForm struct {
	Greedy  bool // it takes the first of the largest scores
	Nucleus bool // it draws among the fewest of the first scores that have a share of the weight
	Sorted  bool // the last tensor has the token of each score
}

// Draw takes token and finite, the tensors of WeighScores, and the scalars temperature, share and uniform, a number from [0, 1).
// It stores a token whatever the scores are, and 1 in finite if the largest is.
var Draw = variants("draw", func(k *kernel.Builder, form DrawForm) {
	token, finite := k.Tensor("token"), k.Tensor("finite")
	scores, peaks, sums := k.Tensor("scores", "rows", "cols"), k.Tensor("peaks", "rows"), k.Tensor("sums", "rows")
	temperature, share, uniform := k.Scalar("temperature"), k.Scalar("share"), k.Scalar("uniform")
	top := k.Max("rows", func(r kernel.Range) kernel.Value { return peaks.Load(r) })
	finite.Store(top.Abs().LtScalar(math.Inf(1)).CastLike(finite))

	ofRow := func(r kernel.Range) kernel.Value { return sums.Load(r).Mul(weight(k, peaks.Load(r), top, temperature)) }
	// find returns the first place at which the weights add up to amount, and their sum up to and with that.
	find := func(amount kernel.Value) (place, sum kernel.Value) {
		row := reach(k, "rows", ofRow, amount)
		before := sumBefore(k, "rows", ofRow, row)
		inRow := func(c kernel.Range) kernel.Value { return weight(k, scores.Load(row, c), top, temperature) }
		column := reach(k, "cols", inRow, amount.Sub(before))
		return row.Mul(k.Size("cols")).Add(column), before.Add(sumBefore(k, "cols", inRow, column.AddScalar(1)))
	}
	var place kernel.Value
	switch {
	case form.Greedy:
		var row, column kernel.Value
		k.Tiles("rows", func(r kernel.Range) { row = peaks.Load(r).ArgMax() })
		k.Tiles("cols", func(c kernel.Range) { column = scores.Load(row, c).ArgMax() })
		place = row.Mul(k.Size("cols")).Add(column)
	case form.Nucleus:
		last, sum := find(share.Mul(k.Sum("rows", ofRow)))
		place, _ = find(uniform.Mul(sum))
		place = place.Minimum(last)
	default:
		place, _ = find(uniform.Mul(k.Sum("rows", ofRow)))
	}
	if form.Sorted {
		place = k.Tensor("order", "tokens").Load(place)
	}
	token.Store(place)
})

// reach returns the first index at which weights add up to amount. Whatever the rounding, that has a weight, unless none has.
func reach(k *kernel.Builder, dim string, weights func(kernel.Range) kernel.Value, amount kernel.Value) kernel.Value {
	var first, last kernel.Value
	k.Tiles(dim, func(i kernel.Range) {
		w := weights(i)
		first = k.Where(w.GtScalar(0).And(w.CumSum().Ge(amount)), i.Iota(), k.Size(dim)).Min()
		last = k.Where(w.GtScalar(0), i.Iota(), k.Int(0)).Max()
	})
	return first.Minimum(last)
}

func sumBefore(k *kernel.Builder, dim string, weights func(kernel.Range) kernel.Value, end kernel.Value) kernel.Value {
	return k.Sum(dim, func(i kernel.Range) kernel.Value { return k.Where(i.Iota().Lt(end), weights(i), k.Number(0)) })
}
