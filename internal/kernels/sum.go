// Package kernels holds the built-in kernels. They are written in the public kernel language, once
// for every device, and use nothing that is closed to users.
//
// A kernel's outputs come first. Where a comment says that an output may be an input, every load of
// that input comes before the first store, so the gate has no need to stage it.
package kernels

import "github.com/slate/slate/kernel"

// Total sums a vector, in one program.
var Total = kernel.New("total", func(k *kernel.Builder) {
	sum, x := k.Tensor("sum"), k.Tensor("x", "terms")
	sum.Store(k.Sum("terms", func(t kernel.Range) kernel.Value { return x.Load(t).CastLike(sum) }))
})

// SumAlong sums each run of x. It suits runs whose elements are close in memory.
// The scaled variant first multiplies each term by the scalar factor.
var SumAlong = variants("sum_along", func(k *kernel.Builder, scaled bool) {
	sum, x := k.Tensor("sum", "parts", "runs"), k.Tensor("x", "parts", "runs", "terms")
	p, r := k.Grid("parts"), k.Grid("runs")
	sum.Store(k.Sum("terms", func(t kernel.Range) kernel.Value { return term(k, x.Load(p, r, t), sum, scaled) }), p, r)
})

// SumAcross is SumAlong for runs that lie side by side, as the columns of a matrix do.
var SumAcross = variants("sum_across", func(k *kernel.Builder, scaled bool) {
	sum, x := k.Tensor("sum", "parts", "runs"), k.Tensor("x", "parts", "runs", "terms")
	p := k.Grid("parts")
	k.Tiles("runs", func(r kernel.Range) {
		total := k.Var(k.Number(0).CastLike(sum))
		k.Loop("terms", func(t kernel.Range) { total.Set(total.Get().Add(term(k, x.Load(p, r, t), sum, scaled))) })
		sum.Store(total.Get(), p, r)
	})
})

// AddColumnSums adds every row of x to sum, in one launch. On a GPU the terms have no fixed order.
var AddColumnSums = kernel.New("add_column_sums", func(k *kernel.Builder) {
	sum, x := k.Tensor("sum", "cols"), k.Tensor("x", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { sum.AtomicAdd(x.Load(r, c), c) })
})

func term(k *kernel.Builder, x kernel.Value, sum kernel.Tensor, scaled bool) kernel.Value {
	if scaled {
		return x.CastLike(sum).Mul(k.Scalar("factor"))
	}
	return x.CastLike(sum)
}
