package optim

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// AddSquaresTo has each update add the sum of the squares of its gradient to total, a float scalar, until stop is called.
// That gives the norm of the whole gradient though [Optimizer.Hook] frees each part. If total has the dtype of the gradients, AdamW needs no pass for it.
func (o *Optimizer) AddSquaresTo(total *tensor.Tensor) (stop func()) {
	if total == nil || total.Dim() != 0 || !total.DType().IsFloat() || total.DType().Size() < dtype.Float32.Size() || total.RequiresGrad() {
		panic(tensor.NewError(tensor.ErrArgument, "AddSquaresTo", "the total must be a scalar of float32 or float64 that tracks no gradient"))
	}
	o.squares = total
	return func() { o.squares = nil }
}

func addSquares(total, grad *tensor.Tensor) {
	if n := grad.Numel(); n > 0 {
		// Runs of one length make one kernel, and a model's sizes are mostly multiples of this.
		const most = 1 << 12
		runs := grad.View(-1, min(n&-n, most))
		tensor.Launch(addRuns, total, runs)
		runs.Release()
	}
}

var addRuns = kernel.New("add_squares", func(k *kernel.Builder) {
	total, x := k.Tensor("total"), k.Tensor("x", "runs", "terms")
	r := k.Grid("runs")
	total.AtomicAdd(k.Sum("terms", func(c kernel.Range) kernel.Value { return x.Load(r, c).Float().Square() }).CastLike(total))
})

// squares says how to keep a sum of squares in range. Magnitudes from low to high are squared as they are.
// Larger ones are first divided by shift, and smaller ones multiplied, which is exact for a power of two.
type squares struct{ low, high, shift float64 }

func squaresOf(d dtype.DType) squares {
	if d == dtype.Float64 {
		return squares{0x1p-320, 0x1p320, 0x1p704}
	}
	return squares{0x1p-40, 0x1p44, 0x1p86}
}

// least returns a number near the bottom of the range, whose reciprocal is in range too.
func (s squares) least() float64 { return s.low * s.low * s.low }

// run is how many squares one program sums. It is fixed, so the norm does not depend on the number of cores.
const run = 1 << 13

// sumOfSquares returns the sum of (scale·x)² over some vectors, and the scale that keeps it in range. It makes no copy of any.
func sumOfSquares(s *tensor.Scope, vectors []*tensor.Tensor) (total, scale *tensor.Tensor) {
	d, runs := dtype.Float32, 0
	for _, v := range vectors {
		d, runs = dtype.Promote(d, v.DType()), runs+(v.Numel()+run-1)/run
	}
	if runs == 0 {
		return tensor.Zeros(s, d), tensor.Ones(s, d)
	}
	sums, scales, filled := tensor.Empty(s, d, runs), tensor.Empty(s, d, runs), 0
	sumRuns := func(v *tensor.Tensor, start, count, length int) {
		if count*length > 0 {
			terms := v.Narrow(0, start, count*length).View(count, length)
			tensor.Launch(sumSquares(squaresOf(d)), sums.Narrow(0, filled, count), scales.Narrow(0, filled, count), terms)
			filled += count
		}
	}
	for _, v := range vectors {
		whole := v.Numel() / run
		sumRuns(v, 0, whole, run)
		sumRuns(v, whole*run, 1, v.Numel()%run)
	}
	scale = scales.Min()
	ratios := scale.Div(scales)
	return sums.MulInPlace(ratios).MulInPlace(ratios).Sum(), scale
}

// A run is still in the cache for its second pass.
var sumSquares = collect.Memo(func(safe squares) *kernel.Kernel {
	return kernel.New("sum_squares", func(k *kernel.Builder) {
		sums, scales, x := k.Tensor("sums", "runs"), k.Tensor("scales", "runs"), k.Tensor("x", "runs", "terms")
		r := k.Grid("runs")
		size := k.Max("terms", func(t kernel.Range) kernel.Value { return x.Load(r, t).Abs() }).Float()
		scale := k.Where(size.GtScalar(safe.high), k.Number(1/safe.shift), k.Where(size.LtScalar(safe.low), k.Number(safe.shift), k.Number(1)))
		scales.Store(scale, r)
		sums.Store(k.Sum("terms", func(t kernel.Range) kernel.Value { return x.Load(r, t).Float().Mul(scale).Square() }), r)
	})
})
