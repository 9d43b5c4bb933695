package optim

import (
	"math"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// ClipGradNorm multiplies the gradients of params by min(1, maxNorm/(norm + 1e-6)), where norm is the
// 2-norm of them all together, and returns norm as a scalar. Only reading that waits for the device.
//
// A Param with no gradient is skipped, and one given twice counts once.
// If a gradient comes from a failed backward, or memory runs out, it panics before changing any.
// After a failure half way, all the gradients are marked like those of a failed backward.
func ClipGradNorm(s *tensor.Scope, params []*tensor.Param, maxNorm float64) *tensor.Tensor {
	const op = "ClipGradNorm"
	if maxNorm < 0 || math.IsNaN(maxNorm) {
		panic(tensor.NewError(tensor.ErrArgument, op, "the largest norm must not be negative, but is %v", maxNorm))
	}
	params = distinct(op, params)
	mustBeSound(params...)
	return s.Nest(func() *tensor.Tensor {
		var reached []*tensor.Param
		results := s.NestAll(func() []*tensor.Tensor {
			var grads []*tensor.Tensor
			for _, p := range params {
				if g := p.Grad(s); g != nil {
					reached, grads = append(reached, p), append(grads, vector(g))
				}
			}
			total, scale := sumOfSquares(s, grads)
			norm, first, second := tensor.EmptyLike(total), tensor.EmptyLike(total), tensor.EmptyLike(total)
			tensor.Launch(clipFactors.With("limit", maxNorm), norm, first, second, total, scale)
			return []*tensor.Tensor{norm, first, second}
		})
		core.UpdateGradsTogether(s, op, reached, func() {
			for _, p := range reached {
				s.UpdateGrad(p, func(g *tensor.Tensor) { tensor.Launch(clip, vector(g), results[1], results[2]) })
			}
		})
		return results[0]
	})
}

// clipFactors finds the norm, and two numbers whose product is the factor, which may itself be too small for the dtype.
var clipFactors = kernel.New("clip_factors", func(k *kernel.Builder) {
	norm, first, second := k.Tensor("norm"), k.Tensor("first"), k.Tensor("second")
	root, scale, limit := k.Tensor("total").Load().Sqrt(), k.Tensor("scale").Load(), k.Scalar("limit")
	norm.Store(root.Div(scale))
	down := scale.MinimumScalar(1) // the norm may overflow where the clipped gradients do not
	divisor := root.Div(scale.MaximumScalar(1)).Add(down.MulScalar(1e-6))
	factor := limit.Div(divisor).Mul(down).Clamp(0, 1)
	split, half := factor.LtScalar(0x1p-100), limit.Sqrt().Div(divisor.Sqrt()).Mul(down.Sqrt())
	first.Store(k.Where(split, half, factor))
	second.Store(k.Where(split, half, k.Number(1)))
})

var clip = kernel.New("clip", func(k *kernel.Builder) {
	grad, first, second := k.Tensor("grad", "n"), k.Tensor("first").Load(), k.Tensor("second").Load()
	k.Tiles("n", func(i kernel.Range) { grad.Store(grad.Load(i).Float().Mul(first).Mul(second).CastLike(grad), i) })
})
