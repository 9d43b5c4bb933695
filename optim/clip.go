package optim

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// ClipGradNorm multiplies the gradients of params by min(1, maxNorm/(norm + 1e-6)), where norm is the
// 2-norm of them all together, and returns norm as a scalar. Only reading that waits for the device.
//
// A Param with no gradient is skipped, and one given twice counts once.
// If a gradient comes from a failed backward, it panics before changing any.
func ClipGradNorm(s *tensor.Scope, params []*tensor.Param, maxNorm float64) *tensor.Tensor {
	const op = "ClipGradNorm"
	if maxNorm < 0 || math.IsNaN(maxNorm) {
		panic(tensor.NewError(tensor.ErrArgument, op, "the largest norm must not be negative, but is %v", maxNorm))
	}
	params = distinct(op, params)
	mustBeSound(params...)
	return s.Nest(func() *tensor.Tensor {
		var reached []*tensor.Param
		norm := s.Nest(func() *tensor.Tensor {
			var grads []*tensor.Tensor
			for _, p := range params {
				if g := p.Grad(s); g != nil {
					reached, grads = append(reached, p), append(grads, vector(g))
				}
			}
			return normOf(s, grads)
		})
		factor := tensor.FullLike(norm, maxNorm).Div(norm.AddScalar(1e-6)).Clamp(0, 1)
		for _, p := range reached {
			s.UpdateGrad(p, func(g *tensor.Tensor) { g.MulInPlace(factor) })
		}
		return norm
	})
}

// run is how many squares one program sums. It is fixed, so the norm does not depend on the number of cores.
const run = 1 << 13

// normOf returns the 2-norm of some vectors together. It reads each once, and makes no copy of any.
func normOf(s *tensor.Scope, vectors []*tensor.Tensor) *tensor.Tensor {
	d, runs := dtype.Float32, 0
	for _, v := range vectors {
		d, runs = dtype.Promote(d, v.DType()), runs+(v.Numel()+run-1)/run
	}
	sums, filled := tensor.Empty(s, d, runs), 0
	sumRuns := func(v *tensor.Tensor, start, count, length int) {
		if count*length > 0 {
			tensor.Launch(sumSquares, sums.Narrow(0, filled, count), v.Narrow(0, start, count*length).View(count, length))
			filled += count
		}
	}
	for _, v := range vectors {
		whole := v.Numel() / run
		sumRuns(v, 0, whole, run)
		sumRuns(v, whole*run, 1, v.Numel()%run)
	}
	return sums.Sum().Sqrt()
}

var sumSquares = kernel.New("sum_squares", func(k *kernel.Builder) {
	sums, x := k.Tensor("sums", "runs"), k.Tensor("x", "runs", "terms")
	r := k.Grid("runs")
	sums.Store(k.Sum("terms", func(t kernel.Range) kernel.Value {
		v := x.Load(r, t).CastLike(sums)
		return v.Mul(v)
	}), r)
})
